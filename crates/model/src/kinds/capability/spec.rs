//! The `capabilities` section.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::{
    base::{
        arn::{Partition, RoleArn},
        code::Code,
        text::TextMap,
    },
    file::{fields::Fields, syntax},
    kinds::{
        access_entry::{AccessPolicy, read_access_policies},
        role::{Permissions, policy_document},
    },
};

const ARGO_CD: &str = "ARGOCD";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Capability {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub role_arn: Option<RoleArn>,
    #[serde(flatten)]
    pub permissions: Permissions,
    pub access_policies: Vec<AccessPolicy>,
    #[serde(rename = "configuration", serialize_with = "as_eksctl_has_it", skip_serializing_if = "Option::is_none")]
    pub argo_cd: Option<ArgoCd>,
    pub tags: TextMap,
    #[serde(skip)]
    pub path: String,
}

/// What the file leaves out is `None`, and stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ArgoCd {
    pub namespace: Option<String>,
    pub idc_instance: String,
    pub idc_region: Option<String>,
    /// VPC endpoint ids, sorted. With none, the server is public.
    pub endpoints: Option<Vec<String>>,
    pub mappings: BTreeSet<RoleMapping>,
}

/// One user or group of IAM Identity Center, in one of Argo CD's roles.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoleMapping {
    pub role: String,
    pub kind: String,
    pub id: String,
}

impl RoleMapping {
    /// As plans show it. Tags record its digest, so the form must never change.
    pub fn key(&self) -> String {
        format!("{} {} {}", self.role, self.kind, self.id)
    }

    pub fn by_role(mappings: &BTreeSet<Self>) -> BTreeMap<&str, Vec<&Self>> {
        let mut roles: BTreeMap<&str, Vec<&Self>> = BTreeMap::new();
        mappings.iter().for_each(|mapping| roles.entry(&mapping.role).or_default().push(mapping));
        roles
    }
}

pub fn read_capabilities(fields: &Fields, region: &str) -> Vec<Capability> {
    let mut all = fields.sections("capabilities", read_capability).unwrap_or_default();
    fields.reader.refuse_repeats("capability", all.iter().map(|it| (it.name.clone(), &it.path)));
    fields.reader.refuse_repeats("capability of type", all.iter().map(|it| (it.kind.clone(), &it.path)));
    if !all.is_empty() && !are_offered_in(&Partition::of_region(region)) {
        let message = format!("fitout manages capabilities only in the commercial regions, and {region} is not one");
        fields.problem(Code::InvalidValue, "capabilities", message, "Remove the section for this region.");
    }
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

/// How other partitions answer a listing is not known, and a listing that fails would stop every prune there.
pub fn are_offered_in(partition: &Partition) -> bool {
    partition.to_string() == "aws"
}

fn read_capability(fields: &Fields) -> Option<Capability> {
    const FIX: &str = "Write a policy ARN such as arn:aws:iam::aws:policy/AmazonS3FullAccess.";
    let permissions = Permissions {
        arns: fields.list("attachPolicyARNs", FIX),
        inline: policy_document(fields, "attachPolicy"),
        boundary: fields.parsed("permissionsBoundary", FIX, str::parse),
        ..Permissions::default()
    };
    fields.excludes("roleArn", permissions.first_field().as_slice());
    // EKS knows no other.
    fields.choice("deletePropagationPolicy", &[("RETAIN", ())]);
    let kind = one_of(fields, "type", ["ACK", "KRO", ARGO_CD]);
    let argo_cd =
        fields.section("configuration", |it| Some(it.section("argocd", |it| Some(read_argo_cd(it))))).flatten();
    match (kind.as_deref(), &argo_cd) {
        (Some(ARGO_CD), None) => fields.reader.problem(
            Code::MissingField,
            &fields.path,
            "Argo CD signs its users in through IAM Identity Center",
            "Add `configuration.argocd.awsIdc.idcInstanceArn`.",
        ),
        (Some(other), Some(_)) if other != ARGO_CD => fields.problem(
            Code::ConflictingFields,
            "configuration",
            format!("a capability of type {other} has no `argocd` settings"),
            "Remove them, or write `type: ARGOCD`.",
        ),
        _ => {}
    }
    Some(Capability {
        role_arn: fields.role_arn("roleArn"),
        permissions,
        access_policies: read_access_policies(fields),
        argo_cd: argo_cd.flatten(),
        tags: fields.tags(),
        path: fields.path.clone(),
        name: fields.required("name", fields.eks_name("name", 100))?,
        kind: kind?,
    })
}

fn one_of<const N: usize>(fields: &Fields, key: &'static str, names: [&str; N]) -> Option<String> {
    fields.required(key, fields.choice(key, &names.map(|name| (name, name)))).map(str::to_owned)
}

fn read_argo_cd(fields: &Fields) -> Option<ArgoCd> {
    let idc = fields.section("awsIdc", |idc| {
        let fix = "Write an ARN such as arn:aws:sso:::instance/ssoins-1234567890abcdef.";
        let instance = idc.checked("idcInstanceArn", "instance ARN", fix, |text| text.contains(":sso:::instance/"));
        let region = idc.checked("idcRegion", "region", "Write a region such as us-east-1.", syntax::is_region);
        Some((idc.required("idcInstanceArn", instance)?, region))
    });
    let endpoints = fields.section("networkAccess", |access| {
        let ids: BTreeSet<String> = access.list("vpceIds", "Write a list of VPC endpoint ids.").into_iter().collect();
        access.node("vpceIds").map(|_| ids.into_iter().collect())
    });
    let mappings = fields.sections("rbacRoleMappings", |mapping| {
        let role = one_of(mapping, "role", ["ADMIN", "EDITOR", "VIEWER"]);
        let identities = mapping.sections("identities", |it| {
            let (id, kind) = (it.required("id", it.text("id")), one_of(it, "type", ["SSO_USER", "SSO_GROUP"]));
            Some(RoleMapping { role: role.clone()?, kind: kind?, id: id? })
        });
        mapping.required("identities", identities)
    });
    let namespace = fields.namespace("namespace");
    let (idc_instance, idc_region) = fields.required("awsIdc", idc)?;
    Some(ArgoCd {
        namespace,
        idc_instance,
        idc_region,
        endpoints,
        mappings: mappings.into_iter().flatten().flatten().collect(),
    })
}

impl ArgoCd {
    pub fn as_in_a_file(&self) -> Value {
        let mapping = |(role, members): (&str, Vec<&RoleMapping>)| json!({"role": role, "identities": Value::from_iter(members.iter().map(|it| json!({"id": it.id, "type": it.kind})))});
        json!({
            "namespace": self.namespace,
            "awsIdc": {"idcInstanceArn": self.idc_instance, "idcRegion": self.idc_region},
            "networkAccess": {"vpceIds": self.endpoints},
            "rbacRoleMappings": Value::from_iter(RoleMapping::by_role(&self.mappings).into_iter().map(mapping)),
        })
    }
}

fn as_eksctl_has_it<S: Serializer>(argo_cd: &Option<ArgoCd>, serializer: S) -> Result<S::Ok, S::Error> {
    argo_cd.as_ref().map(|it| json!({"argocd": it.as_in_a_file()})).serialize(serializer)
}
