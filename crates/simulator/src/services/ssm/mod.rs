//! Parameter Store. Only a create is atomic: there is no conditional overwrite or delete.

use serde_json::{Value, json};

use crate::core::{
    state::{State, hash},
    wire::{Call, Reply, fault, not_simulated},
    world::NodeGroup,
};

const MAX_VALUE: usize = 4096;

fn described(name: &str, value: &str) -> Value {
    json!({"Name": name, "Type": "String", "Value": value})
}

impl State {
    pub fn ssm(&mut self, call: &Call) -> Reply {
        let (name, absent) = (call.text("Name"), || fault(400, "ParameterNotFound", "Parameter not found."));
        match call.operation.as_str() {
            "GetParameter" => {
                let value = self.world.parameters.get(name).cloned().or(self.public_parameter(name));
                value.map_or_else(absent, |value| Ok(json!({"Parameter": described(name, &value)})))
            }
            "GetParametersByPath" => {
                let is_a_child = |name: &str| {
                    name.rsplit_once('/').is_some_and(|(path, _)| path == call.text("Path").trim_end_matches('/'))
                };
                let children = self.world.parameters.iter().filter(|(name, _)| is_a_child(name));
                let (page, next) = self.page(
                    children.map(|(name, value)| described(name, value)).collect(),
                    &call.request["NextToken"],
                    &json!("10"),
                );
                Ok(json!({"Parameters": page, "NextToken": next}))
            }
            "PutParameter" => {
                let is_valid =
                    name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c)) && !name.starts_with("/aws");
                if !is_valid || !(1..=MAX_VALUE).contains(&call.text("Value").len()) {
                    return fault(400, "ValidationException", "The parameter's name or value is not valid.");
                }
                if self.world.parameters.contains_key(name) && call.request["Overwrite"] != true {
                    return fault(400, "ParameterAlreadyExists", "The parameter already exists.");
                }
                self.world.parameters.insert(name.into(), call.text("Value").into());
                Ok(json!({"Version": 1}))
            }
            "DeleteParameter" => self.world.parameters.remove(name).map_or_else(absent, |_| Ok(json!({}))),
            _ => not_simulated(call),
        }
    }

    /// Those in which AWS publishes the newest node images.
    fn public_parameter(&self, name: &str) -> Option<String> {
        let (ami_type, version) = match name.strip_prefix("/aws/service/")?.split('/').collect::<Vec<_>>()[..] {
            [
                "eks",
                "optimized-ami",
                version,
                "amazon-linux-2023",
                "x86_64" | "arm64",
                "standard" | "nvidia" | "neuron",
                "recommended",
                "release_version",
            ] => ("AL2023", version),
            [
                "eks",
                "optimized-ami",
                version,
                "amazon-linux-2" | "amazon-linux-2-gpu" | "amazon-linux-2-arm64",
                "recommended",
                "release_version",
            ] => ("AL2", version),
            ["bottlerocket", variant, "x86_64" | "arm64", "latest", "image_version"]
                if variant.starts_with("aws-k8s-") =>
            {
                ("BOTTLEROCKET", "")
            }
            [
                "canonical",
                "ubuntu",
                "eks" | "eks-pro",
                release,
                version,
                "stable",
                "current",
                "amd64" | "arm64",
                "hvm",
                disk,
                "ami-id",
            ] => {
                let is_published = matches!((release, disk), ("22.04", "ebs-gp2") | ("24.04", "ebs-gp3"))
                    && self.world.offers_version(version);
                return is_published
                    .then(|| format!("ami-{:017x}", hash(format!("{name}/{}", self.world.newest_image))));
            }
            _ => return None,
        };
        Some(
            NodeGroup { ami_type: ami_type.into(), version: version.into(), ..NodeGroup::default() }
                .newest_release(&self.world.newest_image),
        )
    }
}
