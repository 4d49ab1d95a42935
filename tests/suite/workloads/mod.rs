//! The file's Kubernetes objects, its charts, and Karpenter.

mod charts;
mod karpenter;
mod load_balancers;
mod objects;

use serde_json::Value;

use crate::lab::{Lab, file};

/// A ClusterConfig with one node group, followed by `documents`.
pub fn with(body: &str, documents: &[&str]) -> String {
    file(&format!("managedNodeGroups: [{{name: general}}]\n{body}\n---\n{}", documents.join("\n---\n")))
}

pub fn release(name: &str, spec: &str) -> String {
    format!(
        "apiVersion: fitout/v1\nkind: HelmRelease\nmetadata: {{name: {name}, namespace: apps}}\n\
         spec: {{chart: {name}, repo: 'https://charts.example.com', version: 1.0.0, {spec}}}"
    )
}

/// Null if the world has none.
pub fn object(lab: &Lab, kind: &str, name: &str) -> Value {
    let all = lab.world()["objects"].as_array().unwrap().clone();
    all.into_iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap_or_default()
}

pub fn edit_object(lab: &Lab, name: &str, edit: impl FnOnce(&mut Value)) {
    let is_it = |it: &&mut Value| it["metadata"]["name"] == name;
    lab.edit_world(|world| edit(world["objects"].as_array_mut().unwrap().iter_mut().find(is_it).unwrap()));
}

#[track_caller]
pub fn assert_nothing_is_left(lab: &Lab) {
    let world = lab.world();
    for list in ["objects", "helmReleases", "poolInstances", "queues", "rules", "roles", "nodeGroups", "addons"] {
        assert_eq!(world[list], serde_json::json!([]), "{list}");
    }
}
