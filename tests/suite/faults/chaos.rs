//! An installation whose network and platform misbehave, as a seed dictates.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_smithy_types::body::SdkBody;
use fastrand::Rng;
use fitout_access::{Bucket, Environment, Store, http_client};
use fitout_cli::simulation::Simulation;
use fitout_functions::Function;
use fitout_model::fleet::hub::Machine;
use fitout_runner::{Failure, Finished, Machines, Platform};
use serde_json::Value;
use tokio::{sync::Notify, time::Instant};

use super::watch::Watch;
use crate::{
    drafts::SECRET,
    installed::{Installed, execution_arn},
};

/// Every fault says this, so that a report can be held to naming its true cause.
pub const INJECTED: &str = "injected";
const STALE_FOR: Duration = Duration::from_secs(5);

/// The chance of each fault: for each call, or with `twice` for each invocation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Odds {
    pub server_error: f64,
    pub lost_reply: f64,
    pub stale_read: f64,
    /// A proxy's page in place of the reply.
    pub garbled_read: f64,
    pub denied_read: f64,
    pub kill: f64,
    pub twice: f64,
    /// Kills whichever function is about to make the call with this number.
    pub kill_at: Option<usize>,
    /// Invokes every function twice at once, and holds each call of the second back for this long.
    pub echo_lag: Option<Duration>,
}

struct Dice {
    rng: Rng,
    odds: Odds,
    calls: usize,
    /// The last reply to each read.
    replies: HashMap<Vec<u8>, (Instant, HttpResponse)>,
}

enum Fate {
    Sent,
    ReplyLost,
    Answered(Box<HttpResponse>),
    Killed,
}

impl Dice {
    fn fate(&mut self, read: Option<&Vec<u8>>) -> Fate {
        self.calls += 1;
        let earlier = read.and_then(|key| self.replies.get(key)).filter(|(at, _)| at.elapsed() < STALE_FOR);
        if self.odds.kill_at == Some(self.calls) || self.rng.f64() < self.odds.kill {
            Fate::Killed
        } else if self.rng.f64() < self.odds.server_error {
            Fate::Answered(Box::new(HttpResponse::new(503.try_into().unwrap(), SdkBody::from(INJECTED))))
        } else if read.is_some() && self.rng.f64() < self.odds.garbled_read {
            Fate::Answered(Box::new(HttpResponse::new(
                200.try_into().unwrap(),
                SdkBody::from("<html><p>Sign in</p></html>"),
            )))
        } else if read.is_some() && self.rng.f64() < self.odds.denied_read {
            Fate::Answered(Box::new(HttpResponse::new(403.try_into().unwrap(), SdkBody::from(INJECTED))))
        } else if self.rng.f64() < self.odds.lost_reply {
            Fate::ReplyLost
        } else if let Some((_, reply)) = earlier.filter(|_| self.rng.f64() < self.odds.stale_read) {
            Fate::Answered(Box::new(copy(reply)))
        } else {
            Fate::Sent
        }
    }
}

fn copy(reply: &HttpResponse) -> HttpResponse {
    let mut copy = HttpResponse::new(reply.status(), reply.body().try_clone().unwrap());
    *copy.headers_mut() = reply.headers().clone();
    copy
}

/// Of a call to a service whose reads can be stale, or of a listing of the lock.
enum Purpose {
    /// With what identifies it.
    Read(Vec<u8>),
    Write,
}

fn purpose_of(request: &HttpRequest) -> Option<Purpose> {
    let (signature, body) = (request.headers().get("authorization")?, request.body().bytes()?);
    let is_read = match signature.split('/').nth(3)? {
        "eks" => request.method() == "GET" || request.uri().ends_with("/insights"),
        "lambda" if !request.uri().ends_with("/invocations") => request.method() == "GET",
        "iam" | "ec2" | "autoscaling" | "elasticloadbalancing" | "cloudformation" => {
            ["Get", "List", "Describe"].iter().any(|verb| body.starts_with(format!("Action={verb}").as_bytes()))
        }
        "ssm" if request.headers().get("x-amz-target")?.ends_with("GetParametersByPath") => true,
        _ => return None,
    };
    Some(if is_read { Purpose::Read([request.uri().as_bytes(), body].concat()) } else { Purpose::Write })
}

/// One invocation's network.
#[derive(Clone)]
struct Wire {
    execution: String,
    lag: Option<Duration>,
    simulation: Simulation,
    dice: Arc<Mutex<Dice>>,
    watch: Arc<Mutex<Watch>>,
    killed: Arc<Notify>,
}

impl std::fmt::Debug for Wire {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Wire")
    }
}

impl Wire {
    /// An endpoint that cannot be reached sends no error either.
    fn has_no_route(&self, request: &HttpRequest) -> bool {
        let is_for_kubernetes = request.headers().get("authorization").is_some_and(|it| it.starts_with("Bearer k8s"));
        is_for_kubernetes && self.simulation.0.world().to_value()["cluster"]["endpointPublicAccess"] == false
    }
}

