//! The tasks of the roles that fitout manages.

use std::collections::BTreeMap;

use super::{
    boundary::is_the_templates,
    decide::{DesiredRole, dropped_policies},
    limits::check_iam_limits,
    live::LiveRole,
    requests::Roles,
    step::RoleStep,
    trust::{DroppedTrust, keep_trust},
    uses::RoleUse,
};
use crate::{
    base::{
        arn::PolicyArn,
        code::Code,
        kind::Kind,
        ownership::Record,
        policy::{comparable_statements, trust::Trustee},
        problem::Problem,
        text::comma_list,
    },
    engine::{decision::Outlook, draft::Draft, plan::Need, stage::Stage},
    kinds::workload::Workloads,
};

impl<'a> Roles<'a> {
    /// Follows every kind that asks for a role. `why_trusted` says why a subject that the file has dropped must stay.
    pub fn plan(
        &mut self,
        draft: &mut Draft,
        workloads: &Workloads,
        why_trusted: impl Fn(&Draft, &DroppedTrust) -> Option<String>,
    ) {
        let provider = Kind::OidcProvider.named(&self.cluster.name);
        // Pods may be using a node role's policies until they have moved to roles of their own.
        let movers = draft.graph.select(|task| {
            matches!(task.id.kind, Kind::Addon | Kind::PodIdentityAssociation | Kind::ServiceAccount)
                && !task.initial.is_settled()
        });
        let rolls_first = draft.graph.tasks().any(|it| it.stage == Stage::Upgrade && it.id.kind == Kind::NodeGroup);
        let mut ids = BTreeMap::new();
        for (key, (mut role, path)) in std::mem::take(&mut self.ours) {
            let (id, live) = (Kind::Role.named(role.arn.name()), self.seen.by_name.ask(role.arn.name()).present());
            if role.trustees.iter().any(Trustee::is_irsa) {
                draft.graph.order(&id, Need::ready(provider.clone()));
            }
            for trustee in &role.trustees {
                if let Trustee::Irsa(account) = trustee {
                    self.by_namespace.entry(account.namespace.clone()).or_default().insert(id.clone());
                }
            }
            self.apply_required_boundary(draft, &mut role, &path);
            self.verify_policies(draft, &mut role.grants, live, &id.name, &path);
            keep_trust(draft, workloads, &mut role, live, &why_trusted);
            check_iam_limits(draft, &role, live, &path);
            live.into_iter().for_each(|live| report_additions(draft, &role, live));
            live.into_iter().filter(|_| rolls_first).for_each(|live| refuse_if_stripped(draft, &role, live));
            if role.trustees.contains(&Trustee::Nodes)
                && live.is_some_and(|live| !dropped_policies(&role.grants, live).is_empty())
            {
                movers.iter().for_each(|mover| draft.graph.require(&id, Need::ready(mover.clone()).only_to_finish()));
            }

            let decision = draft.forecast(&id, &role, &live.cloned(), Outlook::CLEAR);
            self.check_member_boundary(draft, &role, live, decision.steps(), &path);
            if let Some(RoleStep::TagRole { retag, .. }) = decision.steps().first().map(|it| &it.step) {
                retag.claim_policies(&mut role.tags);
            }
            draft.add(id.clone(), Stage::Roles, &role, decision);
            ids.insert(key, id);
        }
        for RoleUse { arn, trustee, user, .. } in std::mem::take(&mut self.uses) {
            if let Some(role) = ids.get(&arn.name().to_lowercase()).filter(|_| self.cluster.is_home_of(&arn)) {
                draft.graph.order(&user, Need::installed(role.clone()));
            }
            if trustee.as_ref().is_none_or(Trustee::is_irsa) {
                draft.graph.order(&user, Need::ready(provider.clone()));
            }
        }
    }
}

/// Roles are repaired only once the control plane has moved, which is too late for nodes that are replaced before.
fn refuse_if_stripped(draft: &mut Draft, role: &DesiredRole, live: &LiveRole) {
    let starts_nodes = |it: &Trustee| match it {
        Trustee::Irsa(account) | Trustee::PodIdentity { account, .. } => account.name == "aws-node",
        other => *other == Trustee::Nodes,
    };
    let has = live.grants.policies();
    let is_lost = |it: &String| !has.contains_key(it) && Record::Policies.contains(&live.tags, it);
    let lost = comma_list(role.grants.policies().into_keys().filter(is_lost));
    if role.trustees.iter().any(starts_nodes) && !lost.is_empty() {
        let message = format!("someone has removed {lost}, so the nodes that this run starts might never join");
        let fix = "Apply once without --upgrade or --rollback, which repairs the role.";
        draft.findings.problem(Problem::new(Code::NodeRoleIncomplete, live.arn.name(), message, fix));
    }
}

/// The policies that others gave a role of fitout's.
fn report_additions(draft: &mut Draft, role: &DesiredRole, live: &LiveRole) {
    let wanted = &role.grants;
    let is_theirs = |it: &&PolicyArn| {
        wanted.boundary.is_none()
            && role.member_boundary.as_ref() != Some(it)
            && !is_the_templates(it)
            && !Record::Fields.contains(&live.tags, "permissionsBoundary")
    };
    draft.added_by_others(live.arn.name(), "permissionsBoundary", live.grants.boundary.as_ref().filter(is_theirs));
    let ours: Vec<String> = wanted.policies().into_keys().chain(dropped_policies(wanted, live)).collect();
    let (name, theirs) = (live.arn.name(), live.grants.clone().without(&ours));
    draft.added_by_others(name, "policies", &theirs.attached);
    for (policy, document) in &theirs.inline {
        draft.added_by_others(name, &format!("inlinePolicies.{policy}"), [comparable_statements(document)]);
    }
}
