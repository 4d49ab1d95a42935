//! Whether a pod or a node can really assume its role, and whether that role may do the job.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::{
    core::{
        state::{DEFAULT_NODE_ROLE, ROLE_ANNOTATION, State},
        wire::{list, texts},
        world::{NodeGroup, Role},
    },
    services::eks::catalogue,
};

pub const POD_PRINCIPAL: &str = "pods.eks.amazonaws.com";
const CNI_IPV4: &str =
    "AssignPrivateIpAddresses AttachNetworkInterface CreateNetworkInterface DescribeNetworkInterfaces";
const CNI_IPV6: &str =
    "AssignIpv6Addresses DescribeInstances DescribeTags DescribeNetworkInterfaces DescribeInstanceTypes CreateTags";

fn covers(statement: &Value, action: &str) -> bool {
    statement["Effect"] == "Allow"
        && texts(&statement["Action"]).iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(action))
}

/// With no `context`, conditions are not looked at, as when EKS checks a role that it is handed.
pub fn trusts(role: &Role, principal: &str, actions: &[&str], context: Option<&[(String, String)]>) -> bool {
    let holds = |operator: &str, key: &str, allowed: &Value| {
        let Some(context) = context else { return true };
        let Some((_, actual)) = context.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else {
            return operator.ends_with("IfExists");
        };
        texts(allowed).iter().any(|value| {
            if operator.contains("Like") || operator.contains("Arn") {
                WildMatch::new(value).matches(actual)
            } else {
                value == actual
            }
        })
    };
    let admits = |statement: &Value, action: &str| {
        let mut conditions = statement["Condition"].as_object().into_iter().flatten();
        covers(statement, action)
            && ["Service", "Federated"].iter().any(|kind| texts(&statement["Principal"][kind]).contains(&principal))
            && conditions.all(|(operator, tests)| {
                tests.as_object().into_iter().flatten().all(|(key, allowed)| holds(operator, key, allowed))
            })
    };
    let statements = role.trust_policy.as_ref().map_or(&[][..], |policy| list(&policy["Statement"]));
    actions.iter().all(|action| statements.iter().any(|statement| admits(statement, action)))
}

/// A customer's managed policy has no content here, so it is assumed to do what it is attached for.
pub fn allows(role: &Role, managed: &[&str], actions: &[String]) -> bool {
    let is_enough = |arn: &String| {
        let name = arn.rsplit('/').next().unwrap_or_default();
        !arn.contains(":aws:policy/") || name == "AdministratorAccess" || managed.contains(&name)
    };
    let inline = || role.inline_policies.values().flat_map(|document| list(&document["Statement"]));
    role.policies.iter().any(is_enough)
        || actions.iter().all(|action| inline().any(|statement| covers(statement, action)))
}

impl State {
    pub fn node_role(&self, group: &NodeGroup) -> Option<&Role> {
        group.node_role.as_ref().map_or_else(|| self.role_named(DEFAULT_NODE_ROLE), |arn| self.role(arn))
    }

    /// The node's role, if a pod that is not on the host's network can get a token from the metadata service or needs none.
    pub fn role_within_reach(&self, group: &NodeGroup) -> Option<&Role> {
        let options = self.template_data(group).map_or(&Value::Null, |data| &data["MetadataOptions"]);
        let stated = &options["HttpPutResponseHopLimit"];
        let by_default = if group.ami_type.starts_with("AL2023") { 1 } else { 2 };
        let hops = stated.as_u64().or(stated.as_str().and_then(|text| text.parse().ok())).unwrap_or(by_default);
        let is_answered = options["HttpEndpoint"] != "disabled" && (hops > 1 || options["HttpTokens"] == "optional");
        self.node_role(group).filter(|_| is_answered)
    }

    /// Whether the software is in the cluster, under EKS's management or not.
    pub fn is_running(&self, name: &str) -> bool {
        let is_installed =
            self.addon(name).is_some_and(|addon| !["CREATING", "CREATE_FAILED"].contains(&addon.status.as_str()));
        is_installed
            || self.world.self_managed.iter().any(|copy| copy.name == name)
            || self.world.helm_releases.iter().any(|it| it.chart == name)
    }

