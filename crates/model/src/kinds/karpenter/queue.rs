//! The queue through which Karpenter hears that an instance is about to go, and the rule that fills it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::AsRefStr;

use crate::{
    base::{
        call::{CallError, Fault},
        change::{Change, Impact, granting_by},
        cluster::Cluster,
        code::Code,
        names, policy,
        problem::Problem,
        text::TextMap,
    },
    engine::{
        decision::{Decision, Situation, Verdict},
        errors::Diagnosis,
        resource::{Effects, Removal, Resource, Step},
    },
};

pub const ENTRY: &str = "karpenter/interruptions";
const EVENTS: [&str; 5] = [
    "AWS Health Event",
    "EC2 Capacity Reservation Instance Interruption Warning",
    "EC2 Instance Rebalance Recommendation",
    "EC2 Instance State-change Notification",
    "EC2 Spot Instance Interruption Warning",
];

/// The rule has the same name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredQueue {
    pub name: String,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueRemoval(pub String);

#[derive(Clone, Debug, Default)]
pub struct QueueView {
    pub queue: Option<LiveQueue>,
    pub rule: Option<LiveRule>,
}

#[derive(Clone, Debug)]
pub struct LiveQueue {
    pub url: String,
    pub attributes: TextMap,
    pub tags: TextMap,
}

#[derive(Clone, Debug, Default)]
pub struct LiveRule {
    pub pattern: Value,
    pub is_enabled: bool,
    /// ARNs, by id.
    pub targets: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum QueueStep {
    CreateQueue {
        queue: DesiredQueue,
        attributes: TextMap,
        changes: Vec<Change>,
    },
    SetQueueAttributes {
        url: String,
        attributes: TextMap,
        changes: Vec<Change>,
    },
    PutRule {
        queue: DesiredQueue,
        pattern: Value,
        changes: Vec<Change>,
    },
    PutTarget {
        rule: String,
        arn: String,
    },
    DeleteRule {
        name: String,
        targets: Vec<String>,
    },
    /// By its URL.
    DeleteQueue(String),
}

impl Step for QueueStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateQueue { changes, .. } => Effects { creates: true, ..Effects::of(changes.clone()) },
            Self::SetQueueAttributes { changes, .. } | Self::PutRule { changes, .. } => Effects::of(changes.clone()),
            Self::PutTarget { arn, .. } => Effects::of(Change::added("rule.target", arn)),
            Self::DeleteRule { .. } => Effects { removes: true, ..Effects::default() },
            Self::DeleteQueue(_) => Effects::deletion(Impact::Deletes),
        }
    }
}

pub fn name_for(cluster: &Cluster) -> String {
    names::generated(&cluster.name, &cluster.region, ENTRY)
}

pub fn arn_for(cluster: &Cluster) -> String {
    format!("arn:{}:sqs:{}:{}:{}", cluster.partition, cluster.region, cluster.account, name_for(cluster))
}

/// An event is of no use after five minutes. Only this rule may send one, since a false one drains a node.
fn attributes(cluster: &Cluster) -> TextMap {
    let Cluster { partition, region, account, .. } = cluster;
    let (arn, rule) =
        (arn_for(cluster), format!("arn:{partition}:events:{region}:{account}:rule/{}", name_for(cluster)));
    let statements = vec![
        json!({"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage",
            "Resource": arn, "Condition": {"ArnEquals": {"aws:SourceArn": rule}}}),
        json!({"Effect": "Deny", "Principal": "*", "Action": "sqs:*",
            "Resource": arn, "Condition": {"Bool": {"aws:SecureTransport": "false"}}}),
    ];
    let policy = policy::document(statements).to_string();
    let all = [("MessageRetentionPeriod", "300"), ("SqsManagedSseEnabled", "true"), ("Policy", &policy)];
    all.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn comparable(attributes: &TextMap, name: &str) -> Value {
    let text = attributes.get(name);
    let document = text.filter(|_| name == "Policy").and_then(|it| serde_json::from_str::<Value>(it).ok());
    document.map_or(json!(text), |it| policy::comparable_statements(&it).into())
}

impl Resource for DesiredQueue {
    type Live = QueueView;
    type Step = QueueStep;
    type Memory = ();

    fn decide(&self, view: &QueueView, (): &(), Situation { cluster, .. }: &Situation) -> Verdict<QueueStep> {
        let (attributes, arn) = (attributes(cluster), arn_for(cluster));
        let has = view.queue.as_ref().map(|it| it.attributes.clone()).unwrap_or_default();
        let differences = |name: &String| Change::between(name, comparable(&has, name), comparable(&attributes, name));
        let changes = granting_by(&["Policy"], attributes.keys().flat_map(differences).collect());
        let of_the_queue = match &view.queue {
            None => Some(QueueStep::CreateQueue { queue: self.clone(), attributes, changes }),
            Some(live) if !cluster.owner().owns(&live.tags) => {
                let message = "a queue of this name exists, and fitout did not create it";
                return Decision::Fail(Problem::new(Code::NameTaken, &self.name, message, "Delete it, and run again."))
                    .into();
            }
            Some(_) if changes.is_empty() => None,
            Some(live) => Some(QueueStep::SetQueueAttributes { url: live.url.clone(), attributes, changes }),
        };
        let (pattern, rule) = (json!({"source": ["aws.ec2", "aws.health"], "detail-type": EVENTS}), view.rule.as_ref());
        let changes = [
            Change::between("rule.events", rule.map(|it| &it.pattern), &pattern),
            Change::between("rule.enabled", rule.is_none_or(|it| it.is_enabled), true),
        ]
        .concat();
        let is_targeted = rule.is_some_and(|it| it.targets.values().any(|target| *target == arn));
        let steps = [
            of_the_queue,
            (!changes.is_empty()).then(|| QueueStep::PutRule { queue: self.clone(), pattern, changes }),
            (!is_targeted).then(|| QueueStep::PutTarget { rule: self.name.clone(), arn }),
        ];
        Decision::act_or_ready(steps.into_iter().flatten().collect()).into()
    }

    fn on_error(_: &QueueStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        match error.fault {
            Fault::NotFound => Some(Diagnosis::NotVisible),
            _ => error
                .code
                .contains("QueueDeletedRecently")
                .then_some(Diagnosis::Detour("SQS frees a name after a minute")),
        }
    }
}

impl Resource for QueueRemoval {
    type Live = QueueView;
    type Step = QueueStep;
    /// Whether SQS has accepted the deletion, after which it may show the queue for another minute.
    type Memory = bool;

    fn decide(&self, view: &QueueView, is_deleted: &bool, situation: &Situation) -> Verdict<QueueStep> {
        let queue = view.queue.as_ref().filter(|_| !is_deleted);
        let rule = view
            .rule
            .iter()
            .map(|it| QueueStep::DeleteRule { name: self.0.clone(), targets: it.targets.keys().cloned().collect() });
        let steps = || {
            Decision::act_or_ready(rule.clone().chain(queue.map(|it| QueueStep::DeleteQueue(it.url.clone()))).collect())
        };
        queue.map_or_else(steps, |it| situation.delete_if_ours(&it.tags, steps)).into()
    }

    fn remember(step: &QueueStep, is_deleted: &mut bool) {
        *is_deleted |= matches!(step, QueueStep::DeleteQueue(_));
    }
}

impl Removal for QueueRemoval {
    fn deletion(&self) -> QueueStep {
        QueueStep::DeleteQueue(self.0.clone())
    }
}
