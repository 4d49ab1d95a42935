//! Carries out one step.

use fitout_model::{call::CallError, step::Step};

use crate::{Aws, Kubernetes};

/// Returns the id of the update that the step started, if it started one. `token` makes a repeat harmless.
pub async fn perform(
    step: &Step,
    token: &str,
    aws: &Aws,
    kubernetes: &Kubernetes<'_>,
) -> Result<Option<String>, CallError> {
    match step {
        Step::CreateAccessEntry(entry) => aws.create_access_entry(entry, token).await,
        Step::AssociateAccessPolicy(entry) => aws.associate_access_policy(entry).await,
        Step::CreateOidcProvider { issuer, tags } => aws.create_oidc_provider(issuer, tags).await,
        Step::AddOidcAudience { provider } => aws.add_oidc_audience(provider).await,
        Step::CreateRole { arn, trust, boundary, tags, .. } => {
            aws.create_role(arn, trust, boundary.as_ref(), tags).await
        }
        Step::TagRole { role, tags } => aws.tag_role(role, tags).await,
        Step::SetTrust { role, trust, .. } => aws.set_trust(role, trust).await,
        Step::SetBoundary { role, boundary } => aws.set_boundary(role, boundary).await,
        Step::AttachPolicy { role, policy } => aws.attach_policy(role, policy).await,
        Step::PutInlinePolicy { role, name, document } => aws.put_inline_policy(role, name, document).await,
        Step::CreateAssociation(wanted) => aws.create_association(wanted, token).await,
        Step::UpdateAssociation { id, wanted } => aws.update_association(id, wanted, token).await,
        Step::CreateNamespace(name) => kubernetes.create_namespace(name).await,
        Step::ApplyServiceAccount(wanted) => kubernetes.apply_service_account(wanted).await,
        Step::CreateAddon(creation) => aws.create_addon(creation, token).await,
        Step::UpdateAddon(update) => return aws.update_addon(update, token).await.map(Some),
        Step::ForgetAddon(name) => aws.forget_addon(name).await,
        Step::TagEksResource { arn, tags } => aws.tag_eks_resource(arn, tags).await,
        Step::CreateTemplate(template) => aws.write_template(template, true, token).await,
        Step::CreateTemplateVersion(template) => aws.write_template(template, false, token).await,
        Step::CreateNodeGroup { group, template } => aws.create_node_group(group, template, token).await,
    }
    .map(|()| None)
}
