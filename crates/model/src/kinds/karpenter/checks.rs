//! Node classes and pools that could launch nothing.

use serde_json::Value;

use crate::{
    base::{code::Code, problem::Problem, text::comma_list},
    engine::draft::Draft,
    kinds::manifest::{Manifest, Manifests, ObjectRef, Rank, is_created_by_fitout},
};

const CLASS: &str = "EC2NodeClass";

/// The class of a pool, unless that is Auto Mode's.
pub fn class_of(pool: &Value) -> Option<ObjectRef> {
    let named = pool.pointer("/spec/template/spec/nodeClassRef")?;
    let name = named["name"].as_str().filter(|_| named.get("kind").is_none_or(|it| it == CLASS))?;
    Some(ObjectRef::new("karpenter.k8s.aws/v1", CLASS, "", name))
}

/// Follows the file's objects, whose classes are as complete as fitout can make them.
pub fn check_objects(draft: &mut Draft, manifests: &Manifests) {
    let all = || manifests.planned.iter().map(|(_, it)| it);
    for Manifest { object, body, path } in all().filter(|it| it.object.kind == CLASS) {
        let lacks = |key: &&str| {
            body["spec"].get(key).is_none() && (*key != "role" || body["spec"].get("instanceProfile").is_none())
        };
        let missing =
            comma_list(["role", "subnetSelectorTerms", "securityGroupSelectorTerms"].into_iter().filter(lacks));
        // Someone else's class keeps the fields that it has.
        if !missing.is_empty() && manifests.live(object).present().is_none_or(is_created_by_fitout) {
            let message = format!("it has no {missing}, which fitout fills in only for a Karpenter of its own");
            let fix = "State them. Or keep the `karpenter` section, with --adopt karpenter for one that already runs.";
            draft.findings.problem(Problem::new(Code::MissingField, object, message, fix).at(path));
        }
    }
    for Manifest { object, body, path } in all().filter(|it| it.object.rank() == Rank::NodePool) {
        let is_missing = |class: &ObjectRef| all().all(|it| it.object != *class) && manifests.live(class).is_absent();
        if let Some(class) = class_of(body).filter(is_missing) {
            let message = format!("its {class} is in neither the file nor the cluster");
            let problem = Problem::new(Code::DependencyMissing, object, message, "Add it, or correct `nodeClassRef`.");
            draft.findings.problem(problem.at(path));
        }
    }
}
