//! The `fargateProfiles` section.

use serde::{Deserialize, Serialize};

use crate::{
    base::{arn::RoleArn, code::Code, text::TextMap},
    file::fields::Fields,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FargateProfile {
    pub name: String,
    #[serde(rename = "podExecutionRoleARN")]
    pub role: Option<RoleArn>,
    pub selectors: Vec<Selector>,
    pub subnets: Vec<String>,
    pub tags: TextMap,
    #[serde(skip)]
    pub path: String,
}

/// Its namespace and label values may hold `*` and `?`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selector {
    pub namespace: String,
    pub labels: TextMap,
}

pub fn read_profile(fields: &Fields) -> Option<FargateProfile> {
    fields.node("status");
    let selector = |it: &Fields| {
        let labels = it.text_map("labels", "", |_, _| Ok(()));
        Some(Selector { namespace: it.required("namespace", it.text("namespace"))?, labels })
    };
    let mut selectors = fields.sections("selectors", selector).unwrap_or_default();
    if !(1..=5).contains(&selectors.len()) {
        fields.problem(
            Code::InvalidValue,
            "selectors",
            "a profile has one to five selectors",
            "Add a selector with a `namespace`, or split the profile.",
        );
    }
    selectors.sort();
    // pulumi/pulumi-eks#426
    if fields.filled("name").is_some_and(|name| name.starts_with("eks-")) {
        fields.problem(
            Code::InvalidValue,
            "name",
            "EKS keeps profile names that start with `eks-` for itself",
            "Rename it.",
        );
    }
    Some(FargateProfile {
        role: fields.role_arn("podExecutionRoleARN"),
        selectors,
        subnets: fields.list("subnets", "Write a list of private subnets."),
        tags: fields.tags(),
        path: fields.path.clone(),
        name: fields.required("name", fields.eks_name("name", 100))?,
    })
}
