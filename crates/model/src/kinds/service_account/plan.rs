//! The `iam` section's entries that belong to no add-on: IRSA service accounts and Pod Identity associations.

use std::collections::{BTreeMap, BTreeSet};

use super::spec::ServiceAccount;
use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::Kind,
        names::{ObjectName, ROLE_ANNOTATION},
        policy::trust::Trustee,
        problem::Problem,
        text::{comma_list, missing_entries},
    },
    engine::{decision::Decision, draft::Draft, progress::State, questions::Seen, stage::Stage},
    kinds::{
        association::{Associations, advise_restart},
        object::{DesiredObject, LiveObject, ObjectId, ObjectKind, ObjectReads, ObjectView},
        role::{Grants, RoleRequest, RoleUse, Roles},
    },
};

/// The three things that give pods their credentials, as they are planned.
pub struct Identities<'a> {
    pub roles: Roles<'a>,
    pub associations: Associations<'a>,
    pub accounts: Accounts<'a>,
}

pub struct Accounts<'a> {
    pub entries: &'a [ServiceAccount],
    pub objects: &'a ObjectReads,
    /// The roles that add-ons name by ARN.
    addon_roles: Vec<&'a RoleArn>,
    /// Those that have a task, each with the role that its annotation is to name.
    pub planned: BTreeMap<ObjectName, Option<RoleArn>>,
}

impl<'a> Identities<'a> {
    /// Plans the entries whose accounts are not among `of_addons`.
    pub fn plan_applications(&mut self, draft: &mut Draft<'a>, of_addons: &BTreeSet<&ObjectName>) {
        for entry in self.associations.entries.iter().filter(|entry| !of_addons.contains(&entry.account())) {
            let role = self.associations.role_of(draft, &mut self.roles, entry, None);
            self.associations.plan(draft, &mut self.roles, entry, role);
            if entry.create_service_account {
                self.accounts.plan(draft, bare_account(entry.account()), &entry.path);
            }
        }
        for entry in self.accounts.entries.iter().filter(|entry| !of_addons.contains(&entry.account())) {
            self.plan_irsa_account(draft, entry);
        }
    }

    pub fn irsa_request(&self, draft: &Draft, entry: &ServiceAccount) -> RoleRequest {
        let (account, grants) = (entry.account(), Grants::of(&entry.permissions, draft.cluster));
        let key = format!("irsa/{account}");
        let subject = ObjectName::new(&account.namespace, entry.subject_pattern.as_ref().unwrap_or(&account.name));
        RoleRequest {
            name: self.role_name_of(draft, entry, &key),
            entry: key,
            trustees: vec![Trustee::Irsa(subject)],
            grants,
            tags: entry.tags.clone(),
            path: entry.path.clone(),
        }
    }

    /// The entry's `roleName` or, if an add-on names a role after the entry and there is no other such role, that.
    fn role_name_of(&self, draft: &Draft, entry: &ServiceAccount, entry_key: &str) -> Option<String> {
        entry.role_name.clone().or_else(|| {
            let name = &entry.metadata.name;
            let arn = self.accounts.addon_roles.iter().find(|arn| arn.name() == name)?;

            let mut declared = (self.accounts.entries.iter().map(|other| &other.role_name))
                .chain(self.associations.entries.iter().map(|other| &other.role_name));
            let is_free = match self.roles.live(arn) {
                Seen::Present(live) => draft.owner.made_for(&live.tags, entry_key),
                seen => seen.is_absent(),
            };
            (is_free && !declared.any(|other| other.as_ref() == Some(name))).then(|| name.clone())
        })
    }

    fn plan_irsa_account(&mut self, draft: &mut Draft<'a>, entry: &'a ServiceAccount) {
        let account = entry.account();
        let live = self.accounts.objects.service_account(&account);
        let current = live.present().and_then(LiveObject::annotated_role);
        let role = match &entry.attach_role_arn {
            Some(arn) => arn.clone(),
            None => self.roles.role_for(draft, self.irsa_request(draft, entry), current.as_ref()),
        };
        if entry.role_only {
            return;
        }
        let id = Kind::ServiceAccount.named(&account);
        let is_new = current.as_ref() != Some(&role);
        if is_new && live.present().is_some() {
            advise_restart(draft, &account);
        }
        // Until the account can be read, it may turn out to have a role already.
        if live.error().is_some() && entry.attach_role_arn.is_none() && entry.role_name.is_none() {
            draft.needs_api_for(Kind::Role.named(role.name()), live.error(), None);
        }
        let mut annotations = entry.metadata.annotations.clone();
        annotations.insert(ROLE_ANNOTATION.into(), role.to_string());
        let trustee = Some(Trustee::Irsa(account.clone()));
        self.roles.use_role(RoleUse {
            arn: role,
            trustee,
            user: id,
            is_new,
            path: format!("{}.attachRoleARN", entry.path),
        });
        self.accounts.plan(
            draft,
            DesiredObject { labels: entry.metadata.labels.clone(), annotations, ..bare_account(account) },
            &entry.path,
        );
    }
}

pub fn bare_account(name: ObjectName) -> DesiredObject {
    DesiredObject::bare(ObjectId { kind: ObjectKind::ServiceAccount, name })
}

impl<'a> Accounts<'a> {
    pub fn new(entries: &'a [ServiceAccount], objects: &'a ObjectReads, addon_roles: Vec<&'a RoleArn>) -> Self {
        Self { entries, objects, addon_roles, planned: BTreeMap::new() }
    }

    pub fn plan(&mut self, draft: &mut Draft<'a>, desired: DesiredObject, path: &str) {
        let (account, id) = (&desired.id.name, Kind::ServiceAccount.named(&desired.id.name));
        self.planned.insert(account.clone(), desired.annotations.get(ROLE_ANNOTATION).and_then(|arn| arn.parse().ok()));
        if draft.hand_over(desired.manifests()) {
            draft.add(id, Stage::ServiceAccounts, &desired, Decision::Ready).initial = State::Skipped;
            return;
        }
        let seen = self.objects.service_account(account);
        draft.needs_api_for(id.clone(), seen.error(), None);
        if let Some(problem) = seen.present().and_then(|live| clash_with_its_manager(&desired, live)) {
            draft.findings.problem(problem.at(path));
        }
        // What cannot be read yet is planned as absent, so that the approval covers all that may be needed.
        let lacks_namespace = match seen.error() {
            Some(_) => desired.own_namespace().is_some(),
            None => seen.is_absent() && self.objects.namespaces.ask(&account.namespace).is_absent(),
        };
        draft.plan(
            id,
            Stage::ServiceAccounts,
            &desired,
            &ObjectView { live: seen.present().cloned(), lacks_namespace },
        );
    }
}

/// A deployment tool would put back what the file overwrites.
fn clash_with_its_manager(desired: &DesiredObject, live: &LiveObject) -> Option<Problem> {
    let tool = live.managed_by()?;
    let is_applied = |key: &String| live.applied_labels.contains(key) || live.applied_annotations.contains(key);
    let pairs = [(&desired.labels, &live.labels), (&desired.annotations, &live.annotations)].into_iter();
    let keys = comma_list(pairs.flat_map(|(wanted, has)| {
        missing_entries(wanted, has).into_keys().filter(|key| has.contains_key(key) && !is_applied(key))
    }));
    let message = format!("{tool} manages this service account and has set {keys} differently");
    let fix = format!(
        "Change it in {tool} and set `roleOnly: true` here, or pass --allow managed-elsewhere to overwrite it."
    );
    (!keys.is_empty()).then(|| Problem::new(Code::ManagedElsewhere, &desired.id.name, message, fix))
}
