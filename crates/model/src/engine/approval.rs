//! What someone approved: a plan's changes, and the versions that it resolved. A run that has one makes no other change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::plan::{Action, Task};
use crate::base::{
    change::Change,
    cluster::Cluster,
    code::Code,
    kind::TaskId,
    names::digest,
    problem::Problem,
    text::{TextMap, is_default},
    version::Version,
};

pub const PLAN_AGAIN: &str = "Make a new plan, review it, and apply that one.";

/// `runs/RUN/approval.json`, and part of a saved plan. Format 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub format: u32,
    /// The cluster's ARN. It is empty in an approval of nothing.
    pub cluster: String,
    /// Unix seconds. `None` if the cluster did not exist.
    pub cluster_created_at: Option<i64>,
    /// A digest of the spec, the variables and the options.
    pub request: String,
    pub versions: Resolved,
    /// Digests of each resource's changes, since the changes themselves may hold secrets.
    pub changes: BTreeMap<String, BTreeSet<String>>,
    /// The resources that the plan could not read, and showed as it would write them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unread: BTreeSet<String>,
}

/// What `latest`, a default and the like came to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resolved {
    /// Of a cluster that is to be created.
    #[serde(skip_serializing_if = "is_default")]
    pub kubernetes: Option<String>,
    /// The versions that each add-on passes through. It ends at the last.
    pub addons: BTreeMap<String, Vec<Version>>,
    /// As `addons`, for the steps of an upgrade or a rollback, by `KUBERNETES/ADDON`. Empty for one that stays.
    #[serde(skip_serializing_if = "is_default")]
    pub hops: BTreeMap<String, Vec<Version>>,
    /// Releases of node images, by the public parameter that named them.
    pub images: TextMap,
    /// Version numbers, by `ID:$Latest` or `ID:$Default`.
    pub templates: TextMap,
}

/// Stored, so it must not come from a kind's noun, which may be reworded.
fn key(id: &TaskId) -> String {
    format!("{}/{}", json!(id.kind).as_str().unwrap_or_default(), id.name)
}

/// Lists of texts are sorted, since a stand-in sorts elsewhere than the value that takes its place.
fn sorted(value: Value) -> Value {
    match value {
        Value::Array(mut items) if items.iter().all(Value::is_string) => {
            items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
            items.into()
        }
        Value::Object(members) => {
            let members: BTreeMap<_, _> = members.into_iter().map(|(key, it)| (key, sorted(it))).collect();
            members.into_iter().collect()
        }
        other => other,
    }
}

fn fingerprint(change: &Change, reword: impl Fn(String) -> String) -> String {
    let text = reword(json!({"field": change.field, "old": change.old, "new": change.new}).to_string());
    digest(&[&sorted(serde_json::from_str(&text).unwrap_or(text.into())).to_string()], 16)
}

/// A creation may have no field to show.
pub fn creation() -> Change {
    Change::new("exists", false.into(), true.into())
}

/// What is set whole at creation is set part by part on a resource that a run has left half made.
fn parts(change: &Change) -> Vec<Change> {
    match (&change.old, &change.new) {
        (Value::Null, Value::Array(_)) => Change::between(&change.field, json!([]), &change.new),
        (Value::Null, Value::Object(_)) => Change::between(&change.field, json!({}), &change.new),
        _ => Vec::new(),
    }
}

impl Approval {
    /// Of all that `tasks` do. Their diffs are not masked yet.
    pub fn of<'t>(tasks: impl Iterator<Item = &'t Task>, cluster: &Cluster, versions: Resolved) -> Self {
        let (cluster, cluster_created_at) = (cluster.arn.clone(), cluster.created_at);
        let mut approval = Self { format: 1, cluster, cluster_created_at, versions, ..Self::default() };
        for task in tasks {
            let stated = task.diff.iter().chain(&task.interim);
            let implied = stated.clone().flat_map(parts).chain((task.action == Action::Create).then(creation));
            let all: BTreeSet<String> = stated.cloned().chain(implied).map(|it| fingerprint(&it, |it| it)).collect();
            approval.changes.extend((!all.is_empty()).then(|| (key(&task.id), all)));
            approval.unread.extend(task.is_unread.then(|| key(&task.id)));
        }
        approval
    }

    pub fn covers(&self, id: &TaskId, change: &Change, cluster: &Cluster) -> bool {
        let of_the_vpc =
            |text: String| cluster.stand_ins.iter().fold(text, |text, (real, stand_in)| text.replace(real, stand_in));
        let of_eks = |text: String| {
            let foreseen = cluster.with_stand_ins();
            let pairs = cluster.chosen_by_eks().into_iter().zip(foreseen.chosen_by_eks());
            pairs.filter(|(real, _)| !real.is_empty()).fold(text, |text, (real, stand_in)| text.replace(real, stand_in))
        };
        let has =
            |key: String, fingerprint: String| self.changes.get(&key).is_some_and(|all| all.contains(&fingerprint));
        let was_foreseen = || {
            has(key(id), fingerprint(change, of_eks))
                || has(of_the_vpc(key(id)), fingerprint(change, |it| of_the_vpc(of_eks(it))))
        };
        self.unread.contains(&key(id))
            || has(key(id), fingerprint(change, |it| it))
            || (self.cluster_created_at.is_none() && was_foreseen())
    }

    /// Why it is no approval of a run of `request`, which is a digest, on this cluster.
    pub fn mismatch(&self, request: &str, cluster: &Cluster) -> Option<Problem> {
        let message = match () {
            () if self.format > 1 => format!("the plan is in format {}, which a newer fitout wrote", self.format),
            () if self.cluster.is_empty() => "its plan failed, so nothing was approved for it".into(),
            () if self.cluster != cluster.arn => {
                format!("the plan is for {}, and this run has reached {}", self.cluster, cluster.arn)
            }
            () if self.request != request => {
                "the plan's file, variables or options have been edited since it was made".into()
            }
            () if cluster.exists() && self.cluster_created_at.is_some_and(|at| Some(at) != cluster.created_at) => {
                "the cluster has been deleted and created anew since the plan was made".into()
            }
            () => return None,
        };
        Some(Problem::new(Code::PlanChanged, &cluster.name, message, PLAN_AGAIN))
    }
}

