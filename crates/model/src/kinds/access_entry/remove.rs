//! Access entries that are to go, and what fitout gave those that stay.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    decide::leaving_access_entry,
    own_grants::{OWN_ENTRY, ending_administration},
    plan::{Entries, report_additions},
    spec::{AccessEntry, makes_an_admin},
    step::{EntryStep, LiveAccessEntry},
};
use crate::{
    base::{call::CallError, kind::Kind},
    engine::{
        decision::{Decision, Situation, Verdict},
        draft::Draft,
        errors::Diagnosis,
        plan::Need,
        resource::{Removal, Resource},
        stage::Stage,
    },
    kinds::role::Roles,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EntryRemoval {
    /// An entry that holds anything of someone else's only loses what fitout gave it.
    Entry(String),
    /// The administrator's policy that a `--local` run gave this principal, for as long as the run lasted.
    Administration(String),
    /// One that EKS made for a role that goes. It would be bound to the old role, and in the way of a new one of its name.
    OfDeletedRole(String),
    /// One that was left when such a role went. One that EKS has made since has another time, in Unix seconds.
    Stale { principal: String, created_at: Option<i64> },
}

impl EntryRemoval {
    pub fn principal(&self) -> &str {
        let (Self::Entry(principal)
        | Self::Administration(principal)
        | Self::OfDeletedRole(principal)
        | Self::Stale { principal, .. }) = self;
        principal
    }
}

impl Resource for EntryRemoval {
    type Live = Option<LiveAccessEntry>;
    type Step = EntryStep;
    type Memory = ();

    fn decide(
        &self,
        live: &Option<LiveAccessEntry>,
        (): &(),
        Situation { cluster, .. }: &Situation,
    ) -> Verdict<EntryStep> {
        let steps = live.as_ref().map(|live| match self {
            Self::Entry(principal) => leaving_access_entry(principal, live, &cluster.owner()),
            Self::Administration(principal) => ending_administration(principal, live, &cluster.partition),
            Self::Stale { created_at, .. } if live.created_at != *created_at => Vec::new(),
            Self::OfDeletedRole(_) | Self::Stale { .. } => vec![self.deletion()],
        });
        Decision::act_or_ready(steps.unwrap_or_default()).into()
    }

    fn on_error(step: &EntryStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        step.diagnose(error)
    }
}

impl Removal for EntryRemoval {
    fn deletion(&self) -> EntryStep {
        match self {
            Self::Entry(principal) | Self::OfDeletedRole(principal) | Self::Stale { principal, .. } => {
                EntryStep::DeleteAccessEntry(principal.clone())
            }
            Self::Administration(principal) => EntryStep::EndAdministration(principal.clone()),
        }
    }
}

fn is_the_caller(draft: &Draft, principal: &str) -> bool {
    let is_its_role = |name: &str| {
        principal.contains(&format!(":{}:role/", draft.cluster.account)) && principal.ends_with(&format!("/{name}"))
    };
    draft.actor.role_name().map_or(principal == draft.actor.caller_arn, is_its_role)
}

impl<'a> Entries<'a> {
    fn live_entries(&self, draft: &mut Draft<'a>) -> Vec<(&'a String, &'a LiveAccessEntry)> {
        if !draft.cluster.accepts_access_entries {
            return Vec::new();
        }
        let principals = draft.listed("access entries", self.seen.all.try_ask(())).into_iter().flatten();
        principals
            .filter_map(|it| Some((it, draft.listed("access entries", self.seen.by_principal.try_ask(it))?)))
            .collect()
    }

    /// Whether an installation's writer has been let in, which happens only when there is something to write.
    pub fn has_written_objects(&self, draft: &mut Draft<'a>) -> bool {
        self.live_entries(draft)
            .iter()
            .any(|(_, live)| draft.owner.made_for(&live.tags, OWN_ENTRY) && makes_an_admin(&live.policies))
    }

    /// `objects_stay` is whether a destroy has to leave Kubernetes objects behind.
    pub fn sweep(&self, draft: &mut Draft<'a>, roles: &Roles<'a>, may_have_unmanaged_nodes: bool, objects_stay: bool) {
        let left: BTreeSet<String> = roles.that_left(draft).iter().map(|it| it.arn.to_string()).collect();
        for (principal, live) in self.live_entries(draft) {
            let id = Kind::AccessEntry.named(principal);
            let is_for_fitout = draft.owner.made_for(&live.tags, OWN_ENTRY);
            if !draft.options.destroy {
                self.end_leftover_administration(draft, principal, live);
            }
            if is_for_fitout && !draft.graph.contains(&id) {
                report_additions(draft, &AccessEntry::bare(principal, &live.kind), live);
            }
            let steps = leaving_access_entry(principal, live, &draft.owner);
            let is_dealt_with = draft.graph.contains(&id) || draft.notes.stale_entries.contains(principal);
            if steps.is_empty() || is_dealt_with || (is_for_fitout && !draft.options.destroy) {
                continue;
            }
            // Its role's instance profiles show whether any node has it, so it goes or stays with the role.
            if live.kind != "STANDARD" && may_have_unmanaged_nodes && left.contains(principal) {
                continue;
            }
            let is_the_runs_way_in = is_for_fitout || is_the_caller(draft, principal);
            let is_the_last_way_in = draft.options.destroy
                && !is_for_fitout
                && draft.owner.created(&draft.cluster.tags)
                && makes_an_admin(&live.policies);
            let reasons = [
                (
                    live.kind != "STANDARD" && may_have_unmanaged_nodes,
                    "nodes that fitout did not create may join through it",
                ),
                (is_the_last_way_in, "the cluster stays, and needs an administrator"),
                (is_the_runs_way_in && objects_stay, "the next destroy needs it, to remove the Kubernetes objects"),
            ];
            let needed_because = reasons.into_iter().find(|(holds, _)| *holds).map(|(_, reason)| reason.to_owned());
            let removal = EntryRemoval::Entry(principal.clone());
            // What fitout added to someone else's entry goes as any field that the file drops does, with no --prune.
            let goes = match needed_because {
                None if !draft.owner.created(&live.tags) => true,
                _ => draft.dispose(&id, Stage::RemoveRoles, &removal, needed_because) && draft.deletes(),
            };
            if goes && steps != [removal.deletion()] {
                let task = draft.add(id.clone(), Stage::RemoveRoles, &removal, Decision::Act(steps));
                task.why = Some("only what fitout gave it goes, since the rest is someone else's".into());
            }
            // This run calls the Kubernetes API through it, so it goes after the objects.
            if is_the_runs_way_in {
                draft.after_removing(&id, &[Kind::ServiceAccount, Kind::EniConfig, Kind::HelmRelease]);
                // A namespace may turn out to hold something, and stay.
                let objects = draft.graph.select(|task| task.id.kind == Kind::Object);
                objects.into_iter().for_each(|object| draft.graph.order(&id, Need::installed(object)));
            }
        }
    }

    /// A `--local` run that was killed could not take back its own grant.
    fn end_leftover_administration(&self, draft: &mut Draft, principal: &str, live: &LiveAccessEntry) {
        let is_declared =
            self.declared.iter().any(|it| it.principal == principal && makes_an_admin(&it.access_policies));
        let steps = ending_administration(principal, live, &draft.cluster.partition);
        if steps.is_empty()
            || is_declared
            || draft.actor.has_asked_for_access
            || draft.actor.writer_arn.is_some()
            || !is_the_caller(draft, principal)
        {
            return;
        }
        draft.notes.own_administrator = Some(principal.into());
        let (id, removal) = (
            Kind::AccessEntry.named(format!("{principal} (left over)")),
            EntryRemoval::Administration(principal.into()),
        );
        draft.add(id, Stage::RemoveRoles, &removal, Decision::Act(steps)).why =
            Some("an earlier run gave itself this, and was stopped before it could take it back".into());
    }
}
