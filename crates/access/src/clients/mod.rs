//! The calls of each service, and what they share.

mod autoscaling;
mod charts;
mod cloudformation;
mod ec2;
pub(crate) mod eks;
pub(crate) mod helm;
mod hub;
mod iam;
pub(crate) mod kubernetes;
mod kubernetes_nodes;
mod kubernetes_objects;
mod kubernetes_transport;
mod lambda;
mod load_balancers;
mod logs;
mod loopback;
pub(crate) mod paging;
mod queues;
pub(crate) mod relay;
pub(crate) mod retry;
mod secrets;
pub(crate) mod signing;
mod ssm;
mod thin;
mod xml;