/// The problem to stop on, if there are any `changes`, in words.
pub fn not_approved(id: &TaskId, changes: Vec<String>) -> Option<Problem> {
    let more = changes.len().checked_sub(5).filter(|it| *it > 0).map(|more| format!("and {more} more"));
    let listed: Vec<String> = changes.into_iter().take(5).chain(more).collect();
    let message = format!("the {id} now needs a change that the approved plan lacks: {}", listed.join("; "));
    (!listed.is_empty()).then(|| Problem::new(Code::PlanChanged, &id.name, message, PLAN_AGAIN))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::cluster::ControlPlaneStatus,
        engine::{stage::Stage, testing::task},
    };

    fn real() -> Cluster {
        Cluster {
            status: ControlPlaneStatus::Active,
            created_at: Some(7),
            security_group: Some("sg-9".into()),
            ..Cluster::example()
        }
    }

    #[test]
    fn it_covers_its_own_changes_and_their_parts() {
        let diff = [
            Change::between("maxSize", 3, 9),
            Change::added("tags", json!({"a": "1", "b": "2"})),
            Change::added("groups", ["x", "y"]),
        ];
        let task = Task { diff: diff.concat(), ..task("it", Stage::Roles) };
        let approval = Approval::of([&task].into_iter(), &real(), Resolved::default());
        for (field, old, new, is_covered) in [
            ("maxSize", json!(3), json!(9), true),
            ("maxSize", json!(20), json!(9), false),
            ("maxSize", json!(3), json!(10), false),
            ("minSize", json!(3), json!(9), false),
            ("tags.b", json!(null), json!("2"), true),
            ("tags.b", json!("theirs"), json!("2"), false),
            ("groups", json!(null), json!("y"), true),
            ("groups", json!(null), json!("z"), false),
            ("exists", json!(false), json!(true), true),
            ("exists", json!(true), json!(false), false),
        ] {
            let change = Change::new(field, old, new);
            assert_eq!(approval.covers(&task.id, &change, &real()), is_covered, "{change}");
            assert!(!approval.covers(&task.id.kind.named("other"), &change, &real()));
        }
    }

    #[test]
    fn a_stand_in_covers_only_what_eks_chose_for_a_new_cluster() {
        let groups = |ids: [&str; 2]| Change::new("groups", Value::Null, json!(ids));
        let task = Task { diff: vec![groups(["CLUSTER-SECURITY-GROUP", "sg-1"])], ..task("it", Stage::NodeGroups) };
        let of = |cluster: &Cluster| Approval::of([&task].into_iter(), cluster, Resolved::default());
        let foreseen = of(&Cluster::example().with_stand_ins());
        assert!(foreseen.covers(&task.id, &groups(["sg-1", "sg-9"]), &real()));
        assert!(!foreseen.covers(&task.id, &groups(["sg-1", "sg-8"]), &real()));
        assert!(!of(&real()).covers(&task.id, &groups(["sg-1", "sg-9"]), &real()));
    }

    #[test]
    fn it_holds_for_one_request_on_one_cluster() {
        let approval = Approval { request: "r".into(), ..Approval::of([].into_iter(), &real(), Resolved::default()) };
        assert_eq!(approval.mismatch("r", &real()), None);
        for (request, cluster, words) in [
            ("other", real(), "edited"),
            ("r", Cluster { created_at: Some(8), ..real() }, "created anew"),
            ("r", Cluster { arn: "arn:other".into(), ..real() }, "has reached arn:other"),
        ] {
            assert!(approval.mismatch(request, &cluster).unwrap().message.contains(words));
        }
        assert!(Approval::default().mismatch("", &real()).is_some());
    }
}
