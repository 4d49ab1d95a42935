//! Kubernetes objects.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::object::{DesiredObject, LiveObject, ObjectReads, ObjectRemoval, ObjectStep, ObjectView},
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
    error::if_found,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut ObjectReads) -> Result<usize, CallError> {
    let kubernetes = asker.aws.kubernetes(asker.cluster);
    answer_each! { asker, reads,
        all: async |kind| kubernetes.all_objects(*kind).await,
        pods: async |()| kubernetes.pod_credentials().await.map(Some),
        by_id: async |id| kubernetes.object(id).await,
        namespaces: async |name| kubernetes.namespace(name).await,
        deployments: async |name| kubernetes.deployment(name).await,
        daemon_sets: async |()| if_found(kubernetes.daemon_sets().await),
        applications: async |name| if_found(kubernetes.applications(name).await),
        unmanaged_kubelets: async |()| kubernetes.unmanaged_kubelets().await.map(Some),
    }
}

impl Driver for DesiredObject {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<ObjectView, CallError> {
        let (kubernetes, namespace) = (aws.kubernetes(situation.cluster), &self.id.name.namespace);
        let live = kubernetes.object(&self.id).await?;
        let lacks_namespace =
            live.is_none() && !namespace.is_empty() && kubernetes.namespace(namespace).await?.is_none();
        Ok(ObjectView { live, lacks_namespace })
    }
}

impl Driver for ObjectRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Answer<LiveObject> {
        aws.kubernetes(situation.cluster).object(&self.0).await
    }
}

impl Perform for ObjectStep {
    async fn perform(&self, _: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        let kubernetes = aws.kubernetes(cluster);
        match self {
            Self::CreateNamespace(name) => kubernetes.create_namespace(name).await?,
            Self::ApplyObject { object, .. } => kubernetes.apply(object).await?,
            Self::ReleaseObject(id) => kubernetes.apply(&DesiredObject::bare(id.clone())).await?,
            Self::DeleteObject(id) => kubernetes.delete(id).await?,
        }
        Ok(None)
    }
}
