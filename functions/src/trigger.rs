//! Trigger: starts the runs that an event calls for. An error makes Lambda try again, and then use the dead-letter queue.

use fitout_access::{Aws, Environment, seconds_of};
use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::{Cluster, ControlPlaneStatus},
        member_role::MemberRole,
    },
    engine::report::Blueprint,
    file::decode::decode,
    fleet::{
        blueprint,
        hub::Hub,
        layout::{Target, input_stem},
        request::Request,
        trigger::{
            Applied, Enrolment, Event, Happening, History, Intent, LastRun, Standing, Start,
            vending::{self, Vended, Vending},
        },
    },
    kinds::inventory::Inventory,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    FunctionError,
    run::{read, save},
    senders, stack,
};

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
            (Intent::Cluster { target, happening, .. }, Ok(())) => self.follow(target, &happening).await?,
            (Intent::Sweep { region }, Ok(())) => {
                self.sweep(Target { cluster: String::new(), account: sender, region }).await?
            }
            (Intent::Requested(input), Ok(())) => {
                match senders::refusal(self.environment, self.hub, &sender, &input).await? {
                    None => self.start(input).await?,
                    Some(reason) => self.ignore(reason),
                }
            }
        }
        Ok(self.outcome)
    }

    fn ignore(&mut self, reason: impl Into<String>) {
        self.outcome.ignored.push(reason.into());
    }

    /// Bad input starts a run too, so that it is refused where people look, with its event and its alarm.
    async fn start(&mut self, input: Value) -> Result<(), CallError> {
        let Start { name, input } = Start::new(&self.event.id, input);
        let input = self.environment.store.stow(input, &input_stem(&name)).await?;
        match self.environment.start(&self.hub.machine, &name, &input).await? {
            true => self.outcome.started.push(name),
            false => self.ignore(format!("this event has already started {name}")),
        }
        Ok(())
    }

    async fn reader(&self, target: &Target) -> Result<Aws, CallError> {
        self.environment.connect(target, MemberRole::Read, "trigger").await
    }

    /// When the event happened. It cannot be later than now, whatever it says.
    fn time(&self) -> Option<f64> {
        self.event.time.as_deref().and_then(seconds_of).map(|time| time.min(self.environment.seconds()))
    }

    async fn history(&self, aws: &Aws, target: &Target, cluster: &Cluster) -> Result<History, FunctionError> {
        let last = aws.parameter(&LastRun::name(&target.cluster)).await?;
        Ok(History::new(cluster, last, read(&self.environment.store, &Applied::key(target)).await?))
    }

    async fn standing(&self, aws: &Aws, enrolment: &Enrolment, cluster: Cluster) -> Result<Standing, FunctionError> {
        let store = &self.environment.store;
        let on_record: Option<Enrolment> = read(store, &enrolment.key()).await?;
        let stored = match blueprint::key(enrolment.blueprint()) {
            Ok(key) => store.get(&key).await?,
            Err(_) => None,
        };
        Ok(Standing {
            enrolled_as: on_record.map(|it| it.blueprint().to_owned()),
            is_bare: is_bare(aws, cluster).await?,
            current: stored
                .and_then(|bytes| decode(&bytes).ok())
                .map(|text| Blueprint::new(enrolment.blueprint(), &text)),
        })
    }

    /// Events come late and in no order, so the cluster's own tags decide.
    async fn follow(&mut self, target: Target, happening: &Happening) -> Result<(), FunctionError> {
        let aws = self.reader(&target).await?;
        let cluster = aws.cluster().await?.filter(|it| it.status != ControlPlaneStatus::Deleting);
        let Some((enrolment, cluster)) =
            cluster.and_then(|it| Some((Enrolment::of(target.clone(), it.tags.clone())?, it)))
        else {
            self.ignore(format!("the cluster {} is gone, or names no blueprint in its tags", target.cluster));
            return Ok(());
        };
        let history = self.history(&aws, &target, &cluster).await?;
        let standing = self.standing(&aws, &enrolment, cluster).await?;
        match enrolment.after(happening, self.time(), &history, &standing) {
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
            if let Err(error) = self.check_on(Target { cluster, ..place.clone() }, &mut unmatched).await {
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
    async fn check_on(&mut self, target: Target, unmatched: &mut Vec<String>) -> Result<(), FunctionError> {
        let aws = self.reader(&target).await?;
        let Some(cluster) = aws.cluster().await? else { return Ok(()) };
        let Some(enrolment) = Enrolment::of(target, cluster.tags.clone()) else { return Ok(()) };
        let is_on_record = unmatched.extract_if(.., |key| *key == enrolment.key()).count() > 0;
        if cluster.status != ControlPlaneStatus::Active {
            return Ok(());
        }
        let history = self.history(&aws, &enrolment.target, &cluster).await?;
        let is_new = !is_on_record && history.is_empty() && is_bare(&aws, cluster).await?;
        match enrolment.on_schedule(is_new, &history) {
            Ok(request) => self.start_and_enrol(&request, &enrolment).await?,
            Err(reason) => self.ignore(format!("{}: {reason}", enrolment.target.cluster)),
        }
        Ok(())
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
                    let vending = decode(&bytes)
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
            match self.vended_run(request).await? {
                Ok(request) => self.start(json!(request)).await?,
                Err(reason) => self.ignore(reason),
            }
        }
        Ok(())
    }

    /// Control Tower sends the same events for an old account as for a new one, so the cluster decides.
    async fn vended_run(&self, mut request: Request) -> Result<Result<Request, String>, FunctionError> {
        let [cluster, account, region] =
            [&request.cluster, &request.account, &request.region].map(|it| it.clone().unwrap_or_default());
        let target = Target { cluster, account, region };
        let look = async {
            let aws = self.reader(&target).await?;
            Ok::<_, CallError>((aws.cluster().await?, aws))
        };
        let history = match look.await {
            // The member roles may be yet to come. The run's guards then decide.
            Err(error) if error.fault == Fault::Denied => History::default(),
            seen => {
                let (cluster, aws) = seen?;
                let cluster = cluster.unwrap_or_default();
                let history = self.history(&aws, &target, &cluster).await?;
                let enrolment = Enrolment::of(target.clone(), cluster.tags.clone());
                if let Some(enrolment) = enrolment.filter(|it| Some(it.blueprint()) == request.blueprint.as_deref()) {
                    return Ok(enrolment.on_vending(&history, &self.standing(&aws, &enrolment, cluster).await?));
                }
                if cluster.exists() && history.was_enrolled() && history.unless_destroyed(None).is_ok() {
                    return Ok(Err(format!(
                        "the cluster {} no longer names this blueprint in its tags",
                        target.cluster
                    )));
                }
                history
            }
        };
        if !request.options.wait_for_account {
            return Ok(Err(format!(
                "account {} is not new, is not under its unit's `accounts`, and has no such cluster enrolled",
                target.account
            )));
        }
        request.options.if_created_after = Some(self.time().unwrap_or(self.environment.seconds()) as i64);
        request.options.if_last_run = history.guard();
        Ok(history.unless_destroyed(None).map(|()| request))
    }
}

async fn is_bare(aws: &Aws, cluster: Cluster) -> Result<bool, CallError> {
    let (addons, groups) = match cluster.status {
        ControlPlaneStatus::Creating => Default::default(),
        _ => futures::try_join!(aws.addons(), aws.node_groups())?,
    };
    Ok(!Inventory { cluster, vpc: Default::default(), addons, groups }.has_anything_of_fitouts())
}
