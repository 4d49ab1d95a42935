//! Pod Identity associations and access entries.

use aws_sdk_eks::types::{self, AccessScopeType, AssociatedAccessPolicy, PodIdentityAssociationSummary};
use fitout_model::{
    base::{arn::RoleArn, call::CallError, names::ObjectName},
    engine::questions::Answer,
    kinds::{
        access_entry::{AccessEntry, AccessPolicy, AccessScope, DesiredAccessEntry, LiveAccessEntry},
        association::{AssociationUpdate, DesiredAssociation, LiveAssociation},
    },
};

use super::{described, promised, role, sorted, unsorted};
use crate::{
    clients::paging::listing,
    environment::Aws,
    error::{OrCallError, still_there},
};

impl Aws {
    pub async fn association(&self, account: &ObjectName) -> Answer<LiveAssociation> {
        let Some((_, id)) = self.associations(Some(account)).await?.pop() else { return Ok(None) };
        Ok(self.association_by_id(&id).await?.map(|(_, association)| association))
    }

    /// The service account and id of each, or of the one for `account`.
    pub(crate) async fn associations(
        &self,
        account: Option<&ObjectName>,
    ) -> Result<Vec<(ObjectName, String)>, CallError> {
        const READ: &str = "ListPodIdentityAssociations";
        let (namespace, name) = account.map(|it| (it.namespace.clone(), it.name.clone())).unzip();
        let request = self.eks.list_pod_identity_associations().cluster_name(&self.cluster);
        let request = request.set_namespace(namespace).set_service_account(name);
        let id = |it: &PodIdentityAssociationSummary| it.association_id().unwrap_or_default().to_owned();
        let all = listing!(("eks", READ), request.clone(), set_next_token, |it| (it.associations, it.next_token), id);
        let read = |it: &PodIdentityAssociationSummary| {
            Some((ObjectName::new(it.namespace()?, it.service_account()?), it.association_id.clone()?))
        };
        promised(READ, "each association's id and service account", all.await?.iter().map(read).collect())
    }

    /// With the name of its service account.
    pub(crate) async fn association_by_id(&self, id: &str) -> Answer<(String, LiveAssociation)> {
        const READ: &str = "DescribePodIdentityAssociation";
        let request = self.eks.describe_pod_identity_association().cluster_name(&self.cluster).association_id(id);
        let Some(live) = described(READ, request.send().await.or_call_error(), |reply| reply.association)? else {
            return Ok(None);
        };

        let association = LiveAssociation {
            id: id.into(),
            arn: live.association_arn().unwrap_or_default().into(),
            owner: live.owner_arn.clone(),
            role: promised(READ, "a role", role(READ, live.role_arn())?)?,
            target_role: role(READ, live.target_role_arn())?,
            disable_session_tags: live.disable_session_tags().unwrap_or(false),
            policy: live.policy.clone().filter(|policy| !policy.is_empty()),
            tags: sorted(live.tags()),
        };
        Ok(Some((promised(READ, "a service account", live.service_account)?, association)))
    }

