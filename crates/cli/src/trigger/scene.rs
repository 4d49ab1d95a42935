//! The simulated installation and clusters that an event is rehearsed on.

use fitout_model::{
    base::{arn::Partition, ownership::BLUEPRINT_TAG, problem::Problem},
    file::decode::decode,
    fleet::{
        blueprint,
        hub::Hub,
        layout::Target,
        request::Request,
        trigger::{
            Event, Happening, Intent, stack,
            vending::{self, Vending},
        },
    },
};
use fitout_sim::{World, WorldError, world::ClusterUpdate};
use serde::Deserialize;
use serde_json::Value;

use super::INSTALLATION;
use crate::{
    args::TriggerArgs,
    blueprints::Shelf,
    file::SourceFile,
    fleet::Fleet,
    simulation::{GivenWorld, read_world, world_for},
};

/// Builds the installation, and a world for each cluster that the event seems to be about.
pub(super) async fn set_the_scene(args: &TriggerArgs, payload: &Value) -> Result<Fleet, Problem> {
    let mut files = Vec::new();
    if let Some(shelf) = args.blueprints.clone().map(Shelf::Folder) {
        for key in shelf.keys().await? {
            files.extend(shelf.get(&key).await?.map(|body| (key, body)));
        }
    }
    let vending = args.vending.as_deref().map(SourceFile::read).transpose()?;
    files.extend(vending.iter().map(|file| (vending::KEY.to_owned(), file.text.clone().into())));
    let vending = vending.map(|file| Vending::read(&file.text)).transpose()?;
    let (for_any, mut saved) =
        args.simulation.world.as_deref().map(|path| read_world(path, worlds_in)).transpose()?.unwrap_or_default();

    let event = Event::read(payload).ok();
    let mut requests = expected_requests(payload, event.as_ref(), vending.as_ref());
    requests.extend(requests.is_empty().then(Request::default));
    let cluster = |(index, mut request): (usize, Request)| {
        let fits = |(target, _): &mut (Target, World)| {
            let asked = [
                (&request.cluster, &target.cluster),
                (&request.account, &target.account),
                (&request.region, &target.region),
            ];
            asked.into_iter().all(|(asked, has)| asked.as_ref().is_none_or(|asked| asked == has))
        };
        let own = saved.extract_if(.., fits).next().map(|(_, world)| GivenWorld {
            world,
            names_its_account: true,
            names_its_tags: true,
        });
        let given = own.or(for_any.clone());
        let mut world = world_for(given.as_ref(), request.account.as_deref(), request.options.create_cluster);
        let name = request.blueprint.as_ref().or(world.cluster.tags.get(BLUEPRINT_TAG));
        let text = files
            .iter()
            .find(|(key, _)| blueprint::name_in(key) == name.map(String::as_str))
            .and_then(|(_, body)| decode(body).ok());
        request.spec = request.spec.or(text.map(Value::from));
        let metadata = request.read_spec().spec.map(|spec| spec.metadata).unwrap_or_default();
        let or = |given: Option<String>, from_spec: String, default: &str| {
            given.or(Some(from_spec).filter(|it| !it.is_empty())).unwrap_or(default.into())
        };
        let target = Target {
            cluster: or(request.cluster.or(world.cluster.name.clone()), metadata.name, "demo"),
            account: world.account.clone(),
            region: or(request.region.or(world.cluster.region.clone()), metadata.region, "us-east-1"),
        };
        if index > 0 {
            (world.cluster.name, world.cluster.region) = (None, None);
        }
        event.iter().for_each(|event| as_the_event_says(&mut world, event, payload, given.as_ref()));
        (target, world, metadata.version)
    };
    let mut clusters: Vec<_> = requests.into_iter().enumerate().map(cluster).collect();
    clusters.extend(saved.into_iter().map(|(target, world)| (target, world, None)));
    let Target { account: member, region, .. } =
        clusters.first().map(|(target, ..)| target.clone()).unwrap_or_default();
    let partition = Partition::of_region(&region);
    let region = if partition.0 == "aws" { "us-east-1" } else { &region };
    let asks_for_others = event.filter(|event| matches!(event.intent, Intent::Vended(_) | Intent::Requested(_)));
    let account =
        args.hub.clone().or(asks_for_others.as_ref().map(|event| event.sender.clone())).unwrap_or(member.clone());
    let hub = Hub {
        machine: format!("arn:{partition}:states:{region}:{account}:stateMachine:{INSTALLATION}"),
        account,
        member_accounts: Vec::from_iter(
            clusters.iter().map(|(target, ..)| target.account.clone()).collect::<std::collections::BTreeSet<_>>(),
        ),
        has_organization: false,
        function_timeout_seconds: 120.0,
        management_account: asks_for_others.map(|event| event.sender),
    };
    Fleet::of(clusters, args.simulation.seed.unwrap_or(0)).with_hub(hub, files)
}

