//! One simulated account: takes an HTTP request, lets time pass, and answers.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use http::{Request, Response};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    core::{
        state::{EPOCH, State},
        wire::{self, Call, Reply, fault, header, not_simulated},
        world::{Behaviour, InjectedFault, NodeGroup, World},
    },
    installation::{Permission, Stack},
    services::{eks, hub::role_of, kubernetes, lambda, s3},
    wiretap,
};

/// No reply arrives: the packets were dropped, or the reply was lost.
#[derive(Debug, thiserror::Error)]
#[error("the connection was lost")]
pub struct Unreachable;

/// What the cluster is, where the world does not say. With no name or region, the first one asked for is taken.
#[derive(Clone, Debug, Default)]
pub struct ClusterDefaults {
    pub name: Option<String>,
    pub region: Option<String>,
    pub version: Option<String>,
}

#[derive(Clone)]
pub struct Simulator {
    state: Arc<Mutex<State>>,
    started: Instant,
    speed: f64,
}

impl Simulator {
    /// Time is tokio's, so pausing its clock makes the simulation run as fast as it can be computed.
    pub fn new(mut world: World, defaults: ClusterDefaults, seed: u64) -> Self {
        let cluster = &mut world.cluster;
        cluster.name = cluster.name.take().or(defaults.name);
        cluster.region = cluster.region.take().or(defaults.region);
        cluster.version = cluster.version.take().or(defaults.version);
        let region = cluster.region.clone();
        let mut state = State::new(world, seed);
        region.inspect(|region| state.set_up(region));
        Self { state: Arc::new(Mutex::new(state)), started: Instant::now(), speed: 1.0 }
    }

    /// Simulated seconds to each of tokio's.
    pub fn with_speed(self, speed: f64) -> Self {
        Self { speed, ..self }
    }

    /// The state, brought up to the present.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let now = state.began + self.started.elapsed().as_secs_f64() * self.speed;
        state.advance_to(now);
        state
    }

    pub fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::try_from_secs_f64(EPOCH + self.state().world.clock).unwrap_or_default()
    }

    pub fn world(&self) -> World {
        self.state().snapshot()
    }

    pub fn trace(&self) -> Vec<Value> {
        self.trace_from(0)
    }

    pub fn trace_from(&self, line: usize) -> Vec<Value> {
        self.state().trace.get(line..).unwrap_or_default().to_vec()
    }

    /// Why the group's nodes would not be Ready, if they booted now.
    pub fn why_not_ready(&self, group: &NodeGroup) -> Option<&'static str> {
        self.state().why_not_ready(group)
    }

    /// False for a world whose Kubernetes API answers from nowhere, so that no relay could help.
    pub fn has_a_way_in(&self) -> bool {
        self.state().world.cluster.kubernetes_api != "unreachable"
    }

    pub fn set_behaviour(&self, behaviour: Behaviour) {
        self.state().world.behaviour = behaviour;
    }

    /// Says what Step Functions is to answer of an execution, which the simulator does not run itself.
    pub fn set_execution(&self, arn: &str, status: &str, error_and_cause: Option<(String, String)>) {
        let mut state = self.state();
        let ended_at = (status != "RUNNING").then_some(state.world.clock);
        let execution = state.executions.entry(arn.into()).or_default();
        (execution.status, execution.ended_at) = (status.into(), ended_at);
        (execution.error, execution.cause) = error_and_cause.unzip();
    }

    pub fn end_execution(&self, arn: &str, error_and_cause: Option<(String, String)>) {
        self.set_execution(arn, if error_and_cause.is_some() { "FAILED" } else { "SUCCEEDED" }, error_and_cause);
    }

    /// The ARN and input of each execution that has been started since the last call.
    pub fn take_started(&self) -> Vec<(String, Value)> {
        std::mem::take(&mut self.state().to_run)
    }

    /// `key` starts with the bucket's name.
    pub fn put_object(&self, key: &str, body: Vec<u8>) {
        self.state().objects.insert(key.into(), body.into());
    }

    /// Those whose keys start with `prefix`, by the rest of their keys.
    pub fn objects(&self, prefix: &str) -> Vec<(String, Bytes)> {
        self.state()
            .objects
            .iter()
            .filter_map(|(key, body)| Some((key.strip_prefix(prefix)?.to_owned(), body.clone())))
            .collect()
    }

    /// Makes this account a member of a hub. From here on, IAM judges the calls that the templates' roles sign.
    pub fn install(&self, hub: &Stack, member: &Stack) {
        self.state().install(hub, member);
    }

    /// What each of those roles has needed, and whether it had it.
    pub fn verdicts(&self) -> Vec<(String, Permission, bool)> {
        self.state()
            .installation
            .verdicts
            .iter()
            .map(|((caller, permission), had)| (caller.clone(), permission.clone(), *had))
            .collect()
    }

    /// The other clusters that this account and region list.
    pub fn set_neighbours(&self, names: Vec<String>) {
        self.state().neighbours = names;
    }

    /// Changes the world as someone else would, with no call.
    pub fn edit(&self, edit: impl FnOnce(&mut World)) {
        edit(&mut self.state().world);
    }

    /// Says that the node groups deleted so far were meant to go, so that to create them again is no harm.
    pub fn accept_deleted_groups(&self) {
        self.state().gave_up_nodes_of.clear();
    }

    /// Makes the two draw on one allowance of IAM calls.
    pub fn share_account_with(&self, other: &Self) {
        let allowance = other.state().iam_busy_until.clone();
        self.state().iam_busy_until = allowance;
    }

    async fn pass(&self, seconds: f64) {
        // A sleep of no time would still last until the timer's next millisecond.
        if seconds > 0.0 {
            tokio::time::sleep(Duration::try_from_secs_f64(seconds / self.speed).unwrap_or_default()).await;
        }
    }

    pub async fn handle(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Unreachable> {
        let call = decode(&request);
        let (one_way, is_public) = {
            let state = self.state();
            (
                state.world.behaviour.call_seconds / 2.0,
                state.has_public_endpoint() && state.world.cluster.kubernetes_api != "unreachable",
            )
        };
        if call.service == "kubernetes" && !is_public {
            self.pass(30.0).await;
            return Err(Unreachable);
        }
        self.pass(one_way).await;
        let response = self.state().answer(&call, &request);
        self.pass(one_way).await;
        response
    }
}

