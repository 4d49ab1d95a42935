//! A node's user data, which each family of images wants in a form of its own.

use serde_json::{Value, json};

use super::spec::{AmiFamily, Instances, NodeGroup};
use crate::{
    base::{cluster::Cluster, names::digest},
    file::document::parse_configuration,
};

const SCRIPT: &str = "text/x-shellscript; charset=\"utf-8\"";
const NODE_CONFIG: &str = "application/node.eks.aws";
const EKSCTL_SCRIPTS: &str = "/var/lib/cloud/scripts/eksctl/";

/// `None` where what EKS adds by itself is all that is needed. With a custom image, EKS adds nothing.
pub fn render(group: &NodeGroup, instances: &Instances, cluster: &Cluster) -> Result<Option<String>, String> {
    if relies_on(instances, EKSCTL_SCRIPTS) {
        return Err(format!("only eksctl writes {EKSCTL_SCRIPTS}, so the variables of its helper would be empty"));
    }
    match group.ami_family {
        AmiFamily::AmazonLinux2023 => for_nodeadm(group, instances, cluster).map(multipart),
        AmiFamily::AmazonLinux2 | AmiFamily::Ubuntu(_) => for_bootstrap_script(instances).map(multipart),
        AmiFamily::Windows(_) => for_windows(instances),
        AmiFamily::Bottlerocket | AmiFamily::BottlerocketFips => for_bottlerocket(group, instances, cluster),
    }
}

fn script(text: &str) -> (&'static str, String) {
    (SCRIPT, if text.starts_with("#!") { text.to_owned() } else { format!("#!/bin/bash\n{text}") })
}

/// Whether a script names `file` outside comments.
fn relies_on(instances: &Instances, file: &str) -> bool {
    let scripts = instances.pre_bootstrap_commands.iter().chain(&instances.override_bootstrap_command);
    scripts.flat_map(|script| script.lines()).filter_map(|line| line.split('#').next()).any(|code| code.contains(file))
}

fn is_node_config(text: &str) -> bool {
    parse_configuration(text).is_some_and(|document| document["kind"] == "NodeConfig")
}

/// What EKS would tell the kubelet, were the image its own.
pub fn kubelet_flags(group: &NodeGroup) -> Vec<String> {
    let labels = group.labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",");
    let taints = group.taints.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
    let flags =
        [("node-labels", labels), ("register-with-taints", taints)].into_iter().filter(|(_, list)| !list.is_empty());
    flags.map(|(flag, list)| format!("--{flag}={list}")).collect()
}

fn for_windows(instances: &Instances) -> Result<Option<String>, String> {
    if instances.ami.is_some() && instances.override_bootstrap_command.is_none() {
        return Err("a custom `ami` of this family joins only through `overrideBootstrapCommand`".into());
    }
    let commands = Vec::from_iter(
        instances.pre_bootstrap_commands.iter().chain(&instances.override_bootstrap_command).map(|it| it.trim_end()),
    );
    let text = commands.join("\n");
    match ["</powershell>", "$EKSBootstrapScriptFile"]
        .into_iter()
        .find(|it| text.contains(it) && !text.contains(&format!("{it} =")))
    {
        Some("</powershell>") => Err("fitout puts the commands between <powershell> tags itself".into()),
        Some(variable) => {
            Err(format!("only eksctl's self-managed groups have the variable {variable}, so set it in the command"))
        }
        None => Ok((!commands.is_empty()).then(|| format!("<powershell>\n{text}\n</powershell>\n"))),
    }
}

fn for_nodeadm(
    group: &NodeGroup,
    instances: &Instances,
    cluster: &Cluster,
) -> Result<Vec<(&'static str, String)>, String> {
    if relies_on(instances, "/etc/eks/bootstrap.sh") {
        return Err("Amazon Linux 2023 has no /etc/eks/bootstrap.sh; it joins through nodeadm".into());
    }
    let config = |spec: Value| {
        (
            NODE_CONFIG,
            format!("{:#}", json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})),
        )
    };
    let part = |text: &String| if is_node_config(text) { (NODE_CONFIG, text.clone()) } else { script(text) };
    let mut parts: Vec<_> = instances.pre_bootstrap_commands.iter().map(part).collect();
    if instances.ami.is_some() {
        parts.push(config(json!({
            "cluster": {"name": cluster.name, "apiServerEndpoint": cluster.endpoint, "certificateAuthority": cluster.certificate_authority, "cidr": cluster.service_cidr},
            "kubelet": {"flags": kubelet_flags(group)},
        })));
    }
    parts.extend(instances.max_pods_per_node.map(|most| config(json!({"kubelet": {"config": {"maxPods": most}}}))));
    if let Some(text) = &instances.override_bootstrap_command {
        if !is_node_config(text) {
            return Err(
                "on Amazon Linux 2023, `overrideBootstrapCommand` must be a nodeadm NodeConfig, not a script".into()
            );
        }
        parts.push((NODE_CONFIG, text.clone()));
    }
    Ok(parts)
}

