//! Something of fitout's that is to be deleted.

use serde::{Deserialize, Serialize};

use crate::{names::ObjectName, plan::Kind};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Removal {
    /// With `preserve`, its software keeps running.
    Addon {
        name: String,
        preserve: bool,
    },
    NodeGroup(String),
    FargateProfile(String),
    Association {
        id: String,
    },
    AccessEntry(String),
    /// One that someone else created only loses the fields that fitout applied.
    Object(ObjectKind, ObjectName),
    Ec2 {
        kind: Ec2Kind,
        id: String,
    },
    Role(String),
    OidcProvider(String),
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ObjectKind {
    ServiceAccount,
    /// Its namespace is empty.
    EniConfig,
}

/// What a generated launch template consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Ec2Kind {
    LaunchTemplate,
    KeyPair,
    SecurityGroup,
}

impl Ec2Kind {
    pub const ALL: [Self; 3] = [Self::LaunchTemplate, Self::KeyPair, Self::SecurityGroup];

    pub fn kind(self) -> Kind {
        match self {
            Self::LaunchTemplate => Kind::LaunchTemplate,
            Self::KeyPair => Kind::KeyPair,
            Self::SecurityGroup => Kind::SecurityGroup,
        }
    }
}
