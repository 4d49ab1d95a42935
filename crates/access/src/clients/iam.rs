//! Roles, policies and the OIDC provider.

use std::collections::BTreeMap;

use aws_sdk_iam::types::{AttachedPolicy, InstanceProfile, Role, Tag};
use fitout_model::{
    base::{
        arn::{PolicyArn, RoleArn},
        call::CallError,
        names::role_description,
        ownership::Retag,
        policy::trust::AUDIENCE,
        text::TextMap,
    },
    engine::questions::Answer,
    kinds::{
        oidc_provider::LiveProvider,
        role::{Grants, ListedRole, LiveRole},
    },
};
use serde_json::Value;

use crate::{
    clients::paging::listing,
    environment::Aws,
    error::{OrCallError, if_found, missing, still_there},
};

type Done = Result<(), CallError>;

impl Aws {
    pub async fn role(&self, name: &str) -> Answer<LiveRole> {
        let reply = if_found(self.iam.get_role().role_name(name).send().await.or_call_error())?;
        let Some(reply) = reply else { return Ok(None) };
        let live = reply.role.ok_or_else(|| missing("iam", "GetRole", "the role"))?;
        const LIST: &str = "ListAttachedRolePolicies";
        let request = || self.iam.list_attached_role_policies().role_name(name);
        let arn = |it: &AttachedPolicy| it.policy_arn().unwrap_or_default().to_owned();
        let attached = listing!(("iam", LIST), request(), set_marker, |it| (it.attached_policies, it.marker), arn);
        let (attached, inline) = still_there(futures::try_join!(attached, self.inline_policies(name)))?;
        let policy =
            |arn: Option<&str>| arn.unwrap_or_default().parse().map_err(|_| missing("iam", LIST, "a policy's ARN"));
        Ok(Some(LiveRole {
            arn: live.arn().parse().map_err(|_| missing("iam", "GetRole", "the role's ARN"))?,
            trust: decode(live.assume_role_policy_document().unwrap_or_default(), "GetRole")?,
            grants: Grants {
                boundary: live.permissions_boundary().map(|it| policy(it.permissions_boundary_arn())).transpose()?,
                attached: attached.iter().map(|it| policy(it.policy_arn())).collect::<Result<_, _>>()?,
                inline,
            },
            tags: text_map(live.tags()),
            created_at: live.create_date().secs(),
        }))
    }

    async fn inline_policies(&self, role: &str) -> Result<BTreeMap<String, Value>, CallError> {
        let request = || self.iam.list_role_policies().role_name(role);
        let names = listing!(
            ("iam", "ListRolePolicies"),
            request(),
            set_marker,
            |it| (Some(it.policy_names), it.marker),
            String::clone
        );
        let mut policies = BTreeMap::new();
        for name in names.await? {
            let reply = self.iam.get_role_policy().role_name(role).policy_name(&name).send().await;
            if let Some(reply) = if_found(reply.or_call_error())? {
                policies.insert(name, decode(reply.policy_document(), "GetRolePolicy")?);
            }
        }
        Ok(policies)
    }

    pub(crate) async fn policy(&self, arn: &PolicyArn) -> Answer<()> {
        if_found(self.iam.get_policy().policy_arn(arn.to_string()).send().await.or_call_error().map(drop))
    }

    pub async fn oidc_provider(&self, arn: &str) -> Answer<LiveProvider> {
        let reply = self.iam.get_open_id_connect_provider().open_id_connect_provider_arn(arn).send().await;
        Ok(if_found(reply.or_call_error())?
            .map(|reply| LiveProvider { audiences: reply.client_id_list().to_vec(), tags: text_map(reply.tags()) }))
    }

    /// IAM verifies EKS's issuers against its own certificate store, so no thumbprint is sent.
    pub(crate) async fn create_oidc_provider(&self, issuer: &str, tags: &TextMap) -> Done {
        let request = self.iam.create_open_id_connect_provider().url(issuer).client_id_list(AUDIENCE);
        request.set_tags(iam_tags(tags)).send().await.or_call_error().map(drop)
    }

    pub(crate) async fn add_oidc_audience(&self, provider: &str) -> Done {
        let request = self.iam.add_client_id_to_open_id_connect_provider().open_id_connect_provider_arn(provider);
        request.client_id(AUDIENCE).send().await.or_call_error().map(drop)
    }

