//! What is in a VPC besides its stack, and whose it is.

use crate::{
    base::{
        cluster::Cluster,
        names,
        text::{TextMap, shorten},
    },
    kinds::vpc::{decide::VpcStep, stack::LiveStack},
};

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub interfaces: Vec<Interface>,
    pub groups: Vec<LiveSecurityRules>,
    pub subnets: Vec<String>,
    /// Those that have interfaces here.
    pub load_balancers: Vec<LoadBalancer>,
}

#[derive(Clone, Debug, Default)]
pub struct Interface {
    pub id: String,
    pub description: String,
    pub is_attached: bool,
    pub instance: Option<String>,
    pub groups: Vec<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, Default)]
pub struct LiveSecurityRules {
    pub id: String,
    pub name: String,
    /// The groups that its inbound rules name.
    pub admits: Vec<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, Default)]
pub struct LoadBalancer {
    /// `NAME` for a classic one, and otherwise as its ARN ends, such as `net/NAME/ID`.
    pub path: String,
    pub tags: TextMap,
}

impl Interface {
    /// The path of the load balancer that it belongs to.
    pub fn load_balancer(&self) -> Option<&str> {
        self.description.strip_prefix("ELB ")
    }

    fn words(&self) -> String {
        let about = self.instance.as_ref().map_or(shorten(&self.description, 80), |id| format!("the instance {id}"));
        format!("network interface {}{}", self.id, if about.is_empty() { about } else { format!(" ({about})") })
    }
}

/// What stands between a VPC and its deletion.
#[derive(Debug, Default, PartialEq)]
pub struct Obstacles {
    /// In words.
    pub foreign: Vec<String>,
    /// What the cluster left, and can go now.
    pub steps: Vec<VpcStep>,
    /// In words, what the cluster left and AWS has yet to release.
    pub leaving: Vec<String>,
}

/// As EKS, its controllers, Karpenter and fitout tag what they make.
fn is_of(cluster: &Cluster, tags: &TextMap) -> bool {
    const NAMING: [&str; 6] = [
        "aws:eks:cluster-name",
        "cluster.k8s.amazonaws.com/name",
        "eks:cluster-name",
        "eks:eks-cluster-name",
        "elbv2.k8s.aws/cluster",
        "cluster.k8s.aws/name",
    ];
    NAMING.iter().any(|key| tags.get(*key) == Some(&cluster.name))
        || tags.get(&format!("kubernetes.io/cluster/{}", cluster.name)).is_some_and(|it| it == "owned")
        || cluster.owner().created(tags)
}

impl Contents {
    pub fn obstacles(&self, stack: &LiveStack, cluster: &Cluster) -> Obstacles {
        let mut found = Obstacles::default();
        found.foreign.extend(self.subnets.iter().filter(|id| !stack.holds(id)).map(|id| format!("subnet {id}")));
        for LoadBalancer { path, tags } in &self.load_balancers {
            match is_of(cluster, tags) {
                true => found.steps.push(VpcStep::DeleteLoadBalancer(path.clone())),
                false => found.foreign.push(format!("load balancer {path}")),
            }
        }
        let others = self.groups.iter().filter(|it| it.name != "default" && !stack.holds(&it.id));
        let (own, foreign): (Vec<_>, Vec<_>) = others.partition(|it| is_of(cluster, &it.tags));
        // A NAT gateway's or an endpoint's description ends with its id.
        for it in
            self.interfaces.iter().filter(|it| !it.description.rsplit(' ').next().is_some_and(|id| stack.holds(id)))
        {
            let has_our_group = own.iter().any(|group| it.groups.contains(&group.id));
            let is_tagged =
                is_of(cluster, &it.tags) || (has_our_group && it.description.to_lowercase().starts_with("aws-k8s-"));
            let is_of_a_service =
                it.load_balancer().is_some() || it.description == format!("Amazon EKS {}", cluster.name);
            // A database or a file system may have been given one of the cluster's groups, and will not let go.
            let is_of_compute =
                it.instance.is_some() || it.description.contains(&format!("{}-relay-", names::prefix(&cluster.name)));
            match () {
                () if is_tagged && !it.is_attached => found.steps.push(VpcStep::DeleteInterface(it.id.clone())),
                () if is_tagged || is_of_a_service || (has_our_group && is_of_compute) => {
                    found.leaving.push(it.words())
                }
                () => found.foreign.push(it.words()),
            }
        }
        found.foreign.extend(foreign.iter().map(|it| format!("security group {} ({})", it.id, it.name)));
        if found.steps.is_empty() && found.leaving.is_empty() {
            // One that another's rules name can go only after that one.
            let is_named = |id: &String| own.iter().any(|other| other.id != *id && other.admits.contains(id));
            let (later, now): (Vec<&&LiveSecurityRules>, Vec<_>) = own.iter().partition(|it| is_named(&it.id));
            found.steps.extend(now.iter().map(|it| VpcStep::DeleteGroup(it.id.clone())));
            let in_a_circle = later.iter().filter(|_| now.is_empty());
            found.foreign.extend(in_a_circle.map(|it| format!("security group {} (another's rule names it)", it.id)));
        }
        found
    }
}
