//! Letting fitout into the Kubernetes API: only when the run cannot do without, and never over what someone else set.

use serde_json::json;

use super::{
    decide::EntryView,
    own_grants::{ADMIN_POLICY, OWN_ENTRY, VIEW_POLICY},
    plan::Entries,
    spec::{AccessEntry, AccessPolicy, AccessScope, makes_an_admin},
    step::DesiredAccessEntry,
};
use crate::{
    base::{
        call::Fault,
        code::Code,
        kind::{Kind, TaskId},
        ownership::READER_GROUP,
        text::TextMap,
    },
    engine::{
        draft::{ApiNeed, Draft},
        plan::{Action, Need},
        progress::State,
        questions::Seen,
        stage::Stage,
    },
    kinds::{access_entry::step::LiveAccessEntry, role::Roles},
};

pub struct OwnAccess<'p, 'a> {
    pub draft: &'p mut Draft<'a>,
    pub entries: &'p Entries<'a>,
    pub roles: &'p Roles<'a>,
    /// Whether a cluster that this run creates makes its creator an administrator.
    pub creator_is_admin: bool,
    /// Whether the run first makes a relay, and is then planned again.
    pub awaits_a_relay: bool,
}

impl<'a> OwnAccess<'_, 'a> {
    pub fn plan(&mut self) {
        let needs = std::mem::take(&mut self.draft.notes.api_needs);
        if self.awaits_a_relay && !needs.is_empty() {
            let what = "its Kubernetes objects until the relay is up, so the plan takes them to be absent";
            self.draft.not_checked(&self.draft.cluster.name, what, needs.first().map(|need| need.error));
            // A first plan shows the access that may prove to be needed. A later one must not guess beyond it.
            if !self.draft.may_request_access()
                || self.draft.actor.approval.is_some()
                || self.draft.options.confirmed.is_some()
            {
                return;
            }
        }
        // One denial shows that the endpoint is there, whatever became of the other calls.
        let access_would_help =
            needs.is_empty() || self.awaits_a_relay || needs.iter().any(|need| need.error.fault == Fault::Denied);
        if !self.draft.may_request_access() || !access_would_help {
            return self.entries.refuse_without_api(self.draft, &needs, None);
        }
        let writes =
            self.draft.graph.tasks().filter(|task| task.id.kind.is_in_kubernetes() && !task.initial.is_settled());
        // What a blind run will have to delete is not known yet, and access is asked for only once.
        let unseen =
            needs.iter().map(|need| &need.task).filter(|id| self.draft.deletes() && id.kind.is_in_kubernetes());
        let is_planned = |id: &&TaskId| self.draft.graph.get(id).is_some_and(|task| !task.initial.is_settled());
        let drains = self.draft.notes.api_writers.iter().filter(is_planned);
        let writes: Vec<TaskId> = writes.map(|task| &task.id).chain(unseen).chain(drains).cloned().collect();
        let mut reads: Vec<TaskId> = needs.iter().map(|need| need.task.clone()).collect();
        if self.will_be_shut_out() {
            reads.extend(writes.clone());
        }
        if reads.is_empty() && writes.is_empty() {
            return;
        }
        let outcome = self.caller_principal().and_then(|caller| match self.draft.actor.writer_arn {
            Some(_) if reads.is_empty() => Ok(()),
            Some(_) => self.grant_to_caller(&caller, &[VIEW_POLICY], &reads, &needs),
            None => self.plan_local_access(&caller, &reads, &writes, &needs),
        });
        match outcome {
            _ if self.awaits_a_relay && !needs.is_empty() => {}
            Err(way_in) => self.entries.refuse_without_api(self.draft, &needs, Some(&way_in)),
            Ok(()) => {
                let what = "its Kubernetes objects until fitout has access, so the plan takes them to be absent";
                self.draft.not_checked(&self.draft.cluster.name, what, needs.first().map(|need| need.error));
            }
        }
        self.join_the_reader_group();
        if let Some(writer) = self.draft.actor.writer_arn.filter(|_| !writes.is_empty()) {
            self.plan_writers_access(writer, &writes);
        }
    }

    /// Where the caller has an entry of fitout's from before there was a ClusterRole for it.
    fn join_the_reader_group(&mut self) {
        let Some(caller) = self.draft.notes.has_reader_role.then(|| self.caller_principal().ok()).flatten() else {
            return;
        };
        let lacks_it = |live: &LiveAccessEntry| {
            self.draft.owner.made_for(&live.tags, OWN_ENTRY) && live.groups.iter().all(|it| it != READER_GROUP)
        };
        if !self.draft.graph.contains(&own_entry(&caller))
            && self.entries.seen.by_principal.try_ask(&caller).present().is_some_and(lacks_it)
        {
            self.plan_entry(&caller, &[VIEW_POLICY], true, &[]);
        }
    }

    /// A cluster that does not exist yet turns nobody away, so the plan that is approved has to foresee it.
    fn will_be_shut_out(&self) -> bool {
        let is_its_admin = self.draft.actor.writer_arn.is_none() && self.creator_is_admin;
        !self.draft.cluster.exists() && !is_its_admin
    }

    /// An entry that someone else made for the writer is how they choose its rights.
    fn plan_writers_access(&mut self, writer: &str, writes: &[TaskId]) {
        let lacks_it = match self.entries.seen.by_principal.ask(writer) {
            Seen::Present(live) => {
                self.draft.owner.owns(&live.tags)
                    && (live.policies.iter().all(|it| !it.arn.ends_with(ADMIN_POLICY))
                        || live.predates(self.creation_of(writer)))
            }
            seen => seen.is_absent(),
        };
        if lacks_it {
            let readers: Vec<TaskId> = self.draft.graph.select(|task| task.stage == Stage::Access);
            let id = self.plan_entry(writer, &[ADMIN_POLICY], false, writes);
            // It is the reader that looks in aws-auth for the writer.
            readers.into_iter().for_each(|reader| self.draft.graph.order(&id, Need::ready(reader)));
        }
    }

    /// With `--local`, one role reads and writes. An error says how the user can let it in.
    fn plan_local_access(
        &mut self,
        caller: &str,
        reads: &[TaskId],
        writes: &[TaskId],
        needs: &[ApiNeed],
    ) -> Result<(), String> {
        let (id, dependants) = (Kind::AccessEntry.named(caller), [reads, writes].concat());
        if let Some(declared) = self.entries.planned.get(caller)
            && makes_an_admin(&declared.entry.access_policies)
            && self.draft.graph.needs_of(&id).is_empty()
            && let Some(task) = self.draft.graph.get_mut(&id)
        {
            if self.draft.cluster.exists() && (!reads.is_empty() || task.action != Action::None) {
                (task.stage, task.initial) = (Stage::Access, State::Waiting);
                task.desired = json!(DesiredAccessEntry { must_read: true, ..declared.clone() });
                dependants.iter().for_each(|dependant| self.draft.graph.order(dependant, Need::ready(id.clone())));
            }
            return Ok(());
        }
        if writes.is_empty() {
            return self.grant_to_caller(caller, &[VIEW_POLICY], reads, needs);
        }
        // If reading works, more is needed only where an earlier run gave itself no more than that.
        let live = self.entries.seen.by_principal.try_ask(caller).present();
        let may_only_read =
            live.is_some_and(|live| self.draft.owner.owns(&live.tags) && !makes_an_admin(&live.policies));
        if reads.is_empty() && !may_only_read {
            return Ok(());
        }
        self.grant_to_caller(caller, &[VIEW_POLICY, ADMIN_POLICY], &dependants, needs)?;
        self.draft.notes.own_administrator = Some(caller.into());
        if let Some(task) = self.draft.graph.get_mut(&own_entry(caller)) {
            task.changes.push(format!("take {ADMIN_POLICY} back when the run ends"));
        }
        Ok(())
    }

    fn grant_to_caller(
        &mut self,
        caller: &str,
        policies: &[&str],
        dependants: &[TaskId],
        needs: &[ApiNeed],
    ) -> Result<(), String> {
        let is_local = self.draft.actor.writer_arn.is_none();
        let planned = self.draft.graph.get(&Kind::AccessEntry.named(caller));
        let is_declared = is_local && planned.is_some_and(|task| !task.stage.removes());
        let is_narrowed = |it: &AccessPolicy| {
            it.access_scope != AccessScope::Cluster && policies.iter().any(|name| it.arn.ends_with(name))
        };
        match self.entries.seen.by_principal.try_ask(caller) {
            Seen::Unknown(error) => {
                let error = error.map(ToString::to_string).unwrap_or_default();
                Err(format!("fitout gives itself no access while it cannot read its role's access entry: {error}."))
            }
            Seen::Present(live) if !self.draft.owner.owns(&live.tags) || live.policies.iter().any(is_narrowed) => {
                Err(format!(
                    "fitout does not widen the access that someone else chose for {caller}. To do so yourself, run `{}`.",
                    self.draft.cluster.command_to_admit(caller, policies.last().unwrap_or(&ADMIN_POLICY))
                ))
            }
            _ if is_declared => Err(format!(
                "The file's access entry for {caller} decides what it may do. Give it {ADMIN_POLICY} there, or apply that entry first, with --until roles."
            )),
            Seen::Absent if needs.iter().any(|need| need.error.is_forbidden()) => Err(format!(
                "The aws-auth ConfigMap maps {caller}, and an access entry would override that for all who share the role. \
                 Give its Kubernetes group the rights that the message names."
            )),
            Seen::Present(_) | Seen::Absent => {
                self.plan_entry(caller, policies, true, dependants);
                Ok(())
            }
        }
    }

    fn plan_entry(&mut self, principal: &str, names: &[&str], must_read: bool, dependants: &[TaskId]) -> TaskId {
        let live = self.entries.seen.by_principal.ask(principal).present();
        let (name, purpose) =
            if names.contains(&ADMIN_POLICY) { (ADMIN_POLICY, "write") } else { (VIEW_POLICY, "read") };
        let message = format!("gets {name} on the cluster, so that fitout can {purpose} Kubernetes objects");
        self.draft.findings.notice(Code::AccessEntryAdded, principal, message);

        let policy = |name: &&str| AccessPolicy {
            arn: self.draft.cluster.partition.access_policy(name),
            access_scope: AccessScope::Cluster,
        };
        let entry = AccessEntry {
            access_policies: names.iter().map(policy).collect(),
            kubernetes_groups: Vec::from_iter(
                (must_read && self.draft.notes.has_reader_role).then(|| READER_GROUP.into()),
            ),
            ..AccessEntry::bare(principal, "STANDARD")
        };
        let tags = self.draft.tags_for(OWN_ENTRY, &TextMap::new());
        let role_created_at = live.and_then(|_| self.creation_of(principal));
        let (id, desired) = (
            own_entry(principal),
            DesiredAccessEntry { entry, must_read, is_from_the_file: false, role_created_at, tags },
        );
        let task = self.draft.plan(
            id.clone(),
            Stage::Access,
            &desired,
            &EntryView { live: live.cloned(), is_admitted: false, left_to_aws_auth: None },
        );
        task.why = must_read.then(|| "the plan is made again once the Kubernetes API can be read".into());
        dependants.iter().for_each(|dependant| self.draft.graph.order(dependant, Need::ready(id.clone())));
        id
    }

    fn creation_of(&self, principal: &str) -> Option<i64> {
        self.roles.if_readable(&principal.parse().ok()?).present().map(|role| role.created_at)
    }

    /// An access entry names the role with its path, which a session's ARN does not show.
    fn caller_principal(&self) -> Result<String, String> {
        let Some(name) = self.draft.actor.role_name() else { return Ok(self.draft.actor.caller_arn.to_owned()) };
        let seen = self.roles.seen.by_name.try_ask(name);
        seen.present().map(|role| role.arn.to_string()).ok_or_else(|| {
            let why = seen.error().map_or("IAM does not show it".into(), ToString::to_string);
            let command = self.draft.cluster.command_to_admit("ROLE", ADMIN_POLICY);
            format!("fitout cannot read the ARN of its role {name}: {why}. Allow iam:GetRole, or give the role an access entry and run `{command}`.")
        })
    }
}

/// The file may declare an entry for the same role.
fn own_entry(principal: &str) -> TaskId {
    Kind::AccessEntry.named(format!("{principal} (for fitout)"))
}
