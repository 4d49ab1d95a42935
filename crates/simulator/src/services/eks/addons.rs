//! Add-on calls. They only start the work; `lifecycle` finishes it.

use serde_json::{Value, json};

use super::{found, in_use, invalid, scheduling::parse_configuration, tags};
use crate::{
    core::{
        state::{EPOCH, State, hash},
        wire::{Call, Fault, Reply, list},
        world::{Addon, Association, Pending},
    },
    services::eks::catalogue::{self, numbers},
};

impl State {
    pub(super) fn describe_addon_versions(&self, call: &Call) -> Reply {
        if let Some(wanted) = call.optional("addonName").filter(|_| self.world.behaviour.unknown_addon_is_not_found) {
            found(self.addon_names().into_iter().find(|name| *name == wanted))?;
        }
        let kubernetes = call.optional("kubernetesVersion").unwrap_or(self.version().into());
        let names = self
            .addon_names()
            .into_iter()
            .filter(|name| call.optional("addonName").is_none_or(|wanted| wanted == *name));
        let infos = names.filter_map(|name| {
            let (entry, mut offer) = (catalogue::entry(&name), self.offer(&name, &kubernetes)?);
            // EKS promises no order.
            offer.versions.sort_by_key(|version| hash(version));
            let version = |version: &String| json!({
                "addonVersion": version, "architecture": ["amd64", "arm64"], "computeTypes": ["ec2"],
                "requiresConfiguration": false, "requiresIamPermissions": offer.needs_iam.unwrap_or(entry.needs_iam),
                "compatibilities": [{"clusterVersion": kubernetes, "platformVersions": ["*"], "defaultVersion": offer.default.as_ref() == Some(version)}],
            });
            let versions: Vec<Value> = offer.versions.iter().map(version).collect();
            Some(json!({"addonName": name, "publisher": "eks", "owner": "aws", "defaultNamespace": self.namespace_of(&name), "addonVersions": versions}))
        });
        Ok(self.listing(call, "addons", infos))
    }

    pub(super) fn describe_addon_configuration(&self, call: &Call) -> Reply {
        let (name, version) = (call.text("addonName"), call.text("addonVersion"));
        found(self.addon_names().iter().find(|known| *known == name))?;
        let entry = catalogue::entry(name);
        let offers = entry.pod_identity_accounts(version).map(|(account, policies)| {
            let arns: Vec<String> =
                policies.split(' ').map(|policy| format!("arn:{}:iam::aws:policy/{policy}", self.partition)).collect();
            json!({"serviceAccount": account, "recommendedManagedPolicies": arns})
        });
        let offers: Vec<Value> = offers.collect();
        Ok(
            json!({"addonName": name, "addonVersion": version, "configurationSchema": self.schema_of(name).to_string(), "podIdentityConfiguration": offers}),
        )
    }

    pub(super) fn describe_addon(&self, call: &Call) -> Reply {
        let addon = found(self.addon(call.text("addonName")))?;
        let owned = self.world.pod_identity_associations.iter().filter(|it| it.owner.as_ref() == Some(&addon.name));
        Ok(json!({"addon": {
            "addonName": addon.name, "clusterName": self.cluster_name(), "addonArn": self.arn_with_id("addon", &addon.name),
            "status": addon.status, "addonVersion": addon.version, "health": {"issues": addon.health_issues},
            "createdAt": EPOCH, "modifiedAt": EPOCH + addon.modified_at, "tags": addon.tags,
            "serviceAccountRoleArn": addon.service_account_role_arn, "configurationValues": addon.configuration_values,
            "namespaceConfig": {"namespace": addon.namespace},
            "podIdentityAssociations": owned.map(|it| self.eks_arn("podidentityassociation", &it.id)).collect::<Vec<_>>(),
        }}))
    }

    /// Checks what a create and an update share. Returns the associations that the request asks for.
    fn check_request(&self, call: &Call, addon: &Addon) -> Result<Vec<Association>, Fault> {
        let entry = catalogue::entry(&addon.name);
        if let Some(role) = call.optional("serviceAccountRoleArn") {
            self.check_same_account(&role)?;
            if self.world.behaviour.create_addon_checks_role && self.visible_role(&role).is_none() {
                return invalid(format!("The role {role} does not exist"));
            }
        }
        if let Some(text) = call.optional("configurationValues") {
            let Some(values) = parse_configuration(&text) else {
                return invalid("ConfigurationValue is not in valid YAML or JSON format");
            };
            let is_given = self.world.catalogue.get(&addon.name).is_some_and(|it| it.schema.is_some());
            if let Some(violation) = catalogue::violation(&values, &entry.schema(), "$").filter(|_| !is_given) {
                return invalid(format!(
                    "ConfigurationValue provided in request is not supported: Json schema validation failed with error: [{violation}]"
                ));
            }
        }
        let association = |wanted: &Value| {
            let text = |key: &str| wanted[key].as_str().unwrap_or_default().to_owned();
            let (service_account, role_arn) = (text("serviceAccount"), text("roleArn"));
            if !entry.pod_identity_accounts(&addon.version).any(|(name, _)| name == service_account) {
                return invalid(format!(
                    "Service account {service_account} in pod identity configuration is not supported for this addon version"
                ));
            }
            self.check_pod_role(&role_arn)?;
            let existing = self.association(&addon.namespace, &service_account);
            if existing.is_some_and(|it| it.owner.as_ref() != Some(&addon.name)) {
                return in_use(format!("Association already exists for service account {service_account}"));
            }
            let id = format!("a-{:017x}", hash(format!("{}/{service_account}", addon.name)));
            Ok(Association {
                id,
                namespace: addon.namespace.clone(),
                service_account,
                role_arn,
                owner: Some(addon.name.clone()),
                ..Association::default()
            })
        };
        list(&call.request["podIdentityAssociations"]).iter().map(association).collect()
    }

