//! Fargate profiles and their pod execution role.

use super::{
    Planner,
    roles::{RoleUse, RoleWish},
    subnets::SubnetWish,
};
use crate::{
    TextMap,
    arn::RoleArn,
    code::Code,
    decide::{self, Nodes},
    desired::{Desired, DesiredProfile, Grants},
    live::Status,
    plan::{Kind, Need, Stage, Until},
    policy::trust::Trustee,
    problem::Problem,
    spec::FargateProfile,
};

impl Planner<'_> {
    pub(super) fn plan_fargate_profiles(&mut self) {
        let mut previous = None;
        for profile in &self.spec.fargate_profiles {
            let id = Kind::FargateProfile.named(&profile.name);
            let all = self.seen.fargate_profiles.ask(());
            self.must_be_readable(&profile.name, all.error());
            let live =
                all.present().and_then(|all| all.get(&profile.name)).filter(|live| live.status != Status::Deleting);
            if let Some(live) = live.filter(|live| live.selectors != profile.selectors) {
                let message = "its selectors differ from the file's, and EKS cannot change a Fargate profile";
                match self.owner.owns(&live.tags) {
                    true => self.findings.problem(
                        Problem::new(
                            Code::NodeGroupChanged,
                            &profile.name,
                            message,
                            "Give the changed profile a new name.",
                        )
                        .at(&profile.path),
                    ),
                    false => self.findings.notice(Code::ForeignDiffers, &profile.name, message),
                }
            }
            let is_ours = live.is_none_or(|live| self.owner.owns(&live.tags));
            let role = is_ours.then(|| self.execution_role(profile));
            let desired = role.filter(|_| live.is_none()).map(|role| {
                let (trustee, path) = (Some(Trustee::FargatePods), format!("{}.podExecutionRoleARN", profile.path));
                self.use_role(RoleUse { arn: role.clone(), trustee, user: id.clone(), is_new: true, path });
                let wish = SubnetWish {
                    resource: &profile.name,
                    path: &profile.path,
                    named: &profile.subnets,
                    zones: &[],
                    private: true,
                };
                let subnets = self.subnets_for(&wish).into_iter().map(|subnet| subnet.id.clone()).collect();
                DesiredProfile {
                    name: profile.name.clone(),
                    role,
                    subnets,
                    selectors: profile.selectors.clone(),
                    tags: self.tags_for(&profile.name, &profile.tags),
                }
            });
            self.add_task(
                id.clone(),
                Stage::NodeGroups,
                Desired::FargateProfile(desired.clone()),
                Nodes::Available,
                |situation| decide::fargate_profile(desired.as_ref(), live, situation),
            );
            // EKS works on one profile of a cluster at a time.
            if let Some(task) = previous.replace(id.clone()) {
                self.require(&id, Need { task, until: Until::Settled });
            }
        }
    }

    fn execution_role(&mut self, profile: &FargateProfile) -> RoleArn {
        let iam = &self.spec.iam;
        profile.role.clone().or(iam.fargate_role.clone()).unwrap_or_else(|| {
            let attached = [self.cluster.partition.managed_policy("AmazonEKSFargatePodExecutionRolePolicy")].into();
            let grants = Grants { attached, boundary: iam.fargate_boundary.clone(), ..Grants::default() };
            let wish = RoleWish {
                entry: "fargate/pods".into(),
                name: None,
                trustees: vec![Trustee::FargatePods],
                grants,
                tags: TextMap::new(),
                path: "iam".into(),
            };
            self.role_for(wish, None)
        })
    }
}