fn for_bootstrap_script(instances: &Instances) -> Result<Vec<(&'static str, String)>, String> {
    let mut parts: Vec<_> = instances.pre_bootstrap_commands.iter().map(|command| script(command)).collect();
    // EKS passes its own --max-pods to bootstrap.sh, and the kubelet obeys the last one.
    let cap = |most: i32| {
        format!("sed -i 's/KUBELET_EXTRA_ARGS=$2/KUBELET_EXTRA_ARGS=\"$2 --max-pods={most}\"/' /etc/eks/bootstrap.sh")
    };
    match (&instances.override_bootstrap_command, instances.max_pods_per_node) {
        (Some(_), Some(_)) => {
            return Err("`overrideBootstrapCommand` replaces what would apply `maxPodsPerNode`".into());
        }
        (None, _) if instances.ami.is_some() => {
            return Err("a custom `ami` of this family joins only through `overrideBootstrapCommand`".into());
        }
        (command, most) => parts.extend(command.clone().or(most.map(cap)).map(|text| script(&text))),
    }
    Ok(parts)
}

/// The boundary is a digest of the parts, so no part can hold it.
fn multipart(parts: Vec<(&str, String)>) -> Option<String> {
    let boundary = digest(&parts.iter().map(|(_, body)| body.as_str()).collect::<Vec<_>>(), 40);
    let body: String = parts
        .iter()
        .map(|(kind, body)| format!("--{boundary}\nContent-Type: {kind}\n\n{}\n\n", body.trim_end()))
        .collect();
    (!parts.is_empty()).then(|| {
        format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{boundary}\"\n\n{body}--{boundary}--\n")
    })
}

fn for_bottlerocket(group: &NodeGroup, instances: &Instances, cluster: &Cluster) -> Result<Option<String>, String> {
    let mut settings = instances.bottlerocket.as_ref().and_then(|it| it.settings.clone()).unwrap_or(json!({}));
    let mut set = |path: &[&str], value: Value| {
        let slot = path
            .iter()
            .try_fold(&mut settings, |table, key| Some(table.as_object_mut()?.entry(*key).or_insert(json!({}))));
        slot.map(|slot| *slot = value)
            .ok_or(format!("`bottlerocket.settings` has a value where the table for {} belongs", path.join(".")))
    };
    // SSH reaches Bottlerocket only through the admin container.
    if let Some(is_on) =
        instances.bottlerocket.as_ref().and_then(|it| it.enable_admin_container).or(instances.ssh.allow.then_some(true))
    {
        set(&["host-containers", "admin", "enabled"], json!(is_on))?;
    }
    if let Some(most) = instances.max_pods_per_node {
        set(&["kubernetes", "max-pods"], json!(most))?;
    }
    if instances.ami.is_some() {
        set(&["kubernetes", "cluster-name"], json!(cluster.name))?;
        set(&["kubernetes", "api-server"], json!(cluster.endpoint))?;
        set(&["kubernetes", "cluster-certificate"], json!(cluster.certificate_authority.clone().unwrap_or_default()))?;
        for (key, value) in &group.labels {
            set(&["kubernetes", "node-labels", key], json!(value))?;
        }
        for taint in &group.taints {
            let effects = group
                .taints
                .iter()
                .filter(|other| other.key == taint.key)
                .map(|it| format!("{}:{}", it.value, it.effect));
            set(&["kubernetes", "node-taints", &taint.key], effects.collect())?;
        }
    }
    let text = toml::to_string(&json!({"settings": settings}))
        .map_err(|error| format!("`bottlerocket.settings` cannot be written as TOML: {error}"))?;
    Ok((settings != json!({})).then_some(text))
}
