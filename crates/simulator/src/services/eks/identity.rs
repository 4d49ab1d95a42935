//! Pod Identity associations and access entries.

use serde_json::{Value, json};

use super::{found, in_use, invalid, tags};
use crate::{
    core::{
        state::{State, creation_time},
        wire::{Call, Fault, Reply, fault, texts},
        world::{AccessEntry, Association},
    },
    services::eks::credentials::{POD_PRINCIPAL, trusts},
};

impl State {
    pub(super) fn check_pod_role(&self, arn: &str) -> Result<(), Fault> {
        self.check_same_account(arn)?;
        match self.visible_role(arn) {
            None => invalid("Role provided in the request does not exist."),
            Some(role) if trusts(role, POD_PRINCIPAL, &["sts:AssumeRole", "sts:TagSession"], None) => Ok(()),
            Some(_) => invalid("Trust policy of the role provided is invalid."),
        }
    }

    fn summary(&self, it: &Association) -> Value {
        json!({
            "clusterName": self.cluster_name(), "namespace": it.namespace, "serviceAccount": it.service_account,
            "associationId": it.id, "associationArn": self.eks_arn("podidentityassociation", &it.id),
            "ownerArn": it.owner.as_ref().map(|addon| self.arn_with_id("addon", addon)),
        })
    }

    pub(super) fn list_associations(&self, call: &Call) -> Value {
        let fits = |member: &str, value: &str| call.optional(member).is_none_or(|wanted| wanted == value);
        let all = self.world.pod_identity_associations.iter();
        let chosen = all.filter(|it| fits("namespace", &it.namespace) && fits("serviceAccount", &it.service_account));
        self.listing(call, "associations", chosen.map(|it| self.summary(it)))
    }

    pub(super) fn describe_association(&self, id: &str) -> Reply {
        let it = found(self.world.pod_identity_associations.iter().find(|it| it.id == id))?;
        let mut association = self.summary(it);
        (association["roleArn"], association["targetRoleArn"]) = (json!(it.role_arn), json!(it.target_role_arn));
        (association["disableSessionTags"], association["policy"]) = (json!(it.disable_session_tags), json!(it.policy));
        association["tags"] = json!(it.tags);
        Ok(json!({"association": association}))
    }

    pub(super) fn create_association(&mut self, call: &Call) -> Reply {
        let (namespace, service_account) = (call.text("namespace").to_owned(), call.text("serviceAccount").to_owned());
        if let Some(existing) = self.association(&namespace, &service_account) {
            return in_use(format!("Association already exists: {}", existing.id));
        }
        self.check_pod_role(call.text("roleArn"))?;
        let mut association = Association {
            id: format!("a-{}", self.new_id("association")),
            namespace,
            service_account,
            tags: tags(call)?,
            ..Association::default()
        };
        configure(&mut association, call);
        self.world.pod_identity_associations.push(association.clone());
        self.describe_association(&association.id)
    }

    pub(super) fn update_association(&mut self, call: &Call) -> Reply {
        let id = call.text("associationId");
        call.optional("roleArn").map_or(Ok(()), |arn| self.check_pod_role(&arn))?;
        let association = found(self.world.pod_identity_associations.iter_mut().find(|it| it.id == id))?;
        let kept = association.policy.take().filter(|_| !self.world.behaviour.empty_policy_clears);
        configure(association, call);
        association.policy = association.policy.take().or(kept);
        self.describe_association(id)
    }

    pub(super) fn delete_association(&mut self, id: &str) -> Reply {
        let reply = self.describe_association(id)?;
        self.world.pod_identity_associations.retain(|it| it.id != id);
        Ok(reply)
    }

