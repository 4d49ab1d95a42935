//! The task of each of the file's releases.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::record::{Inputs, Standing};
use crate::{
    base::{
        call::CallError,
        change::Change,
        code::Code,
        configuration::leaves,
        names::{ObjectName, digest},
        problem::Problem,
    },
    engine::{
        draft::Draft,
        options::Versions,
        questions::{Questions, Seen, reads},
        stage::Stage,
    },
    kinds::{
        manifest::{Manifests, ObjectRef, Occupant},
        release::{
            Release,
            chart::{Chart, LocalCharts, Source, UNFETCHED},
            decide::{DesiredRelease, ReleaseView},
            record::ReleaseRecord,
        },
    },
};

reads! {
    pub struct ReleaseReads {
        pub records: Questions<(), BTreeMap<ObjectName, ReleaseRecord>>,
        /// The releases that have left their mark on some object of a namespace.
        pub in_namespace: Questions<String, BTreeSet<ObjectName>>,
        /// The SHA-256 of a chart's package.
        pub digests: Questions<Chart, String>,
        /// The version of the Helm that the run would use.
        pub helm: Questions<(), String>,
        /// The objects for which the AWS Load Balancer Controller keeps a load balancer.
        pub load_balancers: Questions<(), Vec<Occupant>>,
    }
}

#[derive(Clone, Copy)]
pub struct Releases<'a> {
    pub seen: &'a ReleaseReads,
    pub local_charts: &'a LocalCharts,
}

