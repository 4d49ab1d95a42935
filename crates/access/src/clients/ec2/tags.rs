//! Single tags on resources that are not fitout's.

use std::collections::BTreeMap;

use fitout_model::base::{call::CallError, text::TextMap};
use serde::Deserialize;

use super::query::parameters;
use crate::environment::Aws;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Item {
    resource_id: String,
    key: String,
    #[serde(default)]
    value: String,
}

impl Aws {
    /// By resource id, the values of these two keys.
    pub(crate) async fn tags_with(&self, [one, other]: [&str; 2]) -> Result<BTreeMap<String, TextMap>, CallError> {
        let filter = parameters([("Filter.1.Name", "key"), ("Filter.1.Value.1", one), ("Filter.1.Value.2", other)]);
        let mut all: BTreeMap<String, TextMap> = BTreeMap::new();
        for it in self.ec2_list("DescribeTags", filter, |it: &Item| format!("{} {}", it.resource_id, it.key)).await? {
            all.entry(it.resource_id).or_default().insert(it.key, it.value);
        }
        Ok(all)
    }

    /// `action` is CreateTags or DeleteTags.
    pub(crate) async fn write_tags(
        &self,
        action: &'static str,
        id: &str,
        tags: Vec<(&str, Option<&String>)>,
    ) -> Result<(), CallError> {
        let mut request = parameters([("ResourceId.1", id)]);
        for (number, (key, value)) in (1..).zip(tags) {
            request.insert(format!("Tag.{number}.Key"), key.into());
            request.extend(value.map(|it| (format!("Tag.{number}.Value"), it.clone())));
        }
        self.ec2_call(action, &request).await.map(drop)
    }
}
