//! Add-ons.

use std::collections::BTreeMap;

use fitout_model::{
    base::{call::CallError, cluster::Cluster, names::ObjectName, status::Status},
    engine::{
        decision::{Remains, Situation},
        questions::Answer,
    },
    kinds::addon::{AddonHop, AddonReads, AddonRemoval, AddonStep, AddonView, DesiredAddon},
};

use crate::{
    clients::eks::describe_each,
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut AddonReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        catalogues: async |(name, kubernetes)| asker.aws.catalogue(name, kubernetes).await,
        details: async |(name, version)| asker.aws.addon_details(name, version).await,
    }
}

async fn observe(aws: &Aws, name: &str, situation: &Situation<'_>) -> Result<AddonView, CallError> {
    // The update is read first, so that the add-on is never older than its verdict.
    let update = match &situation.progress.update_id {
        Some(id) => aws.addon_update(name, id).await?,
        None => None,
    };
    Ok(AddonView { live: aws.addon(name).await?, update, leftovers: BTreeMap::new() })
}

/// Those of `names` that are not ACTIVE, each in words.
pub(super) async fn unhealthy(aws: &Aws, names: &[String]) -> Result<Vec<String>, CallError> {
    let statuses = describe_each(names.to_vec(), async |name| aws.addon_status(name).await).await?;
    Ok(statuses
        .iter()
        .filter(|(_, it)| **it != Status::Active)
        .map(|(name, it)| format!("{name} is {}", it.name()))
        .collect())
}

impl Driver for AddonHop {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<AddonView, CallError> {
        observe(aws, &self.name, situation).await
    }
}

impl Driver for DesiredAddon {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<AddonView, CallError> {
        let AddonView { live, update, .. } = observe(aws, &self.name, situation).await?;
        let mut leftovers = BTreeMap::new();
        let is_not_its_own = |name: &&String| live.as_ref().is_none_or(|live| !live.associations.contains_key(*name));
        let accounts = self.associations.on_create().into_iter().chain([&self.dropped_associations]);
        for name in accounts.flat_map(BTreeMap::keys).filter(is_not_its_own) {
            let association = aws.association(&ObjectName::new(&self.namespace, name)).await?;
            // An update may have given the add-on this one since the add-on was read.
            let association =
                association.filter(|it| live.as_ref().is_none_or(|live| it.owner.as_ref() != Some(&live.arn)));
            leftovers.extend(association.map(|association| (name.clone(), association)));
        }
        Ok(AddonView { live, update, leftovers })
    }
}

impl Driver for AddonRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<Remains> {
        Ok(aws.addon(&self.name).await?.map(|it| Remains { status: it.status, issues: it.issues, tags: it.tags }))
    }
}

impl Perform for AddonStep {
    async fn perform(&self, token: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateAddon(creation) => aws.create_addon(creation, token).await?,
            Self::UpdateAddon(update) => return aws.update_addon(update, token).await.map(Some),
            Self::ForgetAddon(name) => aws.delete_addon(name, true).await?,
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::UpdateAssociation(update) => aws.update_association(update, token).await?,
            Self::DeleteAssociation { id } => aws.delete_association(id).await?,
            Self::DeleteAddon { name, preserve } => aws.delete_addon(name, *preserve).await?,
        }
        Ok(None)
    }
}
