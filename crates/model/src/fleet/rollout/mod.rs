//! One change across many clusters: what was asked, the batches that it comes to, and what each cluster did.

mod batches;
mod groups;
mod outcome;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::batches::MAX_CONCURRENT;
use super::{
    layout::Target,
    request::Request,
    trigger::{Enrolment, cause},
};
use crate::{
    base::{
        arn::is_account_id,
        code::Code,
        problem::{Findings, Place, Problem},
        text::{TextMap, is_default},
    },
    engine::{approval::Approval, options::Command, report::Blueprint},
    file::{
        document::{Text, manifests},
        syntax,
    },
    kinds::reading::Reading,
};

mod pacing;

pub use batches::{Batch, MAX_CLUSTERS, Phase};
pub use outcome::{BatchResult, Health};

pub const DEFAULT_BAKE_SECONDS: u32 = 5 * 60;
const MAX_PROBLEMS: usize = 50;
const WAVE_TAG: &str = "fitout:wave";
const USUAL_SPACING_SECONDS: u32 = 5;
/// Each run's input is in the rollout's history several times.
const MAX_INPUT: usize = 5 * 1024;

/// The input of the rollout's state machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RolloutRequest {
    /// What each cluster's run is given, without the cluster.
    pub run: Request,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<RolloutTarget>,
    /// Instead of `targets`: the enrolled clusters that have all of these.
    #[serde(skip_serializing_if = "TextMap::is_empty")]
    pub tags: TextMap,
    pub concurrency: usize,
    pub tolerate: usize,
    pub bake_seconds: u32,
    /// Whether each wave after the first waits for a person's yes.
    #[serde(skip_serializing_if = "is_default")]
    pub approve_waves: bool,
    /// Instead of all the above: the name of a rollout that made a plan. This one carries that out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// Lists what runs on each cluster. Its runs only plan, to find drift, and `run` need not have a file.
    #[serde(skip_serializing_if = "is_default")]
    pub inventory: bool,
    /// In an inventory, also gives each cluster's file. With no targets, it takes every cluster of the hub's accounts.
    #[serde(skip_serializing_if = "is_default")]
    pub import: bool,
}

impl Default for RolloutRequest {
    fn default() -> Self {
        Self {
            run: Request::default(),
            targets: Vec::new(),
            tags: TextMap::new(),
            concurrency: 10,
            tolerate: 0,
            bake_seconds: DEFAULT_BAKE_SECONDS,
            approve_waves: false,
            plan: None,
            inventory: false,
            import: false,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutTarget {
    pub name: Text,
    /// By default the installation's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<Text>,
    /// By default the file's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// By default after all the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wave: Option<i64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, Text>,
    /// In a targets file, the path of this cluster's own file. The CLI puts its text in `spec`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Either takes the place of the rollout's file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<Value>,
    #[serde(rename = "specUri", skip_serializing_if = "Option::is_none")]
    pub spec_uri: Option<String>,
    /// As `options.confirmed`, for this cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirmed: Option<BTreeSet<String>>,
    /// These two are as in a run's request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Approval>>,
    #[serde(rename = "approvalUri", skip_serializing_if = "Option::is_none")]
    pub approval_uri: Option<String>,
    /// In an inventory with no file, what was last applied to this cluster. It takes the place of the rollout's `run`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Box<Request>>,
}

/// `runs/RUN/rollout.json`, format 1: a request that has been checked, with every default filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub format: u32,
    pub request: RolloutRequest,
    pub blueprint: Option<Blueprint>,
    /// The least time between the starts of two runs in one account.
    #[serde(default, rename = "spacingSeconds")]
    pub spacing_seconds: u32,
}

impl Rollout {
    pub fn new(request: RolloutRequest, blueprint: Option<Blueprint>) -> Self {
        let sample = request.targets.first().map(|it| request.request_for(it)).filter(Request::has_a_file);
        // An inventory with no file learns only later what each cluster has.
        let spacing_seconds =
            sample.and_then(|it| it.read_spec().spec).map_or(USUAL_SPACING_SECONDS, |it| pacing::spacing(&it));
        Self { format: 1, request, blueprint, spacing_seconds }
    }
}

pub fn invalid(resource: &str, message: impl Into<String>) -> Problem {
    Problem::new(
        Code::InvalidInput,
        resource,
        message,
        "Write `targets: [{name, account, region, wave, variables, file}]`, with each cluster once.",
    )
}

pub fn read_targets(text: &str) -> Result<Vec<RolloutTarget>, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        targets: Vec<Value>,
    }
    let [document] = <[Value; 1]>::try_from(manifests(text)?)
        .map_err(|_| invalid("targets", "the targets file must hold exactly one document"))?;
    let File { targets } = serde_json::from_value(document)
        .map_err(|error| invalid("targets", format!("this is not a targets file: {error}")))?;
    let read = |(index, target): (usize, Value)| {
        let refuse = |message: String| invalid(&format!("targets[{index}]"), message);
        let is_internal = |key: &&str| target.get(*key).is_some();
        match ["approval", "approvalUri", "applied", "spec", "specUri"].into_iter().find(is_internal) {
            Some(key) => Err(refuse(format!("unknown field `{key}`"))),
            None => serde_json::from_value(target).map_err(|error| refuse(error.to_string())),
        }
    };
    targets.into_iter().enumerate().map(read).collect()
}

