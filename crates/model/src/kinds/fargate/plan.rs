//! The tasks of the file's profiles, and of those that have left it. EKS works on one profile of a cluster at a time.

use serde::Serialize;

use super::{
    decide::{AwaitedProfile, DesiredProfile, LiveProfile, ProfileReads, ProfileRemoval},
    spec::FargateProfile,
};
use crate::{
    base::{
        arn::{PolicyArn, RoleArn},
        change::Change,
        code::Code,
        kind::{Kind, TaskId},
        ownership::Adopted,
        policy::trust::Trustee,
        problem::Problem,
        status::Status,
        text::{TextMap, comma_list},
    },
    engine::{draft::Draft, plan::Need, stage::Stage},
    file::fields::Fields,
    kinds::{
        network::{Network, SubnetRequest},
        role::{Grants, RoleRequest, RoleUse, Roles},
    },
};

pub fn plan(
    draft: &mut Draft,
    roles: &mut Roles,
    network: Network,
    seen: &ProfileReads,
    entries: &[FargateProfile],
    default_role: &ExecutionRole,
) {
    let mut previous = None;
    for profile in entries {
        let (id, all) = (Kind::FargateProfile.named(&profile.name), seen.all.ask(()));
        draft.must_be_readable(&profile.name, all.error());
        let live = all.present().and_then(|all| all.get(&profile.name)).filter(|live| live.status != Status::Deleting);
        let desired = draft.tags_if_in_charge(&profile.name, &profile.tags, live.map(|live| &live.tags)).map(|tags| {
            // EKS cannot give an adopted profile another role.
            let kept = live.filter(|_| Adopted::is_marked(&tags)).and_then(|live| live.role.clone());
            let role = profile.role.clone().or(kept).unwrap_or_else(|| default_role.resolve(draft, roles));
            let (trustee, path) = (Some(Trustee::FargatePods), format!("{}.podExecutionRoleARN", profile.path));
            roles.use_role(RoleUse { arn: role.clone(), trustee, user: id.clone(), is_new: live.is_none(), path });
            DesiredProfile {
                name: profile.name.clone(),
                role,
                subnets: subnets_of(draft, network, profile, live),
                selectors: profile.selectors.clone(),
                tags,
            }
        });
        if let Some(live) = live {
            check_unchanged(draft, profile, desired.as_ref(), live);
        }
        draft.plan(id.clone(), Stage::NodeGroups, &AwaitedProfile(desired), &live.cloned());
        if let Some(task) = previous.replace(id.clone()) {
            draft.graph.require(&id, Need::settled(task));
        }
    }
}

fn subnets_of(
    draft: &mut Draft,
    network: Network,
    profile: &FargateProfile,
    live: Option<&LiveProfile>,
) -> Vec<String> {
    let request = SubnetRequest {
        resource: &profile.name,
        path: &profile.path,
        named: &profile.subnets,
        zones: &[],
        private: true,
    };
    match live.filter(|_| profile.subnets.is_empty()) {
        Some(live) => live.subnets.clone(),
        None => network.subnets_for(draft, &request).into_iter().map(|subnet| subnet.id.clone()).collect(),
    }
}

fn check_unchanged(draft: &mut Draft, profile: &FargateProfile, desired: Option<&DesiredProfile>, live: &LiveProfile) {
    let sorted = |ids: &[String]| ids.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    // Of a foreign profile, only what the file gives by its id can be compared.
    let by_id = Some(&profile.subnets).filter(|all| !all.is_empty() && all.iter().all(|it| it.starts_with("subnet-")));
    let (subnets, role) = desired.map_or((by_id, profile.role.as_ref()), |it| (Some(&it.subnets), Some(&it.role)));
    let changes = [
        Change::between("selectors", &live.selectors, &profile.selectors),
        subnets.map(|wanted| Change::between("subnets", sorted(&live.subnets), sorted(wanted))).unwrap_or_default(),
        role.zip(live.role.as_ref()).map(|(wanted, has)| Change::between("role", has, wanted)).unwrap_or_default(),
    ]
    .concat();
    let changed = comma_list(changes.iter().map(|it| &it.field).collect::<std::collections::BTreeSet<_>>());
    let message = format!("the file differs in its {changed}, and EKS cannot change a Fargate profile");
    let fix = "Give the changed profile a new name and pass --prune, which removes the old one afterwards.";
    match desired {
        _ if changes.is_empty() => {}
        Some(_) => {
            draft.findings.problem(Problem::new(Code::NodeGroupChanged, &profile.name, message, fix).at(&profile.path))
        }
        None => draft.leaves(Code::ForeignDiffers, &profile.name, changes, message),
    }
}

/// What the `iam` section says of the role of a profile that names none.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ExecutionRole {
    #[serde(rename = "fargatePodExecutionRoleARN")]
    pub arn: Option<RoleArn>,
    #[serde(rename = "fargatePodExecutionRolePermissionsBoundary")]
    pub boundary: Option<PolicyArn>,
}

impl ExecutionRole {
    pub fn read(iam: &Fields) -> Self {
        Self {
            arn: iam.role_arn("fargatePodExecutionRoleARN"),
            boundary: iam.parsed("fargatePodExecutionRolePermissionsBoundary", "Write a policy ARN.", str::parse),
        }
    }

    fn resolve(&self, draft: &mut Draft, roles: &mut Roles) -> RoleArn {
        self.arn.clone().unwrap_or_else(|| {
            let attached = [draft.cluster.partition.managed_policy("AmazonEKSFargatePodExecutionRolePolicy")].into();
            let grants = Grants { attached, boundary: self.boundary.clone(), ..Grants::default() };
            let request = RoleRequest {
                entry: "fargate/pods".into(),
                name: None,
                trustees: vec![Trustee::FargatePods],
                grants,
                tags: TextMap::new(),
                path: "iam".into(),
            };
            roles.role_for(draft, request, None)
        })
    }
}

/// `successors` are the plan's node groups and profiles: pods get somewhere new to run before they lose the old.
pub fn sweep<'a>(draft: &mut Draft<'a>, roles: &mut Roles, seen: &'a ProfileReads, successors: &[TaskId]) {
    let mut previous = None;
    for (name, live) in draft.listed("Fargate profiles", seen.all.try_ask(())).into_iter().flatten() {
        let id = Kind::FargateProfile.named(name);
        let has_left = !successors.contains(&id) && draft.owner.created(&live.tags);
        let goes = has_left && draft.dispose(&id, Stage::RemoveNodes, &ProfileRemoval { name: name.clone() }, None);
        if goes {
            draft.graph.after(&id, successors.iter().cloned());
            previous.replace(id.clone()).into_iter().for_each(|task| draft.graph.order(&id, Need::settled(task)));
        }
        roles.note_user(live.role.as_ref(), &id, goes);
    }
}
