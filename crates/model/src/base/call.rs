//! A call to AWS or Kubernetes that did not succeed.

use super::{cluster::Cluster, code::Code, problem::Problem, text::comma_list};

pub const KUBERNETES: &str = "kubernetes";
/// The code of a call that was not made, because of `--kubernetes skip`.
pub const SKIPPED: &str = "Skipped";
/// The code of every 403 from the Kubernetes API.
pub const FORBIDDEN: &str = "Forbidden";
/// Each service has its own code for it, which holds one of these.
pub const THROTTLING: [&str; 4] = ["Throttl", "TooManyRequests", "RequestLimitExceeded", "SlowDown"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Throttling or a server error.
    Transient,
    /// No reply at all.
    Unreachable,
    /// Credentials are missing, expired or not recognised.
    Unauthenticated,
    Denied,
    NotFound,
    /// It exists already, or something else is changing it.
    Conflict,
    Rejected,
    /// The reply is not one that the API gives, such as a proxy's page.
    Unexpected,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{service}:{operation} failed with {code}: {message}")]
pub struct CallError {
    pub service: &'static str,
    pub operation: &'static str,
    pub fault: Fault,
    pub code: String,
    pub message: String,
}

impl CallError {
    pub fn is_kubernetes(&self) -> bool {
        self.service == KUBERNETES
    }

    pub fn is_transient(&self) -> bool {
        matches!(self.fault, Fault::Transient | Fault::Unreachable)
    }

    /// Whether the message holds any of `fragments`, which are in lower case.
    pub fn says(&self, fragments: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        fragments.iter().any(|fragment| message.contains(fragment))
    }

    /// The Kubernetes API knows the caller, through an access entry or aws-auth, and does not let it do this.
    pub fn is_forbidden(&self) -> bool {
        self.code == FORBIDDEN
    }

    /// Nothing answered at the cluster's endpoint.
    pub fn lacks_a_route(&self) -> bool {
        self.is_kubernetes() && self.fault == Fault::Unreachable && self.code != SKIPPED
    }

    /// The account's allowance of calls is used up, which many runs at once can keep it for minutes.
    pub fn is_throttling(&self) -> bool {
        self.fault == Fault::Transient && THROTTLING.iter().any(|fragment| self.code.contains(fragment))
    }

    /// The problem to report once there is no point in trying again.
    pub fn problem(&self, resource: impl ToString) -> Problem {
        let Self { service, operation, message, .. } = self;
        let (code, fix) = match self.fault {
            Fault::Unauthenticated => (
                Code::NoCredentials,
                "Sign in (`aws sso login`, --profile or access keys); --local needs credentials too. To try a file with none, pass --simulate.".into(),
            ),
            Fault::Denied if message.contains("service control policy") => (
                Code::AccessDenied,
                format!(
                    "A service control policy forbids {service}:{operation}. Ask your organization's administrator for an exemption."
                ),
            ),
            Fault::Denied if *operation == "AssumeRole" => (
                Code::MemberRoleUnavailable,
                "Deploy infra/member.yaml in that account with this hub's account id, and check the hub's MemberAccounts or OrganizationId.".into(),
            ),
            Fault::Denied => (
                Code::AccessDenied,
                format!(
                    "Allow {service}:{operation}, and any action that the message names, for the role that runs fitout."
                ),
            ),
            Fault::Transient | Fault::Unreachable => (
                Code::AwsUnavailable,
                "Check the network and the endpoint, then run again; finished work is kept.".into(),
            ),
            Fault::Unexpected => (
    Code::AwsUnavailable,
    "Something else may have answered. Check any proxy and AWS_ENDPOINT_URL, then run again; finished work is kept.".into(),
),
Fault::NotFound | Fault::Conflict | Fault::Rejected => {
                (Code::RequestRejected, "Correct what the message names, then run again; finished work is kept.".into())
            }
        };
        Problem::new(code, resource, self.to_string(), fix)
    }

    /// As `problem`, but says what to change when it is the cluster's Kubernetes API that turned the call away.
    pub fn problem_on(&self, cluster: &Cluster, resource: impl ToString) -> Problem {
        let (code, fix) = match self.fault {
            _ if self.code == SKIPPED => (Code::KubernetesUnreachable, "Run without --kubernetes skip.".into()),
            Fault::Unreachable if self.is_kubernetes() => (Code::KubernetesUnreachable, how_to_reach(cluster)),
            Fault::Denied if self.is_kubernetes() => (Code::KubernetesDenied, how_to_be_admitted(cluster)),
            _ => return self.problem(resource),
        };
        Problem::new(code, resource, self.to_string(), fix)
    }
}

pub fn how_to_reach(cluster: &Cluster) -> String {
    if let Some(relay) = &cluster.relay {
        return format!(
            "The relay {relay} has no route to the endpoint. Let port 443 through the network ACLs of the cluster's subnets, and let the VPC resolve the endpoint's name."
        );
    }
    let from_inside = "run fitout from the cluster's VPC, with port 443 open to it in the cluster security group";
    match &cluster.public_cidrs {
        None => {
            format!(
                "The endpoint {} is private: {from_inside}; or run it through an installation, which puts a relay in the VPC; or turn on public endpoint access.",
                cluster.endpoint
            )
        }
        Some(cidrs) => format!(
            "Open a route to {} and add fitout's address to the cluster's publicAccessCidrs (now {}), or {from_inside}.",
            cluster.endpoint,
            comma_list(cidrs)
        ),
    }
}

fn how_to_be_admitted(cluster: &Cluster) -> String {
    let name = &cluster.name;
    if cluster.accepts_access_entries {
        let command = cluster.command_to_admit("ROLE", "AmazonEKSClusterAdminPolicy");
        format!("Give the role that the message names an access entry, and run `{command}`.")
    } else {
        format!(
            "The cluster accepts no access entries. Map the role that runs fitout (in an installation, fitout-read and \
             fitout-service-accounts) in the aws-auth ConfigMap, or run \
             `aws eks update-cluster-config --name {name} --access-config authenticationMode=API_AND_CONFIG_MAP`, \
             which cannot be undone."
        )
    }
}
