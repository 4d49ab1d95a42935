//! Grouping the clusters whose plans are the same but for their own names.

use crate::{
    base::{
        difference::{Difference, Unchecked},
        names,
    },
    engine::{
        plan::Action,
        report::{DiffGroup, Report, ResourceRow},
    },
    fleet::layout::Target,
};

impl DiffGroup {
    pub fn add(groups: &mut Vec<Self>, target: &Target, report: &Report) {
        let changed = report.resources.iter().filter(|it| it.action != Action::None);
        let changed: Vec<ResourceRow> = changed
            .map(|it| ResourceRow { why: None, changes: Vec::new(), health_issue: None, ..it.clone() })
            .collect();
        let general = |resource: &ResourceRow| {
            let text = generalise(&serde_json::json!(resource).to_string(), target);
            let mut general: ResourceRow = serde_json::from_str(&text).unwrap_or(resource.clone());
            // A change from `${AWS_REGION}` to the region itself must not read as no change.
            for (change, own) in general.diff.iter_mut().zip(&resource.diff) {
                if resource.diff.iter().any(|it| !it.old.is_null() && it.old == change.new) {
                    change.new.clone_from(&own.new);
                }
                if resource.diff.iter().any(|it| !it.new.is_null() && it.new == change.old) {
                    change.old.clone_from(&own.old);
                }
            }
            general
        };
        let mut resources: Vec<ResourceRow> = changed.iter().map(general).collect();
        resources.sort_by(|a, b| (a.stage, a.kind, &a.name).cmp(&(b.stage, b.kind, &b.name)));
        // Values stay as they are: a difference between two names would otherwise read as none.
        let name = |text: &String| generalise(text, target);
        let differences = report.differences.iter();
        let differences =
            differences.map(|it| Difference { resource: name(&it.resource), why: name(&it.why), ..it.clone() });
        let unchecked = report.unchecked.iter().map(|it| Unchecked {
            resource: name(&it.resource),
            why: name(&it.why),
            cluster: None,
        });
        let group = Self {
            clusters: vec![target.to_string()],
            resources,
            differences: differences.collect(),
            unchecked: unchecked.collect(),
        };
        group.join(groups);
    }

    pub fn join(self, groups: &mut Vec<Self>) {
        let is_alike = |it: &&mut Self| {
            (&it.resources, &it.differences, &it.unchecked) == (&self.resources, &self.differences, &self.unchecked)
        };
        match groups.iter_mut().find(is_alike) {
            Some(group) => group.clusters.extend(self.clusters),
            None => groups.push(self),
        }
    }
}

/// Word by word, so that a cluster named `a` does not eat into every other name.
fn generalise(text: &str, Target { cluster, account, region }: &Target) -> String {
    let is_hex = |word: &str, digits: usize| word.len() == digits && word.chars().all(|c| c.is_ascii_hexdigit());
    let prefix = format!("{}-", names::prefix(cluster));
    let general = |word: &str| match (
        word.strip_prefix(&prefix).and_then(|rest| rest.rsplit_once('-')),
        word.strip_prefix(&format!("{cluster}-")),
    ) {
        _ if word == cluster => "${CLUSTER_NAME}".into(),
        _ if word == region => "${AWS_REGION}".into(),
        _ if !word.is_empty() && word == account => "${AWS_ACCOUNT_ID}".into(),
        _ if is_hex(word, 32) => "${ISSUER_ID}".into(),
        (Some((subject, hash)), _) if is_hex(hash, 10) => format!("fitout-${{CLUSTER_NAME}}-{subject}"),
        (_, Some(rest)) if rest.ends_with("-Node") => format!("${{CLUSTER_NAME}}-{rest}"),
        _ => word.to_owned(),
    };
    let is_in_a_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_in_a_word(c));
        general(word) + &piece[word.len()..]
    };
    text.split_inclusive(|c| !is_in_a_word(c)).map(piece).collect()
}
