//! Creating the control plane.

use super::{Decision, STALE_SECONDS, Situation};
use crate::{
    code::Code,
    desired::DesiredCluster,
    live::{Cluster, describe_issues},
    problem::Problem,
    step::Step,
};

pub fn cluster(desired: &DesiredCluster, live: Option<&Cluster>, situation: &Situation) -> Decision {
    match live.map(|live| (live.status.as_str(), &live.issues)) {
        None if situation.memory.requested_within(STALE_SECONDS, situation.now) => Decision::Wait("CREATING".into()),
        None => Decision::Act(vec![Step::CreateCluster(Box::new(desired.clone()))]),
        Some(("ACTIVE", _)) => Decision::Ready,
        Some((status @ ("FAILED" | "DELETING"), issues)) => {
            let fix = "Correct the cause, run `fitout destroy --delete-cluster`, and then run again.";
            Decision::Fail(Problem::new(
                Code::ClusterFailed,
                &situation.id.name,
                format!("the cluster is {status}. {}", describe_issues(issues)),
                fix,
            ))
        }
        Some((status, _)) => Decision::Wait(status.into()),
    }
}
