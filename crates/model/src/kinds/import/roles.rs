//! A role, by its name and policies where a file can state those, and otherwise by its ARN.

use serde_json::{Value, json};

use super::{Importer, compact, joined};
use crate::{
    base::{
        arn::RoleArn,
        ownership::CLUSTER_KEY,
        policy::{Grant, grammar::mistakes, same_meaning, trust::Trustee},
        text::{TextMap, comma_list},
    },
    kinds::role::{INLINE_NAME, LiveRole, Permissions, Spelling},
};

/// A role whose policies are in the file, so that it can be adopted.
pub struct DescribedRole {
    pub name: String,
    /// The fields of its entry.
    pub permissions: Value,
    pub tags: TextMap,
}

impl<'a> Importer<'a> {
    fn role(&self, arn: &RoleArn) -> Option<&'a LiveRole> {
        self.cluster.is_home_of(arn).then(|| self.seen.roles.by_name.try_ask(arn.name()).present()).flatten()
    }

    /// For a field whose default is a role that fitout creates.
    pub fn unless_ours(&mut self, arn: Option<&RoleArn>) -> Value {
        match arn.and_then(|arn| self.role(arn)).filter(|live| self.is_ours(&live.tags)) {
            Some(live) => {
                self.tags(&live.tags);
                Value::Null
            }
            None => json!(arn),
        }
    }

    /// `None` if the role is another account's or cluster's, or if the file's fields would say something else.
    pub fn describe(&mut self, arn: &RoleArn, trustee: &Trustee, spelling: Spelling) -> Option<DescribedRole> {
        let live = self.role(arn).filter(|live| self.is_ours(&live.tags) || !live.tags.contains_key(CLUSTER_KEY))?;
        if !trustee.is_trusted_by(&live.trust, self.cluster) {
            return None;
        }
        let (arns, boundary) = (live.grants.attached.iter().cloned().collect(), live.grants.boundary.clone());
        let mut permissions = Permissions { arns, boundary, spelling, ..Permissions::default() };
        let mut inline = live.grants.inline.clone();
        for (_, preset) in spelling.flags() {
            let (name, grant) = (format!("{INLINE_NAME}-{}", preset.flag()), preset.grant(&self.cluster.partition));
            if matches!((inline.get(&name), grant), (Some(has), Grant::Inline(it)) if same_meaning(has, &it)) {
                permissions.presets.insert(preset);
                inline.remove(&name);
            }
        }
        // Another field of the entry gives this one.
        inline.remove(&format!("{INLINE_NAME}-assume-target"));
        let own = inline.keys().find(|name| *name == INLINE_NAME || inline.len() == 1).cloned();
        let own = own.filter(|name| inline.get(name).is_some_and(|document| mistakes(document).is_empty()));
        permissions.inline = own.and_then(|name| inline.remove(&name));
        if !inline.is_empty() {
            let message = format!(
                "an entry holds one inline policy, so these stay on the role unstated: {}",
                comma_list(inline.keys())
            );
            self.note(arn.name(), message);
        }
        let described =
            DescribedRole { name: arn.name().into(), permissions: json!(permissions), tags: self.tags(&live.tags) };
        permissions.grants_anything().then_some(described)
    }

    /// The role's fields in an entry that names it under one of two keys.
    pub fn role_fields(&mut self, arn: &RoleArn, trustee: &Trustee, spelling: Spelling, keys: [&str; 2]) -> Value {
        let [by_name, by_arn] = keys;
        match self.describe(arn, trustee, spelling) {
            Some(role) => joined([json!({by_name: role.name, "tags": role.tags}), role.permissions]),
            None => compact(json!({by_arn: arn})),
        }
    }
}
