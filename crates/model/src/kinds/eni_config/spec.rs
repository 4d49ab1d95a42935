//! ENIConfig documents beside the ClusterConfig.

use crate::file::fields::Fields;

/// Tells vpc-cni which subnet the pods of some nodes get their addresses from.
#[derive(Clone, Debug, PartialEq)]
pub struct EniConfig {
    pub name: String,
    pub subnet: String,
    pub security_groups: Vec<String>,
}

pub fn read_eni_config(fields: &Fields) -> Option<EniConfig> {
    fields.node("apiVersion");
    fields.node("kind");
    let name = fields.section("metadata", |it| {
        it.outside_the_job(&["labels", "annotations", "namespace"]);
        it.required("name", it.account_name("name"))
    });
    let spec = fields.section("spec", |it| {
        Some((it.list("securityGroups", "Write a list of ids."), it.required("subnet", it.text("subnet"))?))
    });
    let (name, (security_groups, subnet)) = fields.required("metadata", name).zip(fields.required("spec", spec))?;
    Some(EniConfig { name, subnet, security_groups })
}
