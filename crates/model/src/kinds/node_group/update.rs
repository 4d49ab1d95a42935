//! Changing a node group that is up: first what EKS changes in place, then what replaces its nodes.

use serde_json::{Value, json};

use super::{
    decide::GroupView,
    desired::{DesiredGroup, Running, Template},
    live::{LiveGroup, LiveTemplate},
    spec::{Effect, Repair, Taint, UpdateConfig},
    step::{GroupRoll, GroupStep, GroupUpdate},
};
use crate::base::{
    change::{Change, Impact, marked},
    ownership::{Ledger, Record, fields},
    secret::MASK,
    text::{TextMap, missing_entries},
};

const UPDATE_CONFIG: &str = "updateConfig";

const REPAIR: &str = "nodeRepairConfig";

const THRESHOLD: &str = "nodeRepairConfig.threshold";

const PARALLEL: &str = "nodeRepairConfig.parallel";

const OVERRIDES: &str = "nodeRepairConfig.overrides";

const ONE_AT_A_TIME: UpdateConfig = UpdateConfig { max_unavailable: Some(1), max_unavailable_percentage: None };

/// What fitout set and the file no longer has.
pub struct Dropped {
    labels: Vec<String>,
    taints: Vec<String>,
    fields: Vec<String>,
}

fn repair_in_full(repair: Option<&Repair>) -> Repair {
    let repair = repair.cloned().unwrap_or_default();
    Repair { enabled: repair.enabled.or(Some(false)), ..repair }
}

/// EKS replaces the settings as a whole, so those that the file leaves out are sent again unless fitout had set them.
fn repair_over(mut has: Repair, wanted: &Repair, is_dropped: impl Fn(&str) -> bool) -> Repair {
    has.enabled = wanted.enabled.or(has.enabled);
    let threshold = (wanted.max_unhealthy_node_threshold_count, wanted.max_unhealthy_node_threshold_percentage);
    if threshold != (None, None) || is_dropped(THRESHOLD) {
        (has.max_unhealthy_node_threshold_count, has.max_unhealthy_node_threshold_percentage) = threshold;
    }
    let parallel = (wanted.max_parallel_nodes_repaired_count, wanted.max_parallel_nodes_repaired_percentage);
    if parallel != (None, None) || is_dropped(PARALLEL) {
        (has.max_parallel_nodes_repaired_count, has.max_parallel_nodes_repaired_percentage) = parallel;
    }
    if !wanted.node_repair_config_overrides.is_empty() || is_dropped(OVERRIDES) {
        has.node_repair_config_overrides.clone_from(&wanted.node_repair_config_overrides);
    }
    has
}

/// The update and repair settings of `live`, where neither the file states them nor fitout set them.
pub fn settings_of_others(desired: &DesiredGroup, live: &LiveGroup) -> (Option<UpdateConfig>, Option<Repair>) {
    let is_theirs = |field: &str| !Record::Fields.contains(&live.tags, field);
    (
        live.update_config
            .filter(|it| desired.update_config.is_none() && is_theirs(UPDATE_CONFIG) && *it != ONE_AT_A_TIME),
        live.repair.clone().filter(|it| desired.repair.is_none() && is_theirs(REPAIR) && it.enabled == Some(true)),
    )
}

