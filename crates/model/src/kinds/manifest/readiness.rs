//! Whether an object has become what it asks for, as its own status tells.

use serde_json::Value;

use crate::{
    base::{names::ObjectName, policy::as_list},
    kinds::manifest::reference::{ObjectRef, Rank},
};

#[derive(Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The text says what is lacking.
    Coming(String),
    Failed(String),
}

/// The service account that its pods run as, if it has pods.
pub fn account_of(object: &Value) -> Option<ObjectName> {
    let reference = ObjectRef::of(object);
    let mut pods = ["/spec/jobTemplate/spec/template/spec", "/spec/template/spec", "/spec"].into_iter();
    let pod = pods.find_map(|it| object.pointer(it)).filter(|_| reference.runs_pods() || reference.is("CronJob"))?;
    Some(ObjectName::new(&reference.namespace, pod["serviceAccountName"].as_str().unwrap_or("default")))
}

pub fn readiness(live: &Value) -> Readiness {
    let (object, spec, status) = (ObjectRef::of(live), &live["spec"], &live["status"]);
    let condition = |name: &str| as_list(status.get("conditions")).iter().find(|it| it["type"] == name);
    let holds = |name: &str| condition(name).is_some_and(|it| it["status"] == "True");
    let why = |name: &str| {
        let said = condition(name).and_then(|it| it["message"].as_str().or(it["reason"].as_str()));
        said.map_or(format!("not {name}"), |said| format!("not {name}: {said}"))
    };
    let until = |name: &str| if holds(name) { Readiness::Ready } else { Readiness::Coming(why(name)) };
    let count = |key: &str| status[key].as_u64().unwrap_or_default();
    let pods = |wanted: u64, updated: u64, available: u64, all: u64| match updated.min(available) {
        ready if ready < wanted => Readiness::Coming(format!("{ready} of {wanted} pods are ready")),
        _ if all > wanted => Readiness::Coming("its old pods have yet to end".into()),
        _ => Readiness::Ready,
    };
    let replicas = spec["replicas"].as_u64().unwrap_or(1);
    // Such pods change only when someone deletes them.
    let strategy = &spec["updateStrategy"];
    let is_by_hand = strategy["type"] == "OnDelete" || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    let updated = |key: &str| if is_by_hand || spec["paused"] == true { u64::MAX } else { count(key) };

    let seen =
        status["observedGeneration"].as_u64().or(condition("Ready").and_then(|it| it["observedGeneration"].as_u64()));
    let must_be_seen = seen.is_some() || object.is_any_of("DaemonSet Deployment StatefulSet");
    if must_be_seen && seen < live["metadata"]["generation"].as_u64() {
        return Readiness::Coming("its controller has not seen the change yet".into());
    }
    match (object.rank(), object.kind.as_str()) {
        (Rank::NodeClass | Rank::NodePool, _) => until("Ready"),
        (Rank::Custom, _) => condition("Ready").map_or(Readiness::Ready, |_| until("Ready")),
        (Rank::Definition, _) => until("Established"),
        (_, "APIService") => until("Available"),
        (_, "Deployment" | "StatefulSet") => {
            pods(replicas, updated("updatedReplicas"), count("availableReplicas"), count("replicas"))
        }
        (_, "DaemonSet") => {
            pods(count("desiredNumberScheduled"), updated("updatedNumberScheduled"), count("numberAvailable"), 0)
        }
        (_, "Job") if holds("Failed") => Readiness::Failed(why("Failed").replacen("not Failed", "it failed", 1)),
        (_, "Job") if spec["suspend"] != true => until("Complete"),
        (_, "Pod") if status["phase"] == "Failed" => Readiness::Failed("it failed".into()),
        (_, "Pod") if status["phase"] != "Succeeded" => until("Ready"),
        (_, "Service") if spec["type"] == "LoadBalancer" && status["loadBalancer"]["ingress"][0].is_null() => {
            Readiness::Coming("it has no load balancer yet".into())
        }
        // A volume claim may be bound only once a pod uses it.
        _ => Readiness::Ready,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_ready_by_its_own_status() {
        let counts = |seen: u64, updated: u64, all: u64| json!({"observedGeneration": seen, "updatedReplicas": updated, "availableReplicas": 1, "replicas": all});
        let says = |name: &str, status: &str| json!({"conditions": [{"type": name, "status": status}]});
        for (api_version, kind, status, expected) in [
            ("apps/v1", "Deployment", counts(2, 1, 1), "Ready"),
            ("apps/v1", "Deployment", counts(1, 1, 1), "not seen"),
            ("apps/v1", "Deployment", counts(2, 1, 2), "old pods"),
            ("apps/v1", "StatefulSet", counts(2, 0, 1), "0 of 1"),
            ("apps/v1", "DaemonSet", json!({}), "not seen"),
            ("batch/v1", "Job", says("Failed", "True"), "Failed"),
            ("batch/v1", "Job", json!({}), "not Complete"),
            ("example.com/v1", "Job", json!({}), "Ready"),
            ("example.com/v1", "Widget", says("Ready", "False"), "not Ready"),
            ("karpenter.sh/v1", "NodePool", json!({}), "not Ready"),
            ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"}), "Ready"),
        ] {
            let live =
                json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "status": status});
            let found = format!("{:?}", readiness(&live));
            assert!(found.contains(expected) && (found == "Ready") == (expected == "Ready"), "{live}: {found}");
        }
    }
}
