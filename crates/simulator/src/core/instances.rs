//! How many instances a node group has, and whether they work.

use super::{
    state::hash,
    world::{Issue, NodeGroup},
};

pub fn has_nodes(group: &NodeGroup) -> bool {
    group.desired_size > 0
        && (["ACTIVE", "UPDATING", "DEGRADED"].contains(&group.status.as_str()) || survivors(group) > 0)
}

fn has_failed(group: &NodeGroup) -> bool {
    group.status.starts_with("CREAT") && !group.health_issues.is_empty()
}

/// The nodes of a failed group that came up. When something runs short, it does so for the last of them.
pub fn survivors(group: &NodeGroup) -> i64 {
    let is_a_shortage = |issue: &Issue| {
        format!("{} {}", issue.code, issue.message).contains("Insufficient") || issue.code == "InstanceLimitExceeded"
    };
    let by_default = if group.health_issues.iter().any(is_a_shortage) { group.desired_size - 1 } else { 0 };
    if has_failed(group) { group.working_nodes.unwrap_or(by_default).min(group.desired_size).max(0) } else { 0 }
}

/// The ids of the instances that run. The survivors are first.
pub fn instances_of(group: &NodeGroup) -> Vec<String> {
    const MOST: i64 = 1000;
    let all_launched = group.health_issues.iter().any(|issue| issue.code == "NodeCreationFailure");
    let count = match group.status.as_str() {
        "DELETING" | "DELETE_FAILED" => 0,
        _ if has_failed(group) && !all_launched => survivors(group),
        _ => group.desired_size,
    };
    let id = |index| format!("{}/{index}{}", group.name, "+".repeat(group.generation as usize));
    (0..count.min(MOST)).map(|index| format!("i-{:017x}", hash(id(index)))).collect()
}

/// As `instances_of`, with those that an update has replaced by `now`.
pub fn instances_at(group: &NodeGroup, now: f64) -> Vec<String> {
    let old = instances_of(group);
    let Some(update) = group.update.as_ref().filter(|it| it.replaces_nodes) else { return old };
    let done = (old.len() as f64 * (now - update.began) / (update.due - update.began)) as usize;
    instances_of(&update.result).into_iter().take(done).chain(old.into_iter().skip(done)).collect()
}

/// They joined and never became Ready, so the CNI has pods on them that do not start.
pub fn has_broken_nodes(group: &NodeGroup) -> bool {
    group.desired_size > survivors(group)
        && group.health_issues.iter().any(|issue| issue.message.starts_with("Unhealthy nodes"))
}