    pub(crate) async fn create_association(&self, wanted: &DesiredAssociation, token: &str) -> Result<(), CallError> {
        let request =
            self.eks.create_pod_identity_association().cluster_name(&self.cluster).client_request_token(token);
        request
            .namespace(&wanted.account.namespace)
            .service_account(&wanted.account.name)
            .role_arn(wanted.role.to_string())
            .set_target_role_arn(wanted.target_role.as_ref().map(RoleArn::to_string))
            .set_disable_session_tags(wanted.disable_session_tags)
            .set_policy(wanted.policy.clone())
            .set_tags(unsorted(&wanted.tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn update_association(
        &self,
        AssociationUpdate { id, wanted, clears, .. }: &AssociationUpdate,
        token: &str,
    ) -> Result<(), CallError> {
        let request =
            self.eks.update_pod_identity_association().cluster_name(&self.cluster).client_request_token(token);
        let cleared = |field: &str| clears.iter().any(|name| name == field).then(String::new);
        request
            .association_id(id)
            .role_arn(wanted.role.to_string())
            .set_target_role_arn(wanted.target_role.as_ref().map(RoleArn::to_string).or(cleared("targetRoleArn")))
            .set_disable_session_tags(wanted.disable_session_tags)
            .set_policy(wanted.policy.clone().or(cleared("policy")))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn delete_association(&self, id: &str) -> Result<(), CallError> {
        self.eks
            .delete_pod_identity_association()
            .cluster_name(&self.cluster)
            .association_id(id)
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn all_access_entries(&self) -> Result<Vec<String>, CallError> {
        let request = || self.eks.list_access_entries().cluster_name(&self.cluster);
        listing!(
            ("eks", "ListAccessEntries"),
            request(),
            set_next_token,
            |it| (it.access_entries, it.next_token),
            String::clone
        )
        .await
    }

    pub(crate) async fn delete_access_entry(&self, principal: &str) -> Result<(), CallError> {
        self.eks
            .delete_access_entry()
            .cluster_name(&self.cluster)
            .principal_arn(principal)
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn disassociate_access_policy(&self, principal: &str, policy: &str) -> Result<(), CallError> {
        let request = self.eks.disassociate_access_policy().cluster_name(&self.cluster).principal_arn(principal);
        request.policy_arn(policy).send().await.or_call_error().map(drop)
    }

    pub async fn access_entry(&self, principal: &str) -> Answer<LiveAccessEntry> {
        let request = self.eks.describe_access_entry().cluster_name(&self.cluster).principal_arn(principal);
        let Some(entry) =
            described("DescribeAccessEntry", request.send().await.or_call_error(), |reply| reply.access_entry)?
        else {
            return Ok(None);
        };
        let request = self.eks.list_associated_access_policies().cluster_name(&self.cluster).principal_arn(principal);
        const LIST: &str = "ListAssociatedAccessPolicies";
        let arn = |it: &AssociatedAccessPolicy| it.policy_arn().unwrap_or_default().to_owned();
        let policies = listing!(
            ("eks", LIST),
            request.clone(),
            set_next_token,
            |it| (it.associated_access_policies, it.next_token),
            arn
        );
        let policies = still_there(policies.await)?;
        let policy = |live: AssociatedAccessPolicy| {
            let mut namespaces = live.access_scope?.namespaces.unwrap_or_default();
            namespaces.sort();
            let access_scope =
                if namespaces.is_empty() { AccessScope::Cluster } else { AccessScope::Namespace(namespaces) };
            Some(AccessPolicy { arn: live.policy_arn?, access_scope })
        };
        Ok(Some(LiveAccessEntry {
            arn: promised("DescribeAccessEntry", "an ARN", entry.access_entry_arn())?.into(),
            tags: sorted(entry.tags()),
            created_at: entry.created_at().map(|time| time.secs()),
            kind: entry.r#type.unwrap_or("STANDARD".into()),
            groups: entry.kubernetes_groups.unwrap_or_default(),
            username: entry.username,
            policies: promised(LIST, "each policy's ARN and scope", policies.into_iter().map(policy).collect())?,
        }))
    }

    pub(crate) async fn create_access_entry(
        &self,
        DesiredAccessEntry { entry, tags, .. }: &DesiredAccessEntry,
        token: &str,
    ) -> Result<(), CallError> {
        let request = self.eks.create_access_entry().cluster_name(&self.cluster).client_request_token(token);
        request
            .principal_arn(&entry.principal)
            .r#type(&entry.kind)
            .set_kubernetes_groups(Some(entry.kubernetes_groups.clone()).filter(|groups| !groups.is_empty()))
            .set_username(entry.kubernetes_username.clone())
            .set_tags(unsorted(tags))
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn update_access_entry(&self, entry: &AccessEntry, token: &str) -> Result<(), CallError> {
        let request = self
            .eks
            .update_access_entry()
            .cluster_name(&self.cluster)
            .principal_arn(&entry.principal)
            .client_request_token(token);
        request
            .set_kubernetes_groups(Some(entry.kubernetes_groups.clone()))
            .set_username(entry.kubernetes_username.clone())
            .send()
            .await
            .or_call_error()
            .map(drop)
    }

    pub(crate) async fn associate_access_policy(
        &self,
        principal: &str,
        policy: &AccessPolicy,
    ) -> Result<(), CallError> {
        let scope = match &policy.access_scope {
            AccessScope::Cluster => types::AccessScope::builder().r#type(AccessScopeType::Cluster),
            AccessScope::Namespace(names) => {
                types::AccessScope::builder().r#type(AccessScopeType::Namespace).set_namespaces(Some(names.clone()))
            }
        };
        let request = self.eks.associate_access_policy().cluster_name(&self.cluster).principal_arn(principal);
        request.policy_arn(&policy.arn).access_scope(scope.build()).send().await.or_call_error().map(drop)
    }
}