    /// The role that a pod ends up with. A pod that has a role of its own never falls back to the node's.
    pub fn role_of_pod<'a>(&'a self, namespace: &str, account: &str, node_role: Option<&'a Role>) -> Option<&'a Role> {
        let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
        let live = self.world.service_accounts.iter().find(|it| it.namespace == namespace && it.name == account);
        let irsa = live.and_then(|live| live.annotations.get(ROLE_ANNOTATION));
        let has_agent = self.is_running("eks-pod-identity-agent");
        if let Some(association) = self.association(namespace, account).filter(|_| has_agent || irsa.is_none()) {
            let cluster = self.eks_arn("cluster", "");
            let mut context = vec![pair("aws:SourceArn", &cluster), pair("aws:SourceAccount", &self.world.account)];
            if !association.disable_session_tags {
                context.push(pair("aws:RequestTag/eks-cluster-arn", &cluster));
                context.push(pair("aws:RequestTag/eks-cluster-name", self.cluster_name()));
                context.push(pair("aws:RequestTag/kubernetes-namespace", namespace));
                context.push(pair("aws:RequestTag/kubernetes-service-account", account));
            }
            let role = self.role(&association.role_arn)?;
            return (has_agent && trusts(role, POD_PRINCIPAL, &["sts:AssumeRole", "sts:TagSession"], Some(&context)))
                .then_some(role);
        }
        let Some(arn) = irsa else { return node_role };
        let context = [
            pair(&format!("{}:aud", self.issuer()), "sts.amazonaws.com"),
            pair(&format!("{}:sub", self.issuer()), &format!("system:serviceaccount:{namespace}:{account}")),
        ];
        let has_provider = self.world.oidc_provider
            && self.world.oidc_audiences.iter().any(|audience| audience == "sts.amazonaws.com");
        self.role(arn).filter(|role| {
            has_provider && trusts(role, &self.provider_arn(), &["sts:AssumeRoleWithWebIdentity"], Some(&context))
        })
    }

    pub fn vpc_cni_has_credentials(&self, node_role: Option<&Role>) -> bool {
        let addon = self.addon("vpc-cni");
        let Some(role) = self.role_of_pod(addon.map_or("kube-system", |addon| &addon.namespace), "aws-node", node_role)
        else {
            return false;
        };
        let discovers_subnets = addon.is_some_and(|addon| catalogue::numbers(&addon.version) >= vec![1, 22, 1]);
        let (managed, actions): (&[&str], _) = match self.world.cluster.ip_family.as_str() {
            "ipv6" if discovers_subnets => (&[], format!("{CNI_IPV6} DescribeSubnets DescribeSecurityGroups")),
            "ipv6" => (&[], CNI_IPV6.to_owned()),
            _ => (&["AmazonEKS_CNI_Policy"], CNI_IPV4.to_owned()),
        };
        allows(role, managed, &actions.split(' ').map(|action| format!("ec2:{action}")).collect::<Vec<_>>())
    }

    fn has_other_cni(&self) -> bool {
        let is_a_cni = |chart: &str| catalogue::is_other_cni(chart) || ["tigera-operator", "flannel"].contains(&chart);
        self.world.self_managed.iter().any(|copy| catalogue::is_other_cni(&copy.name))
            || self.world.helm_releases.iter().any(|it| is_a_cni(&it.chart))
    }

    pub fn has_cni(&self) -> bool {
        self.has_other_cni() || self.is_running("vpc-cni")
    }

    /// Why the group's nodes would not become Ready, in EKS's words.
    pub fn why_not_ready(&self, group: &NodeGroup) -> Option<&'static str> {
        let registry = ["PullOnly", "ReadOnly", "PowerUser", "FullAccess"]
            .map(|level| format!("AmazonEC2ContainerRegistry{level}"));
        let can_join = self.node_role(group).is_some_and(|role| {
            trusts(role, self.ec2_principal(), &["sts:AssumeRole"], None)
                && allows(role, &["AmazonEKSWorkerNodePolicy"], &["ec2:DescribeInstances".into()])
                && allows(role, &registry.each_ref().map(String::as_str), &["ecr:BatchGetImage".into()])
        });
        if !can_join || !self.admits_nodes(group) || !self.can_reach_the_cluster(group) {
            return Some("Instances failed to join the kubernetes cluster");
        }
        let has_cni = self.has_other_cni()
            || (self.is_running("vpc-cni")
                && self.has_eni_configs(group)
                && self.can_run_vpc_cni(group)
                && self.vpc_cni_has_credentials(self.node_role(group)));
        (!has_cni).then_some("Unhealthy nodes in the kubernetes cluster")
    }
}