/// The signature's scope says which service is meant, since all of them share one address here.
fn decode(request: &Request<Bytes>) -> Call {
    let scope: Vec<&str> = header(request, "authorization").unwrap_or_default().split('/').collect();
    let (region, service) = (scope.get(2).copied().unwrap_or("us-east-1"), scope.get(3).copied().unwrap_or("unsigned"));
    let in_cluster = request.uri().path().strip_prefix("/kubernetes/").filter(|_| service == "unsigned");
    let is_an_answer = service == "unsigned"
        && request.method() == "PUT"
        && request.uri().host().is_some_and(|host| host.starts_with("cloudformation-"));
    let service = if in_cluster.is_some() {
        "kubernetes"
    } else if is_an_answer {
        "cloudformation"
    } else {
        service
    };
    let (operation, members) = match service {
        "kubernetes" => kubernetes::decode(request),
        "eks" => eks::decode(request),
        "s3" => s3::decode(request),
        "lambda" => lambda::decode(request),
        "cloudformation" if is_an_answer => Some("Respond".to_owned()).zip(serde_json::from_slice(request.body()).ok()),
        "states" | "events" | "logs" | "ssm" | "sqs" | "secretsmanager" | "ecr" => {
            let operation = header(request, "x-amz-target").and_then(|target| target.rsplit('.').next());
            operation.map(str::to_owned).zip(serde_json::from_slice(request.body()).ok())
        }
        "iam" | "sts" | "ec2" | "cloudformation" | "autoscaling" | "elasticloadbalancing" => {
            let mut members = wire::unflatten(request.body());
            let mut take = |key: &str| members.as_object_mut()?.remove(key)?.as_str().map(str::to_owned);
            take("Version");
            take("Action").map(|action| (action, members))
        }
        _ => None,
    }
    .unwrap_or_else(|| (format!("{} {}", request.method(), request.uri().path()), json!({})));
    let host = request.uri().authority().map(|host| host.as_str()).or(header(request, "host")).unwrap_or("127.0.0.1");
    let origin = format!("{}://{host}", request.uri().scheme_str().unwrap_or("http"));
    let bearer = kubernetes::access_key(header(request, "authorization").unwrap_or_default());
    let access_key = bearer.as_deref().or(scope.first().and_then(|start| start.rsplit('=').next())).unwrap_or_default();
    let caller = if service == "kubernetes" && bearer.is_none() { String::new() } else { role_of(access_key) };
    Call { caller, service: service.into(), operation, request: members, region: region.into(), origin }
}

