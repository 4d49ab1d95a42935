//! A plan that is kept to be applied later: the file that holds it, and the request that carries it out.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{request::Request, rollout::RolloutRequest};
use crate::{
    base::{
        code::Code,
        names::digest,
        problem::Problem,
        text::{comma_list, is_default, missing_entries},
    },
    engine::{
        approval::PLAN_AGAIN,
        options::{Command, Options},
        report::{API_VERSION, Report},
    },
};

const KIND: &str = "Plan";
const FORMAT: u32 = 1;

/// The options that say how long a run waits, or whether it runs at all, and not what it changes.
const INCIDENTAL: [&str; 8] =
    ["timeouts", "waitForAccount", "confirmed", "afterUpdate", "rollout", "ifTagged", "ifLastRun", "ifCreatedAfter"];

/// What `plan --out` writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    api_version: String,
    kind: String,
    format: u32,
    #[serde(flatten)]
    pub job: SavedJob,
    /// The plan as it was shown. Only people read it.
    pub report: Value,
}

/// With the spec's text, and with an approval for each cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SavedJob {
    Request(Request),
    Rollout(RolloutRequest),
}

impl SavedPlan {
    pub fn new(job: SavedJob, report: &Report) -> Self {
        Self { api_version: API_VERSION.into(), kind: KIND.into(), format: FORMAT, job, report: json!(report) }
    }

    /// `name` is the file's.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        struct Heading {
            kind: Option<String>,
            #[serde(default)]
            format: u32,
        }
        let refusal = |message: String, fix: &str| Problem::new(Code::InvalidFile, name, message, fix);
        // serde's own message could quote a secret.
        let damaged = |error: serde_json::Error| {
            refusal(format!("this saved plan is damaged or cut short, at line {}", error.line()), PLAN_AGAIN)
        };
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let Heading { kind, format } = serde_json::from_str(&text).map_err(damaged)?;
        if kind.as_deref() != Some(KIND) {
            let fix = "Save the plan with `fitout plan FILE --out PLAN.json`, and give that.";
            return Err(refusal("this is a report, which holds too little to be applied".into(), fix));
        }
        if format > FORMAT {
            return Err(refusal(format!("a newer fitout saved this plan, in format {format}"), "Upgrade fitout."));
        }
        let plan: Self = serde_json::from_str(&text).map_err(damaged)?;
        let is_whole = match &plan.job {
            SavedJob::Request(request) => request.approval.is_some(),
            SavedJob::Rollout(it) => !it.targets.is_empty() && it.targets.iter().all(|it| it.approval.is_some()),
        };
        is_whole.then_some(plan).ok_or_else(|| refusal("this saved plan has lost its `approval`".into(), PLAN_AGAIN))
    }
}

/// Those that are not at their defaults, so that an option which a later release adds changes no digest.
fn shaping(options: &Options) -> Map<String, Value> {
    let (defaults, mut members) = (json!(Options::default()), json!(options).as_object().cloned().unwrap_or_default());
    members.retain(|key, value| !INCIDENTAL.contains(&key.as_str()) && defaults.get(key) != Some(value));
    members
}

impl Request {
    /// Of all that decides what a run changes, but for the cluster. The spec has been fetched.
    pub fn digest(&self) -> String {
        let parts = json!([self.spec, self.variables, self.public_keys, shaping(&self.effective_options())]);
        let charts = if self.charts.is_empty() { String::new() } else { json!(self.charts).to_string() };
        digest(&[&format!("{parts}{charts}")], 32)
    }

    /// The request that carries out this one's plan. `given` came with the plan, and may only repeat what that has.
    pub fn carrying_out(self, given: &Self) -> Result<Self, Problem> {
        let planned = self.effective_options();
        let own = shaping(&planned);
        let options =
            shaping(&given.effective_options()).into_iter().filter(|(key, value)| own.get(key) != Some(value));
        let place = [("cluster", &given.cluster, &self.cluster), ("region", &given.region, &self.region)];
        let extra = (options.map(|(key, _)| format!("the option `{key}`")))
            .chain(
                missing_entries(&given.variables, &self.variables).into_keys().map(|it| format!("the variable {it}")),
            )
            .chain(
                place.into_iter().filter(|(_, new, old)| new.is_some() && new != old).map(|(it, ..)| format!("`{it}`")),
            );
        let extra = comma_list(extra);
        if !extra.is_empty() {
            let fix = "Leave that out, since a plan holds its own. Or make a new plan with it.";
            return Err(Problem::new(Code::PlanChanged, "plan", format!("the plan was not made with {extra}"), fix));
        }
        let action = match given.action {
            Command::Plan => Command::Plan,
            _ if planned.destroy => Command::Destroy,
            _ => Command::Apply,
        };
        let options = Options {
            timeouts: if is_default(&given.options.timeouts) { planned.timeouts } else { given.options.timeouts },
            wait_for_account: planned.wait_for_account || given.options.wait_for_account,
            confirmed: given.options.confirmed.clone(),
            // The approval has the versions. A trigger's plan becomes a person's request.
            rollout: None,
            if_last_run: None,
            ..planned
        };
        Ok(Self {
            action,
            options,
            cause: given.cause.clone(),
            // The approval names the cluster's ARN, so another account is refused.
            account: given.account.clone().or(self.account),
            copy_of: self.blueprint.or(self.copy_of),
            blueprint: None,
            ..self
        })
    }
}

impl RolloutRequest {
    /// As for one cluster.
    pub fn carrying_out(self, given: &Request) -> Result<Self, Problem> {
        if given.account.is_some() {
            let message = "a rollout's plan names the account of each cluster";
            return Err(Problem::new(Code::InvalidInput, "account", message, "Leave it out."));
        }
        Ok(Self { run: self.run.carrying_out(given)?, ..self })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(envelope: Value) -> Request {
        serde_json::from_value(envelope).unwrap()
    }

    #[test]
    fn a_plan_is_carried_out_with_its_own_options_and_no_others() {
        let planned = json!({"action": "plan", "spec": "x", "variables": {"A": "1"}, "options": {"prune": true}});
        for (given, extra) in [
            (json!({}), None),
            (json!({"options": {"prune": true, "timeouts": {"addon": 5}}, "variables": {"A": "1"}}), None),
            (json!({"options": {"force": true}}), Some("`force`")),
            (json!({"options": {"allow": ["no-cni"]}}), Some("`allow`")),
            (json!({"variables": {"A": "2"}}), Some("variable A")),
            (json!({"action": "destroy"}), Some("`destroy`")),
            (json!({"cluster": "other"}), Some("`cluster`")),
        ] {
            match (request(planned.clone()).carrying_out(&request(given)), extra) {
                (Ok(run), None) => {
                    assert_eq!((run.action, run.digest()), (Command::Apply, request(planned.clone()).digest()))
                }
                (Err(problem), Some(extra)) => assert!(problem.message.contains(extra), "{problem:?}"),
                (outcome, extra) => panic!("{outcome:?} with {extra:?}"),
            }
        }
    }

    #[test]
    fn a_plan_of_a_destroy_destroys() {
        let planned = request(json!({"action": "plan", "spec": "x", "options": {"destroy": true}}));
        let run = planned.clone().carrying_out(&Request::default()).unwrap();
        assert_eq!((run.action, run.digest()), (Command::Destroy, planned.digest()));
    }
}
