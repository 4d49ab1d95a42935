//! One folder for each simulated service. `hub` has the small ones that only an installation uses.

pub mod ec2;
pub mod eks;
pub mod hub;
pub mod iam;
pub mod kubernetes;
mod logs;
mod queues;
pub mod s3;
mod secrets;
mod ssm;