pub fn ledger<'a>(desired: &DesiredGroup, live: Option<&'a LiveGroup>) -> (Ledger<'a>, Dropped) {
    let taints =
        |taints: &[Taint]| taints.iter().map(|taint| (taint.identity(), taint.value.clone())).collect::<TextMap>();
    // EKS shows its defaults as if they had been set.
    let configs = |update: Option<UpdateConfig>, repair: Option<&Repair>| {
        let repair = repair_in_full(repair);
        let part = |is_set: bool, value: Value| is_set.then(|| value.to_string());
        let pair = |count: Option<i32>, share: Option<i32>| part(count.or(share).is_some(), json!([count, share]));
        let overrides = &repair.node_repair_config_overrides;
        fields([
            (UPDATE_CONFIG, update.filter(|it| *it != ONE_AT_A_TIME).map(|it| json!(it).to_string())),
            (REPAIR, part(repair != repair_in_full(None), json!(repair.enabled))),
            (
                THRESHOLD,
                pair(repair.max_unhealthy_node_threshold_count, repair.max_unhealthy_node_threshold_percentage),
            ),
            (PARALLEL, pair(repair.max_parallel_nodes_repaired_count, repair.max_parallel_nodes_repaired_percentage)),
            (OVERRIDES, part(!overrides.is_empty(), json!(overrides))),
        ])
    };
    let has =
        live.map(|live| (live.labels.clone(), taints(&live.taints), configs(live.update_config, live.repair.as_ref())));
    let (has_labels, has_taints, has_configs) = has.unwrap_or_default();
    let mut ledger = Ledger::new(&desired.tags, live.map(|live| &live.tags));
    let dropped = Dropped {
        labels: ledger.track(Record::Labels, &desired.labels, &has_labels),
        taints: ledger.track(Record::Taints, &taints(&desired.taints), &has_taints),
        fields: ledger.track(Record::Fields, &configs(desired.update_config, desired.repair.as_ref()), &has_configs),
    };
    (ledger, dropped)
}

/// Every step from `live` to `desired`. EKS takes one update of a group at a time, so a pass stops at the first.
pub fn update_steps(desired: &DesiredGroup, running: &Running, live: &LiveGroup, view: &GroupView) -> Vec<GroupStep> {
    let (ledger, dropped) = ledger(desired, Some(live));
    let tagging = ledger.retag().map(|retag| GroupStep::Tag { arn: live.arn.clone(), retag });
    let in_place = in_place(desired, live, dropped).map(GroupStep::UpdateNodeGroup);
    tagging.into_iter().chain(in_place).chain(roll(desired, running, live, view)).collect()
}

fn in_place(desired: &DesiredGroup, live: &LiveGroup, dropped: Dropped) -> Option<GroupUpdate> {
    let labels = missing_entries(&desired.labels, &live.labels);
    let mut old_labels = live.labels.clone();
    old_labels.retain(|key, _| labels.contains_key(key) || dropped.labels.contains(key));
    let mut changes = Change::between("labels", old_labels, &labels);

    let taints: Vec<Taint> = desired.taints.iter().filter(|taint| !live.taints.contains(taint)).cloned().collect();
    let removed_taints: Vec<Taint> =
        live.taints.iter().filter(|taint| dropped.taints.contains(&taint.identity())).cloned().collect();
    for taint in &taints {
        let old = live.taints.iter().find(|old| old.identity() == taint.identity());
        let change = Change::between("taints", old.map(Taint::to_string), taint.to_string());
        changes.extend(if taint.effect == Effect::NoExecute { marked(Impact::RestartsPods, change) } else { change });
    }
    changes.extend(removed_taints.iter().flat_map(|taint| Change::between("taints", taint.to_string(), ())));

    let (has, wanted) = (live.sizes, desired.sizes.over(live.sizes, desired.implied_sizes));
    let size = wanted.desired;
    let resize = Change::between("desiredSize", has.desired, size);
    changes.extend(Change::between("minSize", has.min, wanted.min));
    changes.extend(Change::between("maxSize", has.max, wanted.max));
    changes.extend(if size < has.desired { marked(Impact::RemovesNodes, resize) } else { resize });

    let is_dropped = |field: &str| dropped.fields.iter().any(|name| name == field);
    let (has_update, has_repair) = (live.update_config.unwrap_or(ONE_AT_A_TIME), repair_in_full(live.repair.as_ref()));
    let update_config =
        desired.update_config.or(is_dropped(UPDATE_CONFIG).then_some(ONE_AT_A_TIME)).filter(|it| *it != has_update);
    let repair = (desired.repair.as_ref().map(|wanted| repair_over(has_repair.clone(), wanted, is_dropped)))
        .or(is_dropped(REPAIR).then(|| repair_in_full(None)))
        .filter(|it| *it != has_repair);
    changes.extend(update_config.iter().flat_map(|new| Change::between(UPDATE_CONFIG, has_update, new)));
    changes.extend(repair.iter().flat_map(|new| Change::between(REPAIR, &has_repair, new)));

    (!changes.is_empty()).then(|| GroupUpdate {
        name: desired.name.clone(),
        labels,
        removed_labels: dropped.labels,
        taints,
        removed_taints,
        range: Some((wanted.min, wanted.max)).filter(|range| *range != (has.min, has.max)),
        desired_size: Some(size).filter(|size| *size != has.desired),
        update_config,
        update_strategy: live.update_strategy.clone(),
        repair,
        changes,
    })
}

