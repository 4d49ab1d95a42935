//! The driver of each kind of resource, and the one place where a task meets its kind.

mod access_entry;
mod addon;
mod association;
mod capability;
mod cluster;
mod fargate;
mod karpenter;
mod manifest;
mod network;
mod node_group;
mod object;
mod oidc_provider;
mod relay;
mod release;
mod role;
mod upgrade;
mod vpc;

use fitout_model::{
    base::{call::CallError, kind::Kind},
    engine::{
        options::KubernetesUse,
        plan::{Action, Task},
        stage::Stage,
    },
    kinds::{
        Lookups,
        access_entry::{DesiredAccessEntry, EntryRemoval},
        addon::{AddonHop, AddonRemoval, DesiredAddon},
        association::{AssociationRemoval, DesiredAssociation},
        capability::{AwaitedCapability, CapabilityRemoval},
        cluster::{AwaitedCluster, ClusterRemoval, DesiredLogGroup},
        fargate::{AwaitedProfile, ProfileRemoval},
        karpenter::{DesiredQueue, DiscoveryTag, QueueRemoval},
        manifest::{DesiredManifest, ManifestRemoval},
        node_group::{AwaitedGroup, DesiredScalingGroup, Ec2Removal, GroupHop, GroupRemoval},
        object::{DesiredObject, ObjectRemoval},
        oidc_provider::{DesiredProvider, ProviderRemoval},
        relay::{DesiredRelay, RelayRemoval},
        release::{DesiredRelease, ReleaseRemoval},
        role::{DesiredRole, RoleRemoval},
        upgrade::ClusterHop,
        vpc::{DesiredVpc, VpcRemoval},
    },
};
use futures::{FutureExt, future::try_join_all};

use crate::driver::{Asker, Driver};

/// What is done with a task, whatever its kind.
pub trait Work {
    type Output;

    fn on<R: Driver>(self) -> impl Future<Output = Self::Output>;
}

/// Calls `work` with the type that `task` stores as its desired state.
pub async fn drive<W: Work>(task: &Task, work: W) -> W::Output {
    match task.id.kind {
        Kind::Cluster if task.stage == Stage::Upgrade => Box::pin(work.on::<ClusterHop>()).await,
        Kind::Addon if task.stage == Stage::Upgrade => Box::pin(work.on::<AddonHop>()).await,
        Kind::NodeGroup if task.stage == Stage::Upgrade => Box::pin(work.on::<GroupHop>()).await,
        Kind::LogGroup => Box::pin(work.on::<DesiredLogGroup>()).await,
        Kind::Cluster => either::<AwaitedCluster, ClusterRemoval, W>(task, work).await,
        Kind::AccessEntry => either::<DesiredAccessEntry, EntryRemoval, W>(task, work).await,
        Kind::OidcProvider => either::<DesiredProvider, ProviderRemoval, W>(task, work).await,
        Kind::Role => either::<DesiredRole, RoleRemoval, W>(task, work).await,
        Kind::PodIdentityAssociation => either::<DesiredAssociation, AssociationRemoval, W>(task, work).await,
        // One that a document describes holds its whole manifest.
        Kind::ServiceAccount if task.desired.get("object").is_some() => {
            either::<DesiredManifest, ManifestRemoval, W>(task, work).await
        }
        Kind::Object => either::<DesiredManifest, ManifestRemoval, W>(task, work).await,
        Kind::HelmRelease => either::<DesiredRelease, ReleaseRemoval, W>(task, work).await,
        Kind::Vpc => either::<DesiredVpc, VpcRemoval, W>(task, work).await,
        Kind::Relay => either::<DesiredRelay, RelayRemoval, W>(task, work).await,
        Kind::ScalingGroup => Box::pin(work.on::<DesiredScalingGroup>()).await,
        Kind::Queue => either::<DesiredQueue, QueueRemoval, W>(task, work).await,
        Kind::DiscoveryTag => Box::pin(work.on::<DiscoveryTag>()).await,
        Kind::ServiceAccount | Kind::EniConfig => either::<DesiredObject, ObjectRemoval, W>(task, work).await,
        Kind::Addon => either::<DesiredAddon, AddonRemoval, W>(task, work).await,
        Kind::NodeGroup => either::<AwaitedGroup, GroupRemoval, W>(task, work).await,
        Kind::FargateProfile => either::<AwaitedProfile, ProfileRemoval, W>(task, work).await,
        Kind::Capability => either::<AwaitedCapability, CapabilityRemoval, W>(task, work).await,
        // A node group's task creates these.
        Kind::LaunchTemplate | Kind::KeyPair | Kind::SecurityGroup | Kind::PlacementGroup => {
            Box::pin(work.on::<Ec2Removal>()).await
        }
    }
}

async fn either<Wanted: Driver, Gone: Driver, W: Work>(task: &Task, work: W) -> W::Output {
    if task.stage.removes() || task.action == Action::Delete {
        Box::pin(work.on::<Gone>()).await
    } else {
        Box::pin(work.on::<Wanted>()).await
    }
}

/// Returns how many there were.
pub async fn answer_open_questions(
    lookups: &mut Lookups,
    asker: Asker<'_>,
    kubernetes: KubernetesUse,
) -> Result<usize, CallError> {
    if kubernetes == KubernetesUse::Skip {
        asker.aws.kubernetes(asker.cluster).switch_off();
    }
    // Taking it apart stops the build when a kind's questions have nobody to answer them.
    let Lookups {
        network,
        objects,
        roles,
        providers,
        profiles,
        groups,
        associations,
        addons,
        entries,
        capabilities,
        logs,
        upgrade,
        manifests,
        releases,
        karpenter,
        vpc,
        relay,
    } = lookups;
    let answers = [
        addon::answer(asker, addons).boxed_local(),
        association::answer(asker, associations).boxed_local(),
        fargate::answer(asker, profiles).boxed_local(),
        access_entry::answer(asker, entries).boxed_local(),
        oidc_provider::answer(asker, providers).boxed_local(),
        role::answer(asker, roles).boxed_local(),
        node_group::answer(asker, groups).boxed_local(),
        network::answer(asker, network).boxed_local(),
        object::answer(asker, objects).boxed_local(),
        capability::answer(asker, capabilities).boxed_local(),
        cluster::answer(asker, logs).boxed_local(),
        upgrade::answer(asker, upgrade).boxed_local(),
        manifest::answer(asker, manifests).boxed_local(),
        release::answer(asker, releases).boxed_local(),
        karpenter::answer(asker, karpenter).boxed_local(),
        vpc::answer(asker, vpc).boxed_local(),
        relay::answer(asker, relay).boxed_local(),
    ];
    Ok(try_join_all(answers).await?.into_iter().sum())
}
