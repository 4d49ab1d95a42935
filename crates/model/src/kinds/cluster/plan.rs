//! When a plan creates the control plane, and when it deletes it.

use serde_json::json;

use super::{
    decide::{AwaitedCluster, ClusterRemoval, ClusterView, DesiredCluster},
    spec::ControlPlane,
};
use crate::{
    base::{
        cluster::{AutoMode, Cluster},
        code::Code,
        kind::{Kind, TaskId},
        ownership::BLUEPRINT_TAG,
        policy::{self, trust::Trustee},
        problem::Problem,
        text::TextMap,
    },
    engine::{draft::Draft, plan::Need, stage::Stage},
    kinds::{
        access_entry::{AccessEntry, makes_an_admin},
        cluster::auto_mode::CLUSTER_POLICIES,
        role::{Grants, RoleRequest, RoleUse, Roles},
        vpc,
        workload::Aftermath,
    },
};

/// `blueprint` is the name of the one that the file came from.
pub fn plan(
    draft: &mut Draft,
    roles: &mut Roles,
    settings: &ControlPlane,
    auto_mode: Option<AutoMode>,
    entries: &[AccessEntry],
    blueprint: Option<&str>,
) {
    let cluster = draft.cluster;
    if cluster.exists() {
        if !super::is_configurable(cluster, draft.options) {
            draft.findings.notice(
                Code::SectionIgnored,
                &cluster.name,
                "the cluster exists, and its settings change only with --adopt cluster",
            );
        }
        return;
    }
    check_admin(draft, settings, entries);
    draft.notes.resolved.kubernetes = Some(cluster.version.clone());
    for key in &settings.unsupported {
        let message =
            format!("fitout does not support `{key}`, so it would create another cluster than the file describes");
        let fix =
            "Create the control plane with eksctl, or pass --allow unsupported-field to go on without that section.";
        draft.findings.problem(Problem::new(Code::UnsupportedField, key, message, fix).at(key));
    }
    let id = Kind::Cluster.named(&cluster.name);
    let role = settings.role.clone().unwrap_or_else(|| roles.role_for(draft, role_request(cluster, settings), None));
    roles.use_role(RoleUse {
        arn: role.clone(),
        trustee: Some(Trustee::ControlPlane),
        user: id.clone(),
        is_new: true,
        path: "iam.serviceRoleARN".into(),
    });
    let mut tags = draft.tags_for(&cluster.name, &TextMap::new());
    // That enrols it, as a cluster that someone else created from the same blueprint would be.
    tags.extend(blueprint.map(|name| (BLUEPRINT_TAG.to_owned(), name.to_owned())));
    tags.extend(settings.new_vpc.as_ref().map(|_| vpc::mark(cluster)));
    let desired = DesiredCluster {
        auto_mode: auto_mode.filter(|it| it.enabled),
        version: cluster.version.clone(),
        role,
        subnets: cluster.subnet_ids.clone(),
        settings: settings.clone(),
        tags,
    };
    draft.plan(id, Stage::ControlPlane, &AwaitedCluster::Created(Box::new(desired)), &ClusterView::default()).why =
        Some("the plan is made again once it is ACTIVE".into());
}

pub(super) fn role_request(cluster: &Cluster, settings: &ControlPlane) -> RoleRequest {
    let has_auto_mode = settings.auto_mode.as_ref().is_some_and(|it| it.enabled);
    let controller = (!settings.lacks_vpc_controller_policy).then_some("AmazonEKSVPCResourceController");
    let names =
        CLUSTER_POLICIES.into_iter().filter(|_| has_auto_mode).chain(controller).chain(["AmazonEKSClusterPolicy"]);
    let use_key = |key| {
        let actions = ["kms:Encrypt", "kms:Decrypt", "kms:ListGrants", "kms:DescribeKey"];
        (
            "fitout-secrets".to_owned(),
            policy::document(vec![json!({"Effect": "Allow", "Action": actions, "Resource": key})]),
        )
    };
    let grants = Grants {
        attached: names.map(|name| cluster.partition.managed_policy(name)).collect(),
        inline: cluster.settings.key_arn.iter().chain(&settings.key_arn).take(1).map(use_key).collect(),
        boundary: settings.boundary.clone(),
    };
    let trustees = vec![if has_auto_mode { Trustee::AutoMode } else { Trustee::ControlPlane }];
    RoleRequest {
        entry: "control-plane/cluster".into(),
        name: None,
        trustees,
        grants,
        tags: TextMap::new(),
        path: "iam".into(),
    }
}

