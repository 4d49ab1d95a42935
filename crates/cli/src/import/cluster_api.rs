//! Cluster API's AWSManagedControlPlane, AWSManagedMachinePool and MachinePool.

use fitout_model::{
    base::{
        code::Code,
        problem::{Findings, Problem},
    },
    file::document::manifests,
};
use serde_json::{Value, json};

use super::{Source, default_instance_type, family_of, node_policies, or, raise_to_minimum, taint};
use crate::file::SourceFile;

/// Imported, or there only to tie those together.
const KNOWN_KINDS: [&str; 5] =
    ["Cluster", "AWSManagedCluster", "MachinePool", "AWSManagedMachinePool", "AWSManagedControlPlane"];

pub(super) fn convert(files: &[SourceFile], findings: &mut Findings) -> Result<Value, Problem> {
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
    let version = source.take("version").as_str().map(minor_version);
    let addons: Vec<Value> =
        source.entries("addons").into_iter().map(|(_, addon)| convert_addon(addon, findings)).collect();
    let pool = |object: &Value| {
        let is_its =
            |pool: &&Value| pool["spec"]["template"]["spec"]["infrastructureRef"]["name"] == object["metadata"]["name"];
        let machines = of_kind("MachinePool").find(is_its).map_or(&Value::Null, |pool| &pool["spec"]);
        let replicas = machines["replicas"].clone();
        if let Some(own) = machines["template"]["spec"]["version"]
            .as_str()
            .map(minor_version)
            .filter(|own| Some(own) != version.as_ref())
        {
            findings.notice(
                Code::NotImported,
                label(object),
                format!("its version {own} is not carried over; new nodes get the cluster's"),
            );
        }
        convert_pool(
            Source::new(label(object), object["spec"].clone()),
            &object["metadata"]["name"],
            replicas,
            findings,
        )
    };
    let groups: Vec<Value> = of_kind("AWSManagedMachinePool").map(pool).collect();
    let spec = json!({
        "metadata": {"name": or(name, control_plane["metadata"]["name"].clone()), "region": source.take("region"), "version": version, "tags": source.take("additionalTags")},
        "iam": {"withOIDC": source.take("associateOIDCProvider")},
        "addons": addons,
        "managedNodeGroups": groups,
    });
    source.finish(findings);
    Ok(spec)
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

fn convert_pool(mut source: Source, object_name: &Value, replicas: Value, findings: &mut Findings) -> Value {
    let (mut scaling, mut access, mut template) =
        (source.section("scaling"), source.section("remoteAccess"), source.section("awsLaunchTemplate"));
    let (mut volume, mut image) = (template.section("rootVolume"), template.section("ami"));
    let min = or(scaling.take("minSize"), or(replicas.clone(), 1));
    let (ami_type, subnets) = (source.take("amiType"), source.take("subnetIDs"));
    // Cluster API puts nodes in private subnets unless told otherwise.
    let is_private = source.take("availabilityZoneSubnetType") != "public" && subnets.is_null();
    let mut group = json!({
        "name": or(source.take("eksNodegroupName"), object_name.clone()),
        "minSize": min, "maxSize": scaling.take("maxSize"), "desiredCapacity": replicas,
        "instanceType": or(source.take("instanceType"), or(template.take("instanceType"), default_instance_type(&ami_type))),
        "spot": (source.take("capacityType") == "spot").then_some(true),
        "amiFamily": family_of(&ami_type), "releaseVersion": source.take("amiVersion"), "ami": image.take("id"),
        "volumeSize": or(source.take("diskSize"), volume.take("size")), "volumeType": volume.take("type"), "volumeIOPS": volume.take("iops"),
        "volumeThroughput": volume.take("throughput"), "volumeEncrypted": volume.take("encrypted"), "volumeKmsKeyID": volume.take("encryptionKey"),
        "labels": source.take("labels"), "tags": source.take("additionalTags"),
        "taints": source.converted("taints", findings, taint),
        "subnets": subnets, "availabilityZones": source.take("availabilityZones"),
        "privateNetworking": is_private,
        "ssh": {"publicKeyName": or(access.take("sshKeyName"), template.take("sshKeyName")), "sourceSecurityGroupIds": access.take("sourceSecurityGroups")},
        "updateConfig": source.take("updateConfig"), "nodeRepairConfig": source.take("nodeRepairConfig"),
        "iam": {
            "instanceRoleName": source.take("roleName"), "instanceRolePermissionsBoundary": source.take("rolePermissionsBoundary"),
            "attachPolicyARNs": node_policies(source.take("roleAdditionalPolicies").as_array().cloned().unwrap_or_default()),
        },
    });
    raise_to_minimum(&mut group);
    [scaling, access, volume, image, template, source].into_iter().for_each(|rest| rest.finish(findings));
    group
}
