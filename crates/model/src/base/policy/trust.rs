//! Who may assume a role: the statements that fitout writes, and a reading of other people's.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::{as_list, comparable_statements, document, statements};
use crate::base::{cluster::Cluster, names::ObjectName};

pub const AUDIENCE: &str = "sts.amazonaws.com";
const POD_IDENTITY_PRINCIPAL: &str = "pods.eks.amazonaws.com";
/// The condition keys by which a statement for Pod Identity names a cluster.
const CLUSTER_KEYS: [&str; 2] = ["aws:RequestTag/eks-cluster-arn", "aws:SourceArn"];
/// Marks fitout's statements, so that an edit leaves everyone else's in place.
const SID_PREFIX: &str = "Fitout";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Trustee {
    ControlPlane,
    Nodes,
    FargatePods,
    Capabilities,
    /// A control plane that has Auto Mode.
    AutoMode,
    Functions,
    /// The name may be a `subjectPattern`.
    Irsa(ObjectName),
    PodIdentity {
        account: ObjectName,
        session_tags: bool,
    },
}

impl Trustee {
    pub fn is_irsa(&self) -> bool {
        matches!(self, Self::Irsa(_))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::ControlPlane => "EKS".into(),
            Self::AutoMode => "EKS, with the session tags of Auto Mode".into(),
            Self::Functions => "Lambda".into(),
            Self::Nodes => "EC2 instances".into(),
            Self::FargatePods => "this cluster's Fargate profiles".into(),
            Self::Capabilities => "EKS capabilities".into(),
            Self::Irsa(account) => format!("service account {account} through this cluster's OIDC provider"),
            Self::PodIdentity { account, .. } => format!("service account {account} through Pod Identity"),
        }
    }

    /// The statement that trusts exactly this trustee.
    pub fn statement(&self, cluster: &Cluster) -> Value {
        let (kind, principal, actions) = self.request(cluster);
        let mut statement = json!({"Effect": "Allow", "Principal": {kind: principal}, "Action": actions});
        for (key, value) in self.limits(cluster) {
            let operator = match self {
                // As the EKS user guide writes it for the pod execution role.
                Self::FargatePods => "ArnLike",
                _ if value.contains(['*', '?']) => "StringLike",
                _ => "StringEquals",
            };
            statement["Condition"][operator][key] = json!(value);
        }
        statement
    }

    /// Whether `statement` trusts this trustee and nothing more.
    pub fn is_all_that(&self, statement: &Value, cluster: &Cluster) -> bool {
        let [theirs, own] = [statement.clone(), self.statement(cluster)].map(|it| document(vec![it]));
        comparable_statements(&theirs) == comparable_statements(&own)
    }

    fn request(&self, cluster: &Cluster) -> (&'static str, String, &'static [&'static str]) {
        match self {
            Self::ControlPlane => ("Service", "eks.amazonaws.com".into(), &["sts:AssumeRole"]),
            Self::AutoMode => ("Service", "eks.amazonaws.com".into(), &["sts:AssumeRole", "sts:TagSession"]),
            Self::Functions => ("Service", "lambda.amazonaws.com".into(), &["sts:AssumeRole"]),
            Self::Nodes => ("Service", cluster.partition.ec2_principal().into(), &["sts:AssumeRole"]),
            Self::FargatePods => ("Service", "eks-fargate-pods.amazonaws.com".into(), &["sts:AssumeRole"]),
            Self::Capabilities => {
                ("Service", "capabilities.eks.amazonaws.com".into(), &["sts:AssumeRole", "sts:TagSession"])
            }
            Self::Irsa(_) => ("Federated", cluster.oidc_provider_arn(), &["sts:AssumeRoleWithWebIdentity"]),
            Self::PodIdentity { .. } => {
                ("Service", POD_IDENTITY_PRINCIPAL.into(), &["sts:AssumeRole", "sts:TagSession"])
            }
        }
    }

    /// The condition keys that tell this trustee from every other caller with the same principal.
    fn limits(&self, cluster: &Cluster) -> Vec<(String, String)> {
        match self {
            Self::ControlPlane | Self::AutoMode | Self::Functions | Self::Nodes | Self::Capabilities => Vec::new(),
            Self::FargatePods => vec![(
                "aws:SourceArn".into(),
                format!("{}/*", cluster.arn.replacen(":cluster/", ":fargateprofile/", 1)),
            )],
            Self::Irsa(account) => {
                let subject = format!("system:serviceaccount:{}:{}", account.namespace, account.name);
                let issuer = cluster.issuer_host_and_path();
                vec![(format!("{issuer}:aud"), AUDIENCE.into()), (format!("{issuer}:sub"), subject)]
            }
            Self::PodIdentity { account, session_tags: true } => vec![
                ("aws:RequestTag/eks-cluster-arn".into(), cluster.arn.clone()),
                ("aws:RequestTag/kubernetes-namespace".into(), account.namespace.clone()),
                ("aws:RequestTag/kubernetes-service-account".into(), account.name.clone()),
            ],
            // Only session tags name the service account. Without them the cluster is the narrowest limit, and EKS gives
            // its ARN as the source (the user guide's page on Pod Identity roles).
            Self::PodIdentity { session_tags: false, .. } => vec![("aws:SourceArn".into(), cluster.arn.clone())],
        }
    }

    /// False only when `policy` certainly turns this trustee away. Conditions that cannot be judged count as met.
    pub fn is_trusted_by(&self, policy: &Value, cluster: &Cluster) -> bool {
        let (kind, principal, actions) = self.request(cluster);
        // A profile's own ARN is not known before it exists.
        let facts = if *self == Self::FargatePods { Vec::new() } else { self.limits(cluster) };
        let admits = |statement: &Value, action: &str| {
            let named = statement
                .get("Principal")
                .is_some_and(|who| who == "*" || texts(who.get(kind)).any(|name| name == principal || name == "*"));
            let permitted = statement.get("NotAction").is_some()
                || texts(statement.get("Action"))
                    .any(|pattern| WildMatch::new_case_insensitive(pattern).matches(action));
            statement.get("Effect").is_some_and(|effect| effect == "Allow")
                && named
                && permitted
                && conditions_hold(statement.get("Condition"), &facts)
        };
        actions.iter().all(|action| statements(policy).iter().any(|statement| admits(statement, action)))
    }
}

