//! What the converters share: reading the source's objects, and the defaults that EKS has where eksctl has others.

use fitout_model::base::{arn::Partition, code::Code, policy::CNI_POLICY, problem::Findings, text::comma_list};
use serde_json::{Map, Value, json};

/// One object of the source. Whatever is not taken from it is reported, so nothing is dropped in silence.
pub struct Source {
    pub path: String,
    pub members: Map<String, Value>,
}

impl Source {
    pub fn new(path: impl Into<String>, value: Value) -> Self {
        Self { path: path.into(), members: if let Value::Object(members) = value { members } else { Map::new() } }
    }

    /// The value under the first of `keys` that is there. Null if none is.
    pub fn take(&mut self, keys: &str) -> Value {
        keys.split_whitespace()
            .filter_map(|key| self.members.remove(key))
            .find(|value| !value.is_null())
            .unwrap_or_default()
    }

    /// Drops what only repeats the behaviour that the file has anyway.
    pub fn ignore(&mut self, key: &str, value: impl Into<Value>) {
        if self.members.get(key) == Some(&value.into()) {
            self.members.remove(key);
        }
    }

    /// The objects of a list or a map, each with its key.
    pub fn entries(&mut self, keys: &str) -> Vec<(String, Self)> {
        let path = format!(
            "{}.{}",
            self.path,
            keys.split_whitespace().find(|key| self.members.contains_key(*key)).unwrap_or(keys)
        );
        let keyed: Vec<(String, Value)> = match self.take(keys) {
            Value::Object(members) => members.into_iter().collect(),
            Value::Array(items) => {
                items.into_iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
            }
            _ => Vec::new(),
        };
        keyed
            .into_iter()
            .filter(|(_, value)| value.is_object())
            .map(|(key, value)| (key.clone(), Self::new(format!("{path}.{key}"), value)))
            .collect()
    }

    /// Each of `entries`, converted.
    pub fn converted(
        &mut self,
        keys: &str,
        findings: &mut Findings,
        convert: impl Fn(&mut Self) -> Value,
    ) -> Vec<Value> {
        let one = |(_, mut entry): (String, Self)| {
            let value = convert(&mut entry);
            entry.finish(findings);
            value
        };
        self.entries(keys).into_iter().map(one).collect()
    }

    pub fn section(&mut self, key: &str) -> Self {
        Self::new(format!("{}.{key}", self.path), self.take(key))
    }

    pub fn finish(self, findings: &mut Findings) {
        let left = comma_list(self.members.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key));
        if !left.is_empty() {
            findings.notice(Code::NotImported, self.path, format!("not carried over: {left}"));
        }
    }
}

pub fn or(value: Value, default: impl Into<Value>) -> Value {
    if value.is_null() { default.into() } else { value }
}

/// Both tools take a size below the minimum as the minimum, and eksctl's format does not.
pub fn raise_to_minimum(group: &mut Value) {
    if let (Some(size), Some(min)) = (group["desiredCapacity"].as_i64(), group["minSize"].as_i64()) {
        group["desiredCapacity"] = size.max(min).into();
    }
}

pub fn taint(source: &mut Source) -> Value {
    let effect = source.take("effect").as_str().unwrap_or_default().replace(['-', '_'], "");
    let effect =
        ["NoSchedule", "NoExecute", "PreferNoSchedule"].into_iter().find(|name| name.eq_ignore_ascii_case(&effect));
    json!({"key": source.take("key"), "value": source.take("value"), "effect": effect})
}

/// Both tools add to the node's default policies, which are not eksctl's.
pub fn node_policies(additional: Vec<Value>, has_cni_policy: bool, region: &str) -> Value {
    let partition = Partition::of_region(region);
    let names = ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly"];
    let names = names.into_iter().chain(has_cni_policy.then_some(CNI_POLICY));
    let defaults: Vec<Value> = names.map(|name| json!(format!("arn:{partition}:iam::aws:policy/{name}"))).collect();
    defaults.iter().chain(additional.iter().filter(|arn| !defaults.contains(arn))).cloned().collect()
}

/// The 33 of 1.33.
pub fn minor_of(version: &Value) -> Option<u32> {
    version.as_str()?.split('.').nth(1)?.parse().ok()
}

