//! Fargate profile calls.

use serde_json::json;

use super::{found, in_use, invalid, tags};
use crate::{
    core::{
        state::{EPOCH, State},
        wire::{Call, Reply, texts},
        world::FargateProfile,
    },
    services::eks::credentials::trusts,
};

impl State {
    pub(super) fn delete_fargate_profile(&mut self, call: &Call) -> Reply {
        let name = call.text("fargateProfileName");
        if let Some(other) =
            self.world.fargate_profiles.iter().find(|it| it.name != name && it.active_at.or(it.gone_at).is_some())
        {
            return in_use(format!(
                "Cannot delete Fargate Profile {name} because the cluster has the profile {} in use",
                other.name
            ));
        }
        let gone_at = self.world.clock + self.draw(&format!("profile/{name}"), (20.0, 130.0));
        found(self.world.fargate_profiles.iter_mut().find(|it| it.name == name))?.gone_at.get_or_insert(gone_at);
        self.describe_fargate_profile(call)
    }

    pub(super) fn describe_fargate_profile(&self, call: &Call) -> Reply {
        let profile =
            found(self.world.fargate_profiles.iter().find(|profile| profile.name == call.text("fargateProfileName")))?;
        let status = if profile.gone_at.is_some() {
            "DELETING"
        } else if profile.active_at.is_some() {
            "CREATING"
        } else {
            "ACTIVE"
        };
        Ok(json!({"fargateProfile": {
            "fargateProfileName": profile.name, "fargateProfileArn": self.arn_with_id("fargateprofile", &profile.name),
            "clusterName": self.cluster_name(), "createdAt": EPOCH, "status": status,
            "selectors": profile.selectors, "tags": profile.tags, "subnets": profile.subnets, "podExecutionRoleArn": profile.pod_execution_role_arn,
        }}))
    }

    pub(super) fn create_fargate_profile(&mut self, call: &Call) -> Reply {
        let name = call.text("fargateProfileName");
        if let Some(other) =
            self.world.fargate_profiles.iter().find(|it| it.name == name || it.active_at.or(it.gone_at).is_some())
        {
            return in_use(format!(
                "Cannot create Fargate Profile {name} because the cluster has the profile {} in use",
                other.name
            ));
        }
        if !self
            .visible_role(call.text("podExecutionRoleArn"))
            .is_some_and(|role| trusts(role, "eks-fargate-pods.amazonaws.com", &["sts:AssumeRole"], None))
        {
            return invalid(
                "Misconfigured PodExecutionRole Trust Policy; Please add the eks-fargate-pods.amazonaws.com Service Principal",
            );
        }
        let private: Vec<String> =
            self.subnets().into_iter().filter(|it| it.route != "internet").map(|it| it.id).collect();
        if let Some(id) = texts(&call.request["subnets"]).into_iter().find(|id| !private.iter().any(|it| it == id)) {
            return invalid(format!("Subnet {id} provided in Fargate Profile is not a private subnet"));
        }
        if name.starts_with("eks-") {
            return invalid("The fargateProfileName parameter starts with the reserved prefix: 'eks-'");
        }
        self.make_entry_for(call.text("podExecutionRoleArn"), "FARGATE_LINUX");
        let selectors = serde_json::from_value(call.request["selectors"].clone()).unwrap_or_default();
        let active_at = Some(self.world.clock + self.draw(&format!("profile/{name}"), (20.0, 130.0)));
        self.world.fargate_profiles.push(FargateProfile {
            name: name.into(),
            selectors,
            tags: tags(call)?,
            active_at,
            pod_execution_role_arn: call.optional("podExecutionRoleArn"),
            subnets: texts(&call.request["subnets"]).into_iter().map(str::to_owned).collect(),
            ..FargateProfile::default()
        });
        self.describe_fargate_profile(call)
    }
}