    pub(super) fn access_entries(&mut self, call: &Call) -> Reply {
        if self.world.cluster.authentication_mode == "CONFIG_MAP" {
            return fault(
                400,
                "InvalidRequestException",
                "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]",
            );
        }
        let (principal, now) = (call.text("principalArn"), self.world.clock);
        let arn = self.eks_arn(
            "access-entry",
            &format!("role/{}/{}/id", self.world.account, principal.rsplit('/').next().unwrap_or_default()),
        );
        if call.operation == "ListAccessEntries" {
            return Ok(self.listing(
                call,
                "accessEntries",
                self.world.access_entries.iter().map(|entry| json!(entry.principal_arn)),
            ));
        }
        if call.operation == "CreateAccessEntry" {
            if self.world.access_entries.iter().any(|entry| entry.principal_arn == principal) {
                return in_use("The specified access entry resource is already in use on this cluster.");
            }
            // An account that has just been vended has no IAM users.
            let is_no_user = principal.starts_with(&self.iam_arn("user/")) && self.world.behaviour.has_no_users;
            if is_no_user
                || principal.contains(":sts:")
                || (principal.starts_with(&self.iam_arn("role/")) && self.visible_role(principal).is_none())
            {
                return invalid("The specified principalArn is invalid: invalid principal.");
            }
            let entry = AccessEntry {
                principal_arn: principal.into(),
                tags: tags(call)?,
                changed_at: Some(now),
                created_at: Some(now),
                r#type: call.optional("type").unwrap_or("STANDARD".into()),
                ..AccessEntry::default()
            };
            let is_mapped = self.aws_auth_rights(principal.rsplit('/').next().unwrap_or_default()).is_some();
            if is_mapped && entry.tags.get("fitout:name").is_some_and(|name| name == "access-entry") {
                self.harm(&format!("overrode what aws-auth gives {principal}"));
            }
            self.world.access_entries.push(entry);
        }
        let entry = found(self.world.access_entries.iter_mut().find(|entry| entry.principal_arn == principal))?;
        let strings = |value: &Value| -> Vec<String> { texts(value).into_iter().map(str::to_owned).collect() };
        if ["CreateAccessEntry", "UpdateAccessEntry"].contains(&call.operation.as_str()) {
            (entry.kubernetes_groups, entry.username) =
                (strings(&call.request["kubernetesGroups"]), call.optional("username"));
        }
        match call.operation.as_str() {
            "AssociateAccessPolicy" => {
                entry.scopes.insert(call.text("policyArn").into(), strings(&call.request["accessScope"]["namespaces"]));
                entry.policies.retain(|policy| policy != call.text("policyArn"));
                entry.policies.push(call.text("policyArn").into());
                entry.changed_at = Some(now);
                Ok(json!({"principalArn": principal}))
            }
            "DisassociateAccessPolicy" => {
                entry.policies.retain(|policy| policy != call.text("policyArn"));
                entry.scopes.remove(call.text("policyArn"));
                Ok(json!({}))
            }
            "DeleteAccessEntry" => {
                self.world.access_entries.retain(|entry| entry.principal_arn != principal);
                Ok(json!({}))
            }
            "ListAssociatedAccessPolicies" => {
                let scope = |arn: &String| match entry.scopes.get(arn).filter(|names| !names.is_empty()) {
                    Some(names) => json!({"type": "namespace", "namespaces": names}),
                    None => json!({"type": "cluster"}),
                };
                let policies = Vec::from_iter(
                    entry.policies.iter().map(|arn| json!({"policyArn": arn, "accessScope": scope(arn)})),
                )
                .into_iter();
                Ok(self.listing(call, "associatedAccessPolicies", policies))
            }
            _ => Ok(
                json!({"accessEntry": {"accessEntryArn": arn, "principalArn": principal, "type": entry.r#type, "createdAt": creation_time(entry.created_at.or(entry.changed_at)), "kubernetesGroups": entry.kubernetes_groups, "username": entry.username, "tags": entry.tags}}),
            ),
        }
    }
}

/// What omitting a field does is not documented, so the worse case, that it is cleared, is assumed.
fn configure(association: &mut Association, call: &Call) {
    association.role_arn = call.optional("roleArn").unwrap_or(association.role_arn.clone());
    association.target_role_arn = call.optional("targetRoleArn").filter(|arn| !arn.is_empty());
    association.disable_session_tags = call.request["disableSessionTags"] == true;
    association.policy = call.optional("policy").filter(|policy| !policy.is_empty());
}
