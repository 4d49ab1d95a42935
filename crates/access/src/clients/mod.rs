//! The calls of each service, and what they share.

mod cloudformation;
mod ec2;
pub(crate) mod eks;
mod hub;
mod iam;
pub(crate) mod kubernetes;
mod kubernetes_nodes;
mod kubernetes_transport;
mod logs;
pub(crate) mod paging;
pub(crate) mod retry;
pub(crate) mod signing;
mod ssm;
mod thin;
