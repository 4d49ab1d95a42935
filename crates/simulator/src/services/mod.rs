//! One folder for each simulated service. `hub` has the small ones that only an installation uses.

mod autoscaling;
pub mod cloudformation;
pub mod ec2;
pub mod eks;
pub mod hub;
pub mod iam;
pub mod kubernetes;
pub mod lambda;
mod load_balancers;
mod logs;
mod queues;
pub mod s3;
mod secrets;
mod ssm;
