//! A role goes last, once whatever used it is seen to have stopped.

use serde::{Deserialize, Serialize};

use super::{
    decide::taking,
    grants::Grants,
    live::{ListedRole, LiveRole},
    requests::Roles,
    step::{RoleStep, RoleWrite},
    trust::{admits_others, subjects_of_others},
};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::{Kind, TaskId},
        names,
        names::ObjectName,
        policy::trust::names_provider,
        problem::Problem,
        text::comma_list,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        plan::Need,
        resource::{Removal, Resource},
        stage::Stage,
    },
    kinds::workload::{Aftermath, Workloads},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleRemoval {
    pub name: String,
}

impl Resource for RoleRemoval {
    /// With the instance profiles that hold it.
    type Live = Option<(LiveRole, Vec<String>)>;
    type Step = RoleWrite;
    type Memory = ();

    fn decide(&self, live: &Self::Live, (): &(), situation: &Situation) -> Verdict<RoleWrite> {
        let Some((live, profiles)) = live else { return Decision::Ready.into() };
        let decision = situation.delete_if_ours(&live.tags, || {
            if admits_others(live, situation.cluster) {
                let message = "not deleted: someone has added to its trust policy since the plan was made";
                return Decision::Fail(Problem::new(
                    Code::PlanChanged,
                    &self.name,
                    message,
                    "Run again, to plan against what is there now.",
                ));
            }
            // Instances may still run with it, so it keeps its policies too. EKS deletes a node group's profile itself.
            if !profiles.is_empty() {
                return Decision::Wait(format!("still in the instance profile {}", comma_list(profiles)));
            }
            // IAM deletes no role that has a policy, whoever attached it.
            Decision::Act(RoleStep::on(
                &self.name,
                [taking(&live.grants, &Grants::default()), vec![RoleStep::DeleteRole]].concat(),
            ))
        });
        decision.into()
    }
}

impl Removal for RoleRemoval {
    fn deletion(&self) -> RoleWrite {
        RoleWrite { role: self.name.clone(), step: RoleStep::DeleteRole }
    }
}

pub struct RoleUser {
    user: TaskId,
    /// The task after which it no longer uses the role, if there is one.
    released_by: Option<TaskId>,
}

impl<'a> Roles<'a> {
    /// Notes that `user` has the role now, and whether its own task ends that.
    pub fn note_user(&mut self, role: Option<&RoleArn>, user: &TaskId, is_released: bool) {
        self.note_user_until(role, user, is_released.then(|| user.clone()));
    }

    pub fn note_user_until(&mut self, role: Option<&RoleArn>, user: &TaskId, released_by: Option<TaskId>) {
        if let Some(role) = role {
            self.users.entry(role.name().into()).or_default().push(RoleUser { user: user.clone(), released_by });
        }
    }

    /// Every user so far ends with this task, if not before.
    pub fn release_all(&mut self, task: &TaskId) {
        self.users.values_mut().flatten().for_each(|user| _ = user.released_by.get_or_insert(task.clone()));
    }

    fn users_of(&self, role: &LiveRole) -> &[RoleUser] {
        self.users.get(role.arn.name()).map_or(&[], Vec::as_slice)
    }

    /// Whether the file declares the role, or names it.
    fn is_in_file(&self, draft: &Draft, name: &str) -> bool {
        draft.graph.contains(&Kind::Role.named(name))
            || (!draft.options.destroy && self.named.contains(&name.to_lowercase()))
    }

