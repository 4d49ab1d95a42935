//! Credentials for an add-on of which the file says nothing: its live ones, else eksctl's default, else the
//! recommended policies through Pod Identity.

use super::{
    choose::ChosenAddon,
    identity::{Current, Identity},
    known::{IamNeed, VPC_CNI, irsa_preset, needs_a_node},
    planner::AddonPlanner,
    update::ROLE,
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        change::Change,
        code::Code,
        names::{self, ObjectName},
        ownership::Adopted,
        text::comma_list,
    },
    kinds::role::{Allowed, Grants},
};

impl AddonPlanner<'_, '_> {
    pub fn asks_for_default_associations(&self, addon: &ChosenAddon) -> bool {
        addon.entry.use_default_pod_identity_associations || self.inputs.config.auto_apply_pod_identity_associations
    }

    pub fn default_identity(&mut self, addon: &ChosenAddon, current: &Current, identity: &mut Identity) {
        let entry = &addon.entry;
        let offers = addon.details.present().map(|details| details.pod_identity.clone()).unwrap_or_default();
        let recommended: Vec<PolicyArn> = match addon.known.map(|known| known.iam) {
            Some(IamNeed::Managed(names)) => {
                names.iter().map(|name| self.draft.cluster.partition.managed_policy(name)).collect()
            }
            _ => offers.values().flatten().cloned().collect(),
        };
        let is_asked_for = self.asks_for_default_associations(addon);
        let only_on_fargate = self.inputs.runs_on_fargate(addon);
        let can_use_pod_identity = !offers.is_empty() && !only_on_fargate && entry.pod_identity_associations.is_none();
        let has_eksctl_default =
            self.inputs.with_oidc && (addon.name() == VPC_CNI || irsa_preset(addon.name()).is_some());

        // A role that fitout made earlier stays in the plan, so that it is kept in repair. Any other is left alone.
        let is_ours = |mechanism: &str, account: &ObjectName, role: Option<&RoleArn>| {
            let generated = names::generated(
                &self.draft.cluster.name,
                &self.draft.cluster.region,
                &format!("{mechanism}/{account}"),
            );
            role.is_some_and(|role| role.name() == generated) && !recommended.is_empty()
        };
        let use_pod_identity = if !current.pod_identity.is_empty() {
            identity.uses_pod_identity = true;
            if !addon
                .accounts
                .iter()
                .any(|account| is_ours("pod-identity", account, current.pod_identity.get(&account.name)))
            {
                return;
            }
            true
        } else if entry.has_no_role {
            self.draft.must_be_readable(addon.name(), addon.details.error());
            if !can_use_pod_identity {
                return;
            }
            true
        } else if current.irsa.is_some() && !(is_asked_for && can_use_pod_identity && addon.has_on_record(ROLE)) {
            if !addon.accounts.first().is_some_and(|account| is_ours("irsa", account, current.irsa.as_ref())) {
                if is_asked_for {
                    self.draft.leaves(
                        Code::LiveRoleKept,
                        addon.name(),
                        Change::between("credentials", "IRSA", "Pod Identity"),
                        "keeps the IRSA role that it runs with; list `podIdentityAssociations` to move it",
                    );
                } else if addon.has_on_record(ROLE) {
                    let message =
                        "keeps the role that an earlier file gave it; write `serviceAccountRoleARN: none` to remove it";
                    self.draft.leaves(
                        Code::LiveRoleKept,
                        addon.name(),
                        Change::between(ROLE, &current.irsa, ()),
                        message,
                    );
                }
                return;
            }
            false
        } else if is_asked_for && can_use_pod_identity {
            true
        } else {
            // Only the add-on's details say whether it can use Pod Identity.
            self.draft.must_be_readable(addon.name(), addon.details.error().filter(|_| is_asked_for));
            if addon.known.is_some_and(|known| known.iam == IamNeed::Optional) {
                return;
            }
            if recommended.is_empty() {
                let message = "needs IAM permissions that fitout cannot choose; give it `attachPolicyARNs`, `attachPolicy` or `podIdentityAssociations`";
                return self.draft.findings.notice(Code::AddonNeedsIam, addon.name(), message);
            }
            let from_nodes =
                if only_on_fargate { Allowed::No } else { self.node_roles_grant(addon.name(), &recommended) };
            let may_be_running = addon.installed().is_some() || !addon.copy.is_absent();
            if may_be_running
                && (self.inputs.compute.may_be_foreign() || addon.live.is_some_and(|it| Adopted::is_marked(&it.tags)))
                && (from_nodes != Allowed::No || current.account.error().is_some())
            {
                if has_eksctl_default {
                    self.draft.findings.notice(
                        Code::LiveRoleKept,
                        addon.name(),
                        "keeps using the node role; give it `attachPolicyARNs` to move it to a role of its own",
                    );
                }
                return;
            }
            if !has_eksctl_default {
                if from_nodes == Allowed::Yes {
                    return;
                }
                self.draft.must_be_readable(addon.name(), addon.details.error());
                let mechanism =
                    if can_use_pod_identity { "Pod Identity" } else { "IRSA, since Pod Identity cannot work for it" };
                let policies = comma_list(recommended.iter().map(PolicyArn::name));
                let message = format!(
                    "the file gives it no credentials, so it gets the recommended {policies} through {mechanism}"
                );
                self.draft.findings.notice(Code::IdentityChosen, addon.name(), message);
            }
            !has_eksctl_default && can_use_pod_identity
        };

        if use_pod_identity {
            // Fargate has no Pod Identity.
            self.draft.must_be_readable(
                addon.name(),
                self.inputs
                    .compute
                    .fargate
                    .error
                    .filter(|_| current.pod_identity.is_empty() && needs_a_node(addon.name())),
            );
            let association = |(name, policies): (&String, &Vec<PolicyArn>)| {
                let mut grants = Grants { boundary: entry.permissions.boundary.clone(), ..Grants::default() };
                grants.add_recommended(if policies.is_empty() { &recommended } else { policies }, self.draft.cluster);
                (addon.association(name), Some(grants))
            };
            let wanted = offers.iter().map(association).collect();
            return self.bind_pod_identity(addon, wanted, identity);
        }
        let mut grants = Grants::default();
        match irsa_preset(addon.name()).filter(|_| has_eksctl_default) {
            Some(preset) => grants.add_preset(preset, self.draft.cluster),
            None => grants.add_recommended(&recommended, self.draft.cluster),
        }
        if let Some(role) = self.addon_irsa_role(addon, grants, current.irsa.as_ref()) {
            self.set_irsa(addon, role, current, identity);
        }
    }
}
