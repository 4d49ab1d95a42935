//! Who gets in, and as whom pods call AWS: access entries, service accounts, associations and capabilities.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Importer, compact, joined};
use crate::{
    base::{
        arn::RoleArn,
        names::{ObjectName, ROLE_ANNOTATION},
        ownership::READER_GROUP,
        policy::trust::Trustee,
        text::TextMap,
    },
    kinds::{
        access_entry::{LiveAccessEntry, OWN_ENTRY, is_a_usable_name, is_own_grant, is_reserved},
        addon::known,
        association::LiveAssociation,
        capability::{LiveCapability, are_offered_in},
        object::{LiveObject, ObjectKind},
        role::{IRSA, POD_IDENTITY},
    },
};

impl<'a> Importer<'a> {
    pub fn access(&mut self) -> Value {
        let (cluster, seen) = (self.cluster, &self.seen.entries);
        if !cluster.ignores_aws_auth {
            self.note("aws-auth", "whoever gets in through this ConfigMap is not in the file, and keeps their access");
        }
        // EKS makes the entries of these by itself.
        let profiles = self.seen.profiles.all.ask(()).present().into_iter().flat_map(|all| all.values());
        let roles = self.live.groups.values().map(|it| &it.role).chain(profiles.map(|it| &it.role));
        let roles = roles.chain([&cluster.settings.auto_mode.node_role]).flatten();
        let roles = roles.chain(self.live_capabilities().map(|(_, it)| &it.role));
        let of_eks: BTreeSet<&str> = roles.map(RoleArn::name).collect();
        let is_stated = |principal: &&String| {
            !principal.contains(":role/aws-service-role/")
                && !principal.parse::<RoleArn>().is_ok_and(|it| cluster.is_home_of(&it) && of_eks.contains(it.name()))
        };
        let all = cluster.accepts_access_entries.then(|| seen.all.ask(()).present()).flatten();
        let entries = all.into_iter().flatten().filter(is_stated);
        let entries = entries.filter_map(|it| self.access_entry(it, seen.by_principal.ask(it).present()?));
        let mode = cluster.settings.authentication_mode.as_ref().filter(|it| *it != "API_AND_CONFIG_MAP");
        compact(json!({"authenticationMode": mode, "accessEntries": Vec::from_iter(entries)}))
    }

    fn access_entry(&mut self, principal: &str, live: &LiveAccessEntry) -> Option<Value> {
        let owner = self.cluster.owner();
        if owner.made_for(&live.tags, OWN_ENTRY) {
            return None;
        }
        self.tags(&live.tags);
        let is_standard = live.kind == "STANDARD";
        let policies = live.policies.iter().filter(|it| !is_own_grant(&it.arn, live, &owner));
        let groups = live.groups.iter().filter(|it| is_standard && !is_reserved(it) && *it != READER_GROUP);
        let is_chosen = |name: &&String| is_standard && !name.starts_with("arn:") && is_a_usable_name(name);
        Some(compact(json!({
            "principalARN": principal,
            "type": (!is_standard).then_some(&live.kind),
            "kubernetesGroups": Vec::from_iter(groups),
            "kubernetesUsername": live.username.as_ref().filter(is_chosen),
            "accessPolicies": Vec::from_iter(policies),
        })))
    }

    pub fn iam(&mut self) -> Value {
        let provider = self.cluster.issuer.as_ref().map(|_| self.cluster.oidc_provider_arn());
        let has_provider = provider.is_some_and(|arn| self.seen.providers.by_arn.ask(arn).present().is_some());
        let seen = &self.seen.associations;
        let mut associations = Vec::new();
        for account in seen.all.ask(()).present().into_iter().flatten() {
            let live = seen.by_account.ask(account.clone()).present().filter(|it| it.owner.is_none());
            associations.extend(live.map(|live| self.association(account, live)));
        }
        json!({
            "withOIDC": has_provider,
            "serviceAccounts": self.service_accounts(has_provider),
            "podIdentityAssociations": associations,
        })
    }

    fn association(&mut self, account: &ObjectName, live: &LiveAssociation) -> Value {
        let object = self.seen.objects.all.ask(ObjectKind::ServiceAccount).present().and_then(|all| all.get(account));
        let settings = json!({
            "createServiceAccount": object.is_some_and(|it| it.is_created_by_fitout() && it.annotated_role().is_none()),
            "targetRoleARN": live.target_role,
            "disableSessionTags": live.disable_session_tags,
            "policy": live.policy,
            "tags": self.tags(&live.tags),
        });
        joined([self.pod_identity(account, &live.role, !live.disable_session_tags), settings])
    }