/// The run that wrote the template knew which lines held a secret, and this one does not.
pub fn without_old_secrets(has: &LiveTemplate, mut old: Value, new: &Value) -> Value {
    let stays = |line: &Value| new["UserData"].as_array().is_some_and(|lines| lines.contains(line));
    let lines = old.get_mut("UserData").and_then(Value::as_array_mut).into_iter().flatten();
    for (_, line) in lines.enumerate().filter(|(index, line)| has.is_secret_line(*index) && !stays(line)) {
        *line = MASK.into();
    }
    old
}

fn roll(desired: &DesiredGroup, running: &Running, live: &LiveGroup, view: &GroupView) -> Vec<GroupStep> {
    let template_changes = match (&desired.template, &view.in_use) {
        _ if running.keeps_template => Vec::new(),
        (Template::Existing(wanted), _) => {
            Change::between("launchTemplate.version", live.template.as_ref().map(|it| &it.version), &wanted.version)
        }
        (Template::Generated(wanted), Some(has)) if has.has_content_of(wanted) => Vec::new(),
        (Template::Generated(wanted), has) => {
            let new = view.launch.shown(wanted, &view.launch.data(wanted));
            let old = has.as_ref().map(|it| without_old_secrets(it, view.launch.shown(wanted, &it.data), &new));
            let fields = Change::between("launchTemplate", old, new);
            let description = has.as_ref().map(|it| &it.description);
            if fields.is_empty() {
                Change::between("launchTemplate.description", description, wanted.description())
            } else {
                fields
            }
        }
    };
    let version = running.version.as_ref().unwrap_or(&live.version);
    // With no release named EKS takes the newest, which only an upgrade asks for.
    let release = desired.release_version.as_ref().or((*version == live.version).then_some(&live.release_version));
    let (mut steps, template) = match template_changes.is_empty() {
        true => (Vec::new(), live.template.clone()),
        false => {
            let (steps, version) = view.launch.prepare(&desired.template);
            (steps, Some(version))
        }
    };
    let changes = [
        Change::between("version", &live.version, version),
        Change::between("releaseVersion", &live.release_version, release.map_or("the newest", String::as_str)),
        template_changes,
    ]
    .concat();
    let force = Change::added("disruptionBudgets", (running.force && !changes.is_empty()).then_some("overridden"));
    let changes = [changes, force].concat();
    // EKS refuses a version beside a custom image, and without one it may move the group to the cluster's.
    let unless_custom =
        |text: Option<&String>| text.filter(|text| !live.has_custom_image() && !text.is_empty()).cloned();
    steps.extend((!changes.is_empty()).then(|| {
        GroupStep::RollNodeGroup(GroupRoll {
            name: desired.name.clone(),
            version: unless_custom(Some(version)),
            release_version: unless_custom(release),
            template,
            force: running.force,
            changes: marked(Impact::ReplacesNodes, changes),
        })
    }));
    steps
}