impl State {
    fn answer(&mut self, call: &Call, request: &Request<Bytes>) -> Result<Response<Bytes>, Unreachable> {
        if ["eks", "ec2"].contains(&call.service.as_str()) {
            self.world.cluster.region.get_or_insert(call.region.clone());
        }
        self.set_up(&call.region);
        // The call goes in the trace before whatever it causes.
        let line = self.trace.len();
        let Call { service, operation, .. } = call;
        self.record(
            json!({"service": service, "operation": operation, "write": call.is_write(), "request": call.request, "caller": call.caller}));

        let injected = self.injected_fault(call);
        let refusal = match &injected {
            Some(InjectedFault { lose_reply: false, cut_reply: false, status, code, message, .. }) => {
                fault(*status, code, message)
            }
            _ => self.authorize(call),
        };
        let is_refused = refusal.is_err();
        let mut response = match refusal {
            Err(refusal) => wire::encode(call, &Err(refusal)),
            Ok(()) if service == "s3" => self.s3(call, request),
            Ok(()) if operation == "Invoke" => {
                let reply = self.invoke(call, request.body(), |state, inner| state.answer(&decode(inner), inner).ok());
                wire::encode(call, &reply)
            }
            Ok(()) => wire::encode(call, &self.dispatch(call)),
        };
        if let Some(line) = self.trace.get_mut(line) {
            line["status"] = response.status().as_u16().into();
        }
        if !is_refused {
            wiretap::record(call, request, &response);
        }
        if injected.as_ref().is_some_and(|injected| injected.cut_reply) {
            response = response.map(|body| body.slice(..body.len() / 2));
        }
        self.react();
        if call.is_write() {
            self.look_for_harm();
        }
        if injected.is_some_and(|injected| injected.lose_reply) { Err(Unreachable) } else { Ok(response) }
    }

    fn injected_fault(&mut self, call: &Call) -> Option<InjectedFault> {
        let applies = |injected: &&mut InjectedFault| {
            injected.operation == call.operation
                && injected.times != Some(0)
                && call.request.to_string().contains(&injected.matching)
        };
        if let Some(injected) = self.world.behaviour.faults.iter_mut().find(applies) {
            injected.times = injected.times.map(|times| times - 1);
            return Some(injected.clone());
        }
        let (status, code) = match call.service.as_str() {
            "eks" => (429, "TooManyRequestsException"),
            "iam" | "sts" => (400, "Throttling"),
            "ec2" => (503, "RequestLimitExceeded"),
            "ssm" | "logs" => (400, "ThrottlingException"),
            _ => return None,
        };
        let rate = self.world.behaviour.throttle_rate;
        let is_throttled =
            (rate > 0.0 && self.draw("throttle", (0.0, 1.0)) < rate) || (call.service == "iam" && !self.iam_has_room());
        is_throttled.then(|| InjectedFault {
            status,
            code: code.into(),
            message: "Rate exceeded".into(),
            ..InjectedFault::default()
        })
    }

    fn iam_has_room(&self) -> bool {
        const BURST_SECONDS: f64 = 5.0;
        let (rate, now) = (self.world.behaviour.iam_calls_per_second, self.world.clock - self.began);
        let mut busy_until = self.iam_busy_until.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = rate <= 0.0 || *busy_until <= now + BURST_SECONDS;
        if has_room && rate > 0.0 {
            *busy_until = busy_until.max(now) + 1.0 / rate;
        }
        has_room
    }

    fn dispatch(&mut self, call: &Call) -> Reply {
        let token = call
            .optional("clientRequestToken")
            .or(call.optional("ClientToken"))
            .map(|token| format!("{}/{token}", call.operation));
        if let Some(first) = token.as_ref().and_then(|token| self.answered.get(token)) {
            return Ok(first.clone());
        }
        let reply = match call.service.as_str() {
            "eks" => self.eks(call),
            "iam" => self.iam(call),
            "sts" => self.sts(call),
            "ec2" => self.ec2(call),
            "ssm" => self.ssm(call),
            "logs" => self.logs(call),
            "kubernetes" => self.kubernetes(call),
            "sqs" => self.sqs(call),
            "lambda" => self.lambda(call),
            "autoscaling" => self.autoscaling(call),
            "elasticloadbalancing" => self.load_balancing(call),
            "cloudformation" if call.operation != "Respond" => self.cloudformation(call),
            "secretsmanager" | "ecr" => self.secrets(call),
            "events" if call.operation != "PutEvents" => self.event_rules(call),
            "states" | "events" | "cloudformation" => self.hub_service(call),
            "unsigned" => fault(403, "MissingAuthenticationTokenException", "The request is not signed"),
            _ => not_simulated(call),
        }?;
        self.answered.extend(token.map(|token| (token, reply.clone())));
        Ok(reply)
    }
}
