//! Grouping the clusters whose plans are the same but for their own names.

use serde::{Deserialize, Serialize};

use crate::{
    layout::Target,
    names,
    plan::Action,
    report::{Report, Resource},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DiffGroup {
    /// Each as `ACCOUNT/REGION/NAME`.
    pub clusters: Vec<String>,
    /// Those that change, with variables for what is the cluster's own.
    pub resources: Vec<Resource>,
}

impl DiffGroup {
    pub(super) fn add(groups: &mut Vec<Self>, target: &Target, report: &Report) {
        let changed = report.resources.iter().filter(|it| it.action != Action::None);
        let changed: Vec<Resource> =
            changed.map(|it| Resource { why: None, changes: Vec::new(), ailment: None, ..it.clone() }).collect();
        let general = |resource: &Resource| {
            serde_json::from_str(&generalise(&serde_json::json!(resource).to_string(), target))
                .unwrap_or(resource.clone())
        };
        let mut resources: Vec<Resource> = changed.iter().map(general).collect();
        resources.sort_by(|a, b| (a.stage, a.kind, &a.name).cmp(&(b.stage, b.kind, &b.name)));
        let group = Self { clusters: vec![target.to_string()], resources };
        group.join(groups);
    }

    pub fn join(self, groups: &mut Vec<Self>) {
        match groups.iter_mut().find(|group| group.resources == self.resources) {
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
