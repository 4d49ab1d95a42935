//! Capabilities: their calls, and what happens to them as time passes.

use serde_json::{Value, json};

use super::{found, in_use, invalid, tags};
use crate::{
    core::{
        state::State,
        wire::{Call, Fault, Reply, list},
        world::{AccessEntry, Capability, issue},
    },
    services::eks::credentials::trusts,
};

/// The role's access entry is there this long after the capability is ACTIVE.
const ENTRY_LAG_SECONDS: f64 = 20.0;

impl State {
    pub(super) fn list_capabilities(&self, call: &Call) -> Value {
        let summary = |it: &Capability| json!({"capabilityName": it.name, "type": it.r#type, "status": it.status});
        self.listing(call, "capabilities", self.world.capabilities.iter().map(summary))
    }

    pub(super) fn describe_capability(&self, call: &Call) -> Reply {
        let it = found(self.world.capabilities.iter().find(|it| it.name == call.text("capabilityName")))?;
        let arn = self.eks_arn("capability", &format!("{}/{}/id", it.r#type.to_lowercase(), it.name));
        Ok(json!({"capability": {
            "capabilityName": it.name, "arn": arn, "type": it.r#type, "roleArn": it.role_arn, "status": it.status,
            "configuration": {"argoCd": it.argo_cd}, "tags": it.tags, "health": {"issues": it.health_issues},
            "deletePropagationPolicy": "RETAIN",
        }}))
    }

    fn is_trusted_by_role(&self, arn: &str) -> bool {
        let actions = ["sts:AssumeRole", "sts:TagSession"];
        self.visible_role(arn).is_some_and(|role| trusts(role, "capabilities.eks.amazonaws.com", &actions, None))
    }

    fn check_capability_role(&self, arn: &str) -> Result<(), Fault> {
        self.check_same_account(arn)?;
        if self.is_trusted_by_role(arn) {
            Ok(())
        } else {
            invalid("The trust policy for the provided role is invalid.")
        }
    }

    pub(super) fn create_capability(&mut self, call: &Call) -> Reply {
        let (name, kind, mut argo_cd) =
            (call.text("capabilityName"), call.text("type"), call.request["configuration"]["argoCd"].clone());
        if let Some(other) = self.world.capabilities.iter().find(|it| it.name == name || it.r#type == kind) {
            return in_use(format!("The cluster already has the {} capability {}", other.r#type, other.name));
        }
        if call.text("deletePropagationPolicy") != "RETAIN" || self.world.cluster.authentication_mode == "CONFIG_MAP" {
            return invalid("A capability needs the deletion policy RETAIN, and a cluster with access entries");
        }
        if (kind == "ARGOCD") != argo_cd["awsIdc"]["idcInstanceArn"].is_string() {
            return invalid("Argo CD, and only Argo CD, takes an Identity Center instance");
        }
        self.check_capability_role(call.text("roleArn"))?;
        if let Some(settings) = argo_cd.as_object_mut() {
            settings.entry("namespace").or_insert(json!("argocd"));
        }
        let due = Some(self.world.clock + self.draw(&format!("capability/{name}"), (120.0, 420.0)));
        self.world.capabilities.push(Capability {
            name: name.into(),
            r#type: kind.into(),
            role_arn: call.text("roleArn").into(),
            status: "CREATING".into(),
            argo_cd,
            tags: tags(call)?,
            due,
            ..Capability::default()
        });
        self.became("Capability", name, "CREATING");
        self.describe_capability(call)
    }

    pub(super) fn update_capability(&mut self, call: &Call) -> Reply {
        let name = call.text("capabilityName");
        let status = &found(self.world.capabilities.iter().find(|it| it.name == name))?.status;
        if !["ACTIVE", "DEGRADED"].contains(&status.as_str()) {
            return in_use(format!("Capability {name} cannot be updated while it is {status}"));
        }
        call.optional("roleArn").map_or(Ok(()), |arn| self.check_capability_role(&arn))?;
        let (due, id) =
            (self.world.clock + self.draw(&format!("capability/{name}"), (20.0, 90.0)), self.start_update(call));
        let it = found(self.world.capabilities.iter_mut().find(|it| it.name == name))?;
        (it.status, it.due, it.update) = ("UPDATING".into(), Some(due), Some((id.clone(), call.request.clone())));
        Ok(json!({"update": {"id": id, "status": "InProgress"}}))
    }

    pub(super) fn delete_capability(&mut self, call: &Call) -> Reply {
        let name = call.text("capabilityName");
        let due = self.world.clock + self.draw(&format!("capability/{name}"), (30.0, 120.0));
        let it = found(self.world.capabilities.iter_mut().find(|it| it.name == name))?;
        match it.status.as_str() {
            "UPDATING" => return in_use(format!("Capability {name} cannot be deleted while it is UPDATING")),
            "DELETING" => {}
            _ => (it.status, it.due, it.entry_at) = ("DELETING".into(), Some(due), None),
        }
        self.describe_capability(call)
    }

    pub fn capability_moments(&self) -> impl Iterator<Item = f64> {
        self.world.capabilities.iter().flat_map(|it| it.due.into_iter().chain(it.entry_at))
    }

    /// Whether EKS removes the access entry of a role that it no longer uses is not documented. Here it stays.
    pub fn look_at_capabilities(&mut self) {
        let now = self.world.clock;
        for mut it in std::mem::take(&mut self.world.capabilities) {
            let before = it.status.clone();
            if it.due.take_if(|due| *due <= now).is_some() {
                self.finish_capability_work(&mut it);
            }
            if it.status == "ACTIVE" && self.role_named(it.role_arn.rsplit('/').next().unwrap_or_default()).is_none() {
                self.harm(&format!("lost the role of the capability {}", it.name));
                (it.status, it.health_issues) =
                    ("DEGRADED".into(), vec![issue("AccessDenied", "The role cannot be assumed")]);
            }
            let has_entry = self.world.access_entries.iter().any(|entry| entry.principal_arn == it.role_arn);
            if it.entry_at.take_if(|at| *at <= now).is_some() && !has_entry {
                self.world.access_entries.push(AccessEntry {
                    principal_arn: it.role_arn.clone(),
                    policies: vec![format!("arn:aws:eks::aws:cluster-access-policy/AmazonEKS{}Policy", it.r#type)],
                    created_at: Some(now),
                    ..AccessEntry::default()
                });
            }
            if it.status != before {
                self.became("Capability", &it.name, &it.status);
            }
            self.world.capabilities.extend((it.status != "DELETED").then_some(it));
        }
    }

    fn finish_capability_work(&mut self, it: &mut Capability) {
        if it.status == "DELETING" {
            return it.status = "DELETED".into();
        }
        let failure = self.world.behaviour.failing_capabilities.contains(&it.name);
        let failure = failure.then(|| issue("ClusterUnreachable", "The capability cannot reach the cluster"));
        match it.update.take() {
            Some((id, request)) => {
                if failure.is_none() {
                    apply(it, &request);
                }
                self.end_update(&id, failure);
                if !self.world.behaviour.capability_role_gets_an_entry {
                    return (it.status, it.health_issues) = ("ACTIVE".into(), Vec::new());
                }
            }
            None if failure.is_some() => {
                return (it.status, it.health_issues) = ("CREATE_FAILED".into(), Vec::from_iter(failure));
            }
            None => {}
        }
        (it.status, it.health_issues) = ("ACTIVE".into(), Vec::new());
        it.entry_at = Some(self.world.clock + ENTRY_LAG_SECONDS);
    }
}

/// Whether a mapping's identities are added to a role's or replace them is not documented. Here they replace them.
fn apply(it: &mut Capability, request: &Value) {
    it.role_arn = request["roleArn"].as_str().unwrap_or(&it.role_arn).into();
    let change = &request["configuration"]["argoCd"];
    if !change["networkAccess"].is_null() {
        it.argo_cd["networkAccess"] = change["networkAccess"].clone();
    }
    if change["rbacRoleMappings"].is_null() {
        return;
    }
    let mut mappings = list(&it.argo_cd["rbacRoleMappings"]).to_vec();
    for new in list(&change["rbacRoleMappings"]["addOrUpdateRoleMappings"]) {
        mappings.retain(|old| old["role"] != new["role"]);
        mappings.push(new.clone());
    }
    for gone in list(&change["rbacRoleMappings"]["removeRoleMappings"]) {
        for mapping in mappings.iter_mut().filter(|mapping| mapping["role"] == gone["role"]) {
            let kept = list(&mapping["identities"]).iter().filter(|who| !list(&gone["identities"]).contains(who));
            mapping["identities"] = kept.cloned().collect();
        }
    }
    it.argo_cd["rbacRoleMappings"] = mappings.into_iter().filter(|it| it["identities"] != json!([])).collect();
}
