//! How an add-on gets its credentials: as the file says, and otherwise as it does now.

use std::collections::BTreeMap;

use super::{
    choose::ChosenAddon,
    desired::Field,
    known::IamNeed,
    planner::AddonPlanner,
    spec::ResolveConflicts,
    update::{ASSOCIATIONS, ROLE, association_of},
};
use crate::{
    base::{
        arn::RoleArn,
        change::Change,
        code::Code,
        kind::Kind,
        names::ObjectName,
        policy::trust::Trustee,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::questions::Seen,
    kinds::{
        association::Association,
        object::LiveObject,
        role::{Grants, RoleRequest, RoleUse},
        service_account::ServiceAccount,
    },
};

#[derive(Clone, Debug)]
pub struct Identity {
    pub role: Field<RoleArn>,
    pub associations: Field<BTreeMap<String, RoleArn>>,
    pub uses_pod_identity: bool,
    pub asks_for_pod_identity: bool,
    pub asks_for_irsa: bool,
    pub names_a_role: bool,
}

impl Default for Identity {
    fn default() -> Self {
        Self {
            role: Field::Keep(None),
            associations: Field::Keep(None),
            uses_pod_identity: false,
            asks_for_pod_identity: false,
            asks_for_irsa: false,
            names_a_role: false,
        }
    }
}

/// How the add-on gets credentials now.
pub struct Current<'a> {
    pub irsa: Option<RoleArn>,
    /// The roles of its associations, its own and others', by service account name.
    pub pod_identity: BTreeMap<String, RoleArn>,
    /// Its service account, if that had to be read to know.
    pub account: Seen<'a, LiveObject>,
}

