//! What a role may do. eksctl spells the same few fields differently in each section.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json};

use crate::{
    base::{
        arn::PolicyArn,
        code::Code,
        policy::{
            self, Preset,
            grammar::{Mistake, mistakes},
        },
    },
    file::{document::Variables, fields::Fields},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spelling {
    pub arns: &'static str,
    pub inline: &'static str,
    pub boundary: &'static str,
    presets: &'static str,
}

pub const IRSA: Spelling = Spelling {
    arns: "attachPolicyARNs",
    inline: "attachPolicy",
    boundary: "permissionsBoundary",
    presets: "wellKnownPolicies",
};
pub const POD_IDENTITY: Spelling =
    Spelling { arns: "permissionPolicyARNs", inline: "permissionPolicy", boundary: "permissionsBoundaryARN", ..IRSA };
pub const NODE: Spelling =
    Spelling { boundary: "instanceRolePermissionsBoundary", presets: "withAddonPolicies", ..IRSA };

impl Default for Spelling {
    fn default() -> Self {
        IRSA
    }
}

impl Spelling {
    pub fn flags(self) -> Vec<(&'static str, Preset)> {
        match self == NODE {
            true => Preset::FOR_NODES.to_vec(),
            false => Preset::FOR_PODS.map(|preset| (preset.flag(), preset)).to_vec(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Permissions {
    pub arns: Vec<PolicyArn>,
    pub inline: Option<Value>,
    pub presets: BTreeSet<Preset>,
    pub boundary: Option<PolicyArn>,
    pub spelling: Spelling,
}

impl Permissions {
    pub fn grants_anything(&self) -> bool {
        !self.arns.is_empty() || self.inline.is_some() || !self.presets.is_empty()
    }

    /// The first field that is set, for messages about what it conflicts with.
    pub fn first_field(&self) -> Option<&'static str> {
        [
            (self.spelling.arns, !self.arns.is_empty()),
            (self.spelling.inline, self.inline.is_some()),
            (self.spelling.presets, !self.presets.is_empty()),
            (self.spelling.boundary, self.boundary.is_some()),
        ]
        .into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
    }

    pub fn read(fields: &Fields, spelling: Spelling) -> Self {
        const FIX: &str = "Write a policy ARN such as arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess.";
        let read_presets = |flags: &Fields| {
            Some(spelling.flags().into_iter().filter(|(flag, _)| flags.is_on(flag)).map(|(_, preset)| preset).collect())
        };
        Self {
            arns: fields.list(spelling.arns, FIX),
            inline: policy_document(fields, spelling.inline),
            presets: fields.section(spelling.presets, read_presets).unwrap_or_default(),
            boundary: fields.parsed(spelling.boundary, FIX, str::parse),
            spelling,
        }
    }

    /// Refuses an entry that neither names a role nor says what a new one may do.
    pub fn require_unless(&self, fields: &Fields, existing_role: &'static str) {
        let Spelling { arns, inline, presets, .. } = self.spelling;
        if !self.grants_anything() && ![existing_role, arns, inline].into_iter().any(|key| fields.has(key)) {
            let fix =
                format!("Add `{arns}`, `{inline}` or `{presets}`, or name an existing role in `{existing_role}`.");
            fields.reader.problem(Code::MissingField, &fields.path, "this entry has no role and no policies", fix);
        }
    }
}

pub fn policy_document(fields: &Fields, key: &'static str) -> Option<Value> {
    let problems_before = fields.reader.findings.borrow().problems.len();
    let (mut document, _) = fields.document(key, Variables::StayText).filter(|(document, _)| *document != json!({}))?;
    if policy::statements(&document).is_empty() {
        let fix = "Add a `Statement` list whose entries have `Effect`, `Action` and `Resource`.";
        fields.problem(Code::InvalidValue, key, "this policy has no `Statement`", fix);
        return None;
    }
    // A variable that has no value leaves a gap, which has been reported as that.
    if fields.reader.findings.borrow().problems.len() == problems_before {
        for Mistake { steps, message, fix } in mistakes(&document) {
            fields.problem_within(key, &steps, message, fix);
        }
    }
    // With no version, IAM falls back to the 2008 language, which has no policy variables.
    document.as_object_mut()?.entry("Version").or_insert(json!(policy::LANGUAGE_VERSION));
    Some(document)
}

impl Serialize for Permissions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if !self.arns.is_empty() {
            map.serialize_entry(self.spelling.arns, &self.arns)?;
        }
        if let Some(inline) = &self.inline {
            map.serialize_entry(self.spelling.inline, inline)?;
        }
        if !self.presets.is_empty() {
            let flags: BTreeMap<_, _> = self
                .spelling
                .flags()
                .into_iter()
                .filter(|(_, preset)| self.presets.contains(preset))
                .map(|(flag, _)| (flag, true))
                .collect();
            map.serialize_entry(self.spelling.presets, &flags)?;
        }
        if let Some(boundary) = &self.boundary {
            map.serialize_entry(self.spelling.boundary, boundary)?;
        }
        map.end()
    }
}
