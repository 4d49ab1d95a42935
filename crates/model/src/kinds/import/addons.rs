//! Add-ons. Their versions are left out, so that they stay as they are until an upgrade.

use serde_json::{Value, json};

use super::{Importer, escaped, joined};
use crate::{
    base::{
        configuration::{leaves, retained},
        names::ObjectName,
        ownership::Record,
        policy::{as_list, trust::Trustee},
        secret::Secrets,
        status::Status,
    },
    kinds::{
        addon::{IamNeed, LiveAddon, VPC_CNI, configuration_of, default_addons, known},
        object::ObjectKind,
        role::IRSA,
    },
};

impl Importer<'_> {
    /// The sections `addons` and `addonsConfig`, with their text escaped.
    pub fn addons(&mut self, iam: &Value) -> Value {
        let mut entries = Vec::new();
        for (name, live) in &self.live.addons {
            match live.status {
                Status::CreateFailed | Status::Deleting | Status::DeleteFailed => {
                    self.note(name, format!("the add-on is {}, and is left out", live.status.name()))
                }
                _ => entries.push(joined([escaped(self.addon(name, live, iam)), self.configuration(name, live)])),
            }
        }
        let lacks_one =
            default_addons(&self.cluster.partition).into_iter().any(|name| entries.iter().all(|it| it["name"] != name));
        json!({"addons": entries, "addonsConfig": lacks_one.then(|| json!({"disableDefaultAddons": true}))})
    }

    fn addon(&mut self, name: &str, live: &LiveAddon, iam: &Value) -> Value {
        let catalogue = self.seen.addons.catalogue(name, &self.cluster.version).present();
        let usual = catalogue.and_then(|it| it.namespace.as_deref()).or(known(name).map(|it| it.namespace));
        let namespace = live.namespace.as_deref().or(usual).unwrap_or("kube-system");
        let associations = live.associations.iter();
        let associations =
            associations.map(|(it, role)| self.pod_identity(&ObjectName::new(namespace, it), role, true));
        let fields = json!({
            "name": name,
            "podIdentityAssociations": Vec::from_iter(associations),
            "namespaceConfig": usual.filter(|it| *it != namespace).map(|_| json!({"namespace": namespace})),
            "tags": self.tags(&live.tags),
        });
        if live.role.is_none() && live.associations.is_empty() && self.would_get_a_role(name, namespace, iam) {
            return joined([fields, json!({"serviceAccountRoleARN": "none"})]);
        }
        let Some(arn) = live.role.as_ref().filter(|_| live.associations.is_empty()) else { return fields };
        // Its policies alone describe the role, since an add-on keeps the one that it runs with.
        let account = known(name).and_then(|it| it.accounts_in(namespace).into_iter().next());
        let role = account.and_then(|it| self.describe(arn, &Trustee::Irsa(it), IRSA));
        joined([fields, role.map_or(json!({"serviceAccountRoleARN": arn}), |it| it.permissions)])
    }

    /// Whether a plan could give the add-on a role where the file says nothing. A CNI that runs has its rights already.
    fn would_get_a_role(&self, name: &str, namespace: &str, iam: &Value) -> bool {
        let needy = known(name).filter(|it| name != VPC_CNI && matches!(it.iam, IamNeed::Managed(_)));
        let Some((known, all)) = needy.zip(self.seen.objects.all.ask(ObjectKind::ServiceAccount).present()) else {
            return false;
        };
        let has_credentials = |account: &ObjectName| {
            let is_its = |it: &Value| it["namespace"] == account.namespace && it["serviceAccountName"] == account.name;
            all.get(account).is_some_and(|it| it.annotated_role().is_some())
                || as_list(iam.get("podIdentityAssociations")).iter().any(is_its)
        };
        !known.accounts_in(namespace).iter().any(has_credentials)
    }

    /// A secret never goes in the file. One that someone else set stays on the add-on without being stated.
    fn configuration(&mut self, name: &str, live: &LiveAddon) -> Value {
        let values = configuration_of(live);
        let masked = Secrets::default().mask_value(&values);
        let mut secrets = leaves(&values);
        secrets.retain(|at, value| masked.pointer(at) != Some(value) || Record::Secrets.contains(&live.tags, at));
        let is_ours = |pointer: &str| Record::Values.contains(&live.tags, pointer);
        let mut stated = escaped(retained(&values, &|at| !secrets.contains_key(at) || is_ours(at)));
        for pointer in secrets.keys() {
            let Some(slot) = stated.pointer_mut(pointer) else {
                self.note(name, format!("its value {pointer} looks like a secret, and stays on the add-on unstated"));
                continue;
            };
            let words = format!("SECRET_{name}{pointer}").to_ascii_uppercase();
            let variable = words.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            *slot = format!("${{{variable}}}").into();
            self.note(name, format!("its value {pointer} looks like a secret; give it with --var {variable}=…"));
        }
        json!({"configurationValues": stated})
    }
}
