//! Which of a file's documents is the ClusterConfig, and whether part of it has strayed into another.

use super::tree::{Content, Entry, Node, Position, invalid_file};
use crate::base::problem::{Problem, did_you_mean};

pub const API_VERSION: &str = "eksctl.io/v1alpha5";
pub const KIND: &str = "ClusterConfig";
/// What the reader has to know of the sections before it reads any.
pub struct Layout {
    /// Each with the most entries that it may hold. Were one passed over, a prune would delete what it lists.
    pub lists: &'static [(&'static str, usize)],
    /// The kind of the other documents that a file may hold, and the start of their `apiVersion`.
    pub other_kind: &'static str,
    pub other_group: &'static str,
}

pub fn kind_of(document: &Node) -> Option<&str> {
    document.get("kind").and_then(Node::text)
}

pub fn is_cluster_config(document: &Node) -> bool {
    let is_eksctls = document.get("apiVersion").and_then(Node::text) == Some(API_VERSION);
    kind_of(document).map_or(is_eksctls, |kind| kind.eq_ignore_ascii_case(KIND))
}

impl Layout {
    /// A section of the ClusterConfig that stands directly in `node`, where nothing would read it.
    pub fn stray_section<'n>(&self, node: &'n Node) -> Option<&'n Entry> {
        let Content::Map(entries) = &node.content else { return None };
        entries.iter().find(|entry| self.is_a_section(entry))
    }

    pub fn is_a_section(&self, entry: &Entry) -> bool {
        (entry.key == "iam" || self.lists.iter().any(|(name, _)| *name == entry.key)) && entry.value.text().is_none()
    }

    /// As `stray_section`, at any depth. Other things have an `iam` of their own.
    pub fn stray_list<'n>(&self, node: &'n Node) -> Option<&'n Entry> {
        match &node.content {
            Content::Map(entries) => {
                let here = entries.iter().find(|entry| self.is_a_section(entry) && entry.key != "iam");
                here.or_else(|| entries.iter().find_map(|entry| self.stray_list(&entry.value)))
            }
            Content::List(items) => items.iter().find_map(|it| self.stray_list(it)),
            Content::Null | Content::Scalar { .. } => None,
        }
    }

    /// The one ClusterConfig, and the others.
    pub fn sort(&self, documents: Vec<Node>) -> Result<(Node, Vec<Node>), Problem> {
        let start = documents.first().map_or(Position::START, |document| document.position);
        let (configs, others): (Vec<Node>, Vec<Node>) = documents.into_iter().partition(is_cluster_config);
        others.iter().find_map(|it| self.mistyped_kind(it)).map_or(Ok(()), Err)?;
        let mut configs = configs.into_iter();
        match (configs.next(), configs.next()) {
            (Some(only), None) => {
                others.iter().find_map(|it| self.strayed(it)).map_or(Ok(()), Err).map(|()| (only, others))
            }
            (_, Some(second)) => Err(invalid_file(
                second.position,
                "this is the file's second ClusterConfig",
                "Give each cluster its own file, or remove the `---` before this line.",
            )),
            (None, None) => {
                let fix = format!(
                    "Give fitout an eksctl file, which starts with `apiVersion: {API_VERSION}` and `kind: {KIND}`."
                );
                Err(invalid_file(start, "the file holds no ClusterConfig", fix))
            }
        }
    }

    fn mistyped_kind(&self, document: &Node) -> Option<Problem> {
        let kind = kind_of(document).filter(|kind| *kind != self.other_kind)?;
        let meant = match document.get("apiVersion").and_then(Node::text) {
            Some(API_VERSION) => KIND,
            Some(version) if version.starts_with(self.other_group) => did_you_mean(kind, [self.other_kind])?,
            Some(_) => return None,
            None => [KIND, self.other_kind]
                .into_iter()
                .find(|known| strsim::osa_distance(&kind.to_lowercase(), &known.to_lowercase()) <= 2)?,
        };
        let (position, fix) = (document.get("kind")?.position, format!("Did you mean `kind: {meant}`?"));
        Some(invalid_file(position, format!("`{kind}` is not a kind that fitout knows"), fix))
    }

    fn strayed(&self, document: &Node) -> Option<Problem> {
        let Some(kind) = kind_of(document) else {
            let fix =
                "If it is part of the ClusterConfig, remove the `---` or `...` above it. Otherwise give it a `kind`.";
            return Some(invalid_file(document.position, "the document that starts here has no `kind`", fix));
        };
        let Entry { key, key_position, .. } = self.stray_section(document)?;
        let message = format!("`{key}` belongs to the ClusterConfig, but stands in a document of the kind {kind}");
        Some(invalid_file(*key_position, message, "Move it above the `---` that ends the ClusterConfig."))
    }
}