fn texts(value: Option<&Value>) -> impl Iterator<Item = &str> {
    as_list(value).iter().filter_map(Value::as_str)
}

fn conditions_hold(conditions: Option<&Value>, facts: &[(String, String)]) -> bool {
    conditions.and_then(Value::as_object).into_iter().flatten().all(|(operator, tests)| {
        let operator = operator.rsplit(':').next().unwrap_or_default().trim_end_matches("IfExists");
        tests.as_object().into_iter().flatten().all(|(key, allowed)| {
            let Some((_, fact)) = facts.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) else { return true };
            texts(Some(allowed)).any(|value| match operator {
                _ if value.contains("${") => true,
                "StringEquals" => value == fact,
                "StringLike" | "ArnLike" | "ArnEquals" => WildMatch::new(value).matches(fact),
                _ => true,
            })
        })
    })
}

pub fn names_provider(policy: &Value, provider: &str) -> bool {
    statements(policy)
        .iter()
        .any(|statement| texts(statement["Principal"].get("Federated")).any(|name| name == provider))
}

/// Tells the statements that fitout wrote for this cluster from the rest, which may be edited copies of them.
fn written_by_fitout<'p>(live: &'p Value, cluster: &'p Cluster) -> impl Fn(&&Value) -> bool + 'p {
    let has_our_sid = |statement: &Value| {
        statement["Sid"]
            .as_str()
            .and_then(|sid| sid.strip_prefix(SID_PREFIX))
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let providers: BTreeSet<&str> = statements(live)
        .iter()
        .filter(|it| has_our_sid(it))
        .filter_map(|it| it["Principal"]["Federated"].as_str())
        .collect();
    move |statement| {
        let (principal, condition) = (&statement["Principal"], &statement["Condition"]);
        let is_for_this_cluster = match principal["Federated"].as_str() {
            // A lone other provider is that of the cluster before it was created anew.
            Some(provider) => provider == cluster.oidc_provider_arn() || providers.len() == 1,
            None => {
                let mut named = CLUSTER_KEYS.into_iter().flat_map(|key| texts(condition["StringEquals"].get(key)));
                let pods = Trustee::PodIdentity { account: ObjectName::new("", ""), session_tags: true };
                let services = [
                    Trustee::ControlPlane,
                    Trustee::Nodes,
                    Trustee::FargatePods,
                    Trustee::Capabilities,
                    Trustee::Functions,
                    pods,
                ];
                services.iter().any(|it| principal["Service"] == it.request(cluster).1)
                    && named.all(|arn| arn == cluster.arn)
            }
        };
        has_our_sid(statement) && is_for_this_cluster && principal.as_object().is_some_and(|kinds| kinds.len() == 1)
    }
}

/// The service accounts that fitout's statements trust. Someone may have added to the subjects of an IRSA statement.
pub fn accounts_in(live: &Value, cluster: &Cluster) -> Vec<Trustee> {
    let subject_key = format!("{}:sub", cluster.issuer_host_and_path());
    let of_statement = |statement: &Value| {
        let (equal, like) = (&statement["Condition"]["StringEquals"], &statement["Condition"]["StringLike"]);
        let subjects = texts(equal.get(&subject_key)).chain(texts(like.get(&subject_key)));
        let irsa = subjects.filter_map(|it| it.strip_prefix("system:serviceaccount:")?.split_once(':'));
        let tag = |name: &str| equal[format!("aws:RequestTag/kubernetes-{name}")].as_str();
        let pods = tag("namespace").zip(tag("service-account"));
        let pods = pods.map(|(namespace, name)| Trustee::PodIdentity {
            account: ObjectName::new(namespace, name),
            session_tags: true,
        });
        Vec::from_iter(irsa.map(|(namespace, name)| Trustee::Irsa(ObjectName::new(namespace, name))).chain(pods))
    };
    statements(live).iter().filter(written_by_fitout(live, cluster)).flat_map(of_statement).collect()
}

pub fn statements_of_others<'p>(live: &'p Value, cluster: &'p Cluster) -> impl Iterator<Item = &'p Value> {
    let is_ours = written_by_fitout(live, cluster);
    statements(live).iter().filter(move |statement| !is_ours(statement))
}

/// Whether it lets in only this cluster's pods, or instances, whose use of a role can be seen.
pub fn is_confined(statement: &Value, cluster: &Cluster) -> bool {
    let conditions = statement["Condition"].as_object().into_iter().flatten();
    let mut exact = conditions.filter(|(operator, _)| ["StringEquals", "ArnEquals"].contains(&operator.as_str()));
    let names_the_cluster =
        exact.any(|(_, tests)| CLUSTER_KEYS.iter().any(|key| texts(tests.get(key)).eq([cluster.arn.as_str()])));
    let is_known = |name: &str| {
        name == cluster.oidc_provider_arn()
            || name == cluster.partition.ec2_principal()
            || (name == POD_IDENTITY_PRINCIPAL && names_the_cluster)
    };
    statement["Principal"].as_object().is_some_and(|kinds| kinds.values().all(|it| texts(Some(it)).all(is_known)))
}

/// Those of `trustees` that need a statement of fitout's, since nobody else's admits them.
pub fn not_left_to_others(trustees: &BTreeSet<Trustee>, cluster: &Cluster, live: &Value) -> BTreeSet<Trustee> {
    let (ours, others) = statements(live).iter().cloned().partition(|it| written_by_fitout(live, cluster)(&it));
    let [ours, others] = [ours, others].map(document);
    trustees
        .iter()
        .filter(|it| it.is_trusted_by(&ours, cluster) || !it.is_trusted_by(&others, cluster))
        .cloned()
        .collect()
}

/// A trust policy for exactly `trustees`, plus any statements of `live` that fitout did not write.
pub fn policy(trustees: &BTreeSet<Trustee>, cluster: &Cluster, live: Option<&Value>) -> Value {
    let live = live.unwrap_or(&Value::Null);
    let is_ours = written_by_fitout(live, cluster);
    let others: Vec<Value> = statements_of_others(live, cluster).cloned().collect();

    // IRSA subjects share a statement where they can, since a trust policy holds only 2,048 characters.
    let subject_key = format!("{}:sub", cluster.issuer_host_and_path());
    let mut ours: Vec<Value> = Vec::new();
    for statement in trustees.iter().map(|trustee| trustee.statement(cluster)) {
        let subject = statement["Condition"]["StringEquals"].get(&subject_key);
        let shared = ours
            .iter_mut()
            .find_map(|earlier| earlier.get_mut("Condition")?.get_mut("StringEquals")?.get_mut(&subject_key));
        match (subject, shared) {
            (Some(subject), Some(shared)) => {
                *shared = as_list(Some(shared)).iter().chain([subject]).cloned().collect();
            }
            _ => ours.push(statement),
        }
    }
    // Format 1 first wrote Fargate's statement with `StringLike`. Where that works, it is no reason to edit a role.
    for new in ours.iter_mut().filter(|it| it["Condition"].get("ArnLike").is_some()) {
        let old = json!({"StringLike": new["Condition"]["ArnLike"]});
        if statements(live).iter().filter(&is_ours).any(|it| it["Condition"] == old) {
            new["Condition"] = old;
        }
    }
    // Pods that are running keep their mechanism until they are recreated, so one that the file has left stays trusted.
    let is_of_another_mechanism = |old: &&Value| {
        let principal = &old["Principal"];
        let is_stale = principal.get("Federated").is_some_and(|provider| *provider != cluster.oidc_provider_arn());
        !is_stale && !ours.iter().any(|new| new["Principal"] == *principal)
    };
    let mut left: Vec<Value> =
        statements(live).iter().filter(is_ours).filter(is_of_another_mechanism).cloned().collect();
    left.sort_by_key(|statement| statement["Sid"].to_string());
    ours.extend(left);
    let sids = (1..).map(|number| json!(format!("{SID_PREFIX}{number}")));
    for (statement, sid) in ours.iter_mut().zip(sids.filter(|sid| others.iter().all(|it| it["Sid"] != *sid))) {
        statement["Sid"] = sid;
    }
    document(ours.into_iter().chain(others).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn irsa(name: &str) -> Trustee {
        Trustee::Irsa(ObjectName::new("kube-system", name))
    }

    fn pod(name: &str) -> Trustee {
        Trustee::PodIdentity { account: ObjectName::new("kube-system", name), session_tags: true }
    }

    #[test]
    fn a_written_policy_trusts_its_trustees_and_nobody_else() {
        let cluster = Cluster::example();
        let written = policy(&[irsa("a"), irsa("b"), irsa("efs-*"), pod("c")].into(), &cluster, None);
        assert_eq!(statements(&written).len(), 3);
        for trusted in [irsa("a"), irsa("b"), irsa("efs-node"), pod("c")] {
            assert!(trusted.is_trusted_by(&written, &cluster), "{trusted:?}");
        }
        for stranger in [irsa("c"), pod("a"), Trustee::Nodes, Trustee::Irsa(ObjectName::new("default", "a"))] {
            assert!(!stranger.is_trusted_by(&written, &cluster), "{stranger:?}");
        }
        let rebuilt = Cluster { issuer: Some("https://oidc.example/id/OTHER".into()), ..cluster };
        assert!(!irsa("a").is_trusted_by(&written, &rebuilt));
    }

    #[test]
    fn pod_identity_needs_both_actions() {
        let with = |actions: Value| json!({"Statement": {"Effect": "Allow", "Principal": {"Service": POD_IDENTITY_PRINCIPAL}, "Action": actions}});
        assert!(!pod("a").is_trusted_by(&with(json!("sts:AssumeRole")), &Cluster::example()));
        assert!(pod("a").is_trusted_by(&with(json!("sts:*")), &Cluster::example()));
    }

    #[test]
    fn an_edit_keeps_other_peoples_statements() {
        let cluster = Cluster::example();
        let theirs = json!({"Effect": "Allow", "Principal": {"AWS": "444455556666"}, "Action": "sts:AssumeRole"});
        let mut live = policy(&[irsa("old")].into(), &cluster, None);
        live["Statement"].as_array_mut().unwrap().push(theirs.clone());
        let edited = policy(&[irsa("new")].into(), &cluster, Some(&live));
        assert!(statements(&edited).contains(&theirs));
        assert!(irsa("new").is_trusted_by(&edited, &cluster) && !irsa("old").is_trusted_by(&edited, &cluster));
    }
}