    /// Those with the cluster's tags that the file neither declares nor names.
    pub fn that_left(&self, draft: &mut Draft<'a>) -> Vec<&'a LiveRole> {
        let (prefix, description) =
            (names::prefix(&draft.cluster.name), names::role_description(&draft.cluster.name, &draft.cluster.region));
        let all = draft.listed("roles", self.seen.all.try_ask(())).into_iter().flatten();
        let is_the_clusters =
            |name: &str| !draft.options.destroy && draft.cluster.role.as_ref().is_some_and(|role| role.name() == name);
        // The relay's own task deletes it.
        let of_the_relay = names::generated(&draft.cluster.name, &draft.cluster.region, names::RELAY);
        let is_in_use = |name: &str| draft.deletes() && self.users.contains_key(name);
        // A listing has no tags, and anyone may have edited the description of a role that the file gave a name.
        let trusts_the_cluster = |role: &ListedRole| {
            draft.deletes()
                && [draft.cluster.oidc_provider_arn(), draft.cluster.arn.clone()]
                    .iter()
                    .any(|arn| role.trust.to_string().contains(&format!("\"{arn}\"")))
        };
        let may_be_ours = |role: &&ListedRole| {
            role.description == description
                || role.name.starts_with(&prefix)
                || is_in_use(&role.name)
                || trusts_the_cluster(role)
        };
        let names: Vec<&String> = all
            .filter(may_be_ours)
            .map(|role| &role.name)
            .filter(|name| !self.is_in_file(draft, name) && !is_the_clusters(name) && **name != of_the_relay)
            .collect();
        let roles: Vec<&LiveRole> =
            names.into_iter().filter_map(|name| draft.listed("roles", self.seen.by_name.try_ask(name))).collect();
        roles.into_iter().filter(|live| draft.owner.owns(&live.tags)).collect()
    }

    pub fn sweep(&self, draft: &mut Draft<'a>, workloads: &Workloads<'a>, aftermath: &Aftermath) {
        for live in self.that_left(draft) {
            let (id, removal) = (Kind::Role.named(live.arn.name()), RoleRemoval { name: live.arn.name().into() });
            let needed_because = self.why_needed(draft, workloads, aftermath, live);
            if draft.dispose(&id, Stage::RemoveRoles, &removal, needed_because) {
                // With no nodes, an add-on that has switched is never more than installed.
                let releases = self.users_of(live).iter().filter_map(|it| it.released_by.clone());
                releases.for_each(|task| draft.graph.order(&id, Need::installed(task)));
                // A self-managed CNI may run with it.
                if draft.options.destroy && names_provider(&live.trust, &self.cluster.oidc_provider_arn()) {
                    draft.after_removing(&id, &[Kind::NodeGroup]);
                }
            }
        }
    }

    fn why_needed(
        &self,
        draft: &mut Draft<'a>,
        workloads: &Workloads<'a>,
        aftermath: &Aftermath,
        live: &LiveRole,
    ) -> Option<String> {
        let name = live.arn.name();
        let users = self.users_of(live);
        if let Some(adopted) = draft.adoption_of(&live.tags) {
            return Some(adopted);
        }
        if admits_others(live, draft.cluster) || !subjects_of_others(draft, workloads, live).is_empty() {
            return Some(
                "its trust policy has a statement or subject that is not fitout's, so something else may use it".into(),
            );
        }
        if let Some(staying) = users.iter().find(|it| it.released_by.is_none()) {
            return Some(format!("the {} uses it", staying.user));
        }
        let is_irsa = names_provider(&live.trust, &draft.cluster.oidc_provider_arn());
        let was_an_addons = !users.is_empty() && users.iter().all(|it| it.user.kind == Kind::Addon);
        if let Some(reason) = is_irsa
            .then(|| workloads.running_pods(draft, was_an_addons, |pod| pod.irsa_role.as_ref() == Some(&live.arn)))
            .flatten()
        {
            return Some(reason);
        }
        if self.may_have_unseen_users(draft, workloads, aftermath, live) {
            return Some(format!(
                "a service account may have it, and they cannot be read. Pass --allow {} if none does",
                Code::PodsUnknown
            ));
        }

        // EKS gives each managed group a profile of its own. Karpenter names its own after the cluster, and deletes them
        // before its chart goes. Any more are someone else's.
        let profiles = draft.listed("instance profiles", self.seen.instance_profiles.try_ask(name))?;
        let groups = users.iter().filter(|it| it.user.kind == Kind::NodeGroup).count();
        let is_karpenters = |name: &&String| name.starts_with(&format!("{}_", draft.cluster.name));
        let has_karpenter = users.iter().any(|it| {
            it.user.kind == Kind::HelmRelease
                && it.released_by.as_ref().is_some_and(|it| draft.notes.going.contains(it))
        });
        // Auto Mode's go with the cluster.
        let is_auto_modes =
            |name: &&String| name.starts_with("eks") && users.iter().any(|it| it.user.kind == Kind::Cluster);
        let profiles: Vec<_> =
            profiles.iter().filter(|it| !(is_auto_modes(it) || (has_karpenter && is_karpenters(it)))).collect();
        (profiles.len() > groups).then(|| format!("other instances may run with it, through {}", comma_list(profiles)))
    }

    /// With no compute left no pod runs, but a service account that stays would be left naming a role that has gone.
    pub fn may_have_unseen_users(
        &self,
        draft: &Draft,
        workloads: &Workloads,
        aftermath: &Aftermath,
        live: &LiveRole,
    ) -> bool {
        let is_made_for = |account: &ObjectName| draft.owner.made_for(&live.tags, &format!("irsa/{account}"));
        let has_no_account_of_fitouts = || {
            let role_only =
                workloads.irsa_accounts.iter().filter(|(_, is_role_only)| **is_role_only).map(|(account, _)| account);
            draft.skips_kubernetes() || role_only.chain(&workloads.addons.known_accounts).any(is_made_for)
        };
        aftermath.is_blind
            && !aftermath.deletes_cluster
            && names_provider(&live.trust, &self.cluster.oidc_provider_arn())
            && self.users_of(live).is_empty()
            && (aftermath.compute_left.is_some() || !has_no_account_of_fitouts())
            && !draft.options.allow.contains(&Code::PodsUnknown)
    }
}
