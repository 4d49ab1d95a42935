//! The role of an association, and its task.

use std::collections::BTreeMap;

use super::{
    decide::{DesiredAssociation, LiveAssociation},
    spec::Association,
};
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::Kind,
        names::ObjectName,
        ownership::Record,
        policy::{self, trust::Trustee},
        problem::Problem,
    },
    engine::{
        draft::Draft,
        questions::{Questions, Seen, reads},
        stage::Stage,
    },
    kinds::{
        compute::Compute,
        role::{Grants, RoleRequest, RoleUse, Roles},
    },
};

reads! {
    pub struct AssociationReads {
        pub by_account: Questions<ObjectName, LiveAssociation>,
        pub all: Questions<(), Vec<ObjectName>>,
    }
}

pub struct Associations<'a> {
    /// Those of the `iam` section.
    pub entries: &'a [Association],
    pub seen: &'a AssociationReads,
    compute: &'a Compute<'a>,
    /// The roles of those that have a task.
    pub planned: BTreeMap<ObjectName, RoleArn>,
    /// Whether some workload gets its credentials through Pod Identity.
    pub is_used: bool,
}

impl<'a> Associations<'a> {
    pub fn new(entries: &'a [Association], seen: &'a AssociationReads, compute: &'a Compute<'a>) -> Self {
        Self { entries, seen, compute, planned: BTreeMap::new(), is_used: false }
    }

    pub fn live(&self, account: &ObjectName) -> Seen<'a, LiveAssociation> {
        self.seen.by_account.ask(account.clone())
    }

    /// The role that an association entry comes to. `recommended` stands in for policies that the entry lacks.
    pub fn role_of(
        &mut self,
        draft: &mut Draft,
        roles: &mut Roles,
        entry: &Association,
        recommended: Option<Grants>,
    ) -> RoleArn {
        self.is_used = true;
        if self.compute.fargate.takes_all_of(&entry.namespace)
            && entry.service_account_name != "aws-node"
            && self.live(&entry.account()).is_absent()
        {
            let message = format!("the pods of {} run on Fargate, which has no Pod Identity", entry.namespace);
            let fix = "Use IRSA: `iam.serviceAccounts`, or an add-on's `attachPolicyARNs`.";
            draft
                .findings
                .problem(Problem::new(Code::PodIdentityUnsupported, entry.account(), message, fix).at(&entry.path));
        }
        if let Some(arn) = &entry.role_arn {
            return arn.clone();
        }
        let account = entry.account();
        let mut grants = recommended.unwrap_or_default();
        grants.add(&entry.permissions, entry.permission_policy_name.as_deref(), draft.cluster);
        if let Some(target) = &entry.target_role_arn {
            grants.add_inline("fitout-assume-target", &policy::assume_target(target));
        }
        if entry.disable_session_tags == Some(true) {
            let message =
                "with session tags off, its role's trust policy can name only the cluster, not the service account";
            draft.findings.notice(Code::TrustWidened, &account, message);
        }
        let live = self.live(&account);
        draft.must_be_readable(&account, live.error());
        let request = RoleRequest {
            entry: format!("pod-identity/{account}"),
            name: entry.role_name.clone(),
            trustees: vec![self.trustee_of(entry)],
            grants,
            tags: entry.tags.clone(),
            path: entry.path.clone(),
        };
        roles.role_for(draft, request, live.present().map(|live| &live.role))
    }

    pub fn trustee_of(&self, entry: &Association) -> Trustee {
        let live = self.live(&entry.account()).present();
        // What fitout set and the file has dropped goes back to the default.
        let theirs = live.filter(|live| !Record::Fields.contains(&live.tags, "disableSessionTags"));
        let disabled = entry.disable_session_tags.or(theirs.map(|live| live.disable_session_tags)).unwrap_or(false);
        Trustee::PodIdentity { account: entry.account(), session_tags: !disabled }
    }

    /// An association that is a resource of its own, rather than part of an add-on.
    pub fn plan(&mut self, draft: &mut Draft, roles: &mut Roles, entry: &Association, role: RoleArn) {
        let account = entry.account();
        let id = Kind::PodIdentityAssociation.named(&account);
        let seen = self.live(&account);
        draft.must_be_readable(&account, seen.error());
        let live = seen.present();
        let is_new = live.is_none_or(|live| live.role != role);
        if is_new && self.compute.nodes.any_is_up {
            advise_restart(draft, &account);
        }
        let (trustee, path) = (Some(self.trustee_of(entry)), format!("{}.roleARN", entry.path));
        roles.use_role(RoleUse { arn: role.clone(), trustee, user: id.clone(), is_new, path });
        let tags = draft.tags_if_in_charge(&id.name, &entry.tags, live.map(|live| &live.tags));
        if let Some(live) = live.filter(|_| tags.is_some()) {
            let target = live.target_role.as_ref().filter(|_| entry.target_role_arn.is_none()).map(ToString::to_string);
            let policy = live.policy.clone().filter(|_| entry.policy.is_none());
            for (field, value) in [("targetRoleArn", target), ("policy", policy)] {
                draft.added_by_others(&id.name, field, value.filter(|_| !Record::Fields.contains(&live.tags, field)));
            }
        }
        let desired = DesiredAssociation {
            tags: tags.unwrap_or_else(|| entry.tags.clone()),
            account,
            role,
            target_role: entry.target_role_arn.clone(),
            disable_session_tags: entry.disable_session_tags,
            policy: entry.policy.clone(),
        };
        draft.plan(id, Stage::Roles, &desired, &live.cloned());
        self.planned.insert(desired.account, desired.role);
    }
}

pub fn advise_restart(draft: &mut Draft, ObjectName { namespace, name }: &ObjectName) {
    let message = format!(
        "pods get credentials only when they are created, so recreate any that already run: \
             kubectl get pods -n {namespace} --field-selector spec.serviceAccountName={name}"
    );
    draft.findings.notice(Code::RestartPods, format!("{namespace}/{name}"), message);
}