impl<'a> AddonPlanner<'_, 'a> {
    /// None count once the file asks for no associations at all.
    pub fn others_associations(&self, addon: &ChosenAddon) -> BTreeMap<String, RoleArn> {
        let asks_for_none = addon.entry.pod_identity_associations.as_ref().is_some_and(Vec::is_empty);
        let mut all = addon.live.filter(|_| !asks_for_none).map(|live| live.associations.clone()).unwrap_or_default();
        let is_the_one_on_record = all.len() == 1 && addon.has_on_record(ASSOCIATIONS);
        all.retain(|name, role| {
            !is_the_one_on_record
                && !addon.has_on_record(&association_of(name))
                && !self.iam.roles.was_made_for(role, &ObjectName::new(&addon.namespace, name))
        });
        all
    }

    /// A file that gave an add-on its associations, and now gives it IRSA instead, means it to move.
    pub fn leave_pod_identity_if_asked(&self, addon: &mut ChosenAddon) {
        let entry = &addon.entry;
        let is_its = |account: ObjectName| {
            account.namespace == addon.namespace
                && addon.live.is_some_and(|live| live.associations.contains_key(&account.name))
        };
        let wants_irsa = entry.service_account_role_arn.is_some()
            || entry.permissions.grants_anything()
            || self.iam.accounts.entries.iter().any(|it| is_its(it.account()));
        let has_ours = addon.live.is_some_and(|live| live.associations.len() > addon.others_associations.len());
        let names_a_role = entry.service_account_role_arn.is_some() && has_ours;
        if wants_irsa
            && (names_a_role || addon.has_on_record(ASSOCIATIONS))
            && !self.iam.associations.entries.iter().any(|it| is_its(it.account()))
        {
            addon.entry.pod_identity_associations.get_or_insert_default();
        }
    }

    pub fn addon_identity(&mut self, addon: &ChosenAddon<'a>) -> Identity {
        let entry = &addon.entry;
        let mut accounts: Vec<&ServiceAccount> =
            self.iam.accounts.entries.iter().filter(|it| addon.accounts.contains(&it.account())).collect();
        accounts.sort_by_key(|it| addon.accounts.iter().position(|account| *account == it.account()));
        let mut associations = self.own_associations(addon);
        associations
            .extend(self.iam.associations.entries.iter().filter(|it| addon.accounts.contains(&it.account())).cloned());
        let names_a_role = entry.service_account_role_arn.is_some()
            || entry.has_no_role
            || accounts.first().is_some_and(|it| it.attach_role_arn.is_some() || it.role_name.is_some())
            || associations.iter().any(|it| it.role_arn.is_some() || it.role_name.is_some());
        let wants_irsa =
            entry.service_account_role_arn.is_some() || entry.permissions.grants_anything() || !accounts.is_empty();
        let wants_pod_identity = !associations.is_empty();
        let file_decides =
            wants_irsa || wants_pod_identity || (entry.has_no_role && !self.asks_for_default_associations(addon));
        let needs_iam = file_decides || entry.has_no_role || needs_iam(addon);
        let current = if needs_iam {
            self.current_identity(addon)
        } else {
            Current { irsa: None, pod_identity: BTreeMap::new(), account: Seen::Absent }
        };

        // EKS refuses a role of another account, but leaves someone else's annotation of one alone.
        let carried = current
            .irsa
            .clone()
            .or(addon.installed().and_then(|live| live.role.clone()))
            .filter(|arn| self.draft.cluster.is_home_of(arn));
        let mut identity = Identity {
            role: Field::Keep(carried),
            associations: Field::Keep(addon.live.map(|live| live.associations.clone())),
            uses_pod_identity: false,
            asks_for_pod_identity: wants_pod_identity || (!wants_irsa && self.asks_for_default_associations(addon)),
            asks_for_irsa: wants_irsa,
            names_a_role,
        };
        if wants_irsa {
            self.declared_irsa(addon, &accounts, &current, &mut identity);
        }
        if !associations.is_empty() || entry.pod_identity_associations.is_some() {
            let wanted = associations.into_iter().map(|association| (association, None)).collect();
            self.bind_pod_identity(addon, wanted, &mut identity);
        }
        if !file_decides && needs_iam {
            self.default_identity(addon, &current, &mut identity);
        }

        // A role that someone else set is cleared only by name.
        let moves = identity.associations.wanted().is_some()
            && identity.uses_pod_identity
            && !wants_irsa
            && addon.has_on_record(ROLE);
        if moves || (entry.has_no_role && !wants_irsa) {
            identity.role = Field::Clear;
        }
        self.keep_trusted(addon, &current, &identity);

        let overwrites = entry.resolve_conflicts == Some(ResolveConflicts::Overwrite);
        let may_update = entry.configuration_values.is_some()
            || addon.installed().map(|live| &live.version) != addon.version.as_ref();
        let sets_a_role = identity.role.wanted().is_some() || identity.associations.wanted().is_some();
        let could_drop_it = addon.installed().is_none() || sets_a_role || (overwrites && may_update);
        // On nodes that only fitout made, a running copy is unlikely, and a conflict stops all but an overwrite.
        let is_at_stake = self.inputs.compute.may_be_foreign() || (overwrites && self.inputs.compute.nodes.any_is_up);
        if needs_iam && !names_a_role && could_drop_it && is_at_stake {
            self.draft.needs_api_for(Kind::Addon.named(addon.name()), current.account.error(), Some(&entry.path));
        }
        identity
    }

    /// A role that the add-on goes on using must go on trusting it, even if the file no longer links the two.
    fn keep_trusted(&mut self, addon: &ChosenAddon, current: &Current, identity: &Identity) {
        let irsa = current.irsa.iter().filter(|_| identity.role.is_kept());
        let irsa = irsa.map(|role| (role, addon.accounts.first().cloned().map(Trustee::Irsa)));
        let pod_identity =
            current.pod_identity.iter().filter(|_| identity.associations.wanted().is_none()).map(|(name, role)| {
                (
                    role,
                    Some(Trustee::PodIdentity { account: ObjectName::new(&addon.namespace, name), session_tags: true }),
                )
            });
        for (role, trustee) in irsa.chain(pod_identity) {
            self.iam.roles.use_role(RoleUse {
                arn: role.clone(),
                trustee,
                user: Kind::Addon.named(addon.name()),
                is_new: false,
                path: String::new(),
            });
        }
    }

    /// The add-on's own `podIdentityAssociations`, checked against what its version supports.
    fn own_associations(&mut self, addon: &ChosenAddon) -> Vec<Association> {
        let mut associations = addon.entry.pod_identity_associations.clone().unwrap_or_default();
        let version = addon.version.as_ref().map_or(String::new(), |version| format!(" {version}"));
        for association in &mut associations {
            association.namespace.clone_from(&addon.namespace);
            let name = &association.service_account_name;
            let Some(offered) = addon.details.present().map(|details| &details.pod_identity) else { continue };
            if offered.contains_key(name) || addon.live.is_some_and(|live| live.associations.contains_key(name)) {
                continue;
            }
            let (message, fix) = match offered.is_empty() {
                true => (
                    format!("{}{version} cannot use Pod Identity", addon.name()),
                    "Choose a newer `version`, or use IRSA: `attachPolicyARNs` or `serviceAccountRoleARN`.".to_owned(),
                ),
                false => (
                    format!("{}{version} has no service account {name} that can use Pod Identity", addon.name()),
                    format!("Set `serviceAccountName` to {}.", comma_list(offered.keys())),
                ),
            };
            self.draft
                .findings
                .problem(Problem::new(Code::PodIdentityUnsupported, addon.name(), message, fix).at(&association.path));
        }
        associations
    }

    fn current_identity(&self, addon: &ChosenAddon<'a>) -> Current<'a> {
        let owned = addon.live.map(|live| live.associations.clone()).unwrap_or_default();
        let mut pod_identity = BTreeMap::new();
        for account in &addon.accounts {
            let is_removed = addon.entry.pod_identity_associations.is_some()
                && owned.contains_key(&account.name)
                && !addon.others_associations.contains_key(&account.name);
            let live = self.iam.associations.seen.by_account.ask(account.clone()).present().filter(|_| !is_removed);
            pod_identity.extend(live.map(|live| (account.name.clone(), live.role.clone())));
        }
        let of_eks = addon.installed().and_then(|live| live.role.clone());
        let is_known = of_eks.is_some() || (addon.installed().is_some() && !owned.is_empty());
        let account = match addon.accounts.first().filter(|_| !is_known) {
            Some(account) => self.inputs.objects.service_account(account),
            None => Seen::Absent,
        };
        let irsa = of_eks
            .or(account.present().and_then(LiveObject::annotated_role))
            .or(self.intended(addon).and_then(|live| live.role.clone()).filter(|_| addon.copy.is_absent()));
        Current { irsa, pod_identity, account }
    }

    /// IRSA as the add-on's own fields and `iam.serviceAccounts` declare it, merged into one role.
    fn declared_irsa(
        &mut self,
        addon: &ChosenAddon,
        accounts: &[&ServiceAccount],
        current: &Current,
        identity: &mut Identity,
    ) {
        let entry = &addon.entry;
        let mut role = entry.service_account_role_arn.clone();
        for (position, account) in accounts.iter().enumerate() {
            let has_metadata = !account.metadata.labels.is_empty() || !account.metadata.annotations.is_empty();
            let unapplied = if has_metadata { ", so the entry's labels and annotations are not applied" } else { "" };
            let message =
                format!("the add-on {} creates and annotates this service account itself{unapplied}", addon.name());
            if !account.role_only {
                let live = has_metadata.then(|| self.inputs.objects.service_account(&account.account()));
                self.draft.not_checked(account.account(), "its labels and annotations", live.and_then(Seen::error));
                let compared = live.filter(|live| live.error().is_none());
                let changes = compared.map(|live| account.metadata.lacking_in(live.present())).unwrap_or_default();
                self.draft.leaves(Code::ServiceAccountLeftToAddon, account.account(), changes, message);
            }
            let declared = account.attach_role_arn.clone().unwrap_or_else(|| {
                let mut request = self.iam.irsa_request(self.draft, account);
                if position == 0 && role.is_none() {
                    request.grants.add(&entry.permissions, None, self.draft.cluster);
                    request.trustees.extend(irsa_trustees(addon));
                }
                let current = role.as_ref().or(current.irsa.as_ref());
                self.iam.roles.role_for(self.draft, request, current)
            });
            role = role.or(Some(declared));
        }
        let grants = Grants::of(&entry.permissions, self.draft.cluster);
        if role.is_none() && !current.pod_identity.is_empty() && current.irsa.is_none() {
            let message = "keeps the Pod Identity association that it runs with; set `podIdentityAssociations: []` to move it to IRSA";
            self.draft.leaves(
                Code::LiveRoleKept,
                addon.name(),
                Change::between("credentials", "Pod Identity", "IRSA"),
                message,
            );
            // The policies then describe that association's role.
            let association = |name: &String| (addon.association(name), Some(grants.clone()));
            return self.bind_pod_identity(addon, current.pod_identity.keys().map(association).collect(), identity);
        }
        let role = role.or_else(|| self.addon_irsa_role(addon, grants, current.irsa.as_ref()));
        if let Some(role) = role {
            self.set_irsa(addon, role, current, identity);
        }
    }

    pub fn addon_irsa_role(
        &mut self,
        addon: &ChosenAddon,
        mut grants: Grants,
        current: Option<&RoleArn>,
    ) -> Option<RoleArn> {
        let Some(account) = addon.accounts.first() else {
            let message = format!(
                "fitout does not know the service account of {}, so it cannot limit a role to it",
                addon.name()
            );
            let fix = "Declare the role under `iam.serviceAccounts` with `roleName` and `roleOnly: true`, and put its ARN in `serviceAccountRoleARN`.";
            self.draft
                .findings
                .problem(Problem::new(Code::ServiceAccountUnknown, addon.name(), message, fix).at(&addon.entry.path));
            return None;
        };
        grants.boundary = grants.boundary.or(addon.entry.permissions.boundary.clone());
        let (entry, path) = (format!("irsa/{account}"), addon.entry.path.clone());
        Some(self.iam.roles.role_for(
            self.draft,
            RoleRequest { entry, name: None, trustees: irsa_trustees(addon), grants, tags: TextMap::new(), path },
            current,
        ))
    }

    pub fn set_irsa(&mut self, addon: &ChosenAddon, role: RoleArn, current: &Current, identity: &mut Identity) {
        let is_new = current.irsa.as_ref() != Some(&role);
        let (user, path) = (Kind::Addon.named(addon.name()), addon.path_of("serviceAccountRoleARN"));
        let trustee = addon.accounts.first().cloned().map(Trustee::Irsa);
        self.iam.roles.use_role(RoleUse { arn: role.clone(), trustee, user, is_new, path });
        if is_new && !current.pod_identity.is_empty() {
            let message = "its Pod Identity association takes precedence over the IRSA role; set `podIdentityAssociations: []` to remove it";
            self.draft.leaves(
                Code::LiveRoleKept,
                addon.name(),
                Change::between("credentials", "Pod Identity", "IRSA"),
                message,
            );
        }
        // A role that only the service account's annotation holds is carried along, but is no reason for an update.
        if is_new || addon.live.is_some_and(|live| live.role.is_some()) {
            identity.role = Field::Set(role);
        }
    }

    /// Each association goes in the add-on's own request where it can, so that it exists before the first pod does.
    pub fn bind_pod_identity(
        &mut self,
        addon: &ChosenAddon,
        wanted: Vec<(Association, Option<Grants>)>,
        identity: &mut Identity,
    ) {
        let owned = addon.live.map(|live| live.associations.clone()).unwrap_or_default();
        // The add-on's own list is all that fitout gives it. Any other source only adds to what it has.
        let is_listed = addon.entry.pod_identity_associations.is_some();
        let mut inline = if is_listed { addon.others_associations.clone() } else { owned.clone() };
        identity.uses_pod_identity = !wanted.is_empty();
        for (entry, recommended) in wanted {
            let name = &entry.service_account_name;
            let role = self.iam.associations.role_of(self.draft, &mut self.iam.roles, &entry, recommended);
            let is_supported = addon.details.present().is_none_or(|details| details.pod_identity.contains_key(name));
            let has_extras =
                entry.target_role_arn.is_some() || entry.disable_session_tags == Some(true) || !entry.tags.is_empty();
            let exists_apart = self.iam.associations.seen.by_account.ask(entry.account()).present().is_some()
                && !owned.contains_key(name);
            if has_extras || exists_apart || (!is_supported && !owned.contains_key(name)) {
                inline.extend(owned.get(name).map(|_| (name.clone(), role.clone())));
                self.iam.associations.plan(self.draft, &mut self.iam.roles, &entry, role);
                continue;
            }
            let (user, path) = (Kind::Addon.named(addon.name()), format!("{}.roleARN", entry.path));
            let (trustee, is_new) = (Some(self.iam.associations.trustee_of(&entry)), owned.get(name) != Some(&role));
            self.iam.roles.use_role(RoleUse { arn: role.clone(), trustee, user, is_new, path });
            inline.insert(name.clone(), role);
        }
        identity.associations = Field::Set(inline);
    }
}

fn needs_iam(addon: &ChosenAddon) -> bool {
    let by_catalogue = addon
        .catalogue
        .zip(addon.version.as_ref())
        .is_some_and(|(catalogue, version)| catalogue.needing_iam.contains(version));
    by_catalogue || addon.known.is_some_and(|known| known.iam != IamNeed::None)
}

fn irsa_trustees(addon: &ChosenAddon) -> Vec<Trustee> {
    addon.accounts.iter().cloned().map(Trustee::Irsa).collect()
}
