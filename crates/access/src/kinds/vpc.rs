//! A VPC of fitout's.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::{decision::Situation, questions::Answer},
    kinds::{
        node_group::Ec2Kind,
        vpc::{Contents, DesiredVpc, LiveStack, VpcReads, VpcRemains, VpcRemoval, VpcStep},
    },
};

use crate::{
    driver::{Asker, Clients, Driver, Perform, answer_each},
    environment::Aws,
};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut VpcReads) -> Result<usize, CallError> {
    answer_each! { asker, reads,
        services: async |name| asker.aws.endpoint_service(name).await,
        contents: async |vpc| asker.aws.contents_of(vpc, asker.cluster).await.map(Some),
    }
}

impl Driver for DesiredVpc {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, _: &Situation<'_>) -> Answer<LiveStack> {
        aws.stack(&self.name).await
    }
}

impl Driver for VpcRemoval {
    async fn observe(&self, aws: &Aws, _: &Clients<'_>, situation: &Situation<'_>) -> Answer<VpcRemains> {
        let Some(stack) = aws.stack(&self.0).await? else { return Ok(None) };
        let contents = match stack.vpc_id() {
            Some(vpc) => aws.contents_of(vpc, situation.cluster).await?,
            None => Contents::default(),
        };
        Ok(Some(VpcRemains { stack, contents }))
    }
}

impl Perform for VpcStep {
    async fn perform(&self, _: &str, aws: &Aws, cluster: &Cluster) -> Answer<String> {
        match self {
            Self::CreateStack(vpc) => aws.create_stack(vpc).await?,
            Self::ClearStack(stack) | Self::DeleteStack(stack) => aws.delete_stack(stack).await?,
            Self::DeleteLoadBalancer(path) => aws.delete_load_balancer(path, cluster).await?,
            Self::DeleteInterface(id) => aws.delete_interface(id).await?,
            Self::DeleteGroup(id) => aws.delete_in_ec2(Ec2Kind::SecurityGroup, id).await?,
        }
        Ok(None)
    }
}