/// In an installation the creator is a role that only fitout can assume.
fn check_admin(draft: &mut Draft, settings: &ControlPlane, entries: &[AccessEntry]) {
    let is_admin = |entry: &AccessEntry| makes_an_admin(&entry.access_policies);
    if !entries.iter().any(is_admin) && (!settings.creator_is_admin || draft.actor.writer_arn.is_some()) {
        let fix = "Under `accessConfig.accessEntries`, give a person or role AmazonEKSClusterAdminPolicy with an `accessScope` of type cluster.";
        draft.findings.problem(
            Problem::new(
                Code::NoAdmin,
                &draft.cluster.name,
                "nobody would be an administrator of the new cluster",
                fix,
            )
            .at("accessConfig"),
        );
    }
}

/// Nothing else may run before the control plane is as the file says. A cluster gets its `administrators` first too.
pub fn put_first(draft: &mut Draft, administrators: &[TaskId]) {
    let (graph, id) = (&mut draft.graph, Kind::Cluster.named(&draft.cluster.name));
    for task in graph.tasks_mut().filter(|task| administrators.contains(&task.id) && task.stage != Stage::Access) {
        task.stage = Stage::ControlPlane;
    }
    if graph.get(&id).is_none_or(|task| task.stage != Stage::ControlPlane) {
        return;
    }
    let own: Vec<TaskId> = graph.needs_of(&id).into_iter().map(|need| need.task).chain([id.clone()]).collect();
    graph.tasks_mut().filter(|task| own.contains(&task.id)).for_each(|task| task.stage = Stage::ControlPlane);
    for other in graph.select(|task| !own.contains(&task.id)) {
        graph.require(&other, Need::ready(id.clone()));
    }
}

/// The control plane goes only if fitout created it, a flag says so, and nothing runs on it any more.
pub fn sweep(draft: &mut Draft, roles: &mut Roles, aftermath: &mut Aftermath) {
    let (cluster, id) = (draft.cluster, Kind::Cluster.named(&draft.cluster.name));
    let is_ours = draft.owner.created(&cluster.tags);
    if draft.options.destroy && (is_ours || draft.options.delete_cluster) {
        let needed_because = match (is_ours, draft.options.delete_cluster) {
            (false, _) => Some("fitout did not create it".into()),
            (true, false) => Some("only --delete-cluster deletes a control plane".into()),
            (true, true) => aftermath.compute_left.clone(),
        };

        aftermath.deletes_cluster = draft.dispose(&id, Stage::RemoveControlPlane, &ClusterRemoval {}, needed_because);
        draft.after_removing(&id, &[Kind::NodeGroup, Kind::FargateProfile]);
        // EKS would say so only once the nodes have gone.
        if aftermath.deletes_cluster && cluster.deletion_protection {
            let fix = format!(
                "Apply `deletionProtection: false`, or run `aws eks update-cluster-config --region {} --name {} --no-deletion-protection`, or leave out --delete-cluster.",
                cluster.region, cluster.name
            );
            draft.findings.problem(Problem::new(
                Code::DeletionProtected,
                &cluster.name,
                "the cluster has deletion protection",
                fix,
            ));
        }
    }
    roles.note_user(cluster.role.as_ref(), &id, false);
    roles.note_user(cluster.settings.auto_mode.node_role.as_ref(), &id, false);
    // Whatever others put in the cluster goes with it.
    if aftermath.deletes_cluster {
        roles.release_all(&id);
    }
}
