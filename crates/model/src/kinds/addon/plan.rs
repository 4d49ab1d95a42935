//! Turning chosen add-ons into tasks: their stage, what they wait for and the care that a takeover needs.

use std::collections::BTreeMap;

use super::{
    choose::ChosenAddon,
    decide::{AddonView, waiting_for_nodes},
    desired::{DesiredAddon, Field},
    identity::Identity,
    known::{AGENT, VPC_CNI, known},
    live::LiveAddon,
    order::{OrderEntry, Slot, arrange},
    placement::Placement,
    planner::AddonPlanner,
    spec::Origin,
    upgrade::order_around_rolls,
};
use crate::{
    base::{
        change::{Change, Impact, marked},
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        ownership::{Adopted, Record, users_own},
        problem::Problem,
        status::{Status, health_issue},
        text::comma_list,
        version::VersionRequest,
    },
    engine::{
        approval::creation,
        decision::{Decision, Outlook, Supply},
        plan::{Action, Need, Until},
        progress::State,
        questions::Seen,
        resource::Step,
        stage::Stage,
    },
    kinds::{association::LiveAssociation, node_group::Groups, object::LiveObject},
};

/// The add-ons of the plan, for the kinds that depend on them.
#[derive(Default)]
pub struct PlannedAddons {
    pub desired: BTreeMap<String, DesiredAddon>,
    /// Those that new nodes wait for.
    pub holding_nodes: Vec<TaskId>,
    /// Those that run on their nodes' role, and get one of their own in this run.
    pub movers: Vec<TaskId>,
}

