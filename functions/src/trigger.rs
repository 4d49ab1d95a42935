//! Trigger: starts the runs that an event calls for. An error makes Lambda try again, and then use the dead-letter queue.

use fitout_access::{Aws, Environment};
use fitout_model::{
    TextMap,
    call::{CallError, Fault},
    hub::{Hub, MemberRole},
    layout::Target,
    live::Cluster,
    ownership::Owner,
    request::Request,
    spec,
    trigger::{
        BLUEPRINT_TAG, Enrolment, Event, Happening, Intent, Start, check_sender,
        vending::{self, Vended, Vending},
    },
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{FunctionError, run::save, stack};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Triggered {
    /// The names of the runs.
    pub started: Vec<String>,
    /// Why the event, or some part of it, started none.
    pub ignored: Vec<String>,
}

struct Trigger<'a> {
    environment: &'a Environment,
    hub: &'a Hub,
    event: Event,
    outcome: Triggered,
}

pub(crate) async fn trigger(environment: &Environment, payload: Value) -> Result<Triggered, FunctionError> {
    let hub = environment.hub.as_ref().ok_or_else(|| FunctionError::Internal("events need an installation".into()))?;
    // Only the hub's own account can invoke the function directly.
    if payload.get("ResponseURL").is_some() {
        return stack::accept(environment, hub, &hub.account, &payload).await;
    }
    let outcome = match Event::read(&payload) {
        Ok(event) => Trigger { environment, hub, event, outcome: Triggered::default() }.act().await?,
        Err(reason) => Triggered { started: Vec::new(), ignored: vec![reason] },
    };
    tracing::info!(started = ?outcome.started, ignored = ?outcome.ignored, "event handled");
    Ok(outcome)
}

