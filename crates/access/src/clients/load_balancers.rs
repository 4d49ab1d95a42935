//! Elastic Load Balancing, for what a deleted cluster has left in its VPC.

use fitout_model::{
    base::{call::CallError, cluster::Cluster},
    engine::questions::Answer,
    kinds::vpc::LoadBalancer,
};

use super::{ec2::parameters, thin::Service};
use crate::{environment::Aws, error::if_found};

const CLASSIC: (Service, &str) = (Service { name: "elasticloadbalancing", id: "Elastic Load Balancing" }, "2012-06-01");
const CURRENT: (Service, &str) =
    (Service { name: "elasticloadbalancing", id: "Elastic Load Balancing v2" }, "2015-12-01");

/// `None` for a classic one, which goes by its name.
fn arn_of(path: &str, cluster: &Cluster) -> Option<String> {
    let Cluster { partition, region, account, .. } = cluster;
    path.contains('/').then(|| format!("arn:{partition}:elasticloadbalancing:{region}:{account}:loadbalancer/{path}"))
}

impl Aws {
    pub(crate) async fn load_balancer(&self, path: &str, cluster: &Cluster) -> Answer<LoadBalancer> {
        let (api, request) = match arn_of(path, cluster) {
            Some(arn) => (CURRENT, parameters([("ResourceArns.member.1", &arn)])),
            None => (CLASSIC, parameters([("LoadBalancerNames.member.1", path)])),
        };
        let Some(reply) = if_found(self.query(api, "DescribeTags", request).await)? else { return Ok(None) };
        let tags =
            reply.all("DescribeTagsResult/TagDescriptions/member").into_iter().flat_map(|it| it.tags()).collect();
        Ok(Some(LoadBalancer { path: path.into(), tags }))
    }

    pub(crate) async fn delete_load_balancer(&self, path: &str, cluster: &Cluster) -> Result<(), CallError> {
        let (api, request) = match arn_of(path, cluster) {
            Some(arn) => (CURRENT, parameters([("LoadBalancerArn", &arn)])),
            None => (CLASSIC, parameters([("LoadBalancerName", path)])),
        };
        self.query(api, "DeleteLoadBalancer", request).await.map(drop)
    }
}
