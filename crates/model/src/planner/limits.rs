//! What AWS would refuse partway through a run: IAM's limits, and an add-on's own schema.

use serde_json::Value;

use super::{Planner, addons::ChosenAddon};
use crate::{
    code::Code,
    decide::dropped_policies,
    desired::{DesiredRole, Grants},
    live::LiveRole,
    policy::{self, trust},
    problem::{Problem, did_you_mean},
    progress::shorten,
};

impl Planner<'_> {
    /// The defaults of IAM's quotas. An account that has raised one passes `--allow iam-limit`.
    pub(super) fn check_iam_limits(&mut self, role: &DesiredRole, live: Option<&LiveRole>, path: &str) {
        let size = |document: &Value| document.to_string().chars().filter(|c| !c.is_whitespace()).count();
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
        let trust = trust::policy(&role.trustees, self.cluster, live.map(|live| &live.trust));
        let trust_size = live
            .filter(|live| policy::same_meaning(&live.trust, &trust))
            .map_or(size(&trust), |live| size(&live.trust));
        let after = [
            (
                attached.len(),
                10,
                "managed policies",
                "Combine policies, or raise the quota and pass --allow iam-limit.",
            ),
            (
                inline.values().map(size).sum(),
                10_240,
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
                self.findings.problem(Problem::new(Code::IamLimit, role.arn.name(), message, fix).at(path));
            }
        }
        let home = format!("arn:{}:", self.cluster.partition);
        let statements = role.grants.inline.values().flat_map(policy::statements);
        let mut resources =
            statements.flat_map(|statement| policy::as_list(statement.get("Resource"))).filter_map(Value::as_str);
        if let Some(arn) = resources.find(|arn| arn.starts_with("arn:aws") && !arn.starts_with(&home)) {
            let fix = format!("Start it with {home}, or with arn:${{AWS_PARTITION}}:.");
            self.findings.problem(
                Problem::new(
                    Code::InvalidValue,
                    role.arn.name(),
                    format!("IAM refuses {arn}, which is in another partition"),
                    fix,
                )
                .at(path),
            );
        }
    }

    pub(super) fn check_configuration(&mut self, addon: &ChosenAddon) {
        let (Some(values), Some(schema)) =
            (&addon.entry.configuration_values, addon.details.present().and_then(|it| it.schema.as_ref()))
        else {
            return;
        };
        let Ok(validator) = jsonschema::validator_for(schema) else {
            return self.findings.notice(
                Code::NotChecked,
                addon.name(),
                "could not check `configurationValues`, since the add-on's schema cannot be read",
            );
        };
        let version = addon.version.as_ref().map(ToString::to_string).unwrap_or_default();
        for error in validator.iter_errors(values).take(10) {
            let place = error.instance_path().to_string().replace('/', ".");
            let allowed = schema
                .pointer(error.schema_path().as_str().trim_end_matches("/additionalProperties"))
                .and_then(|it| it["properties"].as_object());
            let mut unknown = error
                .instance()
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key)
                .filter(|key| allowed.is_some_and(|it| !it.contains_key(*key)));
            let fix = match unknown.find_map(|key| did_you_mean(key, allowed?.keys().map(String::as_str))) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => format!(
                    "Quote it if it must be a string. `aws eks describe-addon-configuration --addon-name {} --addon-version {version}` prints the schema.",
                    addon.name()
                ),
            };
            let message =
                shorten(&format!("configurationValues{place} does not fit the schema of {version}: {error}"), 400);
            self.findings.problem(
                Problem::new(Code::InvalidConfiguration, addon.name(), message, fix)
                    .at(&addon.path_of("configurationValues")),
            );
        }
    }
}