type Worlds = (Option<GivenWorld>, Vec<(Target, World)>);

/// One world for whichever cluster the event is about, or those that a rollout or an earlier event saved.
fn worlds_in(text: &str) -> Result<Worlds, WorldError> {
    if !World::states(text, "/worlds") {
        return Ok((Some(GivenWorld::parse(text)?), Vec::new()));
    }
    let located = |(key, world): (String, World)| {
        let cluster = world.cluster.name.clone().unwrap_or(key.rsplit('/').next().unwrap_or_default().into());
        (
            Target {
                cluster,
                account: world.account.clone(),
                region: world.cluster.region.clone().unwrap_or("us-east-1".into()),
            },
            world,
        )
    };
    Ok((None, World::parse_many(text)?.into_iter().map(located).collect()))
}

/// Only to know which worlds to build. What really starts is the handler's decision.
fn expected_requests(payload: &Value, event: Option<&Event>, vending: Option<&Vending>) -> Vec<Request> {
    let of_stack = |request: &Value| {
        Request::parse(&stack::order(request, &stack::Caller::deserialize(request).ok()?).ok()??.input).ok()
    };
    let of_stack = |request: &Value| {
        let Some(Target { cluster, account, region }) =
            request["PhysicalResourceId"].as_str().and_then(stack::target_in)
        else {
            return of_stack(request);
        };
        of_stack(request).or(Some(Request {
            cluster: Some(cluster),
            account: Some(account),
            region: Some(region),
            ..Request::default()
        }))
    };
    let Some(Event { intent, sender, .. }) = event else { return Vec::from_iter(of_stack(payload)) };
    let in_account = Request { account: Some(sender.clone()), ..Request::default() };
    match intent {
        Intent::Cluster { target, tags, .. } => {
            vec![Request {
                cluster: Some(target.cluster.clone()),
                region: Some(target.region.clone()),
                blueprint: tags.get(BLUEPRINT_TAG).cloned(),
                ..in_account
            }]
        }
        Intent::Sweep { region } => vec![Request { region: Some(region.clone()), ..in_account }],
        Intent::Vended(vended) => {
            let requests = vending.map(|vending| vending.requests(vended)).unwrap_or_default();
            if requests.is_empty() {
                vec![Request { account: Some(vended.account.clone()), ..in_account }]
            } else {
                requests
            }
        }
        Intent::Requested(input) => vec![Request::parse(input).unwrap_or(in_account)],
        Intent::Stack(request) => vec![of_stack(request).unwrap_or(in_account)],
    }
}

/// The call that an event tells of has taken effect by the time it arrives, unless the world says what has become of it.
fn as_the_event_says(world: &mut World, event: &Event, payload: &Value, given: Option<&GivenWorld>) {
    let (Intent::Cluster { happening, tags, .. }, cluster) = (&event.intent, &mut world.cluster) else { return };
    if !given.is_some_and(|given| given.names_its_tags) {
        cluster.tags.extend(tags.clone());
    }
    match happening {
        Happening::Created => {
            cluster.version = cluster
                .version
                .take()
                .or(payload["detail"]["requestParameters"]["version"].as_str().map(str::to_owned));
            if given.is_none() {
                cluster.status = "CREATING".into();
            }
        }
        Happening::Upgraded { update: Some(id), version: Some(version) }
            if cluster.update.is_none() && cluster.version.as_ref() != Some(version) =>
        {
            cluster.update =
                Some(ClusterUpdate { id: id.clone(), version: version.clone(), ..ClusterUpdate::default() });
            cluster.status = "UPDATING".into();
        }
        Happening::Upgraded { .. } | Happening::Tagged => {}
    }
}
