//! The access entries that the file declares.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    decide::EntryView,
    made_by_eks::is_stale,
    own_grants::is_own_grant,
    spec::{AccessEntry, AccessPolicy, makes_an_admin},
    step::{DesiredAccessEntry, EntryStep, LiveAccessEntry},
};
use crate::{
    base::{
        arn::RoleArn,
        change::Change,
        code::Code,
        kind::{Kind, TaskId},
        ownership::{DISPLACED_KEY, READER_GROUP, Record},
        problem::Problem,
        text::TextMap,
    },
    engine::{
        decision::Outlook,
        draft::Draft,
        plan::{Action, Need},
        questions::{Questions, reads},
        stage::Stage,
    },
    kinds::{node_group::Groups, role::Roles},
};

pub const HOW_TO_ACCEPT_ENTRIES: &str =
    "Set the cluster's authentication mode to API_AND_CONFIG_MAP yourself, since that cannot be undone.";

reads! {
    pub struct EntryReads {
        /// By principal ARN.
        pub by_principal: Questions<String, LiveAccessEntry>,
        pub all: Questions<(), Vec<String>>,
    }
}

pub struct Entries<'a> {
    pub declared: &'a [AccessEntry],
    pub seen: &'a EntryReads,
    /// Those of the file that have a task, by principal.
    pub(super) planned: BTreeMap<String, DesiredAccessEntry>,
}

impl<'a> Entries<'a> {
    pub fn new(declared: &'a [AccessEntry], seen: &'a EntryReads) -> Self {
        Self { declared, seen, planned: BTreeMap::new() }
    }

    /// Follows the roles, since an entry may name one that this run creates.
    pub fn plan(&mut self, draft: &mut Draft, roles: &Roles, node_roles: &BTreeSet<&str>) {
        self.plan_each(draft, roles, node_roles, self.declared);
    }

    /// For nodes that are in no managed group, whose entry EKS does not make. One that someone else made will do.
    pub fn plan_for_nodes(&mut self, draft: &mut Draft, roles: &Roles, node_roles: &[RoleArn]) {
        let is_shared = |arn: &RoleArn| roles.of_new_compute().iter().any(|it| it.arn == *arn);
        let is_made = |arn: &RoleArn| self.planned.contains_key(&arn.to_string()) || is_shared(arn);
        let entry = |arn: &RoleArn| AccessEntry {
            path: "karpenter".into(),
            ..AccessEntry::bare(&arn.to_string(), "EC2_LINUX")
        };
        let entries: Vec<AccessEntry> = node_roles.iter().filter(|it| !is_made(it)).map(entry).collect();
        self.plan_each(draft, roles, &BTreeSet::new(), &entries);
    }

    /// EKS cannot tell that a custom image is Windows, and would make an entry through which kube-proxy cannot work.
    pub fn plan_for_windows(&mut self, draft: &mut Draft, roles: &Roles, groups: &Groups) {
        for group in groups.chosen.iter().filter(|it| it.entry.ami_family.is_windows()) {
            let Some(desired) = group.desired.as_ref().filter(|it| it.ami_type.is_none()) else { continue };
            let entry = AccessEntry {
                path: group.entry.path.clone(),
                ..AccessEntry::bare(&desired.role.to_string(), "EC2_WINDOWS")
            };
            let has_it =
                || self.seen.by_principal.ask(&entry.principal).present().is_some_and(|it| it.kind == entry.kind);
            if draft.cluster.accepts_access_entries
                && !self.planned.contains_key(&entry.principal)
                && (group.live.is_none() || has_it())
            {
                self.plan_each(draft, roles, &BTreeSet::new(), &[entry]);
            }
        }
    }

