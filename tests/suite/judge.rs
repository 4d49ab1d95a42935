//! The simulator can fail. These drive it the wrong ways, through the SDK and without fitout, and see what users saw.

use std::time::Duration;

use aws_sdk_eks::{
    Client,
    error::ProvideErrorMetadata,
    operation::create_addon::builders::CreateAddonFluentBuilder,
    types::{AddonPodIdentityAssociations, ResolveConflicts},
};
use fitout_cli::simulation::Simulation;
use fitout_sim::{ClusterDefaults, Simulator, World};

use crate::lab::{ACCOUNT, MANAGED};

struct Account {
    simulator: Simulator,
    eks: Client,
    iam: aws_sdk_iam::Client,
}

/// The node role can join the cluster, but has nothing for the CNI.
fn account(more_roles: &str, world: &str) -> Account {
    let policies = format!("['{MANAGED}/AmazonEKSWorkerNodePolicy', '{MANAGED}/AmazonEC2ContainerRegistryPullOnly']");
    let world = World::parse(&format!(
        "roles:\n  - {{name: node, trusts: [ec2], policies: {policies}}}\n{more_roles}\n{world}"
    ))
    .unwrap();
    let simulator = Simulator::new(
        world,
        ClusterDefaults { name: Some("demo".into()), region: Some("us-east-1".into()), version: None },
        1,
    );
    let config = Simulation(simulator.clone())
        .environment()
        .config
        .to_builder()
        .region(aws_config::Region::new("us-east-1"))
        .build();
    Account { simulator, eks: Client::new(&config), iam: aws_sdk_iam::Client::new(&config) }
}

fn cni_role(trusts: &str) -> String {
    format!("  - {{name: cni, trusts: ['{trusts}'], policies: ['{MANAGED}/AmazonEKS_CNI_Policy']}}")
}

async fn minutes(count: u64) {
    tokio::time::sleep(Duration::from_secs(count * 60)).await;
}

impl Account {
    fn addon(&self, name: &str) -> CreateAddonFluentBuilder {
        self.eks.create_addon().cluster_name("demo").addon_name(name)
    }

    async fn cni_on_irsa(&self) {
        self.addon("vpc-cni").service_account_role_arn(format!("{ACCOUNT}:role/cni")).send().await.unwrap();
        minutes(1).await;
    }

    async fn launch_nodes(&self) {
        let request = self.eks.create_nodegroup().cluster_name("demo").nodegroup_name("general");
        request.node_role(format!("{ACCOUNT}:role/node")).subnets("subnet-public-a").send().await.unwrap();
    }

    async fn addon_state(&self, name: &str) -> String {
        let addon =
            self.eks.describe_addon().cluster_name("demo").addon_name(name).send().await.unwrap().addon.unwrap();
        let codes = addon.health().unwrap().issues().iter().map(|issue| format!(" {}", issue.code().unwrap()));
        format!("{}{}", addon.status().unwrap(), codes.collect::<String>())
    }

    async fn group_state(&self) -> String {
        let request = self.eks.describe_nodegroup().cluster_name("demo").nodegroup_name("general");
        let group = request.send().await.unwrap().nodegroup.unwrap();
        let issues = group
            .health()
            .unwrap()
            .issues()
            .iter()
            .map(|issue| format!(" {}: {}", issue.code().unwrap(), issue.message().unwrap()));
        format!("{}{}", group.status().unwrap(), issues.collect::<String>())
    }
}

const UNHEALTHY: &str = "CREATE_FAILED NodeCreationFailure: Unhealthy nodes in the kubernetes cluster";

#[tokio::test(start_paused = true)]
async fn nodes_with_no_cni_fail_after_half_an_hour_and_stay_failed() {
    let aws = account(&cni_role("irsa:kube-system/aws-node"), "oidcProvider: true");
    aws.launch_nodes().await;
    minutes(20).await;
    assert_eq!(aws.group_state().await, "CREATING");
    minutes(16).await;
    aws.cni_on_irsa().await;
    minutes(60).await;
    assert_eq!(aws.group_state().await, UNHEALTHY);
}

#[tokio::test(start_paused = true)]
async fn a_cni_is_active_on_zero_nodes_whatever_its_role_and_only_the_nodes_tell() {
    let no_policy = "  - {name: cni, trusts: ['irsa:kube-system/aws-node']}".to_owned();
    for (role, world, expected) in [
        (cni_role("irsa:kube-system/aws-node"), "oidcProvider: true", "ACTIVE"),
        (cni_role("irsa:kube-system/vpc-cni"), "oidcProvider: true", UNHEALTHY),
        (cni_role("ec2"), "oidcProvider: true", UNHEALTHY),
        (cni_role("irsa:kube-system/aws-node"), "", UNHEALTHY),
        (no_policy, "oidcProvider: true", UNHEALTHY),
        (String::new(), "oidcProvider: true\nbehaviour: {createAddonChecksRole: false}", UNHEALTHY),
        (cni_role("irsa:kube-system/aws-node"), "oidcProvider: true\ncluster: {ipFamily: ipv6}", UNHEALTHY),
    ] {
        let aws = account(&role, world);
        aws.cni_on_irsa().await;
        assert_eq!(aws.addon_state("vpc-cni").await, "ACTIVE");
        aws.launch_nodes().await;
        minutes(36).await;
        assert_eq!(aws.group_state().await, expected, "{role} {world}");
    }
}