    pub fn pod_identity(&mut self, account: &ObjectName, role: &RoleArn, session_tags: bool) -> Value {
        let trustee = Trustee::PodIdentity { account: account.clone(), session_tags };
        let role = self.role_fields(role, &trustee, POD_IDENTITY, ["roleName", "roleARN"]);
        joined([json!({"namespace": account.namespace, "serviceAccountName": account.name}), role])
    }

    fn service_accounts(&mut self, has_provider: bool) -> Vec<Value> {
        let seen = self.seen.objects.all.ask(ObjectKind::ServiceAccount);
        if let Some(error) = seen.error() {
            let admit = self.cluster.command_to_admit("ARN", "AmazonEKSViewPolicy");
            self.note(
                "iam.serviceAccounts",
                format!("they cannot be read: {error}. If the caller lacks access: {admit}"),
            );
        }
        let addons = self.live.addons.iter().filter_map(|(name, live)| Some((known(name)?, live)));
        let of_addons: BTreeSet<ObjectName> =
            addons.flat_map(|(it, live)| it.accounts_in(live.namespace.as_deref().unwrap_or(it.namespace))).collect();
        let addon_roles: BTreeSet<&RoleArn> = self.live.addons.values().filter_map(|it| it.role.as_ref()).collect();
        let mut entries = Vec::new();
        for (account, live) in seen.present().into_iter().flatten().filter(|(it, _)| !of_addons.contains(it)) {
            match live.annotated_role().filter(|role| {
                live.managed_by().is_some() || live.has_fields_of_fitouts() || !addon_roles.contains(role)
            }) {
                Some(_) if !has_provider => {
                    self.note(account, "it names a role, but IAM has no OIDC provider for the cluster")
                }
                Some(role) => entries.extend(self.service_account(account, live, &role)),
                None => {}
            }
        }
        entries
    }

    fn service_account(&mut self, account: &ObjectName, live: &LiveObject, role: &RoleArn) -> Option<Value> {
        let role = self.role_fields(role, &Trustee::Irsa(account.clone()), IRSA, ["roleName", "attachRoleARN"]);
        if let Some(tool) = live.managed_by().filter(|_| role.get("roleName").is_none()) {
            self.note(account, format!("{tool} manages it, and its role cannot be described, so both are left out"));
            return None;
        }
        let applied = |all: &TextMap, keys: &[String]| -> TextMap {
            let is_stated = |key: &String| keys.contains(key) && key != ROLE_ANNOTATION && !key.starts_with("fitout/");
            all.clone().into_iter().filter(|(key, _)| is_stated(key)).collect()
        };
        let metadata = compact(json!({
            "name": account.name,
            "namespace": account.namespace,
            "labels": applied(&live.labels, &live.applied_labels),
            "annotations": applied(&live.annotations, &live.applied_annotations),
        }));
        Some(joined([json!({"metadata": metadata, "roleOnly": live.managed_by().is_some()}), role]))
    }

    fn live_capabilities(&self) -> impl Iterator<Item = (&'a String, &'a LiveCapability)> + use<'a> {
        let all = are_offered_in(&self.cluster.partition).then(|| self.seen.capabilities.all.ask(()).present());
        all.flatten().into_iter().flatten()
    }

    pub fn capabilities(&mut self) -> Vec<Value> {
        let all = self.live_capabilities();
        let entry = |(name, live): (&String, &LiveCapability)| {
            let mut role = json!({"roleArn": self.unless_ours(Some(&live.role))});
            // Its entry cannot name a role, so only one that fitout would find again is described.
            if role["roleArn"].is_null() {
                role = self
                    .describe(&live.role, &Trustee::Capabilities, IRSA)
                    .map(|it| it.permissions)
                    .unwrap_or_default();
            }
            let fields = json!({
                "name": name,
                "type": live.kind,
                "accessPolicies": Vec::from_iter(live.stated_policies()),
                "configuration": live.argo_cd.as_ref().map(|it| json!({"argocd": without_nulls(it.as_in_a_file())})),
                "tags": self.tags(&live.tags),
            });
            joined([fields, role])
        };
        all.map(entry).collect()
    }
}

/// For a section in which nothing that is empty means anything.
pub fn without_nulls(section: Value) -> Value {
    match section {
        Value::Object(members) => compact(members.into_iter().map(|(key, it)| (key, without_nulls(it))).collect()),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
