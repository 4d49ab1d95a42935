//! Showing a new group beside the one whose place it takes.

use serde_json::{Value, json};

use super::{
    live::{LiveGroup, LiveTemplate},
    template_data::readable,
    update::without_old_secrets,
};
use crate::{base::change::Change, engine::plan::Task};

/// Gives the fields of a creation their old values, where those differ. `template` is the one that `old` runs.
pub fn show_as_a_replacement(task: &mut Task, old_name: &str, old: &LiveGroup, template: Option<&LiveTemplate>) {
    let taints: Vec<String> = old.taints.iter().map(ToString::to_string).collect();
    let before = |change: &Change| match change.field.as_str() {
        "instanceTypes" => json!(old.instance_types),
        "capacityType" => json!(old.capacity_type),
        "amiType" => json!(old.ami_type),
        "releaseVersion" => json!(old.release_version),
        "subnets" => json!(old.subnets),
        "nodeRole" => json!(old.role),
        "taints" => json!(taints),
        _ => Value::Null,
    };
    let mut diff = Change::between("name", old_name, &task.id.name);
    for change in &task.diff {
        match (change.field.as_str(), template) {
            ("launchTemplate", Some(has)) if change.new.get("id").is_none() => {
                let old = without_old_secrets(has, readable(&has.data), &change.new);
                diff.extend(Change::between(&change.field, old, &change.new));
            }
            ("labels", _) => diff.extend(Change::between(&change.field, &old.labels, &change.new)),
            _ => diff
                .push(Change { old: json!(Some(before(change)).filter(|old| *old != change.new)), ..change.clone() }),
        }
    }
    // The run's own steps know nothing of the old group.
    task.interim = std::mem::replace(&mut task.diff, diff);
    task.changes.push(format!(
        "replaces {old_name}, which has {} nodes now; only what differs in its template and labels is shown",
        old.sizes.desired
    ));
}
