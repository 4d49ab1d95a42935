//! Clusters that name a blueprint in a tag, and the run that each kind of event means for one.

use serde::{Deserialize, Serialize};

use super::Happening;
use crate::{
    TextMap,
    layout::Target,
    options::{Options, Versions},
    request::{Command, Request},
};

pub const BLUEPRINT_TAG: &str = "fitout:blueprint";
const UPGRADE_TAG: &str = "fitout:upgrade";
const REPAIR_TAG: &str = "fitout:repair";
/// The `cause` of a scheduled run.
pub const DRIFT: &str = "drift";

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
        crate::missing_entries(wanted, &self.tags).is_empty()
    }

    fn opts_into(&self, tag: &str) -> bool {
        self.tags.get(tag).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn request(&self, cause: &str, action: Command, options: Options) -> Request {
        let Target { cluster, account, region } = self.target.clone();
        let blueprint = self.tags.get(BLUEPRINT_TAG).cloned();
        Request {
            action,
            blueprint,
            cause: Some(cause.into()),
            cluster: Some(cluster),
            account: Some(account),
            region: Some(region),
            options,
            ..Request::default()
        }
    }

    /// The run that follows `happening`, or why none does.
    pub fn after(&self, happening: &Happening) -> Result<Request, String> {
        let mut options = Options::default();
        let cause = match happening {
            Happening::Created => "created",
            Happening::Tagged => "tagged",
            Happening::Upgraded { .. } if !self.opts_into(UPGRADE_TAG) => {
                return Err(format!("the cluster lacks the tag {UPGRADE_TAG}=true"));
            }
            Happening::Upgraded { update, .. } => {
                (options.upgrade, options.after_update) = (true, update.clone());
                options.timeouts.cluster *= 2;
                "upgraded"
            }
        };
        Ok(self.request(cause, Command::Apply, options))
    }

    /// `is_new` is whether nothing shows that a run was ever started for it, as when its event was lost.
    pub fn on_schedule(&self, is_new: bool) -> Request {
        let with = |versions| Options { versions, ..Options::default() };
        match (is_new, self.opts_into(REPAIR_TAG)) {
            (true, _) => self.request("found", Command::Apply, Options::default()),
            (false, true) => self.request(DRIFT, Command::Apply, with(Versions::Hold)),
            (false, false) => self.request(DRIFT, Command::Plan, with(Versions::Pinned)),
        }
    }
}
