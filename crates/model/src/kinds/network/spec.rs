//! The `vpc` section's subnets.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::file::fields::Fields;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Vpc {
    pub subnets: DeclaredSubnets,
}

/// By the names that node groups may use, which are often zones.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeclaredSubnets {
    pub public: BTreeMap<String, DeclaredSubnet>,
    pub private: BTreeMap<String, DeclaredSubnet>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DeclaredSubnet {
    pub id: Option<String>,
    pub az: Option<String>,
    pub cidr: Option<String>,
}

pub fn read_vpc(fields: &Fields) -> Option<Vpc> {
    fields.all_outside_the_job_but("subnets");
    let subnet = |it: &Fields| Some(DeclaredSubnet { id: it.text("id"), az: it.text("az"), cidr: it.text("cidr") });
    let subnets = fields.section("subnets", |it| {
        Some(DeclaredSubnets {
            public: it.named_sections("public", subnet),
            private: it.named_sections("private", subnet),
        })
    });
    Some(Vpc { subnets: subnets? })
}
