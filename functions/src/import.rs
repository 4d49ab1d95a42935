//! Reading clusters in order to write their files. It takes no lock, and writes to none.

use fitout_access::{Asker, CONCURRENCY, Environment, answer_open_questions};
use fitout_model::{
    base::{
        call::CallError,
        code::Code,
        member_role::MemberRole,
        problem::{Notice, Problem},
    },
    engine::{options::KubernetesUse, report::ClusterFacts},
    file::document::Text,
    fleet::{
        layout::Target,
        rollout::{RolloutRequest, RolloutTarget},
    },
    kinds::{Lookups, import::import},
};
use futures::{StreamExt, stream};

use crate::{inventory::look, readiness::find_relay};

/// Makes every cluster of the region a target: those of the account that was named, or else of all the hub's.
pub(crate) async fn find_clusters(
    environment: &Environment,
    execution: &str,
    request: &mut RolloutRequest,
) -> Result<Vec<Notice>, Problem> {
    let (region, hub) = (request.run.region.clone().unwrap_or_default(), environment.hub.as_ref());
    let mut accounts = match (&request.run.account, hub) {
        (None, Some(hub)) => [std::slice::from_ref(&hub.account), &hub.member_accounts].concat(),
        (named, _) => vec![named.clone().unwrap_or_default()],
    };
    accounts.sort();
    accounts.dedup();
    let mut notices = Vec::new();
    if request.run.account.is_none() && hub.is_some_and(|it| it.has_organization) {
        let message = "the hub cannot list its organization's accounts; name each of the others with --account";
        notices.push(Notice::new(Code::NotImported, "accounts", message));
    }
    let mut first_failure = None;
    for account in accounts {
        hub.iter().try_for_each(|hub| hub.admit(&account))?;
        let place = Target { cluster: String::new(), account: account.clone(), region: region.clone() };
        let names = async { environment.connect(&place, MemberRole::Read, execution).await?.cluster_names().await };
        match names.await {
            Ok(names) => request.targets.extend(names.into_iter().map(|name| RolloutTarget {
                name: Text(name),
                account: Some(Text(account.clone())).filter(|it| !it.0.is_empty()),
                ..RolloutTarget::default()
            })),
            // A hub need not have the member roles itself, and one account must not stop the rest.
            Err(error) => {
                notices.push(Notice::new(
                    Code::NotImported,
                    &account,
                    format!("its clusters cannot be listed: {error}"),
                ));
                first_failure.get_or_insert(error.problem(&account));
            }
        }
    }
    let none =
        || Problem::new(Code::ClusterNotFound, &region, format!("there is no cluster in {region}"), "Check --region.");
    if request.targets.is_empty() { Err(first_failure.unwrap_or_else(none)) } else { Ok(notices) }
}

/// In the order of `targets`.
pub(crate) async fn import_each(environment: &Environment, targets: &[Target], execution: &str) -> Vec<ClusterFacts> {
    let one = async |target: &Target| {
        let imported = Box::pin(import_one(environment, target, execution)).await;
        imported.unwrap_or_else(|problem| ClusterFacts::unreadable(target.clone(), problem))
    };
    stream::iter(targets).map(one).buffered(CONCURRENCY).collect().await
}

async fn import_one(environment: &Environment, target: &Target, execution: &str) -> Result<ClusterFacts, Problem> {
    let (aws, mut live) = look(environment, target, execution).await?;
    // Without a relay that works, the file says that the service accounts could not be read.
    live.cluster.relay = find_relay(&aws, &live.cluster, None).await.ok().flatten();
    let (mut lookups, failed) = (Lookups::default(), |error: CallError| error.problem(&target.cluster));
    loop {
        let file = import(&live, &lookups);
        lookups.take_failures().into_iter().next().map_or(Ok(()), |error| Err(failed(error)))?;
        let asker = Asker { aws: &aws, cluster: &live.cluster, may_wait: false };
        if answer_open_questions(&mut lookups, asker, KubernetesUse::Apply).await.map_err(failed)? == 0 {
            return Ok(ClusterFacts::imported(&live.cluster, file));
        }
    }
}
