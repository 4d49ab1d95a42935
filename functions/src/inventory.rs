//! Reading what runs on a batch of clusters. It takes no lock, and waits for nothing.

use std::collections::{BTreeMap, BTreeSet};

use fitout_access::{Aws, CONCURRENCY, Environment};
use fitout_model::{
    base::{call::CallError, code::Code, member_role::MemberRole, problem::Problem},
    engine::{
        options::{Options, Versions},
        report::ClusterFacts,
    },
    fleet::{
        inventory::Offers,
        layout::{Target, run_key},
        request::Request,
        rollout::RolloutRequest,
        trigger::Applied,
    },
    kinds::{capability::are_offered_in, inventory::Inventory},
};
use futures::{StreamExt, stream};

use crate::{FunctionError, readiness::wrong_account, rollout::read_all};

/// Gives each target what was last applied to it, to be compared with as the schedule does.
pub(crate) async fn recall_what_was_applied(
    environment: &Environment,
    execution: &str,
    request: &mut RolloutRequest,
) -> Result<(), FunctionError> {
    let (store, mut stored) = (&environment.store, BTreeSet::new());
    // Each record holds a whole file, so only some are in memory at a time.
    for targets in request.targets.chunks_mut(4 * CONCURRENCY) {
        let records = read_all(store, targets.iter().map(|it| Applied::key(&it.target())).collect()).await?;
        for (target, record) in targets.iter_mut().zip(records) {
            let Some(Applied { blueprint, mut request, .. }) = record.filter(|_| !target.has_its_own_file()) else {
                continue;
            };
            let key = run_key(execution, &format!("blueprint/{}.yaml", blueprint.version));
            let text = request.spec.take().and_then(|spec| spec.as_str().map(str::to_owned)).unwrap_or_default();
            if stored.insert(key.clone()) {
                store.put(&key, text.into()).await?;
            }
            let options = Options { versions: Versions::Pinned, ..request.options.clone() };
            target.applied = Some(Box::new(Request { spec_uri: Some(store.uri_of(&key)), options, ..request }));
        }
    }
    Ok(())
}

/// In the order of `targets`.
pub(crate) async fn survey(environment: &Environment, targets: &[Target], execution: &str) -> Vec<ClusterFacts> {
    let looks = stream::iter(targets).map(|target| Box::pin(look(environment, target, execution)));
    let seen: Vec<_> = looks.buffered(CONCURRENCY).collect().await;
    let place_of =
        |live: &Inventory| [&live.cluster.account, &live.cluster.region, &live.cluster.version].map(String::clone);
    let mut alike: BTreeMap<_, (&Aws, Vec<&Inventory>)> = BTreeMap::new();
    for (aws, live) in seen.iter().flatten() {
        alike.entry(place_of(live)).or_insert((aws, Vec::new())).1.push(live);
    }
    let asked = stream::iter(alike).map(async |(place, (aws, all))| {
        let offers = Box::pin(offers_for(aws, &place[2], &all)).await;
        (place, offers)
    });
    let offers: BTreeMap<_, _> = asked.buffer_unordered(CONCURRENCY).collect().await;
    let facts = async |(target, seen): (&Target, &Result<(Aws, Inventory), Problem>)| match seen {
        Ok((aws, live)) => {
            let facts = ClusterFacts::of(target.clone(), live, &offers[&place_of(live)]);
            match are_offered_in(&live.cluster.partition) {
                true => facts.with_capabilities(&Box::pin(aws.capabilities()).await),
                false => facts,
            }
        }
        Err(problem) => ClusterFacts::unreadable(target.clone(), problem.clone()),
    };
    stream::iter(targets.iter().zip(&seen)).map(facts).buffered(CONCURRENCY).collect().await
}

pub(crate) async fn look(
    environment: &Environment,
    target: &Target,
    execution: &str,
) -> Result<(Aws, Inventory), Problem> {
    let failed = |error: CallError| error.problem(&target.cluster);
    environment.hub.iter().try_for_each(|hub| hub.admit(&target.account))?;
    let aws = environment.connect(target, MemberRole::Read, execution).await.map_err(failed)?;
    let Some(cluster) = aws.cluster().await.map_err(failed)? else {
        let caller = aws.caller_arn().await.map_err(failed)?;
        let message = format!("there is no such cluster in {}", target.region);
        let absent = Problem::new(Code::ClusterNotFound, &target.cluster, message, "Correct the target, or remove it.");
        return Err(wrong_account(target, caller.split(':').nth(4).unwrap_or_default()).unwrap_or(absent));
    };
    wrong_account(target, &cluster.account).map_or(Ok(()), Err)?;
    let (addons, groups) = futures::try_join!(aws.addons(), aws.node_groups()).map_err(failed)?;
    Ok((aws, Inventory { cluster, vpc: Default::default(), addons, groups }))
}

async fn offers_for(aws: &Aws, version: &str, clusters: &[&Inventory]) -> Offers {
    let mut offers =
        Offers { support: aws.support_of(version).await, catalogues: BTreeMap::new(), images: BTreeMap::new() };
    for name in clusters.iter().flat_map(|it| it.addons.keys()).collect::<BTreeSet<_>>() {
        offers.catalogues.insert(name.clone(), aws.catalogue(name, version).await);
    }
    for name in clusters.iter().flat_map(|it| it.image_parameters()).collect::<BTreeSet<_>>() {
        let release = aws.public_parameter(&name).await;
        offers.images.insert(name, release);
    }
    offers
}
