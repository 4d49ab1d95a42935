//! From an EventBridge event to the runs that it should start.

pub mod claim;
mod enrolment;
mod event;
pub mod guard;
mod history;
pub mod stack;
pub mod vending;

pub use enrolment::{Enrolment, only_planned};
pub use event::{Event, Happening, Intent};
pub use history::{Applied, History, LastRun, Standing, Writer};
use serde_json::Value;

use super::{hub::Hub, request::Request};
use crate::base::names::digest;

/// The values of a run's `cause`.
pub mod cause {
    pub const CREATED: &str = "created";
    pub const TAGGED: &str = "tagged";
    pub const UPGRADED: &str = "upgraded";
    pub const DRIFT: &str = "drift";
    pub const FOUND: &str = "found";
    pub const REQUESTED: &str = "requested";
    pub const VENDED: &str = "vended";
    pub const STACK: &str = "stack";
    pub const ROLLOUT: &str = "rollout";
    pub const INVENTORY: &str = "inventory";

    /// Those of runs that no person has started.
    pub const UNATTENDED: [&str; 8] = [CREATED, TAGGED, UPGRADED, DRIFT, FOUND, REQUESTED, VENDED, STACK];
}

/// An execution to start. The same event always gives the same name, which Step Functions accepts only once.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    pub name: String,
    pub input: Value,
}

impl Start {
    pub fn new(event_id: &str, input: Value) -> Self {
        let text = |key: &str| input[key].as_str().unwrap_or_default();
        let plain =
            |text: &str| text.chars().filter(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).collect::<String>();
        let hash = digest(&[event_id, text("account"), text("region"), text("cluster")], 20);
        let name = format!("{:.40}-{:.16}-{hash}", plain(text("cluster")), plain(text("cause")));
        Self { name: name.trim_start_matches('-').into(), input }
    }
}

/// The hub's account may ask for anything. Any other may only run a blueprint in its own account, with no check overruled.
pub fn check_sender(hub: &Hub, sender: &str, input: &Value) -> Result<(), String> {
    if sender == hub.account {
        return Ok(());
    }
    let request = Request::parse(input).map_err(|problem| problem.message)?;
    let overrules = !request.options.allow.is_empty()
        || request.options.adopts_anything()
        || request.options.force
        || request.options.rollback
        || request.options.rollout.is_some()
        || request.variables_uri.is_some()
        || request.approval_uri.is_some()
        || request.charts_uri.is_some()
        || !request.charts.is_empty();
    match request.blueprint.is_some() && request.account.as_deref() == Some(sender) && !overrules {
        true => Ok(()),
        false => Err(format!(
            "account {sender} may only ask for a blueprint, in its own account, and without `allow`, `adopt`, `adoptAll`, `force`, `rollback`, `rollout`, `charts`, `approvalUri` or `variablesUri`"
        )),
    }
}
