//! Cluster API's AWSManagedControlPlane, AWSManagedMachinePool and MachinePool.

use std::collections::BTreeMap;

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
    },
    file::document::manifests,
};
use serde_json::{Value, json};

use super::source::{Image, Source, add_bootstrapped, minor_of, node_policies, or, raise_to_minimum, taint};
use crate::file::SourceFile;

/// Imported, or there only to tie those together.
const KNOWN_KINDS: [&str; 5] =
    ["Cluster", "AWSManagedCluster", "MachinePool", "AWSManagedMachinePool", "AWSManagedControlPlane"];

pub(super) fn convert(files: &[SourceFile], region: Option<&str>, findings: &mut Findings) -> Result<Value, Problem> {
    let mut objects = Vec::new();
    for file in files {
        let documents = manifests(&file.text).map_err(|problem| Problem { resource: file.name.clone(), ..problem })?;
        objects.extend(
            documents.into_iter().flat_map(|document| document["items"].as_array().cloned().unwrap_or(vec![document])),
        );
    }
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let label = |object: &Value| {
        format!(
            "{}/{}",
            object["kind"].as_str().unwrap_or("document"),
            object["metadata"]["name"].as_str().unwrap_or_default()
        )
    };
    let [control_plane] = of_kind("AWSManagedControlPlane").collect::<Vec<_>>()[..] else {
        let message = format!(
            "there are {} AWSManagedControlPlane objects and no Terraform module block",
            of_kind("AWSManagedControlPlane").count()
        );
        return Err(Problem::new(
            Code::InvalidFile,
            "file",
            message,
            "Give the Cluster API manifests, or the .tf files, of exactly one cluster.",
        ));
    };
    for object in objects.iter().filter(|object| !KNOWN_KINDS.iter().any(|kind| object["kind"] == *kind)) {
        findings.notice(Code::NotImported, label(object), "not carried over");
    }

    let mut source = Source::new(label(control_plane), control_plane["spec"].clone());
    let name = source.take("eksClusterName");
    if name.is_null() {
        let message = "has no eksClusterName, so the object's name is used; Cluster API puts the namespace before it, so check, or pass --name";
        findings.notice(Code::NotImported, &source.path, message);
    }
    let own_region = source.take("region");
    let cluster = Cluster {
        version: source.take("version").as_str().map(minor_version).into(),
        region: region.or(own_region.as_str()).unwrap_or_default(),
        ssh_key: &control_plane["spec"]["sshKeyName"],
    };
    let addons = convert_addons(&mut source, findings);
    let machines: BTreeMap<&str, &Value> = of_kind("MachinePool")
        .filter_map(|it| Some((it["spec"]["template"]["spec"]["infrastructureRef"]["name"].as_str()?, &it["spec"])))
        .collect();
    let pool = |object: &Value| {
        let name = &object["metadata"]["name"];
        let machines = name.as_str().and_then(|name| machines.get(name).copied()).unwrap_or(&Value::Null);
        convert_pool(Source::new(label(object), object["spec"].clone()), name, machines, &cluster, findings)
    };
    let groups: Vec<Value> = of_kind("AWSManagedMachinePool").map(pool).collect();
    let spec = json!({
        "metadata": {
            "name": or(name, control_plane["metadata"]["name"].clone()), "region": own_region,
            "version": cluster.version, "tags": source.take("additionalTags"),
        },
        "iam": {"withOIDC": source.take("associateOIDCProvider")},
        "addons": addons,
        "managedNodeGroups": groups,
    });
    source.finish(findings);
    Ok(spec)
}

/// What a pool takes from the control plane.
struct Cluster<'a> {
    version: Value,
    region: &'a str,
    ssh_key: &'a Value,
}

fn convert_addons(source: &mut Source, findings: &mut Findings) -> Vec<Value> {
    let mut addons: Vec<Value> =
        source.entries("addons").into_iter().map(|(_, addon)| convert_addon(addon, findings)).collect();
    let mut turned_off = Vec::new();
    for (key, name) in [("vpcCni", "vpc-cni"), ("kubeProxy", "kube-proxy")] {
        let mut section = source.section(key);
        turned_off.extend((section.take("disable") == true).then_some(name));
        section.finish(findings);
    }
    if source.take("bootstrapSelfManagedAddons") != false {
        add_bootstrapped(&mut addons, &turned_off, &source.path, findings);
    }
    addons
}

fn minor_version(text: &str) -> String {
    text.trim_start_matches('v').split('.').take(2).collect::<Vec<_>>().join(".")
}

fn convert_addon(mut source: Source, findings: &mut Findings) -> Value {
    let addon = json!({
        "name": source.take("name"), "version": source.take("version"), "configurationValues": source.take("configuration"),
        "serviceAccountRoleARN": source.take("serviceAccountRoleARN"), "resolveConflicts": or(source.take("conflictResolution"), "overwrite"),
    });
    source.finish(findings);
    addon
}

