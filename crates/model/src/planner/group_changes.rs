//! How a group that exists differs from the file, and which of that EKS can change.

use std::collections::BTreeSet;

use super::{Planner, group_settings::template_name};
use crate::{
    change::Change,
    code::Code,
    comma_list,
    desired::{DesiredGroup, Running, Template},
    live::{LiveGroup, Status, TemplateVersion},
    missing_entries,
    options::Versions,
    problem::Findings,
    spec::{Launch, NodeGroup},
};

fn as_set(items: &[String]) -> String {
    comma_list(items.iter().collect::<BTreeSet<_>>())
}

impl Planner<'_> {
    /// What only a new group can have. `checks` are those of creating `desired`.
    pub(super) fn fixed_differences(
        &self,
        entry: &NodeGroup,
        desired: &DesiredGroup,
        live: &LiveGroup,
        checks: &Findings,
    ) -> Vec<Change> {
        let mut changes = [
            Change::between("capacityType", &live.capacity_type, &desired.capacity_type),
            Change::between("nodeRole", live.role.as_ref().map(|role| role.name()), desired.role.name()),
        ]
        .concat();
        // A group whose launch template sets the instance type reports none.
        if !live.instance_types.is_empty() && !desired.instance_types.is_empty() {
            changes.extend(Change::between(
                "instanceTypes",
                as_set(&live.instance_types),
                as_set(&desired.instance_types),
            ));
        }
        // A subnet that the control plane has gained since is no reason to replace a group.
        let are_named = !entry.subnets.is_empty() || !entry.availability_zones.is_empty();
        if !desired.subnets.is_empty() && (are_named || live.subnets.iter().any(|id| !desired.subnets.contains(id))) {
            changes.extend(Change::between("subnets", as_set(&live.subnets), as_set(&desired.subnets)));
        }

        let template = template_name(&desired.template);
        let keeps_its_own = !self.owner.created(&live.tags)
            && !self.options.replace.contains(&entry.name)
            && entry.instances().is_some();
        if !live.uses(template) && !keeps_its_own {
            changes.extend(Change::between("launchTemplate", live.template.as_ref().map(|it| &it.name), template));
        }
        // A group is bound to its template's id, so another of the same name is no use to it.
        let bound_to = TemplateVersion::latest(live.template_id.as_deref().unwrap_or(template));
        if live.uses(template) && entry.instances().is_some() && self.seen.templates.ask(bound_to).is_absent() {
            changes.extend(Change::between("launchTemplate", "deleted", template));
        }
        if live.status == Status::Degraded && self.options.replace.contains(&entry.name) {
            changes.extend(Change::between("status", "DEGRADED", "ACTIVE"));
        }
        let is_image_known =
            !checks.problems.iter().any(|it| matches!(it.code, Code::LaunchTemplateUnusable | Code::AccessDenied));
        if is_image_known && (live.uses(template) || !keeps_its_own) {
            changes.extend(Change::between("amiType", &live.ami_type, desired.ami_type.as_deref().unwrap_or("CUSTOM")));
        }
        changes
    }

    /// Makes `desired` the target of a group that stays, and keeps those of `checks` that concern such a group.
    pub(super) fn keep_running(
        &mut self,
        entry: &NodeGroup,
        desired: &mut DesiredGroup,
        live: &LiveGroup,
        checks: Findings,
        needs_replacing: bool,
    ) {
        let versions = self.options.versions;
        let mut keeps_template = needs_replacing || versions == Versions::Hold;
        if !live.uses(template_name(&desired.template)) && !needs_replacing {
            let message = format!(
                "EKS cannot give it another launch template, so its image, volumes and user data stay; --replace {} applies the file's",
                entry.name
            );
            self.findings.notice(Code::NotChangeable, &entry.name, message);
            keeps_template = true;
        }
        if let (Launch::Existing { version, .. }, Template::Existing(resolved)) = (&entry.launch, &desired.template) {
            keeps_template |=
                resolved.version.starts_with('$') || (version.starts_with('$') && versions == Versions::Pinned);
        }
        for problem in checks.problems {
            match problem.code {
                Code::NoSubnet | Code::LaunchTemplateUnusable | Code::BootstrapUnusable => {
                    self.findings.problem(problem)
                }
                Code::SshKeyUnavailable | Code::AccessDenied => {
                    self.findings.notice(
                        Code::NotChecked,
                        &entry.name,
                        format!("its launch template is left as it is: {}", problem.message),
                    );
                    keeps_template = true;
                }
                _ => {}
            }
        }
        if versions == Versions::Hold && self.would_roll(desired, live) {
            self.findings.notice(
                Code::VersionHeld,
                &entry.name,
                "its nodes are not replaced, although the file's launch template or release differs",
            );
        }
        desired.release_version.take_if(|_| needs_replacing || versions == Versions::Hold || live.has_custom_image());
        let version = if needs_replacing { None } else { self.version_for(entry, desired, live) };
        desired.running = Some(Running { version, keeps_template, force: self.options.force });
    }

    fn would_roll(&self, desired: &DesiredGroup, live: &LiveGroup) -> bool {
        let in_use = live.template.clone().and_then(|version| self.seen.templates.ask(version).present());
        let has_other_template = matches!(&desired.template, Template::Generated(it) if live.uses(&it.name) && in_use.is_some_and(|has| has.description != it.description()));
        has_other_template || desired.release_version.as_ref().is_some_and(|release| *release != live.release_version)
    }

    /// The desired size is left out: once a group exists, it belongs to the autoscaler.
    pub(super) fn report_foreign_group(&mut self, entry: &NodeGroup, live: &LiveGroup) {
        let has_types = !live.instance_types.is_empty() && !entry.instance_types.is_empty();
        let mut labels = missing_entries(&entry.labels, &live.labels);
        labels.retain(|key, _| !key.starts_with("alpha.eksctl.io/"));
        let taints = entry.taints.iter().filter(|taint| !live.taints.contains(taint));
        let differences = [
            if has_types {
                Change::between("instanceTypes", as_set(&live.instance_types), as_set(&entry.instance_types))
            } else {
                Vec::new()
            },
            Change::between("capacityType", &live.capacity_type, entry.capacity_type()),
            Change::between("minSize", live.sizes.min, entry.sizes.min),
            Change::between("maxSize", live.sizes.max, entry.sizes.max),
            labels
                .iter()
                .flat_map(|(key, value)| Change::between(&format!("labels.{key}"), live.labels.get(key), value))
                .collect(),
            taints.flat_map(|taint| Change::added("taints", taint.to_string())).collect(),
        ]
        .concat();
        if !differences.is_empty() {
            let message = format!(
                "not changed, since fitout did not create it; --adopt {} takes it over. The file differs: {}",
                entry.name,
                comma_list(differences)
            );
            self.findings.notice(Code::ForeignDiffers, &entry.name, message);
        }
    }
}
