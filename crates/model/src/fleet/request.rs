//! The execution's input: a bare ClusterConfig, or an envelope around one.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::{blueprint, layout::run_name};
use crate::{
    base::{
        arn::{Partition, is_account_id},
        code::Code,
        problem::Problem,
        secret::{Secrets, is_secret_variable},
        text::TextMap,
        timeouts::{MAX_TIMEOUT_SECONDS, Wait},
    },
    engine::{
        approval::Approval,
        options::{Command, MAX_PAUSE_SECONDS, Options, Versions},
    },
    file::syntax,
    fleet::trigger::cause,
    kinds::{
        reading::{Reading, read_file},
        release::LocalCharts,
        spec::Overrides,
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    pub action: Command,
    /// An object, or YAML or JSON text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec_uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<String>,
    /// The name of a run that made a plan. This run carries that out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// What the run is held to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Approval>>,
    /// Where that is, since it may not fit an input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_uri: Option<String>,
    /// The blueprint of which the spec is a version, which need not be the current one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_of: Option<String>,
    /// What started the run, for its event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub variables: TextMap,
    /// A JSON object of more variables, kept out of the input since they are secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables_uri: Option<String>,
    /// SSH public keys by the `publicKeyPath` that names them, since a function cannot read the caller's files.
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub public_keys: TextMap,
    /// Local charts, for the same reason.
    #[serde(skip_serializing_if = "LocalCharts::is_empty")]
    pub charts: LocalCharts,
    /// Where those are, since they may not fit an input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charts_uri: Option<String>,
    pub options: Options,
}

pub fn invalid_input(message: impl Into<String>) -> Problem {
    let fix = r#"Pass a ClusterConfig as JSON, or an envelope such as {"action": "plan", "spec": {…}}."#;
    Problem::new(Code::InvalidInput, "input", message, fix)
}

/// serde's message quotes the value that it could not take.
pub fn not_valid(what: &str, input: &Value, error: &serde_json::Error) -> Problem {
    let mut secrets = Secrets::default();
    secrets.learn(input);
    invalid_input(secrets.mask(&format!("the {what} is not valid: {error}")))
}

fn is_a_bare_spec(input: &Value) -> bool {
    ["kind", "apiVersion", "metadata"].iter().any(|key| input.get(key).is_some())
}

/// The input with its spec and its secret variables replaced by URIs, and the files to write first, by key.
///
/// Anyone who may look at an execution sees its input, for 90 days. `stem` is the start of the keys.
pub fn stowed(input: Value, stem: &str, uri_of: impl Fn(&str) -> String) -> (Value, Vec<(String, String)>) {
    let mut input = if is_a_bare_spec(&input) { json!({"spec": input}) } else { input };
    let mut files = Vec::new();
    let Some(members) = input.as_object_mut() else { return (input, files) };
    let mut stow = |members: &mut Map<String, Value>, member: &str, suffix: &str, text: String| {
        let key = format!("{stem}{suffix}");
        members.insert(member.into(), uri_of(&key).into());
        files.push((key, text));
    };
    if let Some(spec) = members.remove("spec").filter(|spec| !spec.is_null()) {
        match members.get("specUri").is_some_and(|uri| !uri.is_null()) {
            // The run is to be refused for having both.
            true => drop(members.insert("spec".into(), "".into())),
            false => stow(members, "specUri", ".yaml", spec.as_str().map_or(format!("{spec:#}"), str::to_owned)),
        }
    }
    for member in ["approval", "charts"] {
        if let Some(value) = members.remove(member).filter(|it| !it.is_null()) {
            stow(members, &format!("{member}Uri"), &format!(".{member}.json"), value.to_string());
        }
    }
    if let Some(Value::Object(variables)) = members.get_mut("variables") {
        let (secret, plain): (Map<_, _>, Map<_, _>) = std::mem::take(variables)
            .into_iter()
            .partition(|(name, value)| is_secret_variable(name, value.as_str().unwrap_or_default()));
        *variables = plain;
        if !secret.is_empty() {
            stow(members, "variablesUri", ".variables.json", Value::from(secret).to_string());
        }
    }
    (input, files)
}

impl Request {
    /// Whether it may delete what the cluster has.
    pub fn deletes(&self) -> bool {
        self.action == Command::Destroy || (self.action.writes() && self.options.prune)
    }

    /// Whether a trigger made it, to apply again what a person approved earlier.
    pub fn is_a_restore(&self) -> bool {
        self.copy_of.is_some() && self.options.if_last_run.is_some()
    }

    pub fn parse(input: &Value) -> Result<Self, Problem> {
        let members = input.as_object().ok_or_else(|| invalid_input("the input is not a JSON object"))?;
        if is_a_bare_spec(input) {
            return Ok(Self { spec: Some(input.clone()), ..Self::default() });
        }
        let given =
            members.iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.clone(), value.clone()));
        let request: Self =
            serde_json::from_value(given.collect()).map_err(|error| not_valid("envelope", input, &error))?;
        if [request.spec.is_some(), request.spec_uri.is_some(), request.blueprint.is_some(), request.plan.is_some()]
            .into_iter()
            .filter(|is_given| *is_given)
            .count()
            != 1
        {
            return Err(invalid_input("the envelope needs exactly one of `spec`, `specUri`, `blueprint` and `plan`"));
        }
        if request.options.delete_cluster && !request.effective_options().destroy && request.plan.is_none() {
            return Err(invalid_input("`deleteCluster` is only for a destroy"));
        }
        request.check_moves()?;
        if request.options.take_ownership && !request.options.adopts_anything() {
            let (message, fix) = (
                "`takeOwnership` applies to what the run adopts, and it adopts nothing",
                "Add --adopt NAME or --adopt-all.",
            );
            return Err(Problem::new(Code::InvalidInput, "input", message, fix));
        }
        if request.options.destroy && request.action == Command::Apply {
            return Err(invalid_input(
                "`options.destroy` is for the action `plan`; to tear down, use the action `destroy`",
            ));
        }
        if let Some(wait) = Wait::VARIANTS.iter().find(|wait| request.options.timeouts.of(**wait) > MAX_TIMEOUT_SECONDS)
        {
            return Err(invalid_input(format!(
                "the {wait} timeout is longer than {MAX_TIMEOUT_SECONDS} seconds, which is seven days"
            )));
        }
        let check = |key: &str, value: &Option<String>, is_valid: fn(&str) -> bool| match value {
            Some(text) if !is_valid(text) => Err(invalid_input(format!("`{text}` is not a valid `{key}`"))),
            _ => Ok(()),
        };
        check("cluster", &request.cluster, syntax::is_cluster_name)?;
        check("region", &request.region, syntax::is_region)?;
        check("account", &request.account, is_account_id)?;
        check("copyOf", &request.copy_of, |name| blueprint::key(name).is_ok())?;
        check("plan", &request.plan, |run| syntax::is_eks_name(run_name(run), 80))?;
        check("cause", &request.cause, |name| syntax::is_eks_name(name, 64))?;
        check("options.rollout", &request.options.rollout, |name| syntax::is_eks_name(name, 80))?;
        Ok(request)
    }

    fn check_moves(&self) -> Result<(), Problem> {
        let Options { upgrade, rollback, pause_seconds, versions, .. } = self.options;
        let refuse = |message: &str, fix: &str| Err(Problem::new(Code::InvalidInput, "input", message, fix));
        match () {
            () if upgrade && rollback => {
                refuse("`upgrade` and `rollback` go opposite ways", "Leave out one of the two.")
            }
            () if (upgrade || rollback) && versions != Versions::File => refuse(
                "`upgrade` and `rollback` move versions, so they cannot be used with `versions`",
                "Leave out one of the two.",
            ),
            () if rollback && self.is_unattended() => refuse(
                "an event or a stack cannot roll a cluster back",
                "Start the run with `fitout apply --rollback`, or start the state machine.",
            ),
            () if pause_seconds > MAX_PAUSE_SECONDS => refuse(
                "the pause is longer than a day",
                "Upgrade one minor version in each run, with --until roles, and wait between the runs.",
            ),
            () => Ok(()),
        }
    }

    fn is_unattended(&self) -> bool {
        self.cause.as_deref().is_some_and(|it| cause::UNATTENDED.contains(&it))
    }

    /// The options as the planner takes them.
    pub fn effective_options(&self) -> Options {
        Options {
            destroy: self.options.destroy || self.action == Command::Destroy,
            is_reviewed: !self.action.writes() || self.approval.is_some() || self.options.confirmed.is_some(),
            is_unattended: self.is_unattended(),
            ..self.options.clone()
        }
    }

    pub fn has_a_file(&self) -> bool {
        self.spec.is_some() || self.spec_uri.is_some() || self.blueprint.is_some()
    }

    /// The request that shows what this one would do.
    pub fn as_plan(&self) -> Self {
        Self { action: Command::Plan, options: Options { confirmed: None, ..self.effective_options() }, ..self.clone() }
    }

    /// Reads `spec`. An object has no lines, so its problems are placed by path alone.
    pub fn read_spec(&self) -> Reading {
        match &self.spec {
            Some(Value::String(text)) => read_file(text, &self.overrides()),
            object => {
                let text = object.as_ref().map(Value::to_string).unwrap_or_default();
                let mut reading = read_file(&text, &self.overrides());
                reading.positions = Default::default();
                for problem in &mut reading.findings.problems {
                    (problem.place.line, problem.place.column) = (None, None);
                }
                reading
            }
        }
    }

    fn overrides(&self) -> Overrides {
        let mut variables = self.variables.clone();
        for (name, value) in
            [("CLUSTER_NAME", &self.cluster), ("AWS_REGION", &self.region), ("AWS_ACCOUNT_ID", &self.account)]
        {
            variables.extend(value.clone().map(|value| (name.to_owned(), value)));
        }
        if let Some(partition) = variables.get("AWS_REGION").map(|region| Partition::of_region(region)) {
            variables.entry("AWS_PARTITION".into()).or_insert(partition.0);
        }
        Overrides {
            cluster: self.cluster.clone(),
            region: self.region.clone(),
            variables,
            allow: self.options.allow.clone(),
            creates_cluster: self.options.create_cluster,
        }
    }
}
