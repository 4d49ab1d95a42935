//! Ownership tags, format 1: the only state that fitout keeps. Every later release must read these.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{TextMap, names::digest};

const FORMAT_KEY: &str = "fitout:format";
const CLUSTER_KEY: &str = "fitout:cluster";
const NAME_KEY: &str = "fitout:name";
const RECORD_PREFIX: &str = "fitout:set:";
const LONGEST_VALUE: usize = 256;
const DIGEST_DIGITS: usize = 8;

/// Whether fitout itself uses this tag key, so that a file may not.
pub fn is_reserved(key: &str) -> bool {
    [FORMAT_KEY, CLUSTER_KEY, NAME_KEY].contains(&key) || key.starts_with(RECORD_PREFIX)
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

    pub fn owns(&self, tags: &TextMap) -> bool {
        tags.get(CLUSTER_KEY) == Some(&self.0)
    }

    pub fn made_for(&self, tags: &TextMap, entry: &str) -> bool {
        self.owns(tags) && tags.get(NAME_KEY) == Some(&entry_tag(entry))
    }
}

fn entry_tag(entry: &str) -> String {
    if entry.len() <= LONGEST_VALUE {
        return entry.to_owned();
    }
    format!("{}-{}", entry.chars().take(200).collect::<String>(), digest(&[entry], 16))
}

/// A list of things that fitout set on a resource, so that it can tell them from what others set.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    /// Managed policy ARNs and inline policy names.
    Policies,
    /// Label keys.
    Labels,
    /// Taints, as `key:Effect`.
    Taints,
    /// An add-on's `configurationValues`, `serviceAccountRoleArn` and `podIdentityAssociations`.
    Fields,
}

impl Record {
    fn key(self) -> String {
        let list = match self {
            Self::Policies => "policies",
            Self::Labels => "labels",
            Self::Taints => "taints",
            Self::Fields => "fields",
        };
        format!("{RECORD_PREFIX}{list}")
    }

    fn digests(self, tags: &TextMap) -> BTreeSet<String> {
        let key = self.key();
        let parts = tags.iter().filter(|(name, _)| name.starts_with(&key));
        parts.flat_map(|(_, value)| value.split_whitespace().map(str::to_owned)).collect()
    }

    pub fn contains(self, tags: &TextMap, item: &str) -> bool {
        self.digests(tags).contains(&digest(&[item], DIGEST_DIGITS))
    }

    /// Tags that record `items` as well as whatever `live` records. A long list continues in `…:2`, `…:3`.
    pub fn tags<T: ToString>(self, live: &TextMap, items: impl IntoIterator<Item = T>) -> TextMap {
        let mut digests = self.digests(live);
        digests.extend(items.into_iter().map(|item| digest(&[&item.to_string()], DIGEST_DIGITS)));
        let key_of = |part: usize| if part == 0 { self.key() } else { format!("{}:{}", self.key(), part + 1) };
        Vec::from_iter(digests)
            .chunks(LONGEST_VALUE / (DIGEST_DIGITS + 1))
            .enumerate()
            .map(|(part, chunk)| (key_of(part), chunk.join(" ")))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_tags_are_read() {
        // The digest is from: printf 'pool\0' | sha256sum
        let stored: TextMap = serde_json::from_str(
            r#"{"fitout:format": "1", "fitout:cluster": "us-east-1/demo", "fitout:name": "general",
                "fitout:set:labels": "bd66ff30"}"#,
        )
        .unwrap();
        assert!(Owner::new("us-east-1", "demo").made_for(&stored, "general"));
        assert!(!Owner::new("us-east-2", "demo").owns(&stored));
        assert!(Record::Labels.contains(&stored, "pool"));
        assert!(!Record::Taints.contains(&stored, "pool"));
    }

    #[test]
    fn a_long_record_continues_in_more_tags_and_keeps_what_was_there() {
        let earlier = Record::Labels.tags(&TextMap::new(), ["first"]);
        let tags = Record::Labels.tags(&earlier, 0..50);
        assert_eq!(tags.keys().collect::<Vec<_>>(), ["fitout:set:labels", "fitout:set:labels:2"]);
        assert!(tags.values().all(|value| value.len() <= 256));
        assert!(["first", "0", "49"].iter().all(|item| Record::Labels.contains(&tags, item)));
    }
}