    fn offered_version(&self, name: &str, wanted: Option<String>) -> Result<String, Fault> {
        let Some(offer) = self.offer(name, self.version()) else {
            return invalid(format!(
                "Addon {name} specified is not supported in {} kubernetes version",
                self.version()
            ));
        };
        let version = wanted.or(offer.default).filter(|version| offer.versions.contains(version));
        version.map_or_else(|| invalid("Addon version specified is not supported"), Ok)
    }

    fn begin(
        &mut self,
        call: &Call,
        mut addon: Addon,
        status: &str,
        associations: Option<Vec<Association>>,
        update_id: String,
    ) {
        let resolve_conflicts = call.optional("resolveConflicts").unwrap_or("NONE".into());
        let will_conflict =
            status == "CREATING" && resolve_conflicts != "OVERWRITE" && self.conflict_on_create(&addon).is_some();
        let range = if will_conflict { (3.0, 8.0) } else { catalogue::entry(&addon.name).seconds };
        let fated = self.world.behaviour.addons.get(&addon.name).and_then(|fate| fate.seconds);
        let due = self.world.clock + fated.unwrap_or_else(|| self.draw(&format!("addon/{}", addon.name), range));
        let had_node = catalogue::entry(&addon.name).is_daemon_set || self.why_unhealthy(&addon).is_none();
        addon.pending = Some(Pending { due, resolve_conflicts, had_node, update_id, ..Pending::default() });
        if let Some(associations) = associations {
            self.world.pod_identity_associations.retain(|it| it.owner.as_ref() != Some(&addon.name));
            self.world.pod_identity_associations.extend(associations);
        }
        let name = addon.name.clone();
        match self.addon_mut(&name) {
            Some(slot) => *slot = addon,
            None => self.world.addons.push(addon),
        }
        self.set_addon_status(&name, status, Vec::new());
    }

    pub(super) fn create_addon(&mut self, call: &Call) -> Reply {
        let (name, behaviour) = (call.text("addonName"), &self.world.behaviour);
        if self.addon(name).is_some_and(|addon| addon.status != "CREATE_FAILED" || !behaviour.recreate_in_place) {
            return in_use("Addon already exists.");
        }
        if call.text("resolveConflicts") == "PRESERVE" && !behaviour.preserve_on_create {
            return invalid("ResolveConflicts value PRESERVE is not supported for operation CreateAddon");
        }
        let addon = Addon {
            name: name.into(),
            status: String::new(),
            version: self.offered_version(name, call.optional("addonVersion"))?,
            namespace: call.request["namespaceConfig"]["namespace"].as_str().unwrap_or(self.namespace_of(name)).into(),
            service_account_role_arn: call.optional("serviceAccountRoleArn"),
            configuration_values: call.optional("configurationValues"),
            tags: tags(call)?,
            modified_at: self.addon(name).map_or(0.0, |failed| failed.modified_at),
            ..Addon::default()
        };
        let associations = self.check_request(call, &addon)?;
        self.begin(call, addon, "CREATING", Some(associations), String::new());
        self.describe_addon(call)
    }

    pub(super) fn update_addon(&mut self, call: &Call) -> Reply {
        let mut addon = found(self.addon(call.text("addonName")))?.clone();
        let (name, behaviour) = (addon.name.clone(), &self.world.behaviour);
        if addon.status != "ACTIVE" && !behaviour.update_accepted_in.contains(&addon.status) {
            return in_use(format!("Addon {name} cannot be updated as it is currently in {} state", addon.status));
        }
        if let Some(wanted) = call.optional("addonVersion") {
            let minor = |version: &str| numbers(version).get(1).copied().unwrap_or(0);
            if behaviour.one_minor_at_a_time && name == "vpc-cni" && minor(&wanted).abs_diff(minor(&addon.version)) > 1
            {
                return invalid("Updating VPC-CNI can only go up or down 1 minor version at a time");
            }
            addon.version = self.offered_version(&name, Some(wanted))?;
        }
        let associations = self.check_request(call, &addon)?;
        // An omitted role is removed. An omitted configuration or list of associations is kept.
        addon.service_account_role_arn = call.optional("serviceAccountRoleArn");
        addon.configuration_values = call.optional("configurationValues").or(addon.configuration_values);
        let id = self.start_update(call);
        self.begin(
            call,
            addon,
            "UPDATING",
            call.request.get("podIdentityAssociations").map(|_| associations),
            id.clone(),
        );
        self.describe_update(call, &id)
    }

    pub(super) fn delete_addon(&mut self, call: &Call) -> Reply {
        let (name, due) = (call.text("addonName"), self.world.clock + self.draw("delete", (5.0, 15.0)));
        let addon = found(self.addon_mut(name))?;
        addon.pending = Some(Pending { due, preserve: call.request["preserve"] == true, ..Pending::default() });
        let never_ran = if addon.status == "CREATE_FAILED" { addon.health_issues.clone() } else { Vec::new() };
        self.set_addon_status(name, "DELETING", never_ran);
        self.describe_addon(call)
    }
}