impl Trigger<'_> {
    async fn act(mut self) -> Result<Triggered, FunctionError> {
        let sender = self.event.sender.clone();
        match (self.event.intent.clone(), self.hub.admit(&sender)) {
            (Intent::Vended(vended), _) => self.vend(&vended).await?,
            (Intent::Stack(request), _) => return stack::accept(self.environment, self.hub, &sender, &request).await,
            (_, Err(problem)) => self.ignore(problem.message),
            (Intent::Cluster { target, happening, tags }, Ok(())) => self.follow(target, &happening, tags).await?,
            (Intent::Sweep { region }, Ok(())) => {
                self.sweep(Target { cluster: String::new(), account: sender, region }).await?
            }
            (Intent::Requested(input), Ok(())) => match check_sender(self.hub, &sender, &input) {
                Ok(()) => self.start(input).await?,
                Err(reason) => self.ignore(reason),
            },
        }
        Ok(self.outcome)
    }

    fn ignore(&mut self, reason: impl Into<String>) {
        self.outcome.ignored.push(reason.into());
    }

    /// Bad input starts a run too, so that it is refused where people look, with its event and its alarm.
    async fn start(&mut self, input: Value) -> Result<(), CallError> {
        let Start { name, input } = Start::new(&self.event.id, input);
        match self.environment.start(&self.hub.machine, &name, &input).await? {
            true => self.outcome.started.push(name),
            false => self.ignore(format!("this event has already started {name}")),
        }
        Ok(())
    }

    async fn reader(&self, target: &Target) -> Result<Aws, CallError> {
        self.environment.connect(target, MemberRole::Read, "trigger").await
    }

    async fn live_enrolment(&self, target: &Target) -> Result<Option<Enrolment>, CallError> {
        Ok(self.reader(target).await?.cluster().await?.and_then(|live| Enrolment::of(target.clone(), live.tags)))
    }

    async fn follow(&mut self, target: Target, happening: &Happening, tags: TextMap) -> Result<(), FunctionError> {
        let enrolment = match (Enrolment::of(target.clone(), tags), self.live_enrolment(&target).await) {
            // Events come in no order, so where the cluster can be read, its tags are newer than the event's.
            (_, Ok(Some(live))) => Some(live),
            (Some(told), _) => Some(told),
            (None, Err(error)) => return Err(error.into()),
            (None, Ok(None)) => None,
        };
        let Some(enrolment) = enrolment else {
            self.ignore(format!("the cluster {} names no blueprint in its tags", target.cluster));
            return Ok(());
        };
        match enrolment.after(happening) {
            Ok(request) => self.start_and_enrol(&request, &enrolment).await?,
            Err(reason) => self.ignore(reason),
        }
        Ok(())
    }

    /// In this order, since the record says that a run has been started.
    async fn start_and_enrol(&mut self, request: &Request, enrolment: &Enrolment) -> Result<(), FunctionError> {
        self.start(json!(request)).await?;
        save(&self.environment.store, &enrolment.key(), enrolment).await
    }

    async fn sweep(&mut self, place: Target) -> Result<(), FunctionError> {
        let (aws, store) = (self.reader(&place).await?, &self.environment.store);
        let mut unmatched = store.keys(&Enrolment::prefix(&place.account, &place.region)).await?;
        let mut first_error = None;
        for cluster in aws.cluster_names().await? {
            // One cluster's trouble must not keep the others from being looked at.
            if let Err(error) = self.check_on(&aws, Target { cluster, ..place.clone() }, &mut unmatched).await {
                first_error.get_or_insert(error);
            }
        }
        first_error.map_or(Ok(()), Err)?;
        for key in unmatched {
            store.remove(&key).await?;
        }
        if self.outcome.started.is_empty() {
            self.ignore(format!("no cluster of account {} in {} is due a run", place.account, place.region));
        }
        Ok(())
    }

    /// Takes the cluster's record out of `unmatched` if it is still enrolled.
    async fn check_on(&mut self, aws: &Aws, target: Target, unmatched: &mut Vec<String>) -> Result<(), FunctionError> {
        let Some(Cluster { status, tags, .. }) = aws.cluster_named(&target.cluster).await? else { return Ok(()) };
        let Some(enrolment) = Enrolment::of(target, tags) else { return Ok(()) };
        let is_on_record = unmatched.extract_if(.., |key| *key == enrolment.key()).count() > 0;
        if status != "ACTIVE" {
            return Ok(());
        }
        // A cluster that fitout created had no event to lose, and is bare only if it has been destroyed since.
        let Target { cluster, region, .. } = &enrolment.target;
        let is_ours = Owner::new(region, cluster).created(&enrolment.tags);
        let is_new = !is_on_record && !is_ours && !self.has_been_fitted_out(&enrolment.target).await?;
        self.start_and_enrol(&enrolment.on_schedule(is_new), &enrolment).await
    }

    async fn has_been_fitted_out(&self, target: &Target) -> Result<bool, CallError> {
        let (aws, owner) = (self.reader(target).await?, Owner::new(&target.region, &target.cluster));
        let (addons, groups) = futures::try_join!(aws.addons(), aws.node_groups())?;
        Ok(addons.values().map(|it| &it.tags).chain(groups.values().map(|it| &it.tags)).any(|tags| owner.owns(tags)))
    }

    async fn vend(&mut self, vended: &Vended) -> Result<(), FunctionError> {
        let sender = &self.event.sender;
        let is_believed = *sender == self.hub.account || self.hub.management_account.as_ref() == Some(sender);
        let requests =
            match (is_believed, self.hub.admit(&vended.account), self.environment.store.get(vending::KEY).await?) {
                (false, ..) => Err(format!("{sender} is not the hub's ManagementAccountId")),
                (_, Err(problem), _) => Err(problem.message),
                (.., None) => Err("there are no vending settings; see `fitout vending put`".into()),
                (.., Some(bytes)) => {
                    let vending = spec::decode(&bytes)
                        .and_then(|text| Vending::read(&text))
                        .map_err(|problem| FunctionError::Internal(problem.message))?;
                    let requests = vending.requests(vended);
                    if requests.is_empty() {
                        Err(format!(
                            "the vending settings do not list the unit {} ({})",
                            vended.unit_name, vended.unit_id
                        ))
                    } else {
                        Ok(requests)
                    }
                }
            };
        for request in requests.unwrap_or_else(|reason| {
            self.ignore(reason);
            Vec::new()
        }) {
            match request.options.wait_for_account || self.is_enrolled_with(&request).await? {
                true => self.start(json!(request)).await?,
                false => self.ignore(format!(
                    "account {} is not new, is not under its unit's `accounts`, and has no such cluster enrolled",
                    vended.account
                )),
            }
        }
        Ok(())
    }

    async fn is_enrolled_with(&self, request: &Request) -> Result<bool, CallError> {
        let [cluster, account, region] =
            [&request.cluster, &request.account, &request.region].map(|it| it.clone().unwrap_or_default());
        match self.live_enrolment(&Target { cluster, account, region }).await {
            Err(error) if error.fault == Fault::Denied => Ok(false),
            live => Ok(live?.is_some_and(|it| it.tags.get(BLUEPRINT_TAG) == request.blueprint.as_ref())),
        }
    }
}
