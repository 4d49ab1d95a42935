//! A HelmRelease document.

use serde_json::{Value, json};

use crate::{
    base::{
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
    },
    file::{document, fields::Fields, syntax},
    kinds::release::{
        chart::{Chart, Source},
        record::Purpose,
        references::references_in,
    },
};

pub const API_VERSION: &str = "fitout/v1";
const LOAD_BALANCER_CHART: &str = "aws-load-balancer-controller";
const EKS_CHARTS: &str = "https://aws.github.io/eks-charts";

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub name: ObjectName,
    pub chart: Chart,
    pub values: Value,
    /// Releases, add-ons and objects.
    pub depends_on: Vec<String>,
    pub before_compute: bool,
    pub skips_crds: bool,
    pub purpose: Purpose,
    pub path: String,
}

impl Release {
    pub fn of(name: ObjectName, chart: Chart, purpose: Purpose, path: &str) -> Self {
        let (values, path) = (json!({}), path.to_owned());
        Self { name, chart, values, depends_on: Vec::new(), before_compute: false, skips_crds: false, purpose, path }
    }

    pub fn id(&self) -> TaskId {
        Kind::HelmRelease.named(&self.name)
    }
}

/// A document with the name of one of `implied` adds to that release.
pub fn read_release(fields: &Fields, implied: &[Release]) -> Option<Release> {
    fields.node("apiVersion");
    fields.choice("kind", &[("HelmRelease", ())]);
    let metadata = fields.section("metadata", |it| {
        let fix = "Use up to 53 lower-case letters, digits, `-` and `.`.";
        let name = it.checked("name", "release name", fix, |text| syntax::is_lowercase_word(text, 53, "-."));
        Some((it.namespace("namespace"), it.required("name", name)?))
    });
    let (namespace, name) = fields.required("metadata", metadata).unwrap_or_default();
    let implied = implied.iter().find(|it| it.name.name == name);
    let release = fields.section("spec", |spec| {
        let (values, chart) = (read_values(spec), read_chart(spec, implied.map(|it| &it.chart)));
        let depends_on = spec.list("dependsOn", "Write a list of releases, add-ons or objects.");
        let (before_compute, skips_crds) = (spec.is_on("beforeCompute"), spec.is_on("skipCRDs"));
        let chart = chart?;
        let (purpose, usual) = match implied {
            Some(it) => (it.purpose, it.name.namespace.as_str()),
            None if chart.name() == LOAD_BALANCER_CHART => (Purpose::LoadBalancers, "kube-system"),
            None => (Purpose::Other, "default"),
        };
        if before_compute && purpose != Purpose::Other {
            spec.problem(Code::InvalidValue, "beforeCompute", "this chart needs a node to run on", "Remove it.");
        }
        let name = ObjectName::new(namespace.as_deref().unwrap_or(usual), &name);
        Some(Release {
            values,
            depends_on,
            before_compute,
            skips_crds,
            ..Release::of(name, chart, purpose, &fields.path)
        })
    });
    fields.required("spec", release)
}

fn read_values(spec: &Fields) -> Value {
    let path = spec.path_of("values");
    let Some(node) = spec.node("values").filter(|it| spec.reader.entries(it, &path).is_some()) else {
        return json!({});
    };
    let values =
        document::as_kubectl_reads(node, &mut |text| spec.reader.fill_beside_a_shell(text, &path).unwrap_or_default());
    if let Err(message) = references_in(&values) {
        let fix = "Write '{{resolve:secretsmanager:NAME:SecretString:KEY}}' or '{{resolve:ssm:NAME}}'.";
        spec.problem(Code::InvalidValue, "values", message, fix);
    }
    values
}

/// Credentials and charts travel in the clear only on this machine.
fn is_a_repository(text: &str) -> bool {
    let is_loopback = ["127.0.0.1", "localhost"].iter().any(|host| text.starts_with(&format!("http://{host}:")));
    (text.starts_with("https://") || text.starts_with("oci://") || is_loopback) && is_a_plain_address(text)
}

fn is_a_plain_address(text: &str) -> bool {
    !text.contains("..") && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:/".contains(c))
}

fn read_chart(spec: &Fields, implied: Option<&Chart>) -> Option<Chart> {
    let fix = "Write an https:// or oci:// address with no password in it. `credentials` names a secret.";
    let repo = spec.parsed("repo", fix, |text| {
        is_a_repository(text).then(|| text.trim_end_matches('/').to_owned()).ok_or("this is not a repository".into())
    });
    let fix = "Write one exact version, such as 1.2.3, so that every run installs the same.";
    let version = spec.checked("version", "chart version", fix, |text| {
        text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit())
            && !text.ends_with(".x")
            && text.chars().all(|c| c.is_ascii_alphanumeric() || ".+-".contains(c))
    });
    let (chart, credentials) = (spec.text("chart"), spec.text("credentials"));
    let source = match (chart, repo) {
        (None, repo) => match (implied, repo) {
            (Some(it), None) => it.source.clone(),
            _ => return spec.required("chart", None),
        },
        (Some(_), None) if spec.has("repo") => return None,
        (Some(path), None) if path.starts_with(['.', '/']) || path.ends_with(".tgz") && !path.contains("://") => {
            return Some(Chart { source: Source::Local(path), version: String::new(), credentials: None });
        }
        (Some(chart), _) if !is_a_plain_address(&chart) => return refuse_chart(spec, &chart),
        (Some(chart), None) if chart.starts_with("oci://") => Source::Registry(chart.replacen("oci://", "", 1)),
        (Some(name), None) if name == LOAD_BALANCER_CHART => Source::Repository { url: EKS_CHARTS.into(), name },
        (Some(name), Some(url)) if !name.contains('/') => match url.strip_prefix("oci://") {
            Some(path) => Source::Registry(format!("{path}/{name}")),
            None => Source::Repository { url, name },
        },
        (Some(path), None) if path.contains('/') && !path.contains("://") && !spec.has("version") => {
            return Some(Chart { source: Source::Local(path), version: String::new(), credentials: None });
        }
        (Some(chart), _) => return refuse_chart(spec, &chart),
    };
    let version = match implied {
        Some(it) => {
            let message = "`karpenter.version` sets it";
            version.inspect(|_| spec.problem(Code::ConflictingFields, "version", message, "Remove it here."));
            it.version.clone()
        }
        None => spec.required("version", version)?,
    };
    Some(Chart { source, version, credentials })
}

fn refuse_chart(spec: &Fields, chart: &str) -> Option<Chart> {
    let fix = "Give a chart's name and its `repo`, or an oci:// address, or a path that starts with `./`.";
    spec.problem(Code::InvalidValue, "chart", format!("`{chart}` does not say where the chart is"), fix);
    None
}
