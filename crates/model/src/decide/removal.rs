//! Deleting one thing, and seeing it gone.

use super::{Decision, STALE_SECONDS, Situation, role::taking};
use crate::{
    TextMap,
    code::Code,
    comma_list,
    desired::Grants,
    live::{Issue, LiveObject, LiveRole, Status, describe_issues},
    problem::{Notice, Problem},
    removal::{ObjectKind, Removal},
    step::Step,
};

/// What is still there of something that is to go.
#[derive(Clone, Debug)]
pub enum Remains {
    /// An add-on, node group or Fargate profile, which EKS takes its time to delete.
    InEks {
        status: Status,
        issues: Vec<Issue>,
        tags: TextMap,
    },
    Role {
        live: LiveRole,
        instance_profiles: Vec<String>,
    },
    Object(LiveObject),
    /// Known by a name that someone else could have taken since the plan was made.
    Named(TextMap),
    /// Known by an id that is never used again.
    Identified,
}

pub fn removal(removal: &Removal, remains: Option<&Remains>, situation: &Situation) -> Decision {
    let Situation { memory, now, id, cluster, .. } = situation;
    let delete = || Step::Delete(removal.clone());
    let Some(remains) = remains else { return Decision::Ready };
    match remains {
        Remains::InEks { tags, .. } | Remains::Role { live: LiveRole { tags, .. }, .. } | Remains::Named(tags)
            if !cluster.owner().created(tags) =>
        {
            let message = "not deleted: it has stopped being fitout's since the plan was made";
            Decision::Fail(Problem::new(
                Code::NameTaken,
                &id.name,
                message,
                "Run again, to plan against what is there now.",
            ))
        }
        // The first reads after a delete may show the old status.
        Remains::InEks { status, .. }
            if *status == Status::Deleting || memory.requested_within(STALE_SECONDS, *now) =>
        {
            Decision::Wait("DELETING".into())
        }
        Remains::InEks { status: Status::DeleteFailed, issues, .. } if memory.attempts > 0 => {
            let message = format!("EKS could not delete it. {}", describe_issues(issues));
            Decision::Fail(Problem::new(
                Code::DeleteFailed,
                &id.name,
                message,
                "Remove what the message says is in the way, then run again.",
            ))
        }
        Remains::InEks { status: Status::Updating, .. } => {
            Decision::Wait("UPDATING, and EKS takes one change at a time".into())
        }
        // Instances may still run with it, so it keeps its policies too. EKS deletes a node group's profile itself.
        Remains::Role { instance_profiles, .. } if !instance_profiles.is_empty() => {
            Decision::Wait(format!("still in the instance profile {}", comma_list(instance_profiles)))
        }
        // IAM deletes no role that has a policy, whoever attached it.
        Remains::Role { live, .. } => {
            Decision::Act([taking(live.arn.name(), &live.grants, &Grants::default()), vec![delete()]].concat())
        }
        Remains::Object(live) if !live.is_created_by_fitout() => match removal {
            Removal::Object(ObjectKind::ServiceAccount, name) if live.has_fields_of_fitouts() => {
                Decision::Act(vec![Step::ReleaseServiceAccount(name.clone())])
            }
            _ => Decision::Ready,
        },
        Remains::InEks { .. } | Remains::Object(_) | Remains::Named(_) | Remains::Identified => {
            Decision::Act(vec![delete()])
        }
    }
}

/// For the CNI's network interfaces that no instance has any more.
pub fn leftover_interfaces(cluster: &str, ids: &[String]) -> Option<Notice> {
    let message = format!(
        "the CNI left network interfaces that no node has, and they can block deleting a subnet or security group. \
         `aws ec2 delete-network-interface` removes them: {}",
        comma_list(ids)
    );
    (!ids.is_empty()).then(|| Notice::new(Code::LeftoverInterfaces, cluster, message))
}
