//! The writes to a control plane, and when it is created or deleted.

use serde::{Deserialize, Serialize};
use serde_json::json;
use strum::AsRefStr;

use super::{
    settings::{DesiredSettings, Setting},
    spec::ControlPlane,
};
use crate::{
    base::{
        arn::RoleArn,
        call::CallError,
        change::{Change, Impact},
        cluster::{AutoMode, Cluster, ControlPlaneStatus},
        code::Code,
        ownership::{Retag, users_own},
        problem::Problem,
        status::{LiveUpdate, Status, describe_issues},
        text::TextMap,
    },
    engine::{
        decision::{Decision, Remains, Situation, Verdict},
        errors::Diagnosis,
        resource::{Effects, Removal, Resource, Step},
    },
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DesiredCluster {
    pub version: String,
    pub role: RoleArn,
    pub subnets: Vec<String>,
    pub settings: ControlPlane,
    #[serde(default)]
    pub auto_mode: Option<AutoMode>,
    pub tags: TextMap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterRemoval {}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum AwaitedCluster {
    Created(Box<DesiredCluster>),
    Configured(Box<DesiredSettings>),
}

#[derive(Debug, Default)]
pub struct ClusterView {
    pub live: Option<Cluster>,
    /// The update that this run started.
    pub update: Option<LiveUpdate>,
}

#[derive(Clone, Debug, PartialEq, Serialize, AsRefStr)]
pub enum ClusterStep {
    CreateCluster(Box<DesiredCluster>),
    UpdateCluster { setting: Setting, changes: Vec<Change> },
    TagCluster(Retag),
    DeleteCluster,
}

impl Step for ClusterStep {
    fn effects(&self) -> Effects {
        match self {
            Self::CreateCluster(cluster) => Effects {
                leads_to: Some(Status::Creating),
                passed_roles: cluster
                    .auto_mode
                    .iter()
                    .flat_map(|it| it.node_role.clone())
                    .chain([cluster.role.clone()])
                    .collect(),
                eks_tags: cluster.tags.len(),
                ..Effects::creation([
                    ("version", json!(cluster.version)),
                    ("role", json!(cluster.role)),
                    ("subnets", json!(cluster.subnets)),
                    ("securityGroups", json!(cluster.settings.security_groups)),
                    ("ipFamily", json!(cluster.settings.ipv6.then_some("IPv6"))),
                    ("serviceCidr", json!(cluster.settings.service_cidr)),
                    ("supportType", json!(cluster.settings.support_type)),
                    ("creatorIsAdministrator", json!(cluster.settings.creator_is_admin.then_some(true))),
                    ("publicAccess", json!(cluster.settings.public_access)),
                    ("publicAccessCidrs", json!(cluster.settings.public_cidrs)),
                    ("privateAccess", json!(cluster.settings.private_access)),
                    ("logging", json!(cluster.settings.log_types)),
                    ("encryptionKey", json!(cluster.settings.key_arn)),
                    ("authenticationMode", json!(cluster.settings.authentication_mode)),
                    ("zonalShift", json!(cluster.settings.zonal_shift)),
                    ("autoMode", json!(cluster.auto_mode)),
                    ("deletionProtection", json!(cluster.settings.deletion_protection)),
                    ("tags", json!(users_own(&cluster.tags))),
                ])
                .granting_by(&["creatorIsAdministrator"])
            },
            Self::TagCluster(retag) => Effects::eks_retag(retag),
            Self::UpdateCluster { setting, changes } => Effects {
                leads_to: Some(Status::Updating),
                passed_roles: if let Setting::AutoMode(it) = setting {
                    Vec::from_iter(it.node_role.clone())
                } else {
                    Vec::new()
                },
                ..Effects::of(changes.clone())
            },
            Self::DeleteCluster => Effects::slow_deletion(Impact::Deletes),
        }
    }
}

impl Resource for AwaitedCluster {
    type Live = ClusterView;
    type Step = ClusterStep;
    type Memory = ();

    fn decide(&self, view: &ClusterView, (): &(), situation: &Situation) -> Verdict<ClusterStep> {
        let desired = match self {
            Self::Created(desired) => desired,
            Self::Configured(settings) => return settings.next_move(view, situation).into(),
        };
        let decision = match view.live.as_ref().map(|live| (live.status, &live.issues)) {
            None if situation.may_be_stale() => Decision::Wait("CREATING".into()),
            None => Decision::Act(vec![ClusterStep::CreateCluster(desired.clone())]),
            Some((ControlPlaneStatus::Active, _)) => Decision::Ready,
            Some((status @ (ControlPlaneStatus::Failed | ControlPlaneStatus::Deleting), issues)) => {
                let message = format!("the cluster is {status}. {}", describe_issues(issues));
                let fix = "Correct the cause, run `fitout destroy --delete-cluster`, and then run again.";
                Decision::Fail(Problem::new(Code::ClusterFailed, &situation.id.name, message, fix))
            }
            Some((status, _)) => Decision::Wait(status.to_string()),
        };
        decision.into()
    }

    fn on_error(step: &ClusterStep, error: &CallError, (): &mut ()) -> Option<Diagnosis> {
        match step {
            ClusterStep::UpdateCluster { setting: Setting::AutoMode(_), .. } if error.says(&["role"]) => {
                Diagnosis::of_a_services_role(error)
            }
            ClusterStep::TagCluster(_) => None,
            // The read before it was stale.
            ClusterStep::UpdateCluster { .. } => error
                .says(&["already", "no changes needed"])
                .then_some(Diagnosis::Detour("EKS does not show the update yet")),
            ClusterStep::CreateCluster(_) | ClusterStep::DeleteCluster => Diagnosis::of_a_services_role(error),
        }
    }
}

impl Resource for ClusterRemoval {
    type Live = Option<Remains>;
    type Step = ClusterStep;
    type Memory = ();

    fn decide(&self, live: &Option<Remains>, (): &(), situation: &Situation) -> Verdict<ClusterStep> {
        situation.delete_in_eks(live.as_ref(), self.deletion()).into()
    }
}

impl Removal for ClusterRemoval {
    fn deletion(&self) -> ClusterStep {
        ClusterStep::DeleteCluster
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{call::Fault, kind::Kind},
        engine::{
            errors::after_error,
            testing::{Scene, our_tags, outline, refusal, role_named},
        },
    };

    #[test]
    fn a_cluster_is_created_once_and_waited_for() {
        let desired = DesiredCluster {
            auto_mode: None,
            version: "1.33".into(),
            role: role_named("eks"),
            subnets: Vec::new(),
            settings: ControlPlane::default(),
            tags: our_tags(),
        };
        for (status, attempts, expected) in [
            (None, 0, "CreateCluster"),
            (None, 1, "wait"),
            (Some(ControlPlaneStatus::Creating), 1, "wait"),
            (Some(ControlPlaneStatus::Unrecognised), 1, "wait"),
            (Some(ControlPlaneStatus::Active), 1, "ready"),
            (Some(ControlPlaneStatus::Failed), 1, "cluster-failed"),
        ] {
            let live = status.map(|status| Cluster { status, ..Cluster::example() });
            assert_eq!(
                Scene::of(Kind::Cluster)
                    .after(attempts, 5.0)
                    .decide(&AwaitedCluster::Created(Box::new(desired.clone())), &ClusterView { live, update: None }),
                expected,
                "{status:?}"
            );
        }
    }

    #[test]
    fn only_what_is_still_ours_is_deleted_and_only_once() {
        for (status, is_ours, attempts, seconds, expected) in [
            (Status::Active, true, 0, 0.0, "DeleteCluster"),
            (Status::Active, false, 0, 0.0, "name-taken"),
            (Status::Active, true, 1, 5.0, "wait"),
            (Status::Updating, true, 0, 0.0, "wait"),
            (Status::Deleting, true, 1, 60.0, "wait"),
            (Status::DeleteFailed, true, 0, 0.0, "DeleteCluster"),
            (Status::DeleteFailed, true, 1, 60.0, "delete-failed"),
        ] {
            let remains =
                Some(Remains { status, issues: Vec::new(), tags: if is_ours { our_tags() } else { TextMap::new() } });
            assert_eq!(
                Scene::of(Kind::Cluster).after(attempts, seconds).decide(&ClusterRemoval {}, &remains),
                expected,
                "{status:?}"
            );
        }
        assert_eq!(Scene::of(Kind::Cluster).decide(&ClusterRemoval {}, &None), "ready");
    }

    #[test]
    fn a_refusal_is_waited_out_only_where_it_can_pass() {
        let desired = DesiredCluster {
            auto_mode: None,
            version: "1.33".into(),
            role: role_named("eks"),
            subnets: Vec::new(),
            settings: ControlPlane::default(),
            tags: our_tags(),
        };
        let step = ClusterStep::CreateCluster(Box::new(desired));
        for (fault, message, seconds, expected) in [
            (Fault::Transient, "", 100.0, "wait"),
            (Fault::Transient, "", 1e4, "aws-unavailable"),
            (Fault::Conflict, "", 100.0, "wait"),
            (Fault::Denied, "", 0.0, "access-denied"),
            (Fault::Unexpected, "", 5.0, "wait"),
            (Fault::Unexpected, "", 100.0, "aws-unavailable"),
            (Fault::Rejected, "Role does not exist", 100.0, "wait"),
            (Fault::Rejected, "Role does not exist", 400.0, "role-not-accepted"),
            (Fault::Rejected, "Bad subnet", 0.0, "request-rejected"),
        ] {
            let scene = Scene::of(Kind::Cluster).after(0, seconds);
            let decision =
                after_error::<AwaitedCluster>(Some(&step), &refusal(fault, message), &mut (), &scene.situation());
            assert_eq!(outline(&decision), expected, "{fault:?} {message} at {seconds}");
        }
    }
}