impl<'a> Releases<'a> {
    pub fn record_of(self, name: &ObjectName) -> Option<&'a ReleaseRecord> {
        self.seen.records.try_ask(()).present()?.get(name)
    }

    pub fn is_being_adopted(draft: &mut Draft, name: &ObjectName) -> bool {
        let names = [name.name.clone(), name.to_string()];
        draft.notes.adoptable.extend(names.clone());
        names.iter().any(|it| draft.options.adopts(it))
    }

    /// Whether someone else has installed a release of this name.
    pub fn is_foreign(self, draft: &mut Draft<'a>, release: &Release) -> bool {
        if self.record_of(&release.name).is_some() {
            return false;
        }
        let seen = self.seen.in_namespace.try_ask(&release.name.namespace);
        draft.needs_api_for(release.id(), seen.error(), None);
        seen.present().is_some_and(|all| all.contains(&release.name))
    }

    pub fn leave_foreign(draft: &mut Draft, release: &Release) {
        let name = &release.name;
        let why = format!("not changed, since someone else installed it; --adopt {} takes it over", name.name);
        draft.leaves(Code::ForeignDiffers, name, Change::between("installedBy", "someone else", "fitout"), why);
    }

    pub fn view(self, manifests: &Manifests<'a>, name: &ObjectName) -> (ReleaseView, Option<&'a CallError>) {
        let record = self.record_of(name);
        let seen: Vec<_> = record.iter().flat_map(|it| &it.workloads).map(|it| manifests.live(&it.object)).collect();
        let workloads = seen.iter().map(|it| it.present().cloned()).collect();
        let error = self.seen.records.try_ask(()).error().or(seen.iter().find_map(|it| it.error()));
        (ReleaseView { record: record.cloned(), workloads, ..ReleaseView::default() }, error)
    }

    /// `release` has all of its values. With `takes_over`, someone else has installed it.
    pub fn plan(
        self,
        draft: &mut Draft<'a>,
        manifests: &Manifests<'a>,
        release: &Release,
        takes_over: bool,
        has_nowhere_to_run: bool,
    ) {
        let (id, (mut view, error)) = (release.id(), self.view(manifests, &release.name));
        draft.needs_api_for(id.clone(), error, None);
        let in_its_namespace = ObjectRef { namespace: release.name.namespace.clone(), ..ObjectRef::default() };
        view.lacks_namespace = manifests.lacks_namespace(&in_its_namespace, error.is_some());
        let deployed = view.record.as_ref().and_then(|it| it.deployed.as_ref());
        let is_adopted = takes_over || view.record.as_ref().is_some_and(|it| it.standing.is_adopted);

        // An unchanged release asks nothing of its repository, and a repair restores the very package that it had.
        let known =
            deployed.filter(|it| it.chart == release.chart.source.to_string() && it.version == release.chart.version);
        let known = known.filter(|_| !matches!(release.chart.source, Source::Local(_)));
        let as_known = known.map(|it| self.desired(draft, release, &it.chart_digest, is_adopted));
        let is_final = |it: &DesiredRelease| {
            it.changes(&view).is_empty() || view.manager().is_some() || draft.options.versions == Versions::Hold
        };
        let mut desired = as_known.filter(is_final).unwrap_or_else(|| {
            let digest = self.digest_of(draft, release);
            self.desired(draft, release, &digest, is_adopted)
        });
        desired.has_nowhere_to_run = has_nowhere_to_run;

        if let Some(tool) = view.manager().filter(|_| !desired.changes(&view).is_empty()) {
            let why = format!("not changed, since {tool} manages its objects; change it there");
            let changes = desired.inputs.changes_from(deployed);
            draft.differs(Code::ManagedElsewhere, &id.name, changes, &why);
            draft.findings.notice(Code::ManagedElsewhere, &id.name, why);
        }
        let stage = if release.before_compute { Stage::WorkloadsBeforeNodes } else { Stage::Workloads };
        let task = draft.plan(id, stage, &desired, &view);
        task.interim.push(DesiredRelease::resumption());
        task.health_issue = view.health_issue().filter(|_| !task.initial.is_settled());
        if !task.diff.is_empty() {
            self.check_helm(draft, &release.name);
        }
    }

    fn desired(self, draft: &Draft, release: &Release, chart_digest: &str, is_adopted: bool) -> DesiredRelease {
        let Release { name, chart, values, purpose, before_compute, skips_crds, .. } = release.clone();
        let masked = draft.secrets.mask_value(&values);
        let hidden: Vec<&Value> =
            leaves(&values).into_iter().filter(|(at, it)| masked.pointer(at) != Some(it)).map(|(_, it)| it).collect();
        let salted = |value: Value, digits| digest(&[&draft.cluster.arn, &value.to_string()], digits);
        let source = chart.source.to_string();
        let inputs = Inputs {
            secrets: if hidden.is_empty() { String::new() } else { salted(json!(hidden), 4) },
            digest: salted(json!([source, chart.version, chart_digest, values]), 32),

            chart: source.clone(),
            version: chart.version.clone(),
            chart_digest: chart_digest.into(),
            values: masked,
        };
        let standing = Standing { purpose, depends_on: release.depends_on.clone(), before_compute, is_adopted };
        let files = self.local_charts.get(&source).cloned().unwrap_or_default();
        DesiredRelease { release: name, standing, inputs, chart, files, values, skips_crds, has_nowhere_to_run: false }
    }

    /// Empty if it cannot be had, for which the plan is refused.
    fn digest_of(self, draft: &mut Draft, Release { name, chart, path, .. }: &Release) -> String {
        let (message, fix) = match &chart.source {
            Source::Local(folder) => match self.local_charts.get(folder) {
                Some(files) => return format!("sha256:{}", digest(&[&json!(files).to_string()], 64)),
                None => (
                    format!("the chart {folder} was not sent with the run"),
                    "Start the run with the CLI, or push the chart to a repository.",
                ),
            },
            source => match self.seen.digests.try_ask(chart.clone()) {
                Seen::Present(digest) => return digest.clone(),
                Seen::Unknown(None) => return String::new(),
                Seen::Absent => (
                    format!("there is no version {} of {source}", chart.version),
                    "Correct `chart`, `repo` or `version`.",
                ),
                Seen::Unknown(Some(error)) => (
                    format!("{source} cannot be read: {}", error.message),
                    "Check the address, the route to it, and any `credentials`.",
                ),
            },
        };
        draft
            .findings
            .problem(Problem::new(Code::ChartUnavailable, name, message, fix).at(&format!("{path}.spec.chart")));
        String::new()
    }

    /// For a release that the run is to install, upgrade or uninstall.
    pub fn check_helm(self, draft: &mut Draft, name: &ObjectName) {
        let message = match self.seen.helm.try_ask(()) {
            Seen::Present(version) if version == UNFETCHED => {
                let message = "a simulation did not render the chart, so its values and its objects are not checked";
                return draft.findings.notice(Code::NotRendered, name, message);
            }
            Seen::Present(version) if !version.starts_with("v4.") => format!("the `helm` on the PATH is {version}"),
            Seen::Absent => "there is no `helm` on the PATH".into(),
            Seen::Unknown(Some(error)) => error.to_string(),
            Seen::Present(_) | Seen::Unknown(None) => return,
        };
        let fix = "Install Helm 4, as https://helm.sh/docs/intro/install describes.";
        draft.findings.problem(Problem::new(
            Code::HelmMissing,
            "helm",
            format!("charts need Helm 4, and {message}"),
            fix,
        ));
    }
}