fn convert_pool(
    mut source: Source,
    object_name: &Value,
    machines: &Value,
    cluster: &Cluster,
    findings: &mut Findings,
) -> Value {
    let path = source.path.clone();
    let mut notice = |message: &str| findings.notice(Code::NotImported, &path, message);
    let version = machines["template"]["spec"]["version"].as_str().map(minor_version);
    if let Some(own) = version.filter(|own| cluster.version != **own) {
        notice(&format!("its version {own} is not carried over; new nodes get the cluster's"));
    }
    let name = source.take("eksNodegroupName");
    if name.is_null() {
        notice(
            "has no eksNodegroupName, so the object's name is used; Cluster API puts the namespace before it, so check",
        );
    }
    let image = Image::new(match source.take("amiType").as_str() {
        Some(ami_type) => ami_type,
        None if minor_of(&cluster.version).is_some_and(|minor| minor <= 32) => "AL2_x86_64",
        None => {
            notice("has no amiType; Cluster API's default, Amazon Linux 2, ends at 1.32, so it gets Amazon Linux 2023");
            "AL2023_x86_64_STANDARD"
        }
    });
    let (subnets, subnet_type) = (source.take("subnetIDs"), source.take("availabilityZoneSubnetType"));
    if subnet_type == "all" && subnets.is_null() {
        notice("uses public and private subnets, and gets the private ones; list `subnets` for both");
    }
    let role = source.take("roleName");
    if role.is_string() {
        notice(
            "its roleName names a role for fitout to create; if the role exists, give `iam.instanceRoleARN` instead",
        );
    }
    let (mut scaling, mut access, mut template) =
        (source.section("scaling"), source.section("remoteAccess"), source.section("awsLaunchTemplate"));
    let replicas = or(machines["replicas"].clone(), 1);
    let policies = source.take("roleAdditionalPolicies").as_array().cloned().unwrap_or_default();
    let mut group = json!({
        "name": or(name, object_name.clone()),
        "minSize": or(scaling.take("minSize"), replicas.clone()), "maxSize": scaling.take("maxSize"), "desiredCapacity": replicas,
        "instanceType": source.take("instanceType"),
        "spot": (source.take("capacityType") == "spot").then_some(true),
        "amiFamily": image.family(), "releaseVersion": source.take("amiVersion"),
        "labels": source.take("labels"), "tags": source.take("additionalTags"),
        "taints": source.converted("taints", findings, taint),
        // Cluster API puts nodes in private subnets unless told otherwise.
        "privateNetworking": subnet_type != "public" && subnets.is_null(),
        "subnets": subnets, "availabilityZones": source.take("availabilityZones"),
        "updateConfig": source.take("updateConfig"), "nodeRepairConfig": source.take("nodeRepairConfig"),
        "iam": {
            "instanceRoleName": role, "instanceRolePermissionsBoundary": source.take("rolePermissionsBoundary"),
            "attachPolicyARNs": node_policies(policies, true, cluster.region),
        },
    });
    let id = template.take("id");
    if id.is_null() {
        let inherited = (!access.members.is_empty()).then(|| cluster.ssh_key.clone());
        let key = or(access.take("sshKeyName"), or(template.take("sshKeyName"), inherited));
        // An empty name means no key.
        let key = Some(key).filter(|key| key != "");
        group["ssh"] = json!({"publicKeyName": key, "sourceSecurityGroupIds": access.take("sourceSecurityGroups")});
        group["volumeSize"] = source.take("diskSize");
        describe_instances(&mut group, &mut template, &image, &path, findings);
    } else {
        group["launchTemplate"] = json!({"id": id, "version": template.take("versionNumber")});
    }
    raise_to_minimum(&mut group);
    [scaling, access, template, source].into_iter().for_each(|rest| rest.finish(findings));
    group
}

fn describe_instances(group: &mut Value, template: &mut Source, image: &Image, path: &str, findings: &mut Findings) {
    let (mut volume, mut ami) = (template.section("rootVolume"), template.section("ami"));
    let instance_type = or(template.take("instanceType"), image.default_instance_type());
    group["instanceType"] = or(group["instanceType"].take(), instance_type);
    group["ami"] = ami.take("id");
    group["volumeSize"] = or(group["volumeSize"].take(), volume.take("size"));
    for (field, key) in [
        ("volumeType", "type"),
        ("volumeIOPS", "iops"),
        ("volumeThroughput", "throughput"),
        ("volumeEncrypted", "encrypted"),
        ("volumeKmsKeyID", "encryptionKey"),
    ] {
        group[field] = volume.take(key);
    }
    image.fill_defaults(group, path, findings);
    // Cluster API has defaults for these only once the section is there.
    let has_options = template.members.get("instanceMetadataOptions").is_some_and(Value::is_object);
    let mut options = template.section("instanceMetadataOptions");
    let hops = or(options.take("httpPutResponseHopLimit"), has_options.then_some(1));
    let tokens = or(options.take("httpTokens"), has_options.then_some("optional"));
    image.set_metadata_access(group, hops, tokens, path, findings);
    options.ignore("httpEndpoint", "enabled");
    options.ignore("instanceMetadataTags", "disabled");
    [volume, ami, options].into_iter().for_each(|rest| rest.finish(findings));
}
