//! Helm releases.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use fitout_model::{
    base::{
        call::CallError,
        cluster::Cluster,
        member_role::MemberRole,
        names::ObjectName,
        secret::Secrets,
        text::{TextMap, shorten},
    },
    engine::{decision::Situation, questions::Answer},
    kinds::{
        manifest::{ObjectRef, release_of},
        release::{
            DesiredRelease, Purpose, ReleaseReads, ReleaseRecord, ReleaseRemains, ReleaseRemoval, ReleaseStep,
            ReleaseView, Source, references_in, with_resolved,
        },
    },
};
use futures::future::try_join_all;
use serde_json::json;

use crate::{
    clients::kubernetes::Kubernetes,
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
    error::if_found,
};

const SORT: &str = "release";
/// Nearly every chart has one of these, and a plan may read them.
const MARKED: [(&str, &str); 2] =
    [("apps/v1", "DaemonSet Deployment StatefulSet"), ("v1", "ConfigMap Service ServiceAccount")];

pub(super) async fn answer(asker: Asker<'_>, reads: &mut ReleaseReads) -> Result<usize, CallError> {
    let kubernetes = asker.aws.kubernetes(asker.cluster);
    answer_each! { asker, reads,
        records: async |()| records(&kubernetes).await.map(Some),
        in_namespace: async |namespace| releases_in(&kubernetes, namespace).await.map(Some),
        digests: async |chart| asker.aws.chart_digest(chart).await,
        helm: async |()| kubernetes.helm_version().await,
        load_balancers: async |()| kubernetes.load_balancers().await.map(Some),
    }
}

async fn records(kubernetes: &Kubernetes<'_>) -> Result<BTreeMap<ObjectName, ReleaseRecord>, CallError> {
    let all = kubernetes.records::<ReleaseRecord>(SORT).await?;
    Ok(all.into_values().map(|it| (it.release.clone(), it)).collect())
}

fn record_name(release: &ObjectName) -> (String, String) {
    let key = format!("{}.{}", release.namespace, release.name);
    (format!("fitout-release.{key}"), key)
}

async fn releases_in(kubernetes: &Kubernetes<'_>, namespace: &str) -> Result<BTreeSet<ObjectName>, CallError> {
    let kinds =
        MARKED.iter().flat_map(|(version, all)| all.split(' ').map(|it| ObjectRef::new(version, it, namespace, "")));
    let lists =
        try_join_all(kinds.map(async |kind| kubernetes.all_of(&kind, "app.kubernetes.io/managed-by=Helm").await));
    Ok(lists.await?.iter().flatten().filter_map(release_of).collect())
}

impl Driver for DesiredRelease {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Result<ReleaseView, CallError> {
        let (kubernetes, release) = (aws.kubernetes(situation.cluster), &self.release);
        let (mut records, newest) = futures::try_join!(records(&kubernetes), kubernetes.newest_revision(release))?;
        let mut view = ReleaseView { record: records.remove(release), newest, ..ReleaseView::default() };
        let workloads = view.record.iter().flat_map(|it| &it.workloads).map(|it| kubernetes.manifest(&it.object));
        view.workloads = try_join_all(workloads).await?;
        view.lacks_namespace = view.newest.is_none() && kubernetes.namespace(&release.namespace).await?.is_none();
        if self.awaits_its_record(view.record.as_ref(), view.newest.as_ref()) {
            view.deployed = Some(kubernetes.objects_of(release).await?);
        } else if self.standing.purpose == Purpose::LoadBalancers
            && !view.workloads.is_empty()
            && view.health_issue().is_none()
        {
            view.webhook_failure = kubernetes.webhook_failure().await?;
        }
        Ok(view)
    }
}

impl Driver for ReleaseRemoval {
    async fn observe(
        &self,
        aws: &Aws,
        _: &Clients<'_>,
        situation: &Situation<'_>,
    ) -> Result<ReleaseRemains, CallError> {
        let kubernetes = aws.kubernetes(situation.cluster);
        let (records, newest) = futures::try_join!(records(&kubernetes), kubernetes.newest_revision(&self.release))?;
        let mut remains =
            ReleaseRemains { is_on_record: records.contains_key(&self.release), newest, ..Default::default() };
        if self.uninstalls && remains.newest.is_some() {
            remains.contents =
                try_join_all(self.holdings.iter().map(|it| kubernetes.contents(it, false))).await?.concat();
            if self.waits_for_load_balancers {
                remains.load_balancers = kubernetes.load_balancers().await?;
            }
        }
        Ok(remains)
    }
}

/// `charts` may read secrets. What it looks up lives only as long as this call.
async fn run_helm(
    kubernetes: &Kubernetes<'_>,
    charts: &Aws,
    desired: &DesiredRelease,
    installs: bool,
) -> Result<(), CallError> {
    let (mut resolved, mut secrets) = (TextMap::new(), Secrets::default());
    for (written, reference) in references_in(&desired.values).unwrap_or_default() {
        let value = charts.resolve(&reference, kubernetes.cluster).await?;
        [value.clone(), STANDARD.encode(&value)].iter().for_each(|it| secrets.add(it));
        resolved.insert(written, value);
    }
    let files = match desired.chart.source {
        Source::Local(_) => desired.files.clone(),
        _ => charts.chart(&desired.chart, &desired.inputs.chart_digest).await?,
    };
    let outcome = kubernetes.run_helm(desired, installs, &files, &with_resolved(&desired.values, &resolved)).await;
    outcome.map_err(|error| CallError { message: shorten(&secrets.mask(&error.message), 1000), ..error })
}

impl Perform for ReleaseStep {
    fn helper_role(&self) -> Option<MemberRole> {
        matches!(self, Self::RunHelm { .. }).then_some(MemberRole::Charts)
    }

    async fn perform(&self, token: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        self.perform_with(token, aws, aws, cluster).await
    }

    async fn perform_with(&self, _: &str, aws: &Aws, charts: &Aws, cluster: &Cluster) -> Answer<String> {
        let kubernetes = aws.kubernetes(cluster);
        match self {
            Self::CreateNamespace(name) => kubernetes.create_namespace(name).await?,
            Self::Record(record) => {
                let (name, key) = record_name(&record.release);
                kubernetes.write_record((SORT, &name), &key, Some(json!(record))).await?
            }
            Self::DropRevision(release, revision) => kubernetes.drop_revision(release, *revision).await?,
            Self::RunHelm { desired, installs, .. } => run_helm(&kubernetes, charts, desired, *installs).await?,
            Self::Uninstall(release) => kubernetes.uninstall(release).await?,
            Self::Forget(release) => {
                let map = ObjectRef::new("v1", "ConfigMap", "kube-system", &record_name(release).0);
                if_found(kubernetes.delete_manifest(&map).await).map(drop)?
            }
        }
        Ok(None)
    }
}
