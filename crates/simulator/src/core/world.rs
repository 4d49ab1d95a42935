//! A world: what exists. It is both the file format and the simulator's state, so that saving loses nothing.
//! Times are seconds on the world's clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type TextMap = BTreeMap<String, String>;

use super::records::records;
pub use super::{
    behaviour::{AddonFate, Behaviour, GroupFate, InjectedFault},
    networks::{Function, LoadBalancer, NetworkInterface, PlacementGroup, SecurityGroup, Subnet, VpcStack},
    workloads::{Applied, HelmRelease, PoolInstance, Queue, Rule},
    world_file::WorldError,
};

pub const VPC: &str = "vpc-0123456789abcdef0";

records! {
    World {
        format: u32 = 1_u32,
        clock: f64,
        account: String = "111122223333",
        cluster: Cluster,
        foreign_nodes: u32,
        /// Of their kubelets; by default the cluster's.
        foreign_node_version: Option<String>,
        oidc_provider: bool,
        oidc_audiences: Vec<String> = vec!["sts.amazonaws.com".to_owned()],
        oidc_tags: TextMap,
        roles: Vec<Role>,
        /// Policies that exist besides AWS's well-known ones.
        policies: Vec<String>,
        self_managed: Vec<SelfManaged>,
        namespaces: Vec<String>,
        service_accounts: Vec<ServiceAccount>,
        /// Whole manifests.
        objects: Vec<Value>,
        /// By `GROUP/KIND/NAMESPACE/NAME`, for those that were changed through the API.
        applied: BTreeMap<String, Applied>,
        helm_releases: Vec<HelmRelease>,
        pool_instances: Vec<PoolInstance>,
        queues: Vec<Queue>,
        /// When each was deleted.
        deleted_queues: BTreeMap<String, f64>,
        rules: Vec<Rule>,
        /// Secrets Manager's, by name.
        secrets: TextMap,
        /// Further tags of subnets and of the cluster's security group, by id.
        ec2_tags: BTreeMap<String, TextMap>,
        /// Applications' pods, which nothing here ever restarts.
        pods: Vec<Pod>,
        addons: Vec<Addon>,
        updates: Vec<Update>,
        /// What EKS finds when it looks, besides one passing insight of each category.
        insights: Vec<Insight>,
        insights_refresh: Option<InsightsRefresh>,
        /// The control plane's. EKS creates it once some logs are on.
        log_group: Option<LogGroup>,
        pod_identity_associations: Vec<Association>,
        access_entries: Vec<AccessEntry>,
        /// Subnets of the VPC besides the control plane's.
        subnets: Vec<Subnet>,
        /// Such as `ecr.api`.
        vpc_endpoints: Vec<String>,
        vpc_stack: Option<VpcStack>,
        /// Besides those of the cluster, its nodes, the stack, the functions and the load balancers.
        network_interfaces: Vec<NetworkInterface>,
        load_balancers: Vec<LoadBalancer>,
        functions: Vec<Function>,
        placement_groups: Vec<PlacementGroup>,
        /// The ids of those zones that do not have their usual ones, by name.
        zone_ids: TextMap,
        key_pairs: Vec<KeyPair>,
        capacity_reservations: Vec<CapacityReservation>,
        /// By instance type, the zones that do not offer it.
        zones_lacking: BTreeMap<String, Vec<String>>,
        /// Kubernetes versions that EKS offers besides the usual ones.
        other_versions: Vec<String>,
        security_groups: Vec<SecurityGroup>,
        eni_configs: BTreeMap<String, Value>,
        eni_config_labels: BTreeMap<String, TextMap>,
        /// Network interfaces that the CNI never released.
        leaked_interfaces: u32,
        launch_templates: Vec<LaunchTemplate>,
        node_groups: Vec<NodeGroup>,
        fargate_profiles: Vec<FargateProfile>,
        capabilities: Vec<Capability>,
        catalogue: BTreeMap<String, Offer>,
        /// The date in the release of the newest Amazon Linux images.
        newest_image: String = "20260601",
        /// Parameter Store's, by name.
        parameters: TextMap,
        /// The status of CloudFormation stacks, by name. Any other is being deleted.
        stacks: TextMap,
        member_stack: MemberStack,
        /// What an installation keeps of this cluster, by its key in the bucket. The simulator only carries it.
        records: BTreeMap<String, Value>,
        behaviour: Behaviour,
    }
    Cluster {
        name: Option<String>,
        region: Option<String>,
        version: Option<String>,
        status: String = "ACTIVE",
        active_after_seconds: Option<f64>,
        /// By default, long before the clock began.
        created_at: Option<f64>,
        ip_family: String = "ipv4",
        tags: TextMap,
        kubernetes_api: String = "open",
        authentication_mode: String = "API_AND_CONFIG_MAP",
        /// Roles by name, with what aws-auth lets each do: admin, view or nothing.
        aws_auth: TextMap,
        auto_mode: bool,
        auto_mode_pools: Vec<String>,
        auto_mode_role: Option<String>,
        /// The security groups that the cluster's own lets in on port 443.
        admitted_groups: Vec<String>,
        subnets: String = "both",
        private_route: String = "nat",
        /// In each of the subnets that `subnets` stands for.
        free_addresses: u32 = 200_u32,
        issuer: Option<String>,
        vpc_id: String = VPC,
        /// The control plane's subnets, where another server is EC2.
        subnet_ids: Option<Vec<String>>,
        /// A real Kubernetes API server to use instead of the simulated one.
        endpoint: Option<String>,
        certificate_authority: Option<String>,
        role_arn: Option<String>,
        deletion_protection: bool,
        zonal_shift: bool,
        /// By default, as `kubernetesApi` implies.
        endpoint_public_access: Option<bool>,
        endpoint_private_access: Option<bool>,
        public_access_cidrs: Option<Vec<String>>,
        security_group_ids: Option<Vec<String>>,
        service_ipv4_cidr: Option<String>,
        log_types: Option<Vec<String>>,
        key_arn: Option<String>,
        support_type: Option<String>,
        /// It ends after `activeAfterSeconds`.
        update: Option<ClusterUpdate>,
    }
    /// For a simulated installation.
    MemberStack {
        parameters: TextMap,
        created_at: Option<f64>,
    }
    ClusterUpdate {
        id: String,
        version: String,
        fails: bool,
        /// The request, if it changes settings.
        settings: Option<Value>,
    }
    Insight {
        name: String,
        category: String = "UPGRADE_READINESS",
        kubernetes_version: Option<String>,
        status: String = "ERROR",
    }
    /// The latest.
    InsightsRefresh {
        started_at: f64,
        due: f64,
        /// The cluster's at that time.
        version: String,
    }
    LogGroup {
        created_at: Option<f64>,
        retention_in_days: Option<i64>,
    }
    Pod {
        namespace: String = "default",
        service_account: String,
        role_arn: Option<String>,
        pod_identity: bool,
    }
    Role {
        name: String,
        path: String = "/",
        trusts: Vec<String>,
        /// Wins over `trusts`, unless that has been edited since the two were saved together.
        trust_policy: Option<Value>,
        policies: Vec<String>,
        inline_policies: BTreeMap<String, Value>,
        permissions_boundary: Option<String>,
        tags: TextMap,
        created_at: Option<f64>,
        description: String,
        /// Besides the one that EKS keeps for each managed group.
        instance_profiles: Vec<String>,
    }
    SelfManaged {
        name: String,
        outdated: bool,
        version: Option<String>,
        edited_fields: Vec<String>,
        managed_by: Option<String>,
    }
    ServiceAccount {
        namespace: String = "default",
        name: String,
        labels: TextMap,
        annotations: TextMap,
        /// Field managers by `labels/KEY` or `annotations/KEY`. Any other key is kubectl's.
        managers: TextMap,
        /// Those besides its metadata.
        fields: BTreeMap<String, Value>,
    }
    Addon {
        name: String,
        version: String,
        status: String = "ACTIVE",
        namespace: String,
        service_account_role_arn: Option<String>,
        configuration_values: Option<String>,
        /// Only for writing a world: they are moved to the world's own list.
        pod_identity_associations: Vec<Association>,
        tags: TextMap,
        edited_fields: Vec<String>,
        health_issues: Vec<Issue>,
        modified_at: f64,
        pending: Option<Pending>,
    }
    /// What EKS is doing to an add-on.
    Pending {
        due: f64,
        resolve_conflicts: String,
        /// Whether its pods had a node when the work began.
        had_node: bool,
        preserve: bool,
        update_id: String,
        degrades: bool,
    }
    Update {
        id: String,
        addon: String,
        node_group: String,
        capability: String,
        status: String,
        errors: Vec<Issue>,
        /// Only of a move of the control plane: VersionUpdate or VersionRollback, and the version that it leads to.
        r#type: Option<String>,
        version: Option<String>,
        created_at: f64,
    }
    Issue {
        code: String,
        message: String,
    }
    Association {
        id: String,
        namespace: String,
        service_account: String,
        role_arn: String,
        target_role_arn: Option<String>,
        disable_session_tags: bool,
        policy: Option<String>,
        /// The add-on that owns it.
        owner: Option<String>,
        tags: TextMap,
    }
    AccessEntry {
        principal_arn: String,
        r#type: String = "STANDARD",
        kubernetes_groups: Vec<String>,
        username: Option<String>,
        policies: Vec<String>,
        /// The namespaces of those policies that do not cover the whole cluster.
        scopes: BTreeMap<String, Vec<String>>,
        tags: TextMap,
        changed_at: Option<f64>,
        created_at: Option<f64>,
    }
    CapacityReservation {
        id: String,
        zone: String,
        instance_type: String,
    }

    KeyPair {
        name: String,
        tags: TextMap,
    }
    LaunchTemplate {
        id: Option<String>,
        name: String,
        tags: TextMap,
        versions: Vec<TemplateVersion>,
    }
    TemplateVersion {
        description: String,
        data: Value,
    }
    NodeGroup {
        name: String,
        status: String = "ACTIVE",
        min_size: i64 = 1,
        desired_size: i64 = 2,
        max_size: i64 = 3,
        instance_types: Vec<String> = vec!["m5.large".to_owned()],
        capacity_type: String = "ON_DEMAND",
        ami_type: String = "AL2023_x86_64_STANDARD",
        /// By default a role that is not listed, with the worker, registry and CNI policies.
        node_role: Option<String>,
        subnets: Vec<String>,
        labels: TextMap,
        taints: Vec<Taint>,
        tags: TextMap,
        launch_template: Option<TemplateChoice>,
        health_issues: Vec<Issue>,
        launch: Option<Launch>,
        /// Of a group that failed, how many nodes came up all the same.
        working_nodes: Option<i64>,
        /// Of Kubernetes; by default the cluster's.
        version: String,
        release_version: String,
        update_config: Option<Value>,
        node_repair_config: Option<Value>,
        update: Option<GroupUpdate>,
        /// Whether its nodes joined through an access entry, and so need that to stay.
        needs_access_entry: bool,
        created_at: Option<f64>,
        /// How often its nodes have been replaced.
        generation: u32,
        /// Of its Auto Scaling group.
        scaling_tags: TextMap,
        suspended_processes: Vec<String>,
        /// As EKS's API has it, for a group with no launch template.
        remote_access: Option<Value>,
        /// The nodes that take no pods, each with its annotations.
        cordoned: BTreeMap<String, TextMap>,
        /// Each node runs one pod of an application. By node, when that pod is gone, if it has been evicted.
        evicted: BTreeMap<String, f64>,
    }
    /// An update under way. The group shows `result` only once it has succeeded.
    GroupUpdate {
        id: String,
        began: f64,
        due: f64,
        replaces_nodes: bool,
        force: bool,
        result: Box<NodeGroup>,
    }
    Taint {
        key: String,
        value: String,
        effect: String,
    }
    TemplateChoice {
        name: String,
        version: String,
    }
    /// The moments at which a new group's fate is looked at.
    Launch {
        booted_at: f64,
        issue_at: Option<f64>,
        issue: Option<Issue>,
        gives_up_at: f64,
    }
    FargateProfile {
        name: String,
        /// Short for selectors with no labels.
        namespaces: Vec<String>,
        selectors: Vec<Selector>,
        tags: TextMap,
        /// When it becomes ACTIVE, if it is still CREATING.
        active_at: Option<f64>,
        /// When it is gone, if it is DELETING.
        gone_at: Option<f64>,
        pod_execution_role_arn: Option<String>,
        subnets: Vec<String>,
    }
    Capability {
        name: String,
        r#type: String = "KRO",
        role_arn: String,
        status: String = "ACTIVE",
        health_issues: Vec<Issue>,
        /// As the API has it.
        argo_cd: Value,
        tags: TextMap,
        /// When it stops being CREATING, UPDATING or DELETING.
        due: Option<f64>,
        /// When its role gets an access entry.
        entry_at: Option<f64>,
        /// The id and the request of the update in progress.
        update: Option<(String, Value)>,
    }
Selector {
        namespace: String,
        labels: TextMap,
    }
    Offer {
        default: Option<String>,
        versions: Vec<String>,
        /// These three take the place of what the simulator knows. It checks no values against this schema.
        schema: Option<Value>,
        namespace: Option<String>,
        needs_iam: Option<bool>,
    }
}

pub(crate) fn issue(code: &str, message: &str) -> Issue {
    Issue { code: code.into(), message: message.into() }
}
