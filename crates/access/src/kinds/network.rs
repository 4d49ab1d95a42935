//! The cluster's VPC, which is only read.

use fitout_model::{base::call::CallError, kinds::network::NetworkReads};

use crate::driver::{Asker, answer_each};

pub(super) async fn answer(asker: Asker<'_>, reads: &mut NetworkReads) -> Result<usize, CallError> {
    let (aws, vpc) = (asker.aws, &asker.cluster.vpc_id);
    answer_each! { asker, reads,
        subnets: async |()| aws.subnets(vpc).await.map(Some),
        cidr: async |()| aws.vpc_cidr(vpc).await.map(Some),
        endpoints: async |()| aws.vpc_endpoints(vpc).await.map(Some),
    }
}
