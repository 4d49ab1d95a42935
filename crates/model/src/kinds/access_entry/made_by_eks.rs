//! The entries that EKS makes for the role of a node group, a Fargate profile or a capability. It leaves them behind,
//! bound to the role's id, so nothing joins through one once the role has been created anew
//! (aws/containers-roadmap#2631, eksctl-io/eksctl#8516).

use super::{plan::Entries, remove::EntryRemoval, step::LiveAccessEntry};
use crate::{
    base::{arn::RoleArn, code::Code, kind::Kind, policy::trust::Trustee, problem::Problem},
    engine::{draft::Draft, plan::Need, questions::Seen, stage::Stage},
    kinds::{
        role::{RoleUse, Roles},
        workload::Aftermath,
    },
};

/// Whether the entry was made for an earlier role of this name.
pub fn is_stale(live: &LiveAccessEntry, role: &RoleArn, roles: &Roles) -> bool {
    match roles.if_readable(role) {
        Seen::Present(role) => live.predates(Some(role.created_at)),
        seen => seen.is_absent(),
    }
}

impl<'a> Entries<'a> {
    /// Follows the file's own entries. `uses` are those of new groups and profiles.
    pub fn plan_for_compute(&self, draft: &mut Draft, roles: &Roles, uses: &[RoleUse]) {
        if !draft.cluster.exists() || !draft.cluster.accepts_access_entries {
            return;
        }
        for RoleUse { arn, user, path, .. } in uses {
            let principal = arn.to_string();
            if self.planned.contains_key(&principal) {
                draft.graph.order(user, Need::ready(Kind::AccessEntry.named(&principal)));
                continue;
            }
            let seen = self.seen.by_principal.try_ask(&principal);
            draft.not_checked(&user.name, "the access entry of its role", seen.error());
            let Some(live) = seen.present() else { continue };
            let fitting: &[&str] =
                if user.kind == Kind::NodeGroup { &["EC2_LINUX", "EC2_WINDOWS"] } else { &["FARGATE_LINUX"] };
            if !fitting.contains(&live.kind.as_str()) {
                // aws/karpenter-provider-aws#7558
                let message = format!(
                    "its role {} has an access entry of type {}, through which it could not join",
                    arn.name(),
                    live.kind
                );
                let fix = "Delete that entry, and EKS creates the right one. Or use another role.";
                draft.findings.problem(Problem::new(Code::AccessEntryUnusable, &user.name, message, fix).at(path));
            } else if is_stale(live, arn, roles) {
                let id = Kind::AccessEntry.named(format!("{principal} (stale)"));
                if !draft.graph.contains(&id) {
                    let removal = EntryRemoval::Stale { principal, created_at: live.created_at };
                    draft.add_removal(id.clone(), Stage::Roles, &removal).why =
                        Some("it is bound to an earlier role of this name, and EKS makes a new one".into());
                    draft.notes.stale_entries.insert(arn.to_string());
                }
                let role = Kind::Role.named(arn.name());
                draft.graph.require(user, Need::ready(id.clone()));
                if draft.graph.contains(&role) && roles.if_readable(arn).is_absent() {
                    draft.graph.require(&role, Need::ready(id));
                }
            }
        }
    }

    /// Follows the removal of roles.
    pub fn sweep_with_roles(&self, draft: &mut Draft<'a>, roles: &Roles<'a>, aftermath: &Aftermath) {
        if !draft.cluster.exists() || !draft.cluster.accepts_access_entries || aftermath.deletes_cluster {
            return;
        }
        let going = draft.graph.select(|task| task.id.kind == Kind::Role && task.stage.removes());
        for live in going.iter().filter_map(|role| roles.seen.by_name.try_ask(&role.name).present()) {
            let (role, principal) = (Kind::Role.named(live.arn.name()), live.arn.to_string());
            let id = Kind::AccessEntry.named(&principal);
            let [of_nodes, of_fargate, of_capabilities] = [Trustee::Nodes, Trustee::FargatePods, Trustee::Capabilities]
                .map(|it| it.is_trusted_by(&live.trust, draft.cluster));
            if !(of_nodes || of_fargate || of_capabilities) {
                continue;
            }
            let mut users = draft.graph.needs_of(&role);
            users.retain(|it| matches!(it.task.kind, Kind::NodeGroup | Kind::FargateProfile | Kind::Capability));
            let goes = match draft.listed("access entries", self.seen.by_principal.try_ask(&principal)) {
                Some(entry) => of_capabilities || entry.kind != "STANDARD",
                // A capability that is still coming up may get its entry between the plan and its deletion.
                None => of_capabilities && !users.is_empty(),
            };
            if goes {
                draft.add_removal(id.clone(), Stage::RemoveRoles, &EntryRemoval::OfDeletedRole(principal));
                users.into_iter().for_each(|need| draft.graph.require(&id, need));
                draft.graph.after(&role, [id]);
            }
        }
    }
}