#[tokio::test(start_paused = true)]
async fn pod_identity_needs_its_agent() {
    for (world, expected) in [("", UNHEALTHY), ("addons: [{name: eks-pod-identity-agent}]", "ACTIVE")] {
        let aws = account(&cni_role("pod-identity"), world);
        let association =
            AddonPodIdentityAssociations::builder().service_account("aws-node").role_arn(format!("{ACCOUNT}:role/cni"));
        aws.addon("vpc-cni").pod_identity_associations(association.build().unwrap()).send().await.unwrap();
        aws.launch_nodes().await;
        minutes(36).await;
        assert_eq!(aws.group_state().await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_role_and_a_new_one_get_the_same_error() {
    let aws = account("", "");
    let create = || aws.addon("vpc-cni").service_account_role_arn(format!("{ACCOUNT}:role/cni")).send();
    let missing = create().await.unwrap_err();
    assert_eq!(missing.code(), Some("InvalidParameterException"));
    let trust = r#"{"Statement": {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}}"#;
    aws.iam.create_role().role_name("cni").assume_role_policy_document(trust).send().await.unwrap();
    assert_eq!(create().await.unwrap_err().message(), missing.message());
    minutes(1).await;
    create().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn coredns_before_nodes_is_degraded_and_recovers_late() {
    let aws = account(&cni_role("irsa:kube-system/aws-node"), "oidcProvider: true");
    aws.cni_on_irsa().await;
    aws.addon("coredns").send().await.unwrap();
    minutes(30).await;
    assert_eq!(aws.addon_state("coredns").await, "DEGRADED InsufficientNumberOfReplicas");
    aws.launch_nodes().await;
    minutes(10).await;
    assert_eq!(
        [aws.group_state().await, aws.addon_state("coredns").await],
        ["ACTIVE", "DEGRADED InsufficientNumberOfReplicas"]
    );
    minutes(10).await;
    assert_eq!(aws.addon_state("coredns").await, "ACTIVE");
}

#[tokio::test(start_paused = true)]
async fn an_update_that_omits_the_role_drops_it_and_breaks_the_cni() {
    let aws = account(&cni_role("irsa:kube-system/aws-node"), "oidcProvider: true");
    aws.cni_on_irsa().await;
    aws.launch_nodes().await;
    minutes(5).await;
    aws.eks
        .update_addon()
        .cluster_name("demo")
        .addon_name("vpc-cni")
        .addon_version("v1.20.1-eksbuild.3")
        .send()
        .await
        .unwrap();
    minutes(5).await;
    assert_eq!(aws.addon_state("vpc-cni").await, "DEGRADED InsufficientNumberOfReplicas");
    let world = aws.simulator.world();
    assert_eq!((&world.addons[0].service_account_role_arn, world.service_accounts[0].annotations.len()), (&None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_fails_late_and_deleting_the_failure_removes_the_running_copy() {
    for (preserve, copies_left) in [(false, 0), (true, 1)] {
        let aws = account("", "selfManaged: [{name: vpc-cni, outdated: true}]");
        let rejected = aws.addon("vpc-cni").resolve_conflicts(ResolveConflicts::Preserve).send().await.unwrap_err();
        assert!(rejected.message().unwrap().contains("not supported for operation CreateAddon"));
        aws.addon("vpc-cni").send().await.unwrap();
        minutes(1).await;
        assert_eq!(aws.addon_state("vpc-cni").await, "CREATE_FAILED ConfigurationConflict");
        aws.eks.delete_addon().cluster_name("demo").addon_name("vpc-cni").preserve(preserve).send().await.unwrap();
        minutes(1).await;
        assert_eq!(aws.simulator.world().self_managed.len(), copies_left);
    }
}

#[tokio::test(start_paused = true)]
async fn adot_fails_without_cert_manager() {
    let aws = account("", "foreignNodes: 1");
    aws.addon("adot").send().await.unwrap();
    minutes(2).await;
    assert_eq!(aws.addon_state("adot").await, "CREATE_FAILED K8sResourceNotFound");
}

#[tokio::test(start_paused = true)]
async fn a_saved_world_loads_as_it_was_with_work_in_flight() {
    let aws = account(
        &cni_role("irsa:kube-system/aws-node"),
        "oidcProvider: true\naccount: 012345678901\ncluster: {version: 1.30}",
    );
    aws.addon("kube-proxy").send().await.unwrap();
    let saved = aws.simulator.world();
    assert_eq!((saved.account.as_str(), saved.addons[0].version.as_str()), ("012345678901", "v1.30.0-eksbuild.2"));
    let resumed = Simulator::new(World::parse(&saved.to_json()).unwrap(), ClusterDefaults::default(), 2);
    assert_eq!(resumed.world(), saved);
    minutes(1).await;
    assert_eq!(resumed.world().addons[0].status, "ACTIVE");
}