impl<'a> AddonPlanner<'_, 'a> {
    pub fn plan(&mut self, mut addons: Vec<ChosenAddon<'a>>, groups: &Groups) -> PlannedAddons {
        self.keep_within_skew(&mut addons, groups);
        let entries: Vec<OrderEntry> = addons
            .iter()
            .map(|addon| OrderEntry { addon: &addon.entry, uses_pod_identity: addon.identity.uses_pod_identity })
            .collect();
        let slots = arrange(&entries, !self.inputs.group_entries.is_empty()).unwrap_or_else(|cycle| {
            self.draft.findings.problem(cycle);
            BTreeMap::new()
        });
        let mut planned = PlannedAddons::default();
        for (addon, slot) in addons.iter().filter_map(|addon| Some((addon, slots.get(addon.name())?))) {
            let id = Kind::Addon.named(addon.name());
            planned.desired.insert(id.name.clone(), self.plan_addon(addon, slot, groups));
            let until = if slot.before_nodes { Until::Installed } else { Until::Ready };
            slot.after.iter().for_each(|name| self.draft.graph.require(&id, Need::new(Kind::Addon.named(name), until)));
            self.draft
                .graph
                .after(&id, addon.accounts.iter().map(|account| Kind::PodIdentityAssociation.named(account)));
            if addon.installed().is_none() {
                self.check_prerequisites(addon, slot);
            }
            planned.holding_nodes.extend(slot.holds_nodes.then(|| id.clone()));
            planned.movers.extend(self.leaves_the_node_role(addon).then_some(id));
        }
        // A pod that is recreated with an association but no agent has no credentials at all.
        for account in self.iam.associations.planned.keys().filter(|_| self.inputs.compute.nodes.any_is_up) {
            self.draft.graph.order(&Kind::PodIdentityAssociation.named(account), Need::ready(Kind::Addon.named(AGENT)));
        }
        planned
    }

    /// Follows the node groups' tasks: orders the two kinds, and checks that no add-on loses its credentials.
    pub fn fit_around_nodes(&mut self, planned: &mut PlannedAddons, groups: &Groups) {
        let graph = &mut self.draft.graph;
        for group in &groups.chosen {
            if group.desired.is_some() && graph.get(&group.id()).is_some_and(|task| task.action != Action::None) {
                planned
                    .holding_nodes
                    .iter()
                    .for_each(|addon| graph.require(&group.id(), Need::installed(addon.clone())));
            }
            // EKS counts the CNI's pods on the broken nodes too.
            if let Some(clearing) = group.clearing().filter(|_| planned.desired.contains_key(VPC_CNI)) {
                graph.require(&Kind::Addon.named(VPC_CNI), Need::settled(clearing));
            }
        }
        self.check_cni(planned, groups);
        self.check_service_proxy(groups);
        self.check_credentials_are_kept(planned, groups);
        self.give_credentials_before_nodes_change(planned, groups);
        order_around_rolls(&mut self.draft.graph);
    }

    fn plan_addon(&mut self, addon: &ChosenAddon<'a>, slot: &Slot, groups: &Groups) -> DesiredAddon {
        let (id, leftovers) = (Kind::Addon.named(addon.name()), self.strays(addon));
        let (desired, placement) = self.desired_addon(addon, slot, groups, &leftovers);
        let mut outlook = Outlook::CLEAR;
        if let Placement::On(compute) = placement {
            outlook.any_one = Supply::Coming;
            // An early add-on is installed before there is a node.
            let need = |task| Need { task, until: Until::AnyReady, to_finish: slot.before_nodes };
            compute.into_iter().for_each(|task| self.draft.graph.require(&id, need(task)));
        }
        let forecast = |live| {
            self.draft.forecast(&id, &desired, &AddonView { live, update: None, leftovers: leftovers.clone() }, outlook)
        };
        // What someone else has under way is waited out, so the plan shows what will be left to do after it.
        let under_way = addon.live.filter(|live| matches!(live.status, Status::Updating | Status::Creating));
        let later = under_way.map(|live| forecast(Some(LiveAddon { status: Status::Active, ..live.clone() })));
        let decision = later.filter(|it| !it.steps().is_empty()).unwrap_or_else(|| forecast(addon.live.cloned()));

        let lacks_a_node = matches!(decision, Decision::Installed(_));
        // A climb reads anew from each version on the way, and an add-on that EKS will not repair is created anew.
        let on_the_way = desired.intermediate_versions.iter().filter_map(|version| {
            Some(LiveAddon { version: version.clone(), status: Status::Active, ..addon.live?.clone() })
        });
        let has_failed = addon.live.is_some_and(|live| live.status == Status::UpdateFailed);
        let interim = on_the_way.map(Some).chain(has_failed.then_some(None)).map(forecast);
        let mut interim: Vec<Change> = interim
            .flat_map(|it| it.steps().iter().flat_map(|step| step.effects().changes).collect::<Vec<_>>())
            .collect();
        let takeover = marked(Impact::RestartsPods, Change::between("managedBy", "a self-managed copy", "EKS"));
        let may_have_a_copy = addon.copy.error().is_some() && self.inputs.compute.may_run_pods();
        interim.extend(has_failed.then(creation));
        interim.extend(takeover.iter().filter(|_| has_failed || may_have_a_copy).cloned());
        let versions = desired.intermediate_versions.iter().chain(desired.version.on_create());
        self.draft.notes.resolved.addons.insert(id.name.clone(), versions.cloned().collect());
        let stage = if slot.before_nodes { Stage::AddonsBeforeNodes } else { Stage::AddonsAfterNodes };
        let task = self.draft.add(id, stage, &desired, decision);
        (task.why, task.interim) = (Some(why_there(addon, slot)), interim);
        task.health_issue = health_issue(addon.live.map(|live| (live.status, &live.issues[..])));
        if addon.copy.present().is_some() {
            task.diff.extend(takeover);
        } else if may_have_a_copy {
            let change = Change::between("managedBy", "a self-managed copy, if there is one", "EKS");
            task.diff.extend(marked(Impact::RestartsPods, change));
        }
        let (is_changing, is_pending) = (task.action != Action::None, task.initial == State::Pending);
        let remarks = [
            (lacks_a_node, "wait until it has a node and is ACTIVE"),
            (is_changing && under_way.is_some(), "first wait for the change that is under way"),
            (
                addon.live.is_some_and(|live| live.status == Status::CreateFailed),
                "create it again, after CREATE_FAILED",
            ),
        ];
        task.changes.extend(remarks.into_iter().filter(|(holds, _)| *holds).map(|(_, remark)| remark.to_owned()));
        if is_changing {
            self.check_configuration(addon);
        }
        if is_pending || (is_changing && desired.has_nowhere_to_run) {
            self.draft.findings.add_notice(waiting_for_nodes(addon.name()));
        }
        desired
    }

    /// The associations that an add-on on its way to IRSA lost hold of, when an earlier run had to create it anew.
    fn strays(&self, addon: &ChosenAddon) -> BTreeMap<String, LiveAssociation> {
        let Identity { role, associations, asks_for_irsa, .. } = &addon.identity;
        let is_unwanted = |account: &&ObjectName| {
            *asks_for_irsa
                && role.on_create().is_some()
                && associations.on_create().is_none_or(|wanted| !wanted.contains_key(&account.name))
                && self.iam.associations.entries.iter().all(|entry| entry.account() != **account)
        };
        let stray = |account: &ObjectName| {
            let live = self.iam.associations.seen.by_account.ask(account.clone()).present()?;
            let is_stray = live.owner.is_none()
                && !self.draft.owner.owns(&live.tags)
                && self.iam.roles.was_made_for(&live.role, account);
            is_stray.then(|| (account.name.clone(), live.clone()))
        };
        addon.accounts.iter().filter(is_unwanted).filter_map(stray).collect()
    }

    fn desired_addon(
        &mut self,
        addon: &ChosenAddon<'a>,
        slot: &Slot,
        groups: &Groups,
        strays: &BTreeMap<String, LiveAssociation>,
    ) -> (DesiredAddon, Placement) {
        let (entry, installed) = (&addon.entry, addon.installed());
        if let Some(wanted) = entry.namespace().filter(|wanted| *wanted != addon.namespace) {
            let message =
                format!("stays in the namespace {}: EKS cannot move an installed add-on to {wanted}", addon.namespace);
            let changes = Change::between("namespace", &addon.namespace, wanted);
            self.draft.leaves(Code::NotChangeable, addon.name(), changes, message);
        }
        let climb = installed.zip(addon.version.as_ref()).zip(addon.catalogue).filter(|_| addon.name() == VPC_CNI);

        let default_namespace = addon.catalogue.and_then(|catalogue| catalogue.namespace.as_deref());

        let live_tags = addon.live.map(|live| &live.tags);
        let is_ours = live_tags.is_none_or(|tags| match entry.origin {
            Origin::Listed => self.draft.takes_charge_of(addon.name(), tags),
            Origin::Default | Origin::Implied => self.draft.owner.owns(tags),
        });
        let mut tags = if is_ours { self.draft.tags_for(addon.name(), &entry.tags) } else { entry.tags.clone() };
        // A copy that cannot be read may be there, if anything else is.
        let took_over = addon.copy.present().is_some()
            || (addon.copy.error().is_some() && self.inputs.compute.may_be_foreign())
            || addon.live.is_some_and(|live| Adopted::Software.is_on(&live.tags));
        tags.extend((is_ours && took_over).then(|| Adopted::Software.tag()));
        tags.extend(self.draft.adoption_tag(addon.name(), live_tags).filter(|_| is_ours));
        if is_ours && !took_over {
            self.report_added_credentials(addon);
        }
        let mut carried_tags = addon.live.map(|live| users_own(&live.tags)).unwrap_or_default();
        carried_tags.retain(|key, _| addon.live.is_some_and(|live| !Record::Tags.contains(&live.tags, key)));

        let values = self.values_of(addon);
        let placement = self.place(addon, &values.whole(), slot, groups);
        let mut dropped_associations = addon.live.map(|live| live.associations.clone()).unwrap_or_default();
        dropped_associations
            .retain(|name, _| addon.identity.associations.wanted().is_some_and(|it| !it.contains_key(name)));
        dropped_associations.extend(strays.iter().map(|(name, stray)| (name.clone(), stray.role.clone())));
        let desired = DesiredAddon {
            name: entry.name.clone(),
            version: match addon.version.clone() {
                Some(version) if entry.version.is_some() || installed.is_some_and(|live| live.version != version) => {
                    Field::Set(version)
                }
                version => Field::Keep(version),
            },
            intermediate_versions: climb.map_or(Vec::new(), |((live, to), catalogue)| {
                catalogue.offered().intermediate_versions(&live.version, to)
            }),
            is_pinned: matches!(entry.version, Some(VersionRequest::Pinned(_))),
            namespace: addon.namespace.clone(),
            custom_namespace: default_namespace
                .map_or(entry.namespace().is_some(), |default| default != addon.namespace),
            role: addon.identity.role.clone(),
            associations: addon.identity.associations.clone(),
            asks_for_pod_identity: addon.identity.asks_for_pod_identity,
            dropped_associations,
            configuration: values.stated,
            replaces_configuration: values.replaces,
            carried_configuration: values.carried,
            secret_values: values.secret,
            resolve_conflicts: entry.resolve_conflicts,
            do_not_overwrite: installed.is_none().then(|| self.check_takeover(addon)).flatten(),
            tags,
            carried_tags,
            has_nowhere_to_run: placement == Placement::Nowhere,
            is_cluster_unused: !self.inputs.compute.may_run_pods(),
        };
        (desired, placement)
    }

    /// Returns the reason, if there is one, not to overwrite even the stock fields of a self-managed copy.
    fn check_takeover(&mut self, addon: &ChosenAddon<'a>) -> Option<String> {
        let account =
            addon.accounts.first().map_or(Seen::Absent, |account| self.inputs.objects.service_account(account));
        // A service account that a tool made for the add-on to use is no copy of the add-on.
        let objects =
            [addon.copy.present(), account.present().filter(|_| !addon.copy.is_absent() || addon.known.is_none())];
        let tool = objects.into_iter().flatten().find_map(|object| object.managed_by());
        if let Some(tool) = tool.filter(|_| addon.entry.resolve_conflicts.is_none()) {
            let message =
                format!("{tool} manages the copy of {} in the cluster, and would fight EKS over it", addon.name());
            let fix = format!(
                "Remove it from `addons`. Or stop {tool} managing it, without uninstalling it, and set `resolveConflicts: overwrite`."
            );
            self.draft
                .findings
                .problem(Problem::new(Code::ManagedElsewhere, addon.name(), message, fix).at(&addon.entry.path));
        }
        let unread = addon.copy.error().or(account.error()).filter(|_| self.inputs.compute.may_run_pods());
        self.draft.needs_api_for(Kind::Addon.named(addon.name()), unread, None);
        self.draft.not_checked(addon.name(), "whether Helm, Argo CD or Flux manages a copy of it", unread);
        let role_is_elsewhere = account.present().and_then(LiveObject::annotated_role).is_some()
            && addon.identity.role.on_create().is_none();
        // Naming the role is how a file vouches for a takeover that fitout cannot look at.
        let is_blind = unread.is_some() && !addon.identity.names_a_role;
        (tool.map(|tool| format!("{tool} manages that copy")))
            .or(addon.copy_is_newer.then(|| "that copy is newer than any version that EKS offers".to_owned()))
            .or(role_is_elsewhere
                .then(|| "it runs with a role of another account, which EKS cannot take over".to_owned()))
            .or(is_blind.then(|| "fitout cannot read who manages that copy or which role it has".to_owned()))
    }

    /// Checks what the add-on needs that is no part of this run.
    fn check_prerequisites(&mut self, addon: &ChosenAddon<'a>, slot: &Slot) {
        let required = addon.known.map_or(&[][..], |known| known.requires).iter().copied();
        for name in required.chain(addon.entry.depends_on.iter().map(String::as_str)) {
            let in_file = self.inputs.entries.iter().any(|other| other.name == name);
            if in_file || slot.after.contains(name) || self.inputs.live.contains_key(name) {
                continue;
            }
            match known(name).map_or(Seen::Absent, |known| self.inputs.workload(known, known.namespace)) {
                Seen::Present(_) => {}
                Seen::Unknown(error) if self.inputs.compute.may_run_pods() => {
                    self.draft.not_checked(addon.name(), &format!("that {name} is running"), error);
                }
                Seen::Absent | Seen::Unknown(_) => {
                    let message =
                        format!("{} needs {name}, which is neither in the file nor in the cluster", addon.name());
                    let fix = format!("List {name} under `addons`; fitout installs it first.");
                    self.draft.findings.problem(
                        Problem::new(Code::DependencyMissing, addon.name(), message, fix).at(&addon.entry.path),
                    );
                }
            }
        }
    }
}

fn why_there(addon: &ChosenAddon, slot: &Slot) -> String {
    let mut why =
        if addon.follows_the_nodes { "it must not get too far ahead of the nodes".into() } else { slot.why.clone() };
    if !slot.after.is_empty() {
        why += &format!("; after {}", comma_list(&slot.after));
    }
    if addon.entry.origin == Origin::Default {
        why += "; a default add-on";
    }
    why
}
