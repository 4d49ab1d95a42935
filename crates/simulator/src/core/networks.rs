//! The parts of a world that concern VPCs, and what is in them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{records::records, world::TextMap};

records! {
    Subnet {
        id: String,
        name: String,
        zone: String,
        /// By default, the world's usual one.
        vpc: Option<String>,
        zone_id: String,
        cidr: String,
        /// Where its default route leads: internet, nat or none.
        route: String = "nat",
        /// By default, whether the route is to the internet.
        map_public_ip: Option<bool>,
        of_control_plane: bool,
        free_addresses: u32 = 200_u32,
        tags: TextMap,
    }
    SecurityGroup {
        id: String,
        name: String,
        ssh_from: Vec<String>,
        /// The groups from which it takes all traffic, and those to which it sends any.
        open_from: Vec<String>,
        open_to: Vec<String>,
        tags: TextMap,
    }
    /// A VPC that CloudFormation made, beside the world's usual one.
    VpcStack {
        name: String,
        id: String,
        status: String,
        tags: TextMap,
        template: Value,
        /// When it stops being in progress.
        due: Option<f64>,
        /// The logical id of what failed, and why.
        failure: Option<(String, String)>,
        /// Ids, by logical id.
        resources: TextMap,
        vpc_id: String,
        cidr: String,
        subnets: Vec<Subnet>,
        /// Those that work.
        endpoints: Vec<String>,
    }
    NetworkInterface {
        id: String,
        description: String,
        status: String = "in-use",
        groups: Vec<String>,
        tags: TextMap,
        /// When the service that made it deletes it.
        gone_at: Option<f64>,
        /// The role that Lambda needs in order to.
        role: Option<String>,
    }
    LoadBalancer {
        /// Such as `net/NAME/ID`, or only the name of a classic one.
        name: String,
        tags: TextMap,
    }
    PlacementGroup {
        name: String,
        tags: TextMap,
    }
    /// A Lambda function, which is taken to be a relay.
    Function {
        name: String,
        state: String = "Active",
        /// When it stops being Pending, or being updated.
        due: Option<f64>,
        role: String,
        subnets: Vec<String>,
        groups: Vec<String>,
        variables: TextMap,
        code_sha256: String,
        tags: TextMap,
    }
}
