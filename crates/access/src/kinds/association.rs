//! Pod Identity associations.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::association::{AssociationReads, AssociationRemoval, AssociationStep, DesiredAssociation, LiveAssociation},
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut AssociationReads) -> Result<usize, CallError> {
    let Asker { aws, cluster, .. } = asker;
    answer_each! { asker, reads,
        by_account: async |account| if cluster.exists() { aws.association(account).await } else { Ok(None) },
        all: async |()| Ok(Some(aws.associations(None).await?.into_iter().map(|(account, _)| account).collect())),
    }
}

impl Driver for DesiredAssociation {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveAssociation> {
        aws.association(&self.account).await
    }
}

impl Driver for AssociationRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Result<bool, CallError> {
        Ok(aws.association_by_id(&self.id).await?.is_some())
    }
}

impl Perform for AssociationStep {
    async fn perform(&self, token: &str, aws: &Aws, _: &Cluster) -> Answer<String> {
        match self {
            Self::CreateAssociation(wanted) => aws.create_association(wanted, token).await?,
            Self::UpdateAssociation(update) => aws.update_association(update, token).await?,
            Self::Tag { arn, retag } => aws.tag_eks_resource(arn, retag).await?,
            Self::DeleteAssociation { id } => aws.delete_association(id).await?,
        }
        Ok(None)
    }
}
