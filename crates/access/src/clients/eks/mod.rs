//! EKS: what the modules here share.

mod addons;
mod cluster;
mod fargate;
mod identity;
mod node_groups;
mod versions;

use std::collections::{BTreeMap, HashMap};

use aws_sdk_eks::{operation::describe_update::builders::DescribeUpdateFluentBuilder, types::UpdateStatus};
use fitout_model::{
    base::{
        arn::RoleArn,
        call::CallError,
        ownership::Retag,
        status::{Issue, LiveUpdate, Status},
        text::TextMap,
    },
    engine::questions::Answer,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    CONCURRENCY,
    environment::Aws,
    error::{OrCallError, if_found, missing},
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

pub(crate) async fn verdict(request: DescribeUpdateFluentBuilder) -> Answer<LiveUpdate> {
    let update = described("DescribeUpdate", request.send().await.or_call_error(), |reply| reply.update)?;
    Ok(update.map(|update| match update.status() {
        Some(UpdateStatus::Successful) => LiveUpdate::Successful,
        Some(UpdateStatus::Failed | UpdateStatus::Cancelled) => LiveUpdate::Failed(
            update.errors().iter().map(|error| issue(error.error_code(), error.error_message())).collect(),
        ),
        _ => LiveUpdate::InProgress,
    }))
}

/// Only EKS's own "not found" means that there is none. A reply with nothing in it does not.
pub(crate) fn described<R, T>(
    operation: &'static str,
    reply: Result<R, CallError>,
    member: impl FnOnce(R) -> Option<T>,
) -> Answer<T> {
    if_found(reply)?.map(|reply| promised(operation, "what was asked for", member(reply))).transpose()
}

pub(crate) fn promised<T>(operation: &'static str, what: &str, member: Option<T>) -> Result<T, CallError> {
    member.ok_or_else(|| missing("eks", operation, what))
}

/// A role that was read as none would look unused, and the next update would drop it.
pub(crate) fn role(operation: &'static str, arn: Option<&str>) -> Answer<RoleArn> {
    let role = arn.filter(|arn| !arn.is_empty()).map(str::parse).transpose();
    role.map_err(|error: String| missing("eks", operation, &format!("a usable role: {error}")))
}

/// Describes each of `names`. One that has gone since it was listed is left out.
pub(crate) async fn describe_each<T>(
    names: Vec<String>,
    describe: impl AsyncFn(&str) -> Answer<T>,
) -> Result<BTreeMap<String, T>, CallError> {
    let described = stream::iter(names).map(async |name| Ok(describe(&name).await?.map(|live| (name, live))));
    let found: Vec<Option<(String, T)>> =
        described.buffered(CONCURRENCY).try_collect::<Vec<_>>().await.map_err(|error: CallError| error)?;
    Ok(found.into_iter().flatten().collect())
}

pub(crate) fn sorted(map: Option<&HashMap<String, String>>) -> TextMap {
    map.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// EKS refuses an empty map of tags.
pub(crate) fn unsorted(map: &TextMap) -> Option<HashMap<String, String>> {
    (!map.is_empty()).then(|| map.clone().into_iter().collect())
}

pub(crate) fn status(operation: &'static str, name: Option<impl AsRef<str>>) -> Result<Status, CallError> {
    promised(operation, "a status", name).map(|name| Status::from_name(name.as_ref()))
}

pub(crate) fn issue(code: Option<impl AsRef<str>>, message: Option<&str>) -> Issue {
    Issue {
        code: code.map_or("Unknown".into(), |code| code.as_ref().into()),
        message: message.unwrap_or_default().into(),
    }
}
