//! Carries out one step.

use fitout_model::{TextMap, call::CallError, desired::DesiredAccount, step::Step};

use crate::{Aws, Kubernetes, removals};

/// Returns the id of the update that the step started, if it started one. `token` makes a repeat harmless.
pub async fn perform(
    step: &Step,
    token: &str,
    aws: &Aws,
    kubernetes: &Kubernetes<'_>,
) -> Result<Option<String>, CallError> {
    match step {
        Step::CreateCluster(cluster) => aws.create_cluster(cluster, token).await,
        Step::CreateAccessEntry(entry) => aws.create_access_entry(entry, token).await,
        Step::UpdateAccessEntry { entry, .. } => aws.update_access_entry(entry, token).await,
        Step::DisassociateAccessPolicy { principal, policy } => aws.disassociate_access_policy(principal, policy).await,
        Step::AssociateAccessPolicy { principal, policy, .. } => aws.associate_access_policy(principal, policy).await,
        Step::CreateOidcProvider { issuer, tags } => aws.create_oidc_provider(issuer, tags).await,
        Step::AddOidcAudience { provider } => aws.add_oidc_audience(provider).await,
        Step::CreateRole { arn, trust, boundary, tags, .. } => {
            aws.create_role(arn, trust, boundary.as_ref(), tags).await
        }
        Step::TagRole { role, retag } => aws.tag_role(role, retag).await,
        Step::SetTrust { role, trust, .. } => aws.set_trust(role, trust).await,
        Step::SetBoundary { role, boundary, .. } => aws.set_boundary(role, boundary.as_ref()).await,
        Step::AttachPolicy { role, policy } => aws.attach_policy(role, policy).await,
        Step::DetachPolicy { role, policy } => aws.detach_policy(role, policy).await,
        Step::SetInlinePolicy { role, name, document, .. } => {
            aws.set_inline_policy(role, name, document.as_ref()).await
        }
        Step::CreateAssociation(wanted) => aws.create_association(wanted, token).await,
        Step::UpdateAssociation { id, wanted, clears, .. } => aws.update_association(id, wanted, clears, token).await,
        Step::CreateNamespace(name) => kubernetes.create_namespace(name).await,
        Step::ReleaseServiceAccount(account) => {
            let bare = DesiredAccount { account: account.clone(), labels: TextMap::new(), annotations: TextMap::new() };
            kubernetes.apply_service_account(&bare).await
        }
        Step::ApplyServiceAccount { wanted, .. } => kubernetes.apply_service_account(wanted).await,
        Step::CreateAddon(creation) => aws.create_addon(creation, token).await,
        Step::UpdateAddon(update) => return aws.update_addon(update, token).await.map(Some),
        Step::ForgetAddon(name) => aws.delete_addon(name, true).await,
        Step::TagEksResource { arn, retag } => aws.tag_eks_resource(arn, retag).await,
        Step::ApplyEniConfig { config, labels, .. } => kubernetes.apply_eni_config(config, labels).await,
        Step::CreateFargateProfile(profile) => aws.create_fargate_profile(profile, token).await,
        Step::ImportKey { key, tags } => aws.import_key(key, tags).await,
        Step::CreateSshGroup { group, tags } => aws.create_ssh_group(group, tags).await,
        Step::OpenSsh { group_id, sources } => aws.open_ssh(group_id, sources).await,
        Step::WriteTemplate { name, description, data, tags, is_new } => {
            aws.write_template(name, description, data, is_new.then_some(tags), token).await
        }
        Step::CreateNodeGroup { group, template } => aws.create_node_group(group, template, token).await,
        Step::UpdateNodeGroup(update) => return aws.update_node_group(update, token).await.map(Some),
        Step::RollNodeGroup(roll) => return aws.roll_node_group(roll, token).await.map(Some),
        Step::Delete(removal) => removals::delete(removal, aws, kubernetes).await,
    }
    .map(|()| None)
}