    fn plan_each(&mut self, draft: &mut Draft, roles: &Roles, node_roles: &BTreeSet<&str>, entries: &[AccessEntry]) {
        for entry in entries {
            let (principal, id) = (&entry.principal, Kind::AccessEntry.named(&entry.principal));
            let refusal =
                |code: Code, message: String, fix: &str| Problem::new(code, principal, message, fix).at(&entry.path);
            if !draft.cluster.accepts_access_entries {
                let fix = HOW_TO_ACCEPT_ENTRIES;
                draft.findings.problem(refusal(
                    Code::AccessEntryUnusable,
                    "the cluster accepts no access entries".into(),
                    fix,
                ));
                continue;
            }
            let seen = self.seen.by_principal.ask(principal);
            draft.must_be_readable(principal, seen.error());
            let live = seen.present();
            if let Some(live) = live.filter(|live| live.kind != entry.kind) {
                let message = format!("its entry is of type {}, which cannot be changed to {}", live.kind, entry.kind);
                draft.findings.problem(refusal(
                    Code::AccessEntryUnusable,
                    message,
                    "Correct `type`, or delete the entry first.",
                ));
            }
            let role = principal.parse::<RoleArn>().ok().filter(|role| draft.cluster.is_home_of(role));
            let is_a_node_role = |role: &RoleArn| node_roles.contains(role.name());
            if !["EC2_LINUX", "EC2_WINDOWS"].contains(&entry.kind.as_str()) && role.as_ref().is_some_and(is_a_node_role)
            {
                let message =
                    format!("it is a node role, and nodes cannot join through an entry of type {}", entry.kind);
                draft.findings.problem(refusal(
                    Code::AccessEntryUnusable,
                    message,
                    "Remove the entry; EKS creates the one that a node group needs.",
                ));
            }
            let declared =
                role.as_ref().map(|role| Kind::Role.named(role.name())).filter(|role| draft.graph.contains(role));
            if live.is_none()
                && declared.is_none()
                && role.as_ref().is_some_and(|role| roles.if_readable(role).is_absent())
            {
                draft.findings.problem(refusal(
                    Code::RoleNotFound,
                    format!("the role {principal} does not exist"),
                    "Correct the ARN.",
                ));
            }
            let mut entry = entry.clone();
            entry.access_policies.iter_mut().for_each(|it| *it = it.in_partition(&draft.cluster.partition));
            // What someone else gave a person's entry would be lost with it, so that one is theirs to create anew.
            let stale = live.zip(role.as_ref()).filter(|(live, role)| {
                (declared.is_some() || !roles.if_readable(role).is_absent()) && is_stale(live, role, roles)
            });
            let (stale, left) = match stale.map(|(live, _)| live) {
                Some(live) if !draft.owner.created(&live.tags) && live.kind == "STANDARD" => (None, true),
                stale => (stale, false),
            };
            if left {
                let why = "it is bound to an earlier role of this name, and is not fitout's; delete it, and run again";
                draft.leaves(
                    Code::ForeignDiffers,
                    principal,
                    Change::between("role", "an earlier one", "this one"),
                    why,
                );
            }
            let staying = live.filter(|_| stale.is_none()).map(|live| &live.tags);
            let tags = draft.tags_if_in_charge(principal, &TextMap::new(), staying);
            if let Some(live) = live.filter(|_| tags.is_some()) {
                report_additions(draft, &entry, live);
            }
            let mut desired = DesiredAccessEntry {
                entry,
                must_read: false,
                is_from_the_file: true,
                // The role may not exist yet. Any moment after this entry's will do.
                role_created_at: stale.and_then(|live| Some(live.created_at? + 1)),
                tags: tags.unwrap_or_default(),
            };
            let view = EntryView { live: live.cloned(), is_admitted: true, left_to_aws_auth: None };
            let decision = draft.forecast(&id, &desired, &view, Outlook::CLEAR);
            if let Some(EntryStep::Tag { retag, .. }) = decision.steps().first() {
                retag.claim_policies(&mut desired.tags);
            }
            draft.add(id.clone(), Stage::Roles, &desired, decision);
            self.planned.insert(principal.clone(), desired);
            declared.into_iter().for_each(|role| draft.graph.require(&id, Need::installed(role)));
        }
    }

    /// The file's administrators, if the cluster is fitout's and has none of them yet. They need only the EKS API, so
    /// they come before all that could stop the run.
    pub fn first_administrators(&self, draft: &Draft) -> Vec<TaskId> {
        let admins = self.declared.iter().filter(|it| makes_an_admin(&it.access_policies));
        let is_in = |it: &AccessEntry| {
            self.seen.by_principal.try_ask(&it.principal).present().is_some_and(|live| makes_an_admin(&live.policies))
        };
        if (draft.cluster.exists() && !draft.owner.created(&draft.cluster.tags)) || admins.clone().any(is_in) {
            return Vec::new();
        }
        // One that this run has to create a role for must wait for that.
        let is_free = |id: &TaskId| {
            draft.graph.get(id).is_some_and(|task| draft.graph.needs_of(id).is_empty() && task.action != Action::None)
        };
        admins.map(|it| Kind::AccessEntry.named(&it.principal)).filter(is_free).collect()
    }
}

/// What others gave an entry of fitout's.
pub(super) fn report_additions(draft: &mut Draft, entry: &AccessEntry, live: &LiveAccessEntry) {
    let is_theirs = |it: &&AccessPolicy| {
        entry.access_policies.iter().all(|stated| stated.arn != it.arn)
            && !Record::Policies.contains(&live.tags, &it.arn)
            && !is_own_grant(&it.arn, live, &draft.owner)
    };
    let policies: Vec<_> = live.policies.iter().filter(is_theirs).collect();
    for policy in policies {
        let field = format!("accessPolicies.{}", policy.name());
        draft.added_by_others(&entry.principal, &field, [&policy.access_scope]);
    }
    // EKS itself puts a node's entry in a group.
    let groups = live.groups.iter().filter(|it| {
        !entry.kubernetes_groups.contains(it)
            && !Record::Labels.contains(&live.tags, it)
            && !it.starts_with("system:")
            && *it != READER_GROUP
    });
    draft.added_by_others(&entry.principal, "kubernetesGroups", groups);
    // EKS's own choices start with one of these.
    let is_chosen = |name: &&String| !name.starts_with("arn:") && !name.starts_with("system:");
    let username = live.username.as_ref().filter(is_chosen).filter(|_| entry.kubernetes_username.is_none());
    let is_restored = live.tags.iter().any(|(key, value)| key.starts_with(DISPLACED_KEY) && !value.is_empty());
    draft.added_by_others(&entry.principal, "kubernetesUsername", username.filter(|_| !is_restored));
}
