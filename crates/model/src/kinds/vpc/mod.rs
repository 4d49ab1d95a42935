//! The VPC of a new cluster whose file names none. It is one CloudFormation stack, created once and never updated,
//! since EC2's own calls take no token and a lost answer would make two of everything.

mod contents;
mod decide;
mod isolation;
mod layout;
mod plan;
mod spec;
mod stack;
mod template;

pub use contents::{Contents, Interface, LiveSecurityRules, LoadBalancer};
pub use decide::{DesiredVpc, VpcRemains, VpcRemoval, VpcStep};
pub use isolation::Residents;
pub use layout::Layout;
pub use plan::{OwnVpc, VpcPlanner, VpcReads, sweep};
pub use spec::{NEW_VPC_FIELDS, NewVpc, read_new_vpc};
pub use stack::{LiveStack, is_marked, mark, stack_name, stand_ins};
pub use template::EndpointService;
