//! Fargate profiles.

use std::collections::BTreeMap;

use aws_sdk_eks::types::FargateProfileSelector;
use fitout_model::{
    base::call::CallError,
    engine::questions::Answer,
    kinds::fargate::{DesiredProfile, LiveProfile, Selector},
};

use super::{describe_each, described, issue, role, sorted, status, unsorted};
use crate::{clients::paging::listing, environment::Aws, error::OrCallError};

impl Aws {
    pub(crate) async fn delete_fargate_profile(&self, name: &str) -> Result<(), CallError> {
        self.eks
            .delete_fargate_profile()
            .cluster_name(&self.cluster)
            .fargate_profile_name(name)
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn fargate_profiles(&self) -> Result<BTreeMap<String, LiveProfile>, CallError> {
        let request = || self.eks.list_fargate_profiles().cluster_name(&self.cluster);
        let names = listing!(
            ("eks", "ListFargateProfiles"),
            request(),
            set_next_token,
            |it| (it.fargate_profile_names, it.next_token),
            String::clone
        );
        describe_each(names.await?, async |name| self.fargate_profile(name).await).await
    }

    pub async fn fargate_profile(&self, name: &str) -> Answer<LiveProfile> {
        const READ: &str = "DescribeFargateProfile";
        let request = self.eks.describe_fargate_profile().cluster_name(&self.cluster).fargate_profile_name(name);
        let Some(live) = described(READ, request.send().await.or_call_error(), |reply| reply.fargate_profile)? else {
            return Ok(None);
        };
        let selector = |it: &FargateProfileSelector| Selector {
            namespace: it.namespace().unwrap_or_default().into(),
            labels: sorted(it.labels()),
        };
        let mut selectors: Vec<Selector> = live.selectors().iter().map(selector).collect();
        selectors.sort();
        let issues = live
            .health()
            .map_or(&[][..], |health| health.issues())
            .iter()
            .map(|each| issue(each.code(), each.message()))
            .collect();
        Ok(Some(LiveProfile {
            status: status(READ, live.status())?,
            issues,
            selectors,
            tags: sorted(live.tags()),
            arn: live.fargate_profile_arn().unwrap_or_default().into(),
            role: role(READ, live.pod_execution_role_arn())?,
            subnets: live.subnets().to_vec(),
        }))
    }

    pub(crate) async fn create_fargate_profile(&self, profile: &DesiredProfile, token: &str) -> Result<(), CallError> {
        let selector = |it: &Selector| {
            FargateProfileSelector::builder().namespace(&it.namespace).set_labels(unsorted(&it.labels)).build()
        };
        let request = self
            .eks
            .create_fargate_profile()
            .cluster_name(&self.cluster)
            .fargate_profile_name(&profile.name)
            .client_request_token(token);
        request
            .pod_execution_role_arn(profile.role.to_string())
            .set_subnets(Some(profile.subnets.clone()))
            .set_selectors(Some(profile.selectors.iter().map(selector).collect()))
            .set_tags(unsorted(&profile.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }
}