impl HttpConnector for Wire {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let read = match purpose_of(&request) {
            Some(Purpose::Read(key)) => Some(key),
            Some(Purpose::Write) => {
                self.watch.lock().unwrap().note_writer(&self.execution);
                None
            }
            None => None,
        };
        let wire = self.clone();
        let fate = self.dice.lock().unwrap().fate(read.as_ref());
        HttpConnectorFuture::new(async move {
            let loses_reply = match fate {
                Fate::Killed => {
                    wire.killed.notify_one();
                    std::future::pending().await
                }
                Fate::Answered(reply) if !wire.has_no_route(&request) => return Ok(*reply),
                Fate::Answered(_) | Fate::Sent => false,
                Fate::ReplyLost => true,
            };
            if let Some(lag) = wire.lag {
                tokio::time::sleep(lag).await;
            }
            let reply = wire.simulation.call(request).await?;
            wire.watch.lock().unwrap().look(&wire.simulation.0);
            wire.dice.lock().unwrap().replies.extend(read.map(|key| (key, (Instant::now(), copy(&reply)))));
            if loses_reply { Err(ConnectorError::io(INJECTED.into())) } else { Ok(reply) }
        })
    }
}

fn execution_of(payload: &Value) -> &str {
    payload.get("run").or(payload.get("gate")).unwrap_or(payload)["execution"].as_str().unwrap_or("trigger")
}

pub struct Chaos {
    pub hub: Installed,
    stopped: Mutex<Option<String>>,
    dice: Arc<Mutex<Dice>>,
    watch: Arc<Mutex<Watch>>,
}

impl Chaos {
    pub fn new(hub: Installed, spec: &str, seed: u64) -> Self {
        let dice = Dice { rng: Rng::with_seed(seed), odds: Odds::default(), calls: 0, replies: HashMap::new() };
        let watch = Watch::new(&hub.simulator, serde_saphyr::from_str(spec).unwrap());
        Self { dice: Arc::new(Mutex::new(dice)), watch: Arc::new(Mutex::new(watch)), stopped: Mutex::default(), hub }
    }

    pub fn world(&self) -> Value {
        self.hub.simulator.world().to_value()
    }

    /// As StopExecution does: no further function is invoked, but one that is running goes on.
    pub fn stop(&self, run: &str) {
        self.hub.simulator.set_execution(&execution_arn(run), "ABORTED", None);
        *self.stopped.lock().unwrap() = Some(execution_arn(run));
    }

    pub fn set_odds(&self, odds: Odds) {
        self.dice.lock().unwrap().odds = odds;
    }

    pub fn calls(&self) -> usize {
        self.dice.lock().unwrap().calls
    }

    pub async fn execute(&self, run: &str, input: &Value) -> Finished {
        let machines = Machines::new(Duration::from_millis(30)).unwrap();
        let finished = machines.execute(Machine::Cluster, &self.hub.starting(run), input.clone(), self).await;
        self.watch.lock().unwrap().look(&self.hub.simulator);
        let published = (self.hub.stored(&format!("runs/{run}/report.json")).await, self.hub.calls("PutEvents"));
        assert!(!format!("{published:?} {:?}", finished.outcome).contains(SECRET), "{run} showed a secret");
        finished
    }

    async fn invoke_once(&self, function: Function, payload: Value, lag: Option<Duration>) -> Result<Value, Failure> {
        let (base, killed) = (self.environment(function, &Value::Null), Arc::new(Notify::new()));
        let connector = SharedHttpConnector::new(Wire {
            execution: execution_of(&payload).into(),
            lag,
            simulation: Simulation(self.hub.simulator.clone()),
            dice: self.dice.clone(),
            watch: self.watch.clone(),
            killed: killed.clone(),
        });
        let config = base.config.to_builder().http_client(http_client(&connector)).build();
        let environment =
            Environment { store: Store::Bucket(Bucket::new(&config, "bucket")), config, connector, ..base };
        tokio::select! {
            biased;
            () = killed.notified() => Err(Failure::new("Sandbox.Timedout", INJECTED)),
            output = Box::pin(function.invoke(&environment, payload)) => Ok(output?),
        }
    }
}

impl Platform for Chaos {
    fn environment(&self, function: Function, input: &Value) -> Environment {
        Platform::environment(&self.hub, function, input)
    }

    async fn invoke(&self, function: Function, _: &Value, payload: Value) -> Result<Value, Failure> {
        if self.stopped.lock().unwrap().as_deref() == Some(execution_of(&payload)) {
            return std::future::pending().await;
        }
        let (is_twice, overlaps) = {
            let dice = &mut *self.dice.lock().unwrap();
            (dice.rng.f64() < dice.odds.twice, dice.rng.bool())
        };
        let once = || self.invoke_once(function, payload.clone(), None);
        let echo_lag = self.dice.lock().unwrap().odds.echo_lag;
        if let Some(lag) = echo_lag {
            return tokio::join!(once(), self.invoke_once(function, payload.clone(), Some(lag))).1;
        }
        match (is_twice, overlaps) {
            (false, _) => once().await,
            (true, true) => tokio::join!(once(), once()).1,
            (true, false) => {
                let _ = once().await;
                once().await
            }
        }
    }

    fn starting(&self, run: &str) -> String {
        self.hub.starting(run)
    }

    fn ended(&self, execution: &str, finished: &Finished) {
        self.hub.ended(execution, finished);
    }
}