impl RolloutTarget {
    pub fn has_its_own_file(&self) -> bool {
        self.spec.is_some() || self.spec_uri.is_some()
    }

    pub fn target(&self) -> Target {
        Target {
            cluster: self.name.0.clone(),
            account: self.account.clone().unwrap_or_default().0,
            region: self.region.clone().unwrap_or_default(),
        }
    }
}

impl RolloutRequest {
    pub fn is_a_plan(&self) -> bool {
        self.run.action == Command::Plan
    }

    pub fn choose_among(&mut self, enrolled: Vec<Enrolment>) {
        let chosen = enrolled.into_iter().filter(|it| it.has_tags(&self.tags));
        self.targets.extend(chosen.map(|Enrolment { target, tags, .. }| RolloutTarget {
            name: Text(target.cluster),
            account: Some(Text(target.account)),
            region: Some(target.region),
            wave: tags.get(WAVE_TAG).and_then(|wave| wave.parse().ok()),
            ..RolloutTarget::default()
        }));
    }

    /// What one target's run is given.
    pub fn request_for(&self, target: &RolloutTarget) -> Request {
        let mut request = Request {
            cluster: Some(target.name.0.clone()),
            cause: Some(if self.inventory { cause::INVENTORY } else { cause::ROLLOUT }.into()),
            approval: target.approval.clone(),
            approval_uri: target.approval_uri.clone(),
            ..target.applied.as_deref().unwrap_or(&self.run).clone()
        };
        if target.has_its_own_file() {
            (request.spec, request.spec_uri) = (target.spec.clone(), target.spec_uri.clone());
            (request.blueprint, request.copy_of) = (None, None);
        }
        if self.inventory {
            // A cluster that is being updated is listed as it is, and not waited for.
            (request.action, request.options.timeouts.cluster) = (Command::Plan, 1);
        }
        request.account = target.account.clone().map(|it| it.0).or(request.account);
        request.region = target.region.clone().or(request.region);
        request.variables.extend(target.variables.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        request.options.if_tagged.extend(self.tags.clone());
        request.options.confirmed = target.confirmed.clone().or(request.options.confirmed);
        request
    }

    /// Fills in each target's defaults, and reads the file as each will, so that the last wave cannot stumble on a typo.
    pub fn settle(&mut self) -> Findings {
        let mut findings = Findings::default();
        findings.problems.extend(self.check_shape());
        if !findings.problems.is_empty() {
            return findings;
        }
        let last_wave = self.targets.iter().filter_map(|it| it.wave).max().unwrap_or(0).saturating_add(1);
        let (mut settled, mut seen) = (Vec::new(), BTreeSet::new());
        for (index, target) in self.targets.iter().enumerate() {
            let (request, place) = (self.request_for(target), format!("targets[{index}]"));
            let reading = if request.has_a_file() { request.read_spec() } else { Reading::default() };
            let region = reading.spec.map(|spec| spec.metadata.region).or(request.region.clone());
            let target = RolloutTarget {
                account: request.account.clone().map(Text),
                region,
                wave: target.wave.or(Some(last_wave)),
                ..target.clone()
            };
            let size = serde_json::json!(Request {
                spec: None,
                approval: None,
                charts: Default::default(),
                ..request.clone()
            })
            .to_string()
            .len();
            let faults = [
                (!syntax::is_cluster_name(&target.name.0), "its `name` is missing or is not a cluster's"),
                (request.account.as_deref().is_some_and(|id| !is_account_id(id)), "its `account` is not 12 digits"),
                (request.region.as_deref().is_some_and(|it| !syntax::is_region(it)), "its `region` is not one"),
                (target.file.is_some(), "only the CLI reads a `file`; give its text as `spec`"),
                (!self.inventory && !request.has_a_file(), "it has no `file`, and the rollout has none for all"),
                (self.inventory && target.region.is_none() && !request.has_a_file(), "it has no `region`"),
                (!seen.insert(target.target()), "it repeats an earlier target"),
                (size > MAX_INPUT, "its variables, keys and options come to more than 5 KiB"),
            ];
            findings
                .problems
                .extend(faults.into_iter().filter(|(is_so, _)| *is_so).map(|(_, what)| invalid(&place, what)));
            for mut problem in reading.findings.problems {
                // A line and column would be taken for the common file's.
                if let Some(line) = problem.place.line.filter(|_| target.has_its_own_file()) {
                    problem.message = format!("at line {line} of its own file, {}", problem.message);
                    *problem.place = Place { path: Some(format!("{place}.{}", problem.resource)), ..Place::default() };
                }
                // The same slip in the file would otherwise be listed once for each cluster.
                let is_new =
                    findings.problems.iter().all(|other| other.place != problem.place || other.code != problem.code);
                findings.problems.extend(
                    is_new
                        .then(|| Problem { message: format!("for {}: {}", target.name.0, problem.message), ..problem }),
                );
            }
            reading.findings.notices.into_iter().for_each(|notice| findings.add_notice(notice));
            settled.push(target);
            // A file that is too large, or no YAML, is so for every target.
            if findings.problems.len() >= MAX_PROBLEMS
                || findings.problems.iter().any(|it| it.code == Code::InvalidFile)
            {
                return findings;
            }
        }
        self.targets = settled;
        findings.problems.extend(self.check_size());
        findings.problems.truncate(MAX_PROBLEMS);
        findings
    }

    fn check_shape(&self) -> Option<Problem> {
        let option =
            |message: &str| Problem::new(Code::InvalidInput, "rollout", message, "See `fitout rollout --help`.");
        match () {
            () if self.targets.is_empty() && self.tags.is_empty() => Some(invalid("targets", "there are no targets")),
            () if self.targets.is_empty() => Some(Problem::new(
                Code::InvalidInput,
                "tags",
                "no enrolled cluster has these tags",
                "Correct them. The schedule records a change of tags.",
            )),
            () if self.run.action == Command::Destroy || self.run.options.destroy => {
                Some(option("a rollout cannot destroy"))
            }
            () if !(1..=MAX_CONCURRENT).contains(&self.concurrency) => {
                Some(option("the concurrency must be from 1 to 40"))
            }
            () if self.import && !self.inventory => Some(option("`import` is only for an inventory")),
            () if self.inventory && !self.is_a_plan() => Some(option("an inventory's action must be `plan`")),
            () if self.targets.len() > MAX_CLUSTERS => self.check_size(),
            () => None,
        }
    }
}
