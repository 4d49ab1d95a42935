//! The file's Kubernetes objects.

use fitout_model::{
    base::{call::CallError, cluster::Cluster, member_role::MemberRole},
    engine::{decision::Situation, questions::Answer},
    kinds::manifest::{
        DesiredManifest, ManifestReads, ManifestRemains, ManifestRemoval, ManifestStep, ManifestView, ObjectRef,
        PoolRemains, Rank,
    },
};
use serde_json::json;

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

/// The sort and the name of the ConfigMap that lists them.
const RECORD: (&str, &str) = ("objects", "fitout-objects");

pub(super) async fn answer(asker: Asker<'_>, reads: &mut ManifestReads) -> Result<usize, CallError> {
    let kubernetes = asker.aws.kubernetes(asker.cluster);
    answer_each! { asker, reads,
        kinds: async |object| kubernetes.api_kind(object).await,
        objects: async |object| kubernetes.manifest(object).await,
        record: async |()| kubernetes.records(RECORD.0).await.map(Some),
        contents: async |holder| kubernetes.contents(holder, true).await.map(Some),
    }
}

impl Driver for DesiredManifest {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<ManifestView, CallError> {
        let kubernetes = aws.kubernetes(situation.cluster);
        let Some(kind) = kubernetes.api_kind(&self.object).await? else {
            return Ok(ManifestView { lacks_definition: true, ..ManifestView::default() });
        };
        let (live, namespace) =
            (kubernetes.manifest(&self.object).await?, self.object.in_scope(kind.is_namespaced).namespace);
        let lacks_namespace = live.is_none() && kind.is_namespaced && kubernetes.namespace(&namespace).await?.is_none();
        Ok(ManifestView { live, lacks_namespace, lacks_definition: false })
    }
}

impl Driver for ManifestRemoval {
    async fn observe(
        &self,
        aws: &Aws,
        clients: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<ManifestRemains, CallError> {
        let kubernetes = aws.kubernetes(situation.cluster);
        let mut remains =
            ManifestRemains { live: kubernetes.manifest(&self.object).await?, ..ManifestRemains::default() };
        if self.looks_inside() && remains.live.is_some() {
            remains.contents = kubernetes.contents(&self.object, false).await?;
        }
        if self.object.rank() == Rank::NodePool {
            let selector = format!("karpenter.sh/nodepool={}", self.object.name);
            let claims =
                kubernetes.all_of(&ObjectRef::new(&self.object.api_version, "NodeClaim", "", ""), &selector).await?;
            remains.pool = PoolRemains {
                claims: claims.iter().map(|it| ObjectRef::of(it).name).collect(),
                instances: clients
                    .acting_as(MemberRole::Charts)
                    .await?
                    .instances()
                    .await?
                    .of_pool(&self.object.name)
                    .to_vec(),
                nodes: kubernetes.occupancy(&selector).await?,
            };
        }
        Ok(remains)
    }
}

impl Perform for ManifestStep {
    async fn perform(&self, _: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        let kubernetes = aws.kubernetes(cluster);
        match self {
            Self::CreateNamespace(name) => kubernetes.create_namespace(name).await?,
            Self::Record(object) => kubernetes.write_record(RECORD, &object.key(), Some(json!(object))).await?,
            Self::ApplyObject { object, body, force, .. } => kubernetes.apply_manifest(object, body, *force).await?,
            Self::ReleaseObject(object) => {
                let bare =
                    json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}});
                kubernetes.apply_manifest(object, &bare, false).await?
            }
            Self::DeleteObject(object) => kubernetes.delete_manifest(object).await?,
            Self::Forget(key) => kubernetes.write_record(RECORD, key, None).await?,
        }
        Ok(None)
    }
}
