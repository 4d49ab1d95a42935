//! What Plan waits for before it can look: the account, the cluster, and an update of its control plane.

use std::collections::{BTreeMap, BTreeSet};

use fitout_access::{Aws, Environment};
use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::{Cluster, ControlPlaneStatus},
        code::Code,
        member_role::MemberRole,
        problem::Problem,
        status::{LiveUpdate, describe_issues},
        timeouts::Wait,
    },
    engine::{approval::Approval, options::Options},
    fleet::{layout::Target, trigger::guard},
    kinds::{
        cluster::SubnetQuery,
        network::Subnet,
        relay,
        relay::FunctionState,
        spec::Spec,
        vpc,
        vpc::{Layout, NewVpc, OwnVpc},
    },
};

use crate::{FunctionError, Run};

/// Why there is no plan yet.
pub(crate) enum Halt {
    Problems(Vec<Problem>),
    WaitFor(Wait, String),
    /// The cluster is not one that the run is meant for.
    NotChosen(String),
    Call(CallError),
    Function(FunctionError),
}

impl From<Problem> for Halt {
    fn from(problem: Problem) -> Self {
        Self::Problems(vec![problem])
    }
}

impl From<CallError> for Halt {
    fn from(error: CallError) -> Self {
        Self::Call(error)
    }
}

pub(crate) async fn enter_account(environment: &Environment, run: &Run) -> Result<Aws, Halt> {
    environment.hub.iter().try_for_each(|hub| hub.admit(&run.target.account))?;
    Ok(environment.connect(&run.target, MemberRole::Read, &run.execution).await?)
}

/// In a new account a member role may be missing, or be there before its policy is.
pub(crate) fn unless_roles_are_coming(halt: Halt, run: &Run, options: &Options) -> Halt {
    match halt {
        Halt::Call(error) if error.fault == Fault::Denied && options.wait_for_account => Halt::WaitFor(
            Wait::Account,
            format!("the member roles of account {}, from infra/member.yaml ({error})", run.target.account),
        ),
        other => other,
    }
}

/// In a new account the network may still be being built.
pub(crate) fn unless_network_is_coming(problems: Vec<Problem>, options: &Options) -> Halt {
    let is_about_the_network = |problem: &Problem| matches!(problem.code, Code::NoSubnet | Code::NoWayOut);
    match problems.first().filter(|_| options.wait_for_account && problems.iter().all(is_about_the_network)) {
        Some(problem) => Halt::WaitFor(Wait::Account, format!("the subnets, since {}", problem.message)),
        None => Halt::Problems(problems),
    }
}

/// Returns the cluster, or what stands for it if the run can do without, any VPC of fitout's, and the caller's ARN.
pub(crate) async fn find_cluster(
    aws: &Aws,
    target: &Target,
    spec: &Spec,
    options: &Options,
    approval: Option<&Approval>,
) -> Result<(Cluster, OwnVpc, String), Halt> {
    let Target { cluster: name, region, .. } = target;
    // The update is read first, so that the cluster is never older than its verdict.
    if let Some(id) = &options.after_update {
        follow_update(aws, name, id).await?;
    }
    let (cluster, caller_arn) = futures::try_join!(aws.cluster(), aws.caller_arn())?;
    let account = caller_arn.split(':').nth(4).unwrap_or_default();
    let reached = [Some(account), cluster.as_ref().map(|cluster| cluster.account.as_str())];
    reached.into_iter().flatten().find_map(|reached| wrong_account(target, reached)).map_or(Ok(()), Err)?;
    if let Some(why) = guard::cluster_has_changed(options, cluster.as_ref()) {
        return Err(Halt::NotChosen(why));
    }
    let absent = Cluster::absent(name, region, account);
    let new_vpc = spec.control_plane.as_ref().and_then(|it| it.new_vpc.as_ref());
    let may_have_a_vpc = cluster.as_ref().map_or(new_vpc.is_some() || options.destroy, vpc::is_marked);
    let mut vpc = OwnVpc::default();
    if may_have_a_vpc {
        vpc.stack = match Box::pin(aws.stack(&vpc::stack_name(&absent))).await {
            // Such a destroy only reports a VPC, so it can do without the right to look.
            Err(error) if error.fault == Fault::Denied && options.destroy && !options.delete_cluster => None,
            other => other?,
        };
    }
    let mut cluster = match (cluster, &spec.control_plane) {
        (Some(cluster), _) => usable(cluster, options)?,
        (None, _) if options.destroy => absent,
        (None, Some(settings)) => {
            let version =
                match spec.metadata.version.as_ref().or(approval.and_then(|it| it.versions.kubernetes.as_ref())) {
                    Some(version) => version.clone(),
                    None => aws.default_kubernetes_version().await?,
                };
            match new_vpc {
                Some(wanted) => {
                    let mut subnets = Box::pin(subnets_of_its_own(aws, &mut vpc, wanted, spec)).await?;
                    // Auto Mode starts its nodes in the control plane's subnets.
                    subnets.retain(|it| !it.is_public() || settings.auto_mode.as_ref().is_none_or(|it| !it.enabled));
                    SubnetQuery::default().foresee(absent, version, settings, &subnets)?
                }
                None => {
                    let query = SubnetQuery::of(&spec.vpc, settings)?;
                    let foreseen = query.foresee(absent, version, settings, &aws.find_subnets(&query).await?);
                    foreseen.map_err(|problem| unless_network_is_coming(vec![problem], options))?
                }
            }
        }
        (None, None) if options.wait_for_account => {
            return Err(Halt::WaitFor(Wait::Account, format!("someone to create the cluster {name}")));
        }
        (None, None) => {
            let message = format!("account {account} has no EKS cluster named {name} in {region}");
            let fix = "Check `metadata.name`, `metadata.region` and the account, or pass --create-cluster.";
            return Err(Problem::new(Code::ClusterNotFound, name, message, fix).at("metadata.name").into());
        }
    };
    cluster.stand_ins = vpc.stack.iter().flat_map(vpc::stand_ins).collect();
    Ok((cluster, vpc, caller_arn))
}

