//! From a file's text to a spec and everything that is wrong with it.

use serde_json::Value;

use crate::{
    base::{
        code::Code,
        problem::{Findings, Problem},
        secret::Secrets,
    },
    file::{documents, documents::KIND, invisible, positions::Positions, reader::Reader, schema::schema_of, tree},
    kinds::{
        addon::check_order,
        apps::{AppSpec, read_document},
        eni_config::read_eni_config,
        karpenter::Karpenter,
        manifest::Manifest,
        release::Release,
        spec::{LAYOUT, MAX_ADDONS, Overrides, Spec, read_spec},
    },
};

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Present exactly when there are no problems.
    pub spec: Option<Spec>,
    /// The cluster's name, if the file gets as far as giving one.
    pub cluster: Option<String>,
    pub findings: Findings,
    pub positions: Positions,
    pub secrets: Secrets,
}

pub fn holds_a_cluster_config(text: &str) -> bool {
    let says_so = || text.lines().any(|line| line.starts_with("kind:") && line.contains(KIND));
    tree::parse(text).map_or_else(|_| says_so(), |documents| documents.iter().any(documents::is_cluster_config))
}

pub fn read_file(text: &str, overrides: &Overrides) -> Reading {
    let mut reading = read_unmasked(text, overrides);
    reading.secrets = Secrets::among(&overrides.variables);
    match &reading.spec {
        Some(spec) => {
            reading.secrets.learn(&serde_json::json!(spec));
            spec.apps.releases.iter().for_each(|it| reading.secrets.learn(&it.values));
            spec.apps.manifests.iter().flat_map(Manifest::secret_values).for_each(|it| reading.secrets.add(&it));
        }
        None if text.len() <= tree::MAX_FILE => reading.secrets.learn(&text.into()),
        None => {}
    }
    reading.secrets.mask_findings(&mut reading.findings);
    reading
}

fn read_unmasked(text: &str, overrides: &Overrides) -> Reading {
    let reader = Reader::new(&LAYOUT, &overrides.variables);
    let (root, others) =
        match tree::parse_within(text, &reader.budget).map_err(Problem::from).and_then(|all| LAYOUT.sort(all)) {
            Ok(documents) => documents,
            Err(problem) => return Reading { findings: problem.into(), ..Reading::default() },
        };
    reader.positions.borrow_mut().insert(String::new(), root.position);
    let mut spec = reader.section(&root, "", |fields| Some(read_spec(fields, overrides)));
    let implied: Vec<Release> = spec.iter().flat_map(|it| &it.karpenter).flat_map(Karpenter::releases).collect();
    let (mut eni_configs, mut apps) = (Vec::new(), Vec::new());
    for (index, document) in others.iter().enumerate() {
        let path = format!("documents[{index}]");
        match documents::kind_of(document) {
            Some(kind) if kind == LAYOUT.other_kind => {
                eni_configs.extend(reader.section(document, &path, read_eni_config).zip(Some(path)))
            }
            _ => apps.extend(reader.section(document, &path, |fields| read_document(fields, &implied))),
        }
    }
    reader.refuse_repeats("ENIConfig", eni_configs.iter().map(|(config, path)| (config.name.clone(), path)));
    if let Some(spec) = &mut spec {
        spec.eni_configs = eni_configs.into_iter().map(|(config, _)| config).collect();
        spec.apps = AppSpec::of(apps, implied);
        spec.apps.check(&reader, &spec.addons, spec.service_accounts());
    }
    let (mut findings, positions) = (reader.findings.take(), Positions(reader.positions.take()));
    findings.problems.extend(
        spec.iter()
            .filter(|spec| spec.addons.len() <= MAX_ADDONS)
            .flat_map(|spec| check_order(&spec.addons, !spec.managed_node_groups.is_empty())),
    );
    findings.dedup();
    findings.allow(&overrides.allow);
    if let Some(spec) = &mut spec {
        let is_ignored = |code| matches!(code, Code::SectionIgnored | Code::UnsupportedField | Code::UnknownField);
        spec.ignored = findings.notices.iter().filter(|notice| is_ignored(notice.code)).cloned().collect();
    }
    positions.locate(&mut findings.problems);
    name_what_cannot_be_seen(text, &mut findings.problems);
    findings.problems.sort_by_key(|problem| (problem.place.line, problem.place.column));
    let cluster = spec.as_ref().map(|spec| spec.metadata.name.clone()).filter(|name| !name.is_empty());
    Reading { spec: spec.filter(|_| findings.problems.is_empty()), cluster, findings, positions, ..Reading::default() }
}

/// A name with a pasted space in it looks right in the message that refuses it.
fn name_what_cannot_be_seen(text: &str, problems: &mut [Problem]) {
    for problem in problems.iter_mut().filter(|_| !text.is_ascii()) {
        if let Some(name) = invisible::first_in(&problem.message) {
            problem.message += &format!("; it holds {name}");
            problem.fix = invisible::FIX.into();
        }
    }
}

/// A JSON Schema of the file, for editors.
pub fn file_schema() -> Value {
    schema_of(&LAYOUT, |fields| drop(read_spec(fields, &Overrides::default())))
}