/// Unless told otherwise EKS starts a cluster with these three, where fitout installs only what a file lists.
pub fn add_bootstrapped(addons: &mut Vec<Value>, turned_off: &[&str], path: &str, findings: &mut Findings) {
    let is_missing = |name: &&str| !turned_off.contains(name) && !addons.iter().any(|addon| addon["name"] == *name);
    let missing: Vec<&str> = ["vpc-cni", "kube-proxy", "coredns"].into_iter().filter(is_missing).collect();
    if !missing.is_empty() {
        let names = comma_list(&missing);
        let message = format!("EKS installs {names} unmanaged; the file lists each, so fitout will manage it");
        findings.notice(Code::NotImported, path, message);
    }
    addons.extend(missing.into_iter().map(|name| json!({"name": name})));
}

/// One of EKS's AMI types.
pub struct Image(String);

impl Image {
    pub fn new(ami_type: &str) -> Self {
        Self(ami_type.to_uppercase())
    }

    pub fn is(&self, system: &str) -> bool {
        self.0.split('_').next() == Some(system)
    }

    /// eksctl's name for it. None for eksctl's default.
    pub fn family(&self) -> Option<String> {
        Some(match self.0.split('_').collect::<Vec<_>>()[..] {
            ["AL2", ..] => "AmazonLinux2".into(),
            ["BOTTLEROCKET", .., "FIPS"] => "BottlerocketFips".into(),
            ["BOTTLEROCKET", ..] => "Bottlerocket".into(),
            ["WINDOWS", "CORE", year, ..] => format!("WindowsServer{year}CoreContainer"),
            ["WINDOWS", "FULL", year, ..] => format!("WindowsServer{year}FullContainer"),
            _ => return None,
        })
    }

    /// EKS's default, or its ARM sibling: fitout takes the image's architecture from the instance type.
    pub fn default_instance_type(&self) -> &'static str {
        if self.0.contains("ARM_64") { "t4g.medium" } else { "t3.medium" }
    }

    /// The device that a group's own volume fields describe.
    pub fn main_device(&self) -> &'static str {
        match self.0.split('_').next() {
            Some("BOTTLEROCKET") => "/dev/xvdb",
            Some("WINDOWS") => "/dev/sda1",
            _ => "/dev/xvda",
        }
    }

    /// Writes out what EKS and the image give a node where the source says nothing.
    pub fn fill_defaults(&self, group: &mut Value, path: &str, findings: &mut Findings) {
        if group["ami"].is_string() {
            let message = "has its own image; check that `amiFamily`, `volumeSize` and the bootstrap command suit it";
            findings.notice(Code::NotImported, path, message);
        } else {
            self.check_against_instances(group, path, findings);
        }
        group["volumeSize"] = or(group["volumeSize"].take(), if self.is("WINDOWS") { 50 } else { 20 });
        if self.is("AL2") && ["volumeType", "volumeIOPS", "volumeThroughput"].iter().all(|key| group[key].is_null()) {
            group["volumeType"] = "gp2".into();
        }
    }

    fn check_against_instances(&self, group: &Value, path: &str, findings: &mut Findings) {
        let instance = group["instanceType"].as_str().or(group["instanceTypes"][0].as_str()).unwrap_or_default();
        let has_accelerator = ["g", "p", "inf", "trn"].iter().any(|start| instance.starts_with(start));
        let has_drivers = ["GPU", "NVIDIA", "NEURON"].iter().any(|word| self.0.contains(word));
        if self.family().is_none() && !self.is("AL2023") {
            findings.notice(Code::NotImported, path, format!("the AMI type {} has no `amiFamily`; set one", self.0));
        } else if has_accelerator != has_drivers {
            let message = format!("the image will be the one that suits {instance}, which is not {}", self.0);
            findings.notice(Code::NotImported, path, message);
        }
    }

    /// Sets who can reach the metadata service. What is null is as EKS has it for this image.
    pub fn set_metadata_access(
        &self,
        group: &mut Value,
        hops: Value,
        tokens: Value,
        path: &str,
        findings: &mut Findings,
    ) {
        let is_strict = self.is("AL2023");
        let hops = hops.as_u64().or(hops.as_str().and_then(|text| text.parse().ok()));
        let hops = hops.unwrap_or(if is_strict { 1 } else { 2 });
        if hops > 2 {
            findings.notice(Code::NotImported, path, format!("the hop limit of {hops} becomes 2"));
        }
        group["disablePodIMDS"] = (hops == 1).then_some(true).into();
        group["disableIMDSv1"] = (tokens == "optional" || (tokens.is_null() && !is_strict)).then_some(false).into();
    }
}
