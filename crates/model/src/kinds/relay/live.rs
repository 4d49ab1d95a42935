//! The relay's function, security group and role, as AWS shows them.

use strum::{Display, EnumString};

use crate::{
    base::{call::CallError, cluster::Cluster, names, text::TextMap},
    engine::questions::{Questions, reads},
    kinds::role::LiveRole,
};

/// The function's two variables, which fix where it forwards to and whom it trusts there.
pub const ENDPOINT: &str = "FITOUT_ENDPOINT";
pub const AUTHORITY: &str = "FITOUT_AUTHORITY";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
pub enum FunctionState {
    /// Also while it is being updated, and in any state that Lambda adds.
    Pending,
    Active,
    Inactive,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LiveFunction {
    pub state: FunctionState,
    pub reason: String,
    /// The SHA-256 of its zip, in base64.
    pub code: String,
    pub variables: TextMap,
    pub groups: Vec<String>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, Default)]
pub struct RelayView {
    pub role: Option<LiveRole>,
    pub function: Option<LiveFunction>,
    /// The id and the VPC of each. One in another VPC is from an earlier cluster of this name.
    pub groups: Vec<(String, String)>,
    /// Those of them that the cluster's security group lets in.
    pub admitted: Vec<String>,
    /// How many network interfaces have them. Only a removal looks.
    pub interfaces: usize,
    /// Why no answer came through it. Only a run looks.
    pub silence: Option<CallError>,
}

reads! {
    pub struct RelayReads {
        pub view: Questions<(), RelayView>,
    }
}

/// The function, its role and its security group all have it.
pub fn name_for(cluster: &Cluster) -> String {
    names::generated(&cluster.name, &cluster.region, names::RELAY)
}

pub fn variables_for(cluster: &Cluster) -> TextMap {
    let authority = cluster.certificate_authority.clone().unwrap_or_default();
    [(ENDPOINT.into(), cluster.endpoint.clone()), (AUTHORITY.into(), authority)].into()
}

impl LiveFunction {
    /// Whether it may be handed the cluster's tokens. `code` is the digest that it must have, if that is known.
    pub fn serves(&self, cluster: &Cluster, code: Option<&str>) -> bool {
        cluster.owner().created(&self.tags)
            && self.variables == variables_for(cluster)
            && code.is_none_or(|it| it == self.code)
    }
}
