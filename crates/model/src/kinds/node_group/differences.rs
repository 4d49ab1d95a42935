//! How a group that exists differs from the file, and which of that EKS can change.

use std::collections::BTreeSet;

use super::{
    choose::GroupChooser,
    desired::{DesiredGroup, Running, Template},
    live::{LiveGroup, TemplateVersion},
    spec::{Launch, NodeGroup},
};
use crate::{
    base::{
        change::Change,
        code::Code,
        ownership::{Adopted, Record},
        problem::Findings,
        status::Status,
        text::comma_list,
    },
    engine::options::Versions,
    kinds::node_group::spec::AmiFamily,
};

pub fn as_set(items: &[String]) -> String {
    comma_list(items.iter().collect::<BTreeSet<_>>())
}

impl GroupChooser<'_, '_> {
    /// What only a new group can have. `checks` are those of creating `desired`.
    pub fn fixed_differences(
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
        // The API's reference says that a group with a launch template shows no types, and reports show that it does.
        let is_on_record =
            |types: &String| Record::Types.is_empty(&live.tags) || Record::Types.contains(&live.tags, types);
        if let Some(types) = desired.types_on_record().filter(|it| live.instance_types.is_empty() && !is_on_record(it))
        {
            changes.extend(Change::between("instanceTypes", "others", types));
        }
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

        let zones = self
            .network
            .seen
            .subnets
            .try_ask(())
            .present()
            .into_iter()
            .flatten()
            .filter(|it| live.subnets.contains(&it.id));
        if entry.has_efa() && BTreeSet::from_iter(zones.map(|it| &it.zone)).len() > 1 {
            changes.extend(Change::between("zones", "several", "one, for EFA"));
        }
        let template = desired.template.name();
        let keeps_its_own = (!self.draft.owner.owns(&live.tags) || Adopted::is_marked(&live.tags))
            && !self.draft.options.replace.contains(&entry.name)
            && entry.instances().is_some();
        if !live.uses(template) && !keeps_its_own {
            changes.extend(Change::between("launchTemplate", live.template.as_ref().map(|it| &it.name), template));
        }
        // A group is bound to its template's id, so another of the same name is no use to it.
        let bound_to = live
            .template_id
            .as_ref()
            .map_or(TemplateVersion::latest(template), |id| TemplateVersion::by_id(id, "$Latest"));
        if live.uses(template) && entry.instances().is_some() && self.nodes.seen.templates.ask(bound_to).is_absent() {
            changes.extend(Change::between("launchTemplate", "deleted", template));
        }
        // A role of the same name would be in neither its instance profile nor its access entry.
        if live.role.as_ref() == Some(&desired.role) && self.roles.if_readable(&desired.role).is_absent() {
            changes.extend(Change::between("nodeRole", "deleted", desired.role.name()));
        }
        if live.status == Status::Degraded && self.draft.options.replace.contains(&entry.name) {
            changes.extend(Change::between("status", "DEGRADED", "ACTIVE"));
        }
        // EKS never takes a group back, so only a new one can have an older image.
        let is_being_replaced = self.draft.options.replace.contains(&entry.name)
            || self.nodes.groups_for(&self.draft.owner, &entry.name).len() > 1;
        if let Some(release) = entry.pinned_release().filter(|it| is_being_replaced && live.is_newer_than(it)) {
            changes.extend(Change::between("releaseVersion", &live.release_version, release));
        }
        let is_image_known = !checks.problems.iter().any(|it| {
            it.code.is_a_failed_call() || matches!(it.code, Code::LaunchTemplateUnusable | Code::UnknownInstanceType)
        });
        if is_image_known && (live.uses(template) || !keeps_its_own) {
            changes.extend(Change::between("amiType", &live.ami_type, desired.ami_type.as_deref().unwrap_or("CUSTOM")));
        }
        changes
    }

