//! Working in another account, through the roles that the member template creates there.

use std::time::SystemTime;

use aws_config::{Region, SdkConfig};
use aws_credential_types::{Credentials, provider::SharedCredentialsProvider};
use fitout_model::{
    base::{arn::Partition, call::CallError, member_role::MemberRole},
    fleet::layout::{Target, run_name},
};

use crate::{
    clients::retry,
    environment::{Aws, Environment, http_client},
    error::{OrCallError, missing},
};

impl Environment {
    /// Clients for one pass over one cluster. With no hub, every role is the caller's own credentials.
    pub async fn connect(&self, target: &Target, role: MemberRole, execution: &str) -> Result<Aws, CallError> {
        let mut config = self.config_for(target);
        if self.hub.is_some() {
            let arn = role.arn(&Partition::of_region(&target.region), &target.account);
            // The hub's own STS: that of an opt-in region refuses an account that has not enabled the region.
            let credentials = SharedCredentialsProvider::new(assume(&config, &arn, execution).await?);
            // The shared cache would keep an entry for every pass that this process ever makes.
            config = config
                .into_builder()
                .credentials_provider(credentials)
                .identity_cache(aws_config::identity::IdentityCache::no_cache())
                .build();
        }
        Ok(self.in_region_of(target, config))
    }

    /// With the function's own credentials.
    pub fn connect_at_home(&self, target: &Target) -> Aws {
        self.in_region_of(target, self.config_for(target))
    }

    fn config_for(&self, target: &Target) -> SdkConfig {
        self.routes
            .get(target)
            .map_or(self.config.clone(), |route| self.config.to_builder().http_client(http_client(route)).build())
    }

    fn in_region_of(&self, target: &Target, config: SdkConfig) -> Aws {
        Aws::new(self, config.into_builder().region(Region::new(target.region.clone())).build(), target)
    }
}

/// Afresh in each invocation, since a chained session lasts an hour at most and a run can last longer.
async fn assume(config: &SdkConfig, arn: &str, execution: &str) -> Result<Credentials, CallError> {
    // The session's name ties each line of the member account's CloudTrail to a run.
    let run = run_name(execution).chars().filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c));
    let session: String = "fitout-".chars().chain(run).take(64).collect();
    let request = retry::client!(aws_sdk_sts, config)
        .assume_role()
        .role_arn(arn)
        .role_session_name(session)
        .duration_seconds(900);
    let granted =
        request.send().await.or_call_error()?.credentials.ok_or_else(|| missing("sts", "AssumeRole", "credentials"))?;
    let expiry = SystemTime::try_from(granted.expiration).ok();
    Ok(Credentials::new(
        granted.access_key_id,
        granted.secret_access_key,
        Some(granted.session_token),
        expiry,
        "member role",
    ))
}