    pub(crate) async fn create_role(
        &self,
        arn: &RoleArn,
        trust: &Value,
        boundary: Option<&PolicyArn>,
        tags: &TextMap,
    ) -> Done {
        let request = self.iam.create_role().role_name(arn.name()).path(arn.path());
        request
            .description(role_description(&self.cluster, &self.region))
            .assume_role_policy_document(trust.to_string())
            .set_permissions_boundary(boundary.map(PolicyArn::to_string))
            .set_tags(iam_tags(tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn tag_role(&self, role: &str, Retag { set, remove, .. }: &Retag) -> Done {
        if !set.is_empty() {
            self.iam.tag_role().role_name(role).set_tags(iam_tags(set)).send().await.or_call_error()?;
        }
        if !remove.is_empty() {
            self.iam.untag_role().role_name(role).set_tag_keys(Some(remove.clone())).send().await.or_call_error()?;
        }
        Ok(())
    }

    pub(crate) async fn all_roles(&self) -> Result<Vec<ListedRole>, CallError> {
        let request = || self.iam.list_roles().max_items(1000);
        let name = |role: &Role| role.role_name.clone();
        let roles =
            listing!(("iam", "ListRoles"), request(), set_marker, |it| (Some(it.roles), it.marker), name).await?;

        let listed = |role: Role| {
            Ok(ListedRole {
                trust: decode(role.assume_role_policy_document().unwrap_or_default(), "ListRoles")?,
                description: role.description.unwrap_or_default(),
                name: role.role_name,
            })
        };
        roles.into_iter().map(listed).collect()
    }

    pub(crate) async fn instance_profiles(&self, role: &str) -> Result<Vec<String>, CallError> {
        let request = || self.iam.list_instance_profiles_for_role().role_name(role);
        let name = |it: &InstanceProfile| it.instance_profile_name.clone();
        let profiles = listing!(
            ("iam", "ListInstanceProfilesForRole"),
            request(),
            set_marker,
            |it| (Some(it.instance_profiles), it.marker),
            name
        );
        Ok(if_found(profiles.await)?.iter().flatten().map(name).collect())
    }

    pub(crate) async fn role_in_profile(&self, name: &str) -> Answer<RoleArn> {
        let reply = if_found(self.iam.get_instance_profile().instance_profile_name(name).send().await.or_call_error())?;
        let profile =
            reply.map(|it| it.instance_profile.ok_or_else(|| missing("iam", "GetInstanceProfile", "a profile")));
        Ok(profile.transpose()?.and_then(|it| it.roles.first()?.arn.parse().ok()))
    }

    pub(crate) async fn all_oidc_providers(&self) -> Result<Vec<String>, CallError> {
        let reply = self.iam.list_open_id_connect_providers().send().await.or_call_error()?;
        let arns = reply.open_id_connect_provider_list.and_then(|all| all.into_iter().map(|it| it.arn).collect());
        arns.ok_or_else(|| missing("iam", "ListOpenIDConnectProviders", "the providers' ARNs"))
    }

    pub(crate) async fn delete_oidc_provider(&self, arn: &str) -> Done {
        self.iam
            .delete_open_id_connect_provider()
            .open_id_connect_provider_arn(arn)
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn delete_role(&self, role: &str) -> Done {
        self.iam.delete_role().role_name(role).send().await.or_call_error().map(drop)
    }

    pub(crate) async fn detach_policy(&self, role: &str, policy: &PolicyArn) -> Done {
        self.iam
            .detach_role_policy()
            .role_name(role)
            .policy_arn(policy.to_string())
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn set_trust(&self, role: &str, trust: &Value) -> Done {
        self.iam
            .update_assume_role_policy()
            .role_name(role)
            .policy_document(trust.to_string())
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn set_boundary(&self, role: &str, boundary: Option<&PolicyArn>) -> Done {
        let Some(boundary) = boundary else {
            return self.iam.delete_role_permissions_boundary().role_name(role).send().await.or_call_error().map(drop);
        };
        let request =
            self.iam.put_role_permissions_boundary().role_name(role).permissions_boundary(boundary.to_string());
        request.send().await.or_call_error().map(drop)
    }

    pub(crate) async fn attach_policy(&self, role: &str, policy: &PolicyArn) -> Done {
        self.iam
            .attach_role_policy()
            .role_name(role)
            .policy_arn(policy.to_string())
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn set_inline_policy(&self, role: &str, name: &str, document: Option<&Value>) -> Done {
        let Some(document) = document else {
            return self
                .iam
                .delete_role_policy()
                .role_name(role)
                .policy_name(name)
                .send()
                .await
                .or_call_error()
                .map(drop);
        };
        let request =
            self.iam.put_role_policy().role_name(role).policy_name(name).policy_document(document.to_string());
        request.send().await.or_call_error().map(drop)
    }
}

/// IAM returns documents percent-encoded, and the SDK passes them on as they are. Some emulators do not encode.
fn decode(document: &str, operation: &'static str) -> Result<Value, CallError> {
    serde_json::from_str(document)
        .or_else(|_| serde_json::from_str(&percent_encoding::percent_decode_str(document).decode_utf8_lossy()))
        .map_err(|_| missing("iam", operation, "a policy document in JSON"))
}

fn iam_tags(tags: &TextMap) -> Option<Vec<Tag>> {
    // Building fails only without a key or a value.
    Some(tags.iter().filter_map(|(key, value)| Tag::builder().key(key).value(value).build().ok()).collect())
}

fn text_map(tags: &[Tag]) -> TextMap {
    tags.iter().map(|tag| (tag.key.clone(), tag.value.clone())).collect()
}
