//! An add-on that runs has credentials at every moment: its own, or its nodes' for as long as its pods can reach them.

use serde_json::json;

use super::{
    choose::ChosenAddon,
    known::{IamNeed, VPC_CNI, known, known_names},
    live::LiveAddon,
    plan::PlannedAddons,
    planner::AddonPlanner,
    update::{ASSOCIATIONS, ROLE},
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        change::Impact,
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
        problem::Problem,
        status::Status,
        text::comma_list,
    },
    engine::{
        plan::{Action, Need, Task, Until},
        stage::Stage,
    },
    kinds::{node_group::Groups, role::Allowed},
};

impl AddonPlanner<'_, '_> {
    /// For the add-ons whose needs are known. vpc-cni has a check of its own.
    pub fn check_credentials_are_kept(&mut self, planned: &PlannedAddons, groups: &Groups) {
        for known in known_names().filter(|name| *name != VPC_CNI).filter_map(known) {
            let (name, live) = (known.name, self.inputs.installed(known.name));
            let (IamNeed::Managed(names), Some(account)) = (known.iam, known.service_accounts.first()) else {
                continue;
            };
            let policies: Vec<PolicyArn> =
                names.iter().map(|name| self.draft.cluster.partition.managed_policy(name)).collect();
            let account =
                ObjectName::new(live.and_then(|live| live.namespace.as_deref()).unwrap_or(known.namespace), account);
            // A copy that EKS does not manage needs its credentials just as much.
            if self.loses_credentials(name, live, &account, &policies, planned, groups)
                && (live.is_some() || self.inputs.workload(known, known.namespace).present().is_some())
            {
                let needed = comma_list(policies.iter().map(PolicyArn::name));
                let message = format!(
                    "{name} would be left with no role of its own, and its pods could not get {needed} from their nodes"
                );
                let fix = format!(
                    "List {name} under `addons` with `useDefaultPodIdentityAssociations: true`, or with `attachPolicyARNs`."
                );
                let path = self.inputs.path_of(name);
                self.draft.findings.problem(Problem::new(Code::AddonWithoutCredentials, name, message, fix).at(path));
            }
        }
    }

    fn loses_credentials(
        &self,
        name: &str,
        live: Option<&LiveAddon>,
        account: &ObjectName,
        policies: &[PolicyArn],
        planned: &PlannedAddons,
        groups: &Groups,
    ) -> bool {
        let (had_role, had_associations) =
            live.map_or((false, false), |live| (live.role.is_some(), !live.associations.is_empty()));
        let (has_role, has_associations) = match planned.desired.get(name) {
            Some(it) => (it.role.on_create().is_some(), it.associations.on_create().is_some_and(|it| !it.is_empty())),
            _ if self.draft.options.prune && live.is_some_and(|live| self.draft.owner.created(&live.tags)) => {
                return false;
            }
            _ => (had_role, had_associations),
        };
        if has_role || has_associations || self.draft.graph.contains(&Kind::PodIdentityAssociation.named(account)) {
            return false;
        }
        let afterwards = self.grants_afterwards(name, policies, groups);
        let failed_to_create = if had_role || had_associations {
            afterwards.contains(&Allowed::No)
        } else {
            let mut with_nodes = self.inputs.compute.nodes.groups.values().filter(|group| group.has_nodes());
            afterwards.iter().max() == Some(&Allowed::No)
                && with_nodes.any(|group| self.live_group_grant(name, group, policies) == Allowed::Yes)
        };
        let has_one_apart =
            || !had_associations && self.iam.associations.seen.by_account.ask(account.clone()).present().is_some();
        let is_annotated = || !had_role && self.inputs.objects.annotated_role(account).is_some();
        failed_to_create && !has_one_apart() && !is_annotated()
    }

    /// The role and associations that others gave an add-on of fitout's.
    pub fn report_added_credentials(&mut self, addon: &ChosenAddon) {
        let Some(live) = addon.installed() else { return };
        let is_theirs = |role: &&RoleArn| {
            addon.identity.role.is_kept() && !addon.has_on_record(ROLE) && self.iam.roles.planned_grants(role).is_none()
        };
        let role = live.role.as_ref().filter(is_theirs);
        self.draft.added_by_others(addon.name(), ROLE, role);
        let in_file = || addon.entry.associations().chain(self.iam.associations.entries);
        for (name, role) in &addon.others_associations {
            if in_file().all(|it| it.service_account_name != *name) {
                self.draft.added_by_others(addon.name(), &format!("{ASSOCIATIONS}.{name}"), [role]);
            }
        }
    }

    /// Whether it has been running on its nodes' role, and is to get one of its own.
    pub fn leaves_the_node_role(&self, addon: &ChosenAddon) -> bool {
        let gains = addon.identity.role.wanted().is_some()
            || addon.identity.associations.wanted().is_some_and(|it| !it.is_empty());
        let has_none = addon
            .live
            .is_some_and(|live| live.status == Status::Active && live.role.is_none() && live.associations.is_empty());
        self.inputs.compute.nodes.any_is_up
            && (has_none || addon.copy.present().is_some())
            && gains
            && addon.name() != VPC_CNI
    }

    /// Whatever has been using its nodes' role gets its own before any pod is moved to a node that may not offer it.
    pub fn give_credentials_before_nodes_change(&mut self, planned: &mut PlannedAddons, groups: &Groups) {
        let brings_nodes = |task: &Task| task.action == Action::Create || task.has_impact(Impact::ReplacesNodes);
        let changing = groups.chosen.iter().filter(|group| self.draft.graph.get(&group.id()).is_some_and(brings_nodes));
        let changing: Vec<(TaskId, bool)> =
            changing.map(|group| (group.id(), self.reach_afterwards("", group) != Allowed::Yes)).collect();
        if changing.is_empty() || !self.inputs.compute.nodes.any_is_up {
            return;
        }
        let graph = &mut self.draft.graph;
        let late = graph.select(|task| task.stage == Stage::AddonsAfterNodes);
        for id in planned.movers.iter().filter(|id| late.contains(id)) {
            // It runs already, so it has a node, and whatever else it depends on.
            graph.drop_needs(id, |need| need.until == Until::AnyReady || late.contains(&need.task));
            if let Some((task, desired)) = graph.get_mut(id).zip(planned.desired.get_mut(&id.name)) {
                desired.has_nowhere_to_run = false;
                (task.stage, task.desired) = (Stage::AddonsBeforeNodes, json!(desired));
                task.why = Some("it needs its own role before the nodes change".into());
            }
        }
        let applications = graph.select(|task| {
            matches!(task.id.kind, Kind::ServiceAccount | Kind::PodIdentityAssociation) && !task.initial.is_settled()
        });
        for (group, hides_its_role) in changing {
            let first = planned.movers.iter().chain(applications.iter().filter(|_| hides_its_role));
            first.for_each(|id| graph.require(&group, Need::ready(id.clone())));
        }
    }
}