/// Those of fitout's stack, or else stand-ins for those that it will have.
async fn subnets_of_its_own(aws: &Aws, vpc: &mut OwnVpc, wanted: &NewVpc, spec: &Spec) -> Result<Vec<Subnet>, Halt> {
    if let Some(stack) = vpc.stack.as_ref().filter(|it| it.is_complete()) {
        let (mut found, count) = (aws.subnets(stack.vpc_id().unwrap_or_default()).await?, stack.subnets().count());
        found.retain(|it| stack.subnets().any(|id| *id == it.id));
        return match found.len() {
            seen if seen == count && seen > 0 => Ok(stack.check_fit(wanted, &found).map(|()| found)?),
            _ => Err(Halt::WaitFor(Wait::Iam, format!("EC2 to show the subnets of the stack {}", stack.id))),
        };
    }
    let mut types = Vec::new();
    for group in &spec.managed_node_groups {
        types.push(match group.instance_selector.as_ref().filter(|_| group.instance_types.is_empty()) {
            Some(selector) => selector.sample(&aws.instance_types_with(&selector.hardware()).await?),
            None => group.instance_types.clone(),
        });
    }
    let mut offering = BTreeMap::new();
    for name in BTreeSet::from_iter(types.iter().flatten()) {
        offering.insert(name, aws.zones_offering(name).await?);
    }
    let offers =
        Vec::from_iter(types.iter().map(|all| all.iter().filter_map(|it| offering.get(it).cloned()).collect()));
    let layout =
        Layout::choose(wanted, &spec.metadata.region, &aws.zones().await?, &spec.managed_node_groups, &offers)?;
    Ok(vpc.layout.insert(layout).subnets())
}

/// The relay through which to call the Kubernetes API, if there is one that works.
pub(crate) async fn find_relay(aws: &Aws, cluster: &Cluster, code: Option<&str>) -> Result<Option<String>, Halt> {
    if !cluster.exists() || cluster.is_open() || !cluster.settings.private_access {
        return Ok(None);
    }
    let name = relay::name_for(cluster);
    let live = match aws.relay_function(&name).await {
        // A caller with a route of its own needs no rights in Lambda.
        Err(error) if error.fault == Fault::Denied => None,
        other => other?,
    };
    match live.filter(|it| it.serves(cluster, code)).map(|it| it.state) {
        Some(FunctionState::Active) => Ok(Some(name)),
        Some(FunctionState::Failed) | None => Ok(None),
        Some(state) => {
            // The first call to an idle function fails, and makes Lambda attach it again.
            let _ = aws.probe_relay(&name).await;
            Err(Halt::WaitFor(Wait::Cluster, format!("the relay, which is {state}")))
        }
    }
}

pub(crate) fn wrong_account(Target { cluster, account, .. }: &Target, reached: &str) -> Option<Problem> {
    let message = format!("the run is for account {account}, but its credentials lead to {reached}");
    let fix = "Correct the account, or use credentials for it.";
    (!account.is_empty() && account != reached).then(|| Problem::new(Code::AccountMismatch, cluster, message, fix))
}

fn usable(cluster: Cluster, options: &Options) -> Result<Cluster, Halt> {
    match cluster.status {
        ControlPlaneStatus::Active => Ok(cluster),
        ControlPlaneStatus::Failed if options.destroy => Ok(cluster),
        ControlPlaneStatus::Deleting | ControlPlaneStatus::Failed if !options.destroy => {
            let message = format!("the cluster is {}", cluster.status);
            Err(Problem::new(
                Code::ClusterNotActive,
                &cluster.name,
                message,
                "Create the control plane anew, then run again.",
            )
            .into())
        }
        status => Err(Halt::WaitFor(Wait::Cluster, format!("the cluster, which is {status}"))),
    }
}

/// A cluster reads ACTIVE just before its update shows, and again after one that failed.
async fn follow_update(aws: &Aws, cluster: &str, id: &str) -> Result<(), Halt> {
    match aws.cluster_update(id).await? {
        Some(LiveUpdate::InProgress) => Err(Halt::WaitFor(Wait::Cluster, format!("the control plane's update {id}"))),
        Some(LiveUpdate::Failed(errors)) => {
            let message = format!("the control plane's update {id} failed. {}", describe_issues(&errors));
            Err(Problem::new(
                Code::ClusterUpdateFailed,
                cluster,
                message,
                "Correct what the message names, and upgrade it again.",
            )
            .into())
        }
        Some(LiveUpdate::Successful) | None => Ok(()),
    }
}
