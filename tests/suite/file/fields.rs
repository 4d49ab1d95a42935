//! eksctl's fields, one by one: each is honoured, or is on the manual's list of those refused.

use serde_json::{Value, json};

use crate::{file::reading::validate, lab::*};

const VOLUME: &str = "volumeEncrypted volumeIOPS volumeKmsKeyID volumeName volumeSize volumeThroughput volumeType";
const ASSOCIATION: &str = "createServiceAccount disableSessionTags namespace permissionPolicy permissionPolicyARNs permissionPolicyName \
    permissionsBoundaryARN policy roleARN roleName serviceAccountName tags targetRoleARN wellKnownPolicies";

/// By section, as eksctl's schema lists them.
const EKSCTL: &[(&str, &str)] = &[
    ("metadata", "annotations forceUpdateVersion name region rollbackConfig tags version"),
    (
        "iam",
        "fargatePodExecutionRoleARN fargatePodExecutionRolePermissionsBoundary podIdentityAssociations serviceAccounts serviceRoleARN \
        serviceRolePermissionsBoundary vpcResourceControllerPolicy withOIDC",
    ),
    (
        "iam.serviceAccounts",
        "attachPolicy attachPolicyARNs attachRoleARN metadata permissionsBoundary roleName roleOnly status subjectPattern tags wellKnownPolicies",
    ),
    (
        "iam.serviceAccounts.wellKnownPolicies",
        "autoScaler awsLoadBalancerController certManager ebsCSIController efsCSIController externalDNS imageBuilder",
    ),
    ("iam.podIdentityAssociations", ASSOCIATION),
    (
        "addons",
        "attachPolicy attachPolicyARNs configurationValues name namespaceConfig owners permissionsBoundary podIdentityAssociations publishers \
        resolveConflicts serviceAccountRoleARN tags types useDefaultPodIdentityAssociations version wellKnownPolicies",
    ),
    ("addons.podIdentityAssociations", ASSOCIATION),
    ("addonsConfig", "autoApplyPodIdentityAssociations disableDefaultAddons"),
    ("managedNodeGroups", VOLUME),
    (
        "managedNodeGroups",
        "additionalVolumes ami amiFamily asgSuspendProcesses availabilityZones bottlerocket capacityReservation desiredCapacity \
        disableIMDSv1 disablePodIMDS ebsOptimized efaEnabled enableDetailedMonitoring iam instanceMarketOptions instanceName instancePrefix \
        instanceSelector instanceType instanceTypes labels launchTemplate maxPodsPerNode maxSize minSize name nodeRepairConfig outpostARN \
        overrideBootstrapCommand placement preBootstrapCommands privateNetworking propagateASGTags releaseVersion securityGroups spot ssh \
        subnets tags taints updateConfig",
    ),
    ("managedNodeGroups.additionalVolumes", VOLUME),
    ("managedNodeGroups.additionalVolumes", "snapshotID"),
    ("managedNodeGroups.bottlerocket", "enableAdminContainer settings"),
    (
        "managedNodeGroups.iam",
        "attachPolicy attachPolicyARNs instanceProfileARN instanceRoleARN instanceRoleName instanceRolePermissionsBoundary withAddonPolicies",
    ),
    (
        "managedNodeGroups.nodeRepairConfig",
        "enabled maxParallelNodesRepairedCount maxParallelNodesRepairedPercentage maxUnhealthyNodeThresholdCount \
        maxUnhealthyNodeThresholdPercentage nodeRepairConfigOverrides",
    ),
    ("managedNodeGroups.placement", "groupName spreadLevel"),
    ("managedNodeGroups.securityGroups", "attachIDs withLocal withShared"),
    ("managedNodeGroups.ssh", "allow enableSsm publicKey publicKeyName publicKeyPath sourceSecurityGroupIds"),
    ("managedNodeGroups.updateConfig", "maxUnavailable maxUnavailablePercentage"),
    ("fargateProfiles", "name podExecutionRoleARN selectors status subnets tags"),
    ("accessConfig.accessEntries", "accessPolicies kubernetesGroups kubernetesUsername principalARN type"),
];

/// They describe the control plane, or are output only.
const NOT_FOR_FITOUT: &str = "annotations forceUpdateVersion rollbackConfig serviceRoleARN serviceRolePermissionsBoundary vpcResourceControllerPolicy status";

fn schema() -> Value {
    serde_json::from_slice(&fitout().arg("schema").output().unwrap().stdout).unwrap()
}

#[test]
fn each_field_is_read_or_is_documented_as_refused() {
    let (schema, manual) = (schema(), repository_file("docs/spec.md"));
    let mut refused = Vec::new();
    for (section, fields) in EKSCTL {
        let object = section
            .split('.')
            .fold(&schema, |at, key| at["properties"][key].get("items").unwrap_or(&at["properties"][key]));
        for field in fields.split_whitespace() {
            let described = object["properties"].get(field).unwrap_or_else(|| panic!("{section}.{field} is unknown"));
            let is_read = described.get("type").or(described.get("anyOf")).is_some();
            if described.get("description").is_some() {
                refused.push(format!("{section}.{field}").replace("managedNodeGroups.", ""));
            } else {
                assert!(is_read || NOT_FOR_FITOUT.split(' ').any(|name| name == field), "{section}.{field} is ignored");
            }
        }
    }
    let section = manual.split("## Refused").nth(1).unwrap();
    assert_eq!(
        section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect::<Vec<_>>(),
        refused
    );
}

#[test]
fn validate_accepts_a_refused_field_with_a_notice() {
    let verdict =
        validate(file("managedNodeGroups: [{name: a, outpostARN: x, securityGroups: {withLocal: false}}]"), "");
    assert_eq!((&verdict["status"], verdict["notices"].as_array().unwrap().len()), (&json!("Succeeded"), 1));
    assert_eq!(verdict["notices"][0]["resource"], "managedNodeGroups[0].outpostARN");
}

#[test]
fn the_schema_accepts_the_examples_and_catches_a_misspelling() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let is_valid = |text: &str| validator.is_valid(&serde_saphyr::from_str(text).unwrap());
    let example = repository_file("examples/cluster.yaml");
    assert!(is_valid(&example) && is_valid(&repository_file("tests/scenarios/no-cycle/cluster.yaml")));
    assert!(is_valid(&example.replace("maxSize: 6", "maxSize: ${MOST}")));
    assert!(
        !is_valid(&example.replace("maxSize", "maxSiz")) && !is_valid(&example.replace("maxSize: 6", "maxSize: many"))
    );
}
