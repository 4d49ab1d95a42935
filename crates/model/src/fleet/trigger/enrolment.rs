//! Clusters that name a blueprint in a tag, and the run that each kind of event means for one.

use serde::{Deserialize, Serialize};

use super::{
    cause,
    event::Happening,
    history::{History, LastRun, Standing},
};
use crate::{
    base::{
        code::Code,
        ownership::BLUEPRINT_TAG,
        problem::Notice,
        text::{TextMap, missing_entries},
    },
    engine::options::{Command, Options, Versions},
    fleet::{layout::Target, request::Request},
};

const UPGRADE_TAG: &str = "fitout:upgrade";
const REPAIR_TAG: &str = "fitout:repair";

/// `enrolled/ACCOUNT/REGION/CLUSTER.json`, format 1. The tags on the cluster decide; this only lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enrolment {
    pub format: u32,
    pub target: Target,
    pub tags: TextMap,
}

impl Enrolment {
    pub const PREFIX: &str = "enrolled/";

    /// `None` if the tags name no blueprint.
    pub fn of(target: Target, tags: TextMap) -> Option<Self> {
        tags.get(BLUEPRINT_TAG).is_some_and(|name| !name.is_empty()).then_some(Self { format: 1, target, tags })
    }

    pub fn prefix(account: &str, region: &str) -> String {
        format!("{}{account}/{region}/", Self::PREFIX)
    }

    pub fn key(&self) -> String {
        format!("{}{}.json", Self::PREFIX, self.target)
    }

    pub fn has_tags(&self, wanted: &TextMap) -> bool {
        missing_entries(wanted, &self.tags).is_empty()
    }

    fn opts_into(&self, tag: &str) -> bool {
        self.tags.get(tag).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn blueprint(&self) -> &str {
        self.tags.get(BLUEPRINT_TAG).map_or("", String::as_str)
    }

    /// `request`, for this cluster, and only for as long as its tags and its history are what they are now.
    fn guarded(&self, cause: &str, history: &History, mut request: Request) -> Request {
        let Target { cluster, account, region } = self.target.clone();
        let opt_in = match cause {
            cause::UPGRADED => UPGRADE_TAG,
            cause::DRIFT => REPAIR_TAG,
            _ => BLUEPRINT_TAG,
        };
        request.options.if_tagged = self.tags.clone();
        request.options.if_tagged.retain(|key, _| key == BLUEPRINT_TAG || key == opt_in);
        request.options.if_last_run = history.guard();
        Request {
            cause: Some(cause.into()),
            cluster: Some(cluster),
            account: Some(account),
            region: Some(region),
            ..request
        }
    }

    fn first_apply(&self) -> Request {
        Request { blueprint: Some(self.blueprint().into()), ..Request::default() }
    }

    /// Compares the cluster with the current blueprint, under the variables and options that it was built with.
    fn comparison(&self, history: &History, versions: Versions) -> Request {
        let applied = history.applied.as_ref().filter(|it| it.blueprint.name == self.blueprint());
        let built_with = applied.map(|it| it.request.clone()).unwrap_or_default();
        let options = Options { versions, ..built_with.options.clone() };
        Request { action: Command::Plan, spec: None, blueprint: Some(self.blueprint().into()), options, ..built_with }
    }

    /// Applies again what was last approved. Where that is not known, it only plans.
    fn restoration(&self, history: &History, versions: Versions) -> Request {
        match history.approved(self.blueprint()) {
            Some(applied) => Request {
                copy_of: Some(self.blueprint().into()),
                options: Options { versions, skip_workloads: !applied.workloads, ..applied.request.options.clone() },
                ..applied.request.clone()
            },
            None => self.comparison(history, if versions == Versions::Hold { Versions::Pinned } else { versions }),
        }
    }

    /// The run that follows `happening`, which was at `time` if that is known, or why none does.
    pub fn after(
        &self,
        happening: &Happening,
        time: Option<f64>,
        history: &History,
        standing: &Standing,
    ) -> Result<Request, String> {
        let cause = match happening {
            Happening::Created => cause::CREATED,
            Happening::Tagged => cause::TAGGED,
            Happening::Upgraded { update, .. } => return self.after_upgrade(update.clone(), history),
        };
        history.unless_destroyed(time)?;
        // Setting a tag to the value that it has is no request for a newer blueprint.
        let before = history.last.as_ref().map_or(&standing.enrolled_as, |last| &last.tag);
        let is_news = cause == cause::TAGGED && before.as_deref() != Some(self.blueprint());
        let is_first = is_news || standing.is_bare || history.last.as_ref().is_some_and(LastRun::is_a_destroy);
        Ok(self.guarded(cause, history, self.first_or_restoration(is_first, history, standing)))
    }

    fn first_or_restoration(&self, is_first: bool, history: &History, standing: &Standing) -> Request {
        let may_apply = is_first || history.may_be_retried(standing.current.as_ref());
        match may_apply && history.approved(self.blueprint()).is_none() {
            true => self.first_apply(),
            false => self.restoration(history, Versions::Hold),
        }
    }

    fn after_upgrade(&self, update: Option<String>, history: &History) -> Result<Request, String> {
        if !self.opts_into(UPGRADE_TAG) {
            return Err(format!("the cluster lacks the tag {UPGRADE_TAG}=true"));
        }
        history.unless_destroyed(None)?;
        let mut request = self.restoration(history, Versions::File);
        (request.options.upgrade, request.options.after_update) = (true, update);
        request.options.timeouts.cluster = request.options.timeouts.cluster.saturating_mul(2);
        Ok(self.guarded(cause::UPGRADED, history, request))
    }

    /// For a cluster that Control Tower's event finds enrolled already.
    pub fn on_vending(&self, history: &History, standing: &Standing) -> Result<Request, String> {
        history.unless_destroyed(None)?;
        let is_new = standing.is_bare && standing.enrolled_as.is_none() && history.is_empty();
        Ok(self.guarded(cause::VENDED, history, self.first_or_restoration(is_new, history, standing)))
    }

    /// `is_new` is whether nothing shows that a run was ever started for it, as when its event was lost.
    pub fn on_schedule(&self, is_new: bool, history: &History) -> Result<Request, String> {
        history.unless_destroyed(None)?;
        Ok(match (is_new, self.opts_into(REPAIR_TAG)) {
            (true, _) => self.guarded(cause::FOUND, history, self.first_apply()),
            (false, true) => self.guarded(cause::DRIFT, history, self.restoration(history, Versions::Hold)),
            (false, false) => self.guarded(cause::DRIFT, history, self.comparison(history, Versions::Pinned)),
        })
    }
}

/// For a trigger's run that would have applied, had it known what.
pub fn only_planned(request: &Request) -> Option<Notice> {
    let repairs = request.options.if_tagged.get(REPAIR_TAG).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let would_apply = repairs || request.cause.as_deref() != Some(cause::DRIFT);
    let blueprint = request
        .blueprint
        .as_ref()
        .filter(|_| would_apply && request.options.if_last_run.is_some() && !request.action.writes())?;
    let message = format!(
        "nothing is changed, since this installation does not know which version of {blueprint} the cluster has. \
         A rollout of the blueprint, or a request for it, that succeeds makes that known"
    );
    Some(Notice::new(Code::OnlyPlanned, request.cluster.as_deref().unwrap_or_default(), message))
}
