//! Looking at, and deleting, each kind of thing that can be removed.

use fitout_model::{call::CallError, decide::Remains, live::Status, observed::Answer, removal::Removal};

use crate::{Aws, Kubernetes};

pub async fn remains(removal: &Removal, aws: &Aws, kubernetes: &Kubernetes<'_>) -> Answer<Remains> {
    Ok(match removal {
        Removal::Cluster => aws.cluster().await?.map(|it| Remains::InEks {
            status: Status::from_name(&it.status),
            issues: it.issues,
            tags: it.tags,
        }),
        Removal::Addon { name, .. } => {
            aws.addon(name).await?.map(|it| Remains::InEks { status: it.status, issues: it.issues, tags: it.tags })
        }
        Removal::NodeGroup(name) => {
            aws.node_group(name).await?.map(|it| Remains::InEks { status: it.status, issues: it.issues, tags: it.tags })
        }
        Removal::FargateProfile(name) => aws.fargate_profile(name).await?.map(|it| Remains::InEks {
            status: it.status,
            issues: it.issues,
            tags: it.tags,
        }),
        Removal::Association { id } => aws.association_by_id(id).await?.map(|_| Remains::Identified),
        Removal::AccessEntry(principal) => aws.access_entry(principal).await?.map(|it| Remains::Named(it.tags)),
        Removal::Object(kind, name) => kubernetes.object(*kind, name).await?.map(Remains::Object),
        Removal::Ec2 { kind, id } => {
            aws.tagged_in_ec2(*kind).await?.iter().find(|it| it.id == *id).map(|_| Remains::Identified)
        }
        Removal::Role(name) => {
            let (live, profiles) = futures::try_join!(aws.role(name), aws.instance_profiles(name))?;
            live.map(|live| Remains::Role { live, instance_profiles: profiles.unwrap_or_default() })
        }
        Removal::OidcProvider(arn) => aws.oidc_provider(arn).await?.map(|it| Remains::Named(it.tags)),
    })
}

pub(crate) async fn delete(removal: &Removal, aws: &Aws, kubernetes: &Kubernetes<'_>) -> Result<(), CallError> {
    match removal {
        Removal::Addon { name, preserve } => aws.delete_addon(name, *preserve).await,
        Removal::NodeGroup(name) => aws.delete_node_group(name).await,
        Removal::FargateProfile(name) => aws.delete_fargate_profile(name).await,
        Removal::Association { id } => aws.delete_association(id).await,
        Removal::AccessEntry(principal) => aws.delete_access_entry(principal).await,
        Removal::Object(kind, name) => kubernetes.delete(*kind, name).await,
        Removal::Ec2 { kind, id } => aws.delete_in_ec2(*kind, id).await,
        Removal::Cluster => aws.delete_cluster().await,
        Removal::Role(name) => aws.delete_role(name).await,
        Removal::OidcProvider(arn) => aws.delete_oidc_provider(arn).await,
    }
}