    /// Makes `desired` the target of a group that stays, and keeps those of `checks` that concern such a group.
    pub fn keep_running(
        &mut self,
        entry: &NodeGroup,
        desired: &mut DesiredGroup,
        live: &LiveGroup,
        checks: Findings,
        needs_replacing: bool,
    ) {
        let versions = self.draft.options.versions;
        let mut keeps_template = needs_replacing || versions == Versions::Hold;
        if !live.uses(desired.template.name()) && !needs_replacing {
            let message = format!(
                "EKS cannot give it another launch template, so its image, volumes and user data stay; --replace {} applies the file's",
                entry.name
            );
            let changes = self.template_differences(entry, live);
            // Where nothing differs, it is worth saying once.
            if !changes.is_empty() || !Adopted::is_marked(&live.tags) {
                self.draft.leaves(Code::NotChangeable, &entry.name, changes, message);
            }
            keeps_template = true;
        }
        if let (Launch::Existing { version, .. }, Template::Existing(resolved)) = (&entry.launch, &desired.template) {
            keeps_template |=
                resolved.version.starts_with('$') || (version.starts_with('$') && versions == Versions::Pinned);
        }
        checks
            .notices
            .into_iter()
            .filter(|it| it.code == Code::NotChecked)
            .for_each(|it| self.draft.findings.add_notice(it));
        for problem in checks.problems {
            match problem.code {
                Code::NoSubnet | Code::LaunchTemplateUnusable | Code::BootstrapUnusable => {
                    self.draft.findings.problem(problem)
                }
                // Either would give it a template that no node starts from.
                Code::ImageNotOffered if matches!(entry.ami_family, AmiFamily::Ubuntu(_)) => {
                    self.draft.findings.problem(problem)
                }
                Code::InstanceTypeUnusable | Code::NoWayOut
                    if problem.place.path.as_ref().is_some_and(|it| it.ends_with("efaEnabled")) =>
                {
                    self.draft.findings.problem(problem)
                }
                Code::SshOpenToTheWorld if self.has_its_ssh_group(desired, live) => {
                    let message = "port 22 of its nodes is open to the world; `ssh.sourceSecurityGroupIds` narrows that, and replaces them";
                    self.draft.findings.notice(problem.code, &entry.name, message);
                }
                Code::SshOpenToTheWorld if !keeps_template => self.draft.findings.problem(problem),
                code if code == Code::SshKeyUnavailable || code.is_a_failed_call() => {
                    self.draft.findings.notice(
                        Code::NotChecked,
                        &entry.name,
                        format!("its launch template is left as it is: {}", problem.message),
                    );
                    keeps_template = true;
                }
                _ => {}
            }
        }
        let held = if versions == Versions::Hold { self.roll_of(entry, desired, live) } else { Vec::new() };
        if !held.is_empty() {
            self.draft.leaves(
                Code::VersionHeld,
                &entry.name,
                held,
                "its nodes are not replaced, although the file's launch template or release differs",
            );
        }
        desired.release_version.take_if(|_| needs_replacing || versions == Versions::Hold || live.has_custom_image());
        // EKS takes the version of a custom image from the cluster when it replaces the nodes.
        let gets_another_image = !keeps_template && live.has_custom_image() && self.changes_image(desired, live);
        let version = if needs_replacing || gets_another_image { None } else { self.version_for(entry, desired, live) };
        let wants_the_newest =
            self.draft.options.upgrade || (entry.follows_the_newest_image() && versions == Versions::File);
        if version.is_some() {
            self.fix_image_release(desired);
        } else if wants_the_newest && !needs_replacing && entry.pinned_release().is_none() {
            self.refresh_image(desired, live);
        }
        desired.running = Some(Running {
            version,
            keeps_template,
            force: self.draft.options.force,
            was_short: live.only_met_a_shortage(),
            healthy_addons: Vec::new(),
        });
    }

    fn has_its_ssh_group(&self, desired: &DesiredGroup, live: &LiveGroup) -> bool {
        let Template::Generated(template) = &desired.template else { return false };
        let Some(wanted) = &template.ssh_group else { return false };
        let in_use = live.template.clone().and_then(|version| self.nodes.seen.templates.ask(version).present());
        let group = self.nodes.seen.security_groups.ask(&wanted.name).present();
        in_use.zip(group).is_some_and(|(template, group)| template.data.values().any(|id| *id == group.id))
    }

    /// What replacing the nodes would change.
    fn changes_image(&self, desired: &DesiredGroup, live: &LiveGroup) -> bool {
        let in_use = live.template.clone().and_then(|version| self.nodes.seen.templates.ask(version).present());
        in_use.is_some_and(|has| has.data.get("ImageId") != self.data_of(&desired.template).get("ImageId"))
    }

    fn roll_of(&self, entry: &NodeGroup, desired: &DesiredGroup, live: &LiveGroup) -> Vec<Change> {
        let in_use = live.template.clone().and_then(|version| self.nodes.seen.templates.ask(version).present());
        let mut changes = match (&desired.template, in_use, &entry.launch) {
            (Template::Generated(it), Some(has), _) if live.uses(&it.name) && !has.has_content_of(it) => {
                Change::between("launchTemplate", "an earlier file's", "this file's")
            }
            (Template::Existing(it), _, Launch::Existing { version, .. }) if !version.starts_with('$') => {
                Change::between("launchTemplate.version", live.template.as_ref().map(|has| &has.version), &it.version)
            }
            _ => Vec::new(),
        };
        let release = desired.release_version.iter();
        changes.extend(release.flat_map(|it| Change::between("releaseVersion", &live.release_version, it)));
        changes
    }
}
