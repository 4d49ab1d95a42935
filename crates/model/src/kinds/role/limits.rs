//! What IAM would refuse partway through a run.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    decide::{DesiredRole, dropped_policies},
    grants::Grants,
    live::LiveRole,
};
use crate::{
    base::{
        code::Code,
        policy::{self, MAX_ATTACHED, MAX_INLINE_SIZE, size, trust},
        problem::Problem,
    },
    engine::draft::Draft,
};

/// The defaults of IAM's quotas. An account that has raised one passes `--allow iam-limit`.
pub fn check_iam_limits(draft: &mut Draft, role: &DesiredRole, live: Option<&LiveRole>, path: &str) {
    let (mut attached, mut inline) =
        live.map(|live| (live.grants.attached.clone(), live.grants.inline.clone())).unwrap_or_default();
    let before = [
        attached.len(),
        inline.values().map(size).sum(),
        live.map_or(0, |live| size(&live.trust)),
        live.map_or(0, |live| live.tags.len()),
    ];
    // A node role holds its old policies until the add-ons have their new ones.
    if let Some(live) = live.filter(|_| !role.trustees.contains(&trust::Trustee::Nodes)) {
        Grants { attached, inline, .. } = live.grants.clone().without(&dropped_policies(&role.grants, live));
    }
    attached.extend(role.grants.attached.clone());
    inline.extend(role.grants.inline.clone());
    let trust = role.trust(draft.cluster, live);
    let trust_size =
        live.filter(|live| policy::same_meaning(&live.trust, &trust)).map_or(size(&trust), |live| size(&live.trust));
    let after = [
        (
            attached.len(),
            MAX_ATTACHED,
            "managed policies",
            "Combine policies, or raise the quota and pass --allow iam-limit.",
        ),
        (
            inline.values().map(size).sum(),
            MAX_INLINE_SIZE,
            "characters of inline policy",
            "Move some statements to a managed policy.",
        ),
        (trust_size, 2048, "characters of trust policy", "Share the role among fewer service accounts."),
        // Two more record the policies and the tags.
        (role.tags.len() + 2, 50, "tags", "Use fewer tags; fitout adds five of its own."),
    ];
    for ((count, most, what, fix), before) in after.into_iter().zip(before) {
        if count > most.max(before) {
            let message = format!("the role would have {count} {what}, and IAM allows {most}");
            draft.findings.problem(Problem::new(Code::IamLimit, role.arn.name(), message, fix).at(path));
        }
    }
    check_iam_values(draft, role, path);
}

fn check_iam_values(draft: &mut Draft, role: &DesiredRole, path: &str) {
    let mut refuse = |message: String, fix: &str| {
        draft.findings.problem(Problem::new(Code::InvalidValue, role.arn.name(), message, fix).at(path));
    };
    let home = format!("arn:{}:", draft.cluster.partition);
    let statements = role.grants.inline.values().flat_map(policy::statements);
    let mut resources =
        statements.flat_map(|statement| policy::as_list(statement.get("Resource"))).filter_map(Value::as_str);
    if let Some(arn) = resources.find(|arn| arn.starts_with("arn:aws") && !arn.starts_with(&home)) {
        let fix = format!("Start it with {home}, or with arn:${{AWS_PARTITION}}:.");
        refuse(format!("IAM refuses {arn}, which is in another partition"), &fix);
    }
    let mut documents = role.grants.inline.values().map(Value::to_string);
    if let Some(character) = documents.find_map(|text| text.chars().find(|it| *it > '\u{ff}')) {
        refuse(
            format!("IAM refuses a policy that holds `{character}`"),
            "Use only Latin-1 characters, or `?` in its place.",
        );
    }
    let mut keys = BTreeSet::new();
    if let Some(key) = role.tags.keys().find(|key| !keys.insert(key.to_lowercase())) {
        let message = format!("IAM ignores the case of a role's tag keys, so it would have `{key}` twice");
        refuse(message, "Spell the key the same way in `metadata.tags` and in the entry.");
    }
}
