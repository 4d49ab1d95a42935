//! Ownership tags, format 1: the only record of what fitout made. Every later release must read these.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use strum::IntoStaticStr;

use super::{
    change::Change,
    names::digest,
    text::{TextMap, missing_entries},
};

const FORMAT_KEY: &str = "fitout:format";
pub const CLUSTER_KEY: &str = "fitout:cluster";
/// Enrols a cluster, by naming its blueprint.
pub const BLUEPRINT_TAG: &str = "fitout:blueprint";
const NAME_KEY: &str = "fitout:name";
const ADOPTED_KEY: &str = "fitout:adopted";
const RECORD_PREFIX: &str = "fitout:set:";
pub const DISPLACED_KEY: &str = "fitout:set:was";
const MAX_VALUE: usize = 256;
const DIGEST_DIGITS: usize = 8;

/// Kubernetes objects have no tags. This label marks those that fitout created.
pub const CREATED_LABEL: (&str, &str) = ("fitout/created", "v1");

/// Of the document that fitout last applied to an object. A Secret has none, since it would help to guess the values.
pub const DIGEST_ANNOTATION: &str = "fitout/digest";
/// The Kubernetes group of the role that plans, and the name of its ClusterRole.
pub const READER_GROUP: &str = "fitout-read";

/// Whether fitout itself uses this tag key, so that a file may not.
pub fn is_reserved(key: &str) -> bool {
    // IAM ignores the case of a role's tag keys.
    let key = key.to_lowercase();
    [FORMAT_KEY, CLUSTER_KEY, NAME_KEY, ADOPTED_KEY].contains(&key.as_str()) || key.starts_with(RECORD_PREFIX)
}

/// The cluster on whose behalf something was created, as `region/name`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner(String);

impl Owner {
    pub fn new(region: &str, cluster: &str) -> Self {
        Self(format!("{region}/{cluster}"))
    }

    /// The tags that mark a resource as made for `entry` of the file.
    pub fn tags(&self, entry: &str) -> TextMap {
        [(FORMAT_KEY, "1".to_owned()), (CLUSTER_KEY, self.0.clone()), (NAME_KEY, entry_tag(entry))]
            .into_iter()
            .map(|(key, value)| (key.to_owned(), value))
            .collect()
    }

    pub fn tag_value(&self) -> &str {
        &self.0
    }

    /// Whether fitout may delete it.
    pub fn created(&self, tags: &TextMap) -> bool {
        self.owns(tags) && !Adopted::Resource.is_on(tags)
    }

    /// Whether fitout may change it.
    pub fn owns(&self, tags: &TextMap) -> bool {
        tags.get(CLUSTER_KEY) == Some(&self.0)
    }

    pub fn made_for(&self, tags: &TextMap, entry: &str) -> bool {
        self.owns(tags) && tags.get(NAME_KEY) == Some(&entry_tag(entry))
    }
}

/// What existed before fitout took charge of it.
#[derive(Clone, Copy, Debug)]
pub enum Adopted {
    /// Through `--adopt`. It is never deleted.
    Resource,
    /// Through `--take-ownership`. It is treated as if fitout had created it.
    Owned,
    /// The self-managed software that an add-on replaced.
    Software,
}

impl Adopted {
    pub fn tag(self) -> (String, String) {
        let value = match self {
            Self::Resource => "resource",
            Self::Owned => "owned",
            Self::Software => "software",
        };
        (ADOPTED_KEY.into(), value.into())
    }

    /// Whether someone else created the resource, however fully fitout has it now.
    pub fn is_marked(tags: &TextMap) -> bool {
        Self::Resource.is_on(tags) || Self::Owned.is_on(tags)
    }

    pub fn is_on(self, tags: &TextMap) -> bool {
        tags.get(ADOPTED_KEY) == Some(&self.tag().1)
    }
}

/// The name in the file of what a resource was made for.
pub fn entry_of(tags: &TextMap) -> Option<&String> {
    tags.get(NAME_KEY)
}

/// Whether two resources were made for the same entry of the file.
pub fn same_entry(one: &TextMap, other: &TextMap) -> bool {
    one.get(NAME_KEY) == other.get(NAME_KEY)
}

fn entry_tag(entry: &str) -> String {
    // An IAM name may hold a comma, and a tag may not.
    let fits = |c: char| c.is_alphanumeric() || " _.:/=+-@".contains(c);
    if entry.len() <= MAX_VALUE && entry.chars().all(fits) {
        return entry.to_owned();
    }
    format!("{}-{}", entry.chars().take(200).filter(|c| fits(*c)).collect::<String>(), digest(&[entry], 16))
}

