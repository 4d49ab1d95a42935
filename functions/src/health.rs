//! A look at a cluster that a rollout has changed, before the change goes further.

use fitout_access::Environment;
use fitout_model::{
    base::{
        call::{CallError, Fault},
        cluster::ControlPlaneStatus,
        code::Code,
        kind::Kind,
        member_role::MemberRole,
        problem::Problem,
        status::Status,
    },
    engine::options::Options,
    fleet::{layout::Target, rollout::Health, trigger::guard},
    kinds::inventory::Inventory,
};

/// An error is one that is worth trying again.
pub(crate) async fn health_of(
    environment: &Environment,
    target: &Target,
    options: &Options,
    execution: &str,
) -> Result<Health, CallError> {
    match look(environment, target, options, execution).await {
        Err(error) if !error.is_transient() && error.fault != Fault::Unexpected => {
            Ok(Health::Unknown(error.problem(&target.cluster)))
        }
        health => health,
    }
}

async fn look(
    environment: &Environment,
    target: &Target,
    options: &Options,
    execution: &str,
) -> Result<Health, CallError> {
    let aws = environment.connect(target, MemberRole::Read, execution).await?;
    let cluster = aws.cluster().await?;
    if guard::cluster_has_changed(options, cluster.as_ref()).is_some() {
        return Ok(Health::Left);
    }
    let Some(cluster) =
        cluster.filter(|it| matches!(it.status, ControlPlaneStatus::Active | ControlPlaneStatus::Updating))
    else {
        let fix = "Find out what became of it, before this change reaches more clusters.";
        return Ok(Health::Unknown(Problem::new(
            Code::Unhealthy,
            &target.cluster,
            "the cluster is gone, or no longer ACTIVE",
            fix,
        )));
    };
    let (addons, groups) = futures::try_join!(aws.addons(), aws.node_groups())?;
    let is_staying = |status| status != Status::Deleting;
    let of_addons = addons.iter().filter(|(_, it)| is_staying(it.status)).map(|(name, _)| Kind::Addon.named(name));
    let of_groups = groups.iter().filter(|(_, it)| is_staying(it.status)).map(|(name, _)| Kind::NodeGroup.named(name));
    let present = of_addons.chain(of_groups).collect();
    let inventory = Inventory { cluster, vpc: Default::default(), addons, groups };
    Ok(Health::Seen { present, unwell: inventory.unwell().collect() })
}
