//! EKS: what the modules here share.

mod addons;
mod cluster;
mod fargate;
mod identity;
mod node_groups;

use std::collections::{BTreeMap, HashMap};

use aws_sdk_eks::{operation::describe_update::builders::DescribeUpdateFluentBuilder, types::UpdateStatus};
use fitout_model::{
    TextMap,
    call::CallError,
    live::{Issue, LiveUpdate, Status},
    observed::Answer,
    ownership::Retag,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    Aws, CONCURRENCY,
    error::{OrCallError, if_found},
};

impl Aws {
    pub(crate) async fn tag_eks_resource(&self, arn: &str, Retag { set, remove, .. }: &Retag) -> Result<(), CallError> {
        if !set.is_empty() {
            self.eks.tag_resource().resource_arn(arn).set_tags(unsorted(set)).send().await.or_call_error()?;
        }
        if !remove.is_empty() {
            self.eks
                .untag_resource()
                .resource_arn(arn)
                .set_tag_keys(Some(remove.clone()))
                .send()
                .await
                .or_call_error()?;
        }
        Ok(())
    }
}

async fn verdict(request: DescribeUpdateFluentBuilder) -> Answer<LiveUpdate> {
    let update = if_found(request.send().await.or_call_error())?.and_then(|reply| reply.update);
    Ok(update.map(|update| match update.status() {
        Some(UpdateStatus::Successful) => LiveUpdate::Successful,
        Some(UpdateStatus::Failed | UpdateStatus::Cancelled) => LiveUpdate::Failed(
            update.errors().iter().map(|error| issue(error.error_code(), error.error_message())).collect(),
        ),
        _ => LiveUpdate::InProgress,
    }))
}

/// Describes each of `names`. One that has gone since it was listed is left out.
async fn describe_each<T>(
    names: Vec<String>,
    describe: impl AsyncFn(&str) -> Answer<T>,
) -> Result<BTreeMap<String, T>, CallError> {
    let described = stream::iter(names).map(async |name| Ok(describe(&name).await?.map(|live| (name, live))));
    let found: Vec<Option<(String, T)>> =
        described.buffered(CONCURRENCY).try_collect::<Vec<_>>().await.map_err(|error: CallError| error)?;
    Ok(found.into_iter().flatten().collect())
}

fn sorted(map: Option<&HashMap<String, String>>) -> TextMap {
    map.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// EKS refuses an empty map of tags.
fn unsorted(map: &TextMap) -> Option<HashMap<String, String>> {
    (!map.is_empty()).then(|| map.clone().into_iter().collect())
}

fn status(name: Option<impl AsRef<str>>) -> Status {
    name.map_or(Status::Unrecognised, |name| Status::from_name(name.as_ref()))
}

fn issue(code: Option<impl AsRef<str>>, message: Option<&str>) -> Issue {
    Issue {
        code: code.map_or("Unknown".into(), |code| code.as_ref().into()),
        message: message.unwrap_or_default().into(),
    }
}