/// A list of things that fitout set on a resource, so that it can tell them from what others set.
#[derive(Clone, Copy, Debug, IntoStaticStr)]
#[strum(serialize_all = "lowercase", prefix = "fitout:set:")]
pub enum Record {
    /// Managed policy ARNs and inline policy names.
    Policies,
    /// A node group's label keys, or an access entry's groups.
    Labels,
    /// Taints, as `key:Effect`.
    Taints,
    /// Tag keys.
    Tags,
    /// Optional fields, by their names in AWS's API.
    Fields,
    /// An add-on's configuration values, by JSON pointer.
    Values,
    /// Those of them that came from a secret variable, which a later plan must not show as an old value.
    Secrets,
    /// The access policies that fitout gave the role that it runs as.
    Grants,
    /// The service accounts that a role trusts through IRSA, as `namespace/name`.
    Subjects,
    /// The instance types that a node group was created with, as one item, since EKS may not show them.
    Types,
}

impl Record {
    /// It is stored, so a variant's name must never change.
    fn key(self) -> &'static str {
        self.into()
    }

    /// Those of `tags` that hold this record.
    pub fn among(self, tags: &TextMap) -> TextMap {
        let mut parts = tags.clone();
        parts.retain(|name, _| name.starts_with(self.key()));
        parts
    }

    pub fn contains(self, tags: &TextMap, item: &str) -> bool {
        let (key, digest) = (self.key(), digest(&[item], DIGEST_DIGITS));
        tags.iter().any(|(name, digests)| name.starts_with(key) && digests.contains(&digest))
    }

    pub fn is_empty(self, tags: &TextMap) -> bool {
        self.among(tags).values().all(String::is_empty)
    }

    /// Tags that record exactly `items`. A long list continues in `…:2`, `…:3`, and a part no longer needed is emptied.
    pub fn tags<'i>(self, live: &TextMap, items: impl Iterator<Item = &'i String>) -> TextMap {
        let digests: BTreeSet<String> = items.map(|item| digest(&[item], DIGEST_DIGITS)).collect();

        let mut tags = keys(self.among(live).into_keys());
        for (part, chunk) in Vec::from_iter(digests).chunks(MAX_VALUE / (DIGEST_DIGITS + 1)).enumerate() {
            tags.insert(part_key(self.key(), part), chunk.join(" "));
        }
        tags
    }
}

/// What someone else had set before the file's values took its place, as JSON in base64, over as many tags as it takes.
pub fn displaced<T: DeserializeOwned>(tags: &TextMap) -> Option<T> {
    let text: String = (0..).map_while(|part| tags.get(&part_key(DISPLACED_KEY, part)).cloned()).collect();
    serde_json::from_slice(&STANDARD.decode(text).ok()?).ok()
}

/// The tags that hold `values`, or that hold none any more.
pub fn displaced_tags(live: &TextMap, values: Option<&impl Serialize>) -> TextMap {
    let mut tags = keys(live.keys().filter(|key| key.starts_with(DISPLACED_KEY)));
    let text = values.map(|values| STANDARD.encode(serde_json::json!(values).to_string())).unwrap_or_default();
    for (part, chunk) in text.as_bytes().chunks(MAX_VALUE).enumerate() {
        tags.insert(part_key(DISPLACED_KEY, part), String::from_utf8_lossy(chunk).into());
    }
    tags
}

fn part_key(key: &str, part: usize) -> String {
    if part == 0 { key.into() } else { format!("{key}:{}", part + 1) }
}

/// Works out a resource's tags, records included. Its result is written before anything that it records.
pub struct Ledger<'a> {
    live: &'a TextMap,
    wanted: TextMap,
    dropped_tags: Vec<String>,
    is_adopting: bool,
}

/// A change of tags.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Retag {
    pub set: TextMap,
    pub remove: Vec<String>,
    /// How many tags the resource then has.
    pub total: usize,
    pub changes: Vec<Change>,
}

impl Retag {
    /// Of fitout's own tags alone, if they differ.
    pub fn of_records(live: &TextMap, wanted: &TextMap) -> Option<Self> {
        let set = missing_entries(wanted, live);
        let total = live.len() + set.keys().filter(|key| !live.contains_key(*key)).count();
        (!set.is_empty()).then_some(Self { set, remove: Vec::new(), total, changes: Vec::new() })
    }

    /// Tags and policies come from different reads. A pass that saw old tags beside a new policy would take that policy
    /// for someone else's and never remove it, so the plan adds to the `desired` tags which are fitout's.
    pub fn claim_policies(&self, desired: &mut TextMap) {
        desired.extend(Record::Policies.among(&self.set));
    }

    /// Takes off every tag that fitout set, if there are any.
    pub fn leaving(live: &TextMap) -> Option<Self> {
        let remove = live.keys().filter(|key| is_reserved(key) || Record::Tags.contains(live, key));
        let remove: Vec<String> = remove.cloned().collect();
        let total = live.len() - remove.len();
        (!remove.is_empty()).then_some(Self { set: TextMap::new(), remove, total, changes: Vec::new() })
    }
}

