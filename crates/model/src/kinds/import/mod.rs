//! The file that describes a cluster which runs. It states only what departs from the defaults, and its plan is empty.

mod access;
mod addons;
mod compute;
mod control_plane;
mod roles;

use serde_json::{Map, Value, json};

use super::{Lookups, inventory::Inventory};
use crate::{
    base::{
        cluster::Cluster,
        code::Code,
        ownership::{Record, users_own},
        problem::Notice,
        text::TextMap,
    },
    file::variables,
};

struct Importer<'a> {
    cluster: &'a Cluster,
    live: &'a Inventory,
    seen: &'a Lookups,
    notices: Vec<Notice>,
    /// The tags that fitout has set on everything of its own so far. They become `metadata.tags`.
    common_tags: Option<TextMap>,
}

/// The file, and what it could not express. It is whole only if it left no question open in `seen`.
pub fn import(live: &Inventory, seen: &Lookups) -> (Value, Vec<Notice>) {
    let importer = |common_tags| Importer { cluster: &live.cluster, live, seen, notices: Vec::new(), common_tags };
    // Only a first reading of everything tells which tags are common.
    let mut first = importer(None);
    first.file();
    let mut second = importer(first.common_tags);
    (second.file(), second.notices)
}

impl Importer<'_> {
    fn file(&mut self) -> Value {
        let mut iam = self.iam();
        iam["serviceRoleARN"] = self.unless_ours(self.cluster.role.as_ref());
        let sections = json!({
            "apiVersion": "eksctl.io/v1alpha5",
            "kind": "ClusterConfig",
            "iam": compact(iam),
            "accessConfig": self.access(),
            "managedNodeGroups": self.node_groups(),
            "fargateProfiles": self.fargate_profiles(),
            "capabilities": self.capabilities(),
        });
        let mut file = escaped(joined([sections, self.control_plane()]));
        let addons = self.addons(&file["iam"]);
        file = joined([file, addons]);
        let Cluster { name, region, version, .. } = self.cluster;
        file["metadata"] =
            compact(json!({"name": name, "region": region, "version": version, "tags": self.common_tags}));
        self.note(name, "Kubernetes objects other than service accounts, and Helm releases, are not read");
        file
    }

    fn note(&mut self, resource: impl ToString, message: impl Into<String>) {
        self.notices.push(Notice::new(Code::NotImported, resource.to_string(), message.into()));
    }

    fn is_ours(&self, tags: &TextMap) -> bool {
        self.cluster.owner().owns(tags)
    }

    /// The tags that fitout set, and would take off if the file lacked them. Anyone else's stay without being stated.
    fn tags(&mut self, live: &TextMap) -> TextMap {
        let mut own = users_own(live);
        own.retain(|key, _| Record::Tags.contains(live, key) && !is_eksctls(key));
        if self.is_ours(live) {
            self.common_tags.get_or_insert_with(|| own.clone()).retain(|key, value| own.get(key) == Some(value));
        }
        own.retain(|key, _| self.common_tags.iter().all(|common| !common.contains_key(key)));
        own
    }
}

/// Of a label or a tag that eksctl, and so fitout, adds by itself.
fn is_eksctls(key: &str) -> bool {
    ["alpha.eksctl.io/", "eksctl.io/", "eksctl.cluster.k8s.io/"].iter().any(|prefix| key.starts_with(prefix))
}

/// Without the members that are null, false or empty. Those of its members' members may mean something, and stay.
fn compact(object: Value) -> Value {
    joined([object])
}

fn joined<const N: usize>(objects: [Value; N]) -> Value {
    let members = objects.into_iter().flat_map(|it| if let Value::Object(members) = it { members } else { Map::new() });
    let says_nothing = [Value::Null, json!(false), json!([]), json!({})];
    members.filter(|(_, value)| !says_nothing.contains(value)).collect()
}

/// So that a `${NAME}` on the cluster is not taken for a variable of the file.
fn escaped(value: Value) -> Value {
    match value {
        Value::String(text) => variables::escape(&text).into(),
        Value::Array(items) => items.into_iter().map(escaped).collect(),
        Value::Object(members) => members.into_iter().map(|(key, member)| (key, escaped(member))).collect(),
        other => other,
    }
}