impl<'a> Ledger<'a> {
    pub fn new(wanted: &TextMap, live: Option<&'a TextMap>) -> Self {
        static NO_TAGS: TextMap = TextMap::new();
        let live = live.unwrap_or(&NO_TAGS);
        let is_adopting = Adopted::is_marked(wanted) && !Adopted::is_marked(live);
        let mut ledger = Self { live, wanted: wanted.clone(), dropped_tags: Vec::new(), is_adopting };
        ledger.dropped_tags = ledger.track(Record::Tags, &users_own(wanted), live);
        ledger
    }

    /// Returns the keys of `live` that fitout set and no longer wants; they stay on record until they are gone.
    /// What someone else had already set as wanted stays theirs, unless the resource is being adopted or the plan has
    /// put it on record among the wanted tags.
    pub fn track(&mut self, record: Record, wanted: &TextMap, live: &TextMap) -> Vec<String> {
        let is_recorded = |key: &String| record.contains(self.live, key);
        let dropped: Vec<String> =
            live.keys().filter(|key| is_recorded(key) && !wanted.contains_key(*key)).cloned().collect();
        let is_claimed = |key: &String| self.is_adopting || record.contains(&self.wanted, key);
        let ours =
            wanted.keys().filter(|key| is_claimed(key) || is_recorded(key) || live.get(*key) != wanted.get(*key));
        let tags = record.tags(self.live, ours.chain(&dropped));
        self.wanted.extend(tags);
        dropped
    }

    /// The tags to create the resource with.
    pub fn into_tags(self) -> TextMap {
        self.wanted
    }

    pub fn retag(&self) -> Option<Retag> {
        let set = missing_entries(&self.wanted, self.live);
        let is_touched = |key: &String| set.contains_key(key) || self.dropped_tags.contains(key);
        let mut before = users_own(self.live);
        before.retain(|key, _| is_touched(key));
        let adoption = Change::added("adoptedBy", self.is_adopting.then_some("fitout"));
        let ownership = Change::added("deletableBy", Adopted::Owned.is_on(&set).then_some("fitout"));
        let changes = [adoption, ownership, Change::between("tags", before, users_own(&set))].concat();
        let kept = self.live.keys().filter(|key| !is_touched(key) && !key.starts_with("aws:")).count();
        (!set.is_empty() || !self.dropped_tags.is_empty()).then(|| Retag {
            total: kept + set.len(),
            set,
            remove: self.dropped_tags.clone(),
            changes,
        })
    }
}

/// Without fitout's tags and AWS's, which nobody else may set.
pub fn users_own(tags: &TextMap) -> TextMap {
    let mut own = tags.clone();
    own.retain(|key, _| !is_reserved(key) && !key.starts_with("aws:"));
    own
}

/// For `Ledger::track`, where an item has no value.
pub fn keys<T: ToString>(items: impl IntoIterator<Item = T>) -> TextMap {
    items.into_iter().map(|item| (item.to_string(), String::new())).collect()
}

/// For `Ledger::track` with `Record::Fields`: those that have a value.
pub fn fields<const N: usize>(pairs: [(&str, Option<String>); N]) -> TextMap {
    pairs.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_tags_are_read() {
        // The digest is from: printf 'pool\0' | sha256sum
        let stored: TextMap = serde_json::from_str(
            r#"{"fitout:format": "1", "fitout:cluster": "us-east-1/demo", "fitout:name": "general", "fitout:set:labels": "bd66ff30"}"#,
        )
        .unwrap();
        assert!(Owner::new("us-east-1", "demo").made_for(&stored, "general"));
        assert!(Owner::new("us-east-1", "demo").created(&stored));
        assert!(!Owner::new("us-east-2", "demo").owns(&stored));
        assert!(Record::Labels.contains(&stored, "pool"));
        assert!(!Record::Taints.contains(&stored, "pool"));
    }

    fn after(tags: &TextMap, wanted: &TextMap, live: &TextMap) -> (TextMap, Vec<String>) {
        let mut ledger = Ledger::new(&TextMap::new(), Some(tags));
        let dropped = ledger.track(Record::Labels, wanted, live);
        (ledger.into_tags(), dropped)
    }

    #[test]
    fn a_long_record_continues_in_more_tags_and_shrinks_only_once_the_items_are_gone() {
        let (none, many) = (TextMap::new(), keys(0..50));
        let (tags, _) = after(&none, &many, &none);
        assert_eq!(tags.keys().collect::<Vec<_>>(), ["fitout:set:labels", "fitout:set:labels:2"]);
        assert!(tags.values().all(|value| value.len() <= 256));
        let (still, dropped) = after(&tags, &none, &many);
        assert_eq!((&still, dropped.len()), (&tags, 50));
        assert!(after(&tags, &none, &none).0.values().all(String::is_empty));
    }

    #[test]
    fn what_someone_else_set_first_is_never_dropped() {
        let (tags, _) = after(&TextMap::new(), &keys(["theirs", "ours"]), &keys(["theirs"]));
        assert_eq!(after(&tags, &TextMap::new(), &keys(["theirs", "ours"])).1, ["ours"]);
    }
}
