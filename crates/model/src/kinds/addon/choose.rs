//! Which add-ons a run concerns, and what each is: its namespace and any copy that already runs.

use std::collections::BTreeMap;

use super::{
    identity::Identity,
    known::{AGENT, KUBE_PROXY, KnownAddon, VPC_CNI, known, known_names},
    live::{AddonDetails, Catalogue, LiveAddon},
    planner::AddonPlanner,
    schema::settle_types,
    spec::{Addon, Origin},
};
use crate::{
    base::{
        arn::RoleArn,
        change::Change,
        code::Code,
        names::ObjectName,
        ownership::Record,
        problem::{Problem, did_you_mean},
        text::comma_list,
        version::Version,
    },
    engine::{
        options::Cni,
        questions::{Questions, Seen},
    },
    kinds::{association::Association, object::LiveObject},
};

pub struct ChosenAddon<'a> {
    pub entry: Addon,
    pub known: Option<&'static KnownAddon>,
    pub live: Option<&'a LiveAddon>,
    pub catalogue: Option<&'a Catalogue>,
    pub version: Option<Version>,
    pub details: Seen<'a, AddonDetails>,
    pub namespace: String,
    /// The service accounts that it owns. The first is the one that needs credentials.
    pub accounts: Vec<ObjectName>,
    /// Its self-managed copy. Absent once EKS runs the add-on.
    pub copy: Seen<'a, LiveObject>,
    pub copy_is_newer: bool,
    /// Whether it comes after the nodes only so as not to get too far ahead of them.
    pub follows_the_nodes: bool,
    /// The associations that someone else gave it, by service account name.
    pub others_associations: BTreeMap<String, RoleArn>,
    pub identity: Identity,
}

impl<'a> ChosenAddon<'a> {
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub fn installed(&self) -> Option<&'a LiveAddon> {
        self.live.filter(|live| live.is_installed())
    }

    /// Whether fitout set this field of the live add-on.
    pub fn has_on_record(&self, field: &str) -> bool {
        self.live.is_some_and(|live| Record::Fields.contains(&live.tags, field))
    }

    /// As if the file had listed one for `account`, with nothing more.
    pub fn association(&self, account: &str) -> Association {
        let (namespace, path) = (self.namespace.clone(), self.entry.path.clone());
        Association { namespace, service_account_name: account.into(), path, ..Association::default() }
    }

    pub fn path_of(&self, field: &str) -> String {
        format!("{}.{field}", self.entry.path)
    }
}

impl<'a> AddonPlanner<'_, 'a> {
    /// With each one's version and credentials.
    pub fn choose(&mut self) -> Vec<ChosenAddon<'a>> {
        let mut addons = self.choose_addons();
        for addon in &mut addons {
            addon.identity = self.addon_identity(addon);
        }
        addons
    }

    fn choose_addons(&mut self) -> Vec<ChosenAddon<'a>> {
        let mut entries: BTreeMap<&str, Addon> = BTreeMap::new();
        let mut skipped: BTreeMap<String, Vec<&str>> = BTreeMap::new();
        let is_left_out = |name: &str| name == VPC_CNI && self.draft.options.cni == Cni::External;
        if self.inputs.entries.iter().any(|addon| is_left_out(&addon.name) && addon.origin == Origin::Listed) {
            let changes = Change::between("exists", self.inputs.live.contains_key(VPC_CNI), true);
            self.draft.leaves(Code::SectionIgnored, VPC_CNI, changes, "left out, since the run has --cni external");
        }
        for addon in self.inputs.entries.iter().filter(|addon| !is_left_out(&addon.name)).collect::<Vec<_>>() {
            match self.reason_to_skip(addon) {
                Some(reason) if !self.inputs.live.contains_key(&addon.name) => {
                    skipped.entry(reason).or_default().push(&addon.name)
                }
                Some(_) => {}
                None => drop(entries.insert(&addon.name, addon.clone())),
            }
        }
        for (reason, names) in skipped {
            let message = format!(
                "not installing the default add-ons {}: {reason}. List any that you want under `addons`",
                comma_list(names)
            );
            self.draft.findings.notice(Code::DefaultAddonSkipped, "addons", message);
        }
        for (name, live) in self.inputs.live {
            let is_awaited = self.inputs.entries.iter().any(|addon| addon.depends_on.contains(name));
            if !entries.contains_key(name.as_str()) && (is_awaited || self.file_declares_an_account_of(name, live)) {
                entries.insert(name, Addon::unlisted(name, Origin::Implied));
            }
        }
        entries.into_values().map(|entry| self.resolve_addon(entry)).collect()
    }

    fn reason_to_skip(&mut self, addon: &Addon) -> Option<String> {
        let live = self.inputs.live.get(&addon.name);
        if addon.origin != Origin::Default || live.is_some_and(|live| self.draft.owner.owns(&live.tags)) {
            return None;
        }
        // Auto Mode has these built in, but only for its own nodes.
        let is_only_auto_mode = self.inputs.compute.is_only_auto_mode_foreign();
        // Nor can the first nodes do without these two, which no pod on Fargate uses.
        let is_for_the_first_nodes =
            [KUBE_PROXY, VPC_CNI].contains(&addon.name.as_str()) && !self.inputs.compute.may_have_nodes();
        let is_needed = (is_only_auto_mode || is_for_the_first_nodes) && !self.inputs.group_entries.is_empty();
        if let Some(foreign) = self.inputs.compute.foreign().filter(|_| !is_needed) {
            return Some(match is_only_auto_mode && foreign == "Auto Mode" {
                true => "the cluster has Auto Mode, whose nodes need none".into(),
                false => format!("the cluster has compute that fitout did not create ({foreign})"),
            });
        }
        if live.is_some() {
            return None;
        }
        if let Some(error) = self.inputs.compute.unreadable() {
            let message = format!("default add-ons could disturb nodes that fitout cannot see: {error}");
            let fix = format!(
                "Allow {}:{}, or list the add-ons that you want and set `addonsConfig.disableDefaultAddons`.",
                error.service, error.operation
            );
            self.draft.findings.problem(Problem::new(Code::ComputeUnknown, &self.draft.cluster.name, message, fix));
        }
        if let Some(cni) = (addon.name == VPC_CNI).then(|| self.inputs.other_cni()).flatten() {
            return Some(format!("{cni} provides pod networking"));
        }
        let known = known(&addon.name)?;
        if let Some(error) = self.inputs.objects.daemon_sets.ask(()).error().filter(|_| addon.name == VPC_CNI) {
            if self.inputs.compute.nodes.any_is_up {
                return Some("the cluster's nodes already have a CNI, which fitout cannot read".into());
            }
            // A cluster that fitout has only just created has nothing in it.
            let is_new = self.draft.options.create_cluster && self.draft.owner.created(&self.draft.cluster.tags);
            self.draft.not_checked(VPC_CNI, "that no other CNI is installed", (!is_new).then_some(error));
        }
        let tool = self.inputs.workload(known, known.namespace).present()?.managed_by()?;
        Some(format!("{tool} manages the copy in the cluster"))
    }

    fn file_declares_an_account_of(&self, name: &str, live: &LiveAddon) -> bool {
        let known = known(name);
        let namespace = live.namespace.as_deref().or(known.map(|known| known.namespace));

        let mut declared = (self.iam.accounts.entries.iter().map(|entry| entry.account()))
            .chain(self.iam.associations.entries.iter().map(|entry| entry.account()))
            .filter(|account| namespace.is_none_or(|namespace| namespace == account.namespace));
        declared.any(|account| {
            let details = || self.inputs.seen.details.ask((name.to_owned(), live.version.clone())).present();
            let is_offered = || details().is_some_and(|details| details.pod_identity.contains_key(&account.name));
            known.is_some_and(|known| known.service_accounts.contains(&account.name.as_str())) || is_offered()
        })
    }

    /// The live add-on, unless it is a failed create of fitout's own, which holds only what some earlier file said.
    pub fn intended(&self, addon: &ChosenAddon<'a>) -> Option<&'a LiveAddon> {
        addon.installed().or(addon.live.filter(|live| !self.draft.owner.owns(&live.tags)))
    }

    /// Pod Identity does nothing without its agent, so a file that uses the one gets the other.
    pub fn add_agent(&mut self, addons: &mut Vec<ChosenAddon<'a>>) {
        let (nodes, auto_mode) = (&self.inputs.compute.nodes, self.draft.cluster.auto_mode);
        let is_built_in = auto_mode && nodes.groups.is_empty() && self.inputs.group_entries.is_empty();
        if !self.iam.associations.is_used || is_built_in || addons.iter().any(|addon| addon.name() == AGENT) {
            return;
        }
        let agent = self.resolve_addon(Addon::unlisted(AGENT, Origin::Implied));
        if agent.live.is_none() {
            if agent.copy.present().is_some() {
                return;
            }
            self.draft.findings.notice(Code::AddonAdded, AGENT, "added, since Pod Identity needs it on every node");
        }
        addons.push(agent);
    }

    fn resolve_addon(&mut self, entry: Addon) -> ChosenAddon<'a> {
        let (known, live) = (known(&entry.name), self.inputs.live.get(&entry.name));
        let catalogue = self.inputs.seen.catalogue(&entry.name, &self.draft.cluster.version);
        self.draft.must_be_readable(&entry.name, catalogue.error());
        let namespace = (live.filter(|live| live.is_installed()).and_then(|live| live.namespace.as_deref()))
            .or(entry.namespace())
            .or(catalogue.present().and_then(|catalogue| catalogue.namespace.as_deref()))
            .or(known.map(|known| known.namespace))
            .unwrap_or("kube-system")
            .to_owned();
        let mut addon = ChosenAddon {
            entry,
            known,
            live,
            catalogue: catalogue.present(),
            version: None,
            details: Seen::Absent,
            namespace,
            accounts: Vec::new(),
            copy: Seen::Absent,
            copy_is_newer: false,
            follows_the_nodes: false,
            others_associations: BTreeMap::new(),
            identity: Identity::default(),
        };
        addon.others_associations = self.others_associations(&addon);
        self.leave_pod_identity_if_asked(&mut addon);
        if let Some(known) = known.filter(|_| addon.installed().is_none()) {
            addon.copy = self.inputs.workload(known, &addon.namespace);
        }
        if catalogue.is_absent() && addon.installed().is_none() {
            self.refuse_unknown(&addon);
        }
        self.resolve_version(&mut addon);
        if let Some(version) = &addon.version {
            // Only these name the service accounts of an add-on that fitout does not know.
            let ask = if known.is_some() { Questions::try_ask } else { Questions::ask };
            addon.details = ask(&self.inputs.seen.details, (addon.entry.name.clone(), version.clone()));
        }
        settle_types(&mut addon);
        let mut names: Vec<&str> = known.map_or(Vec::new(), |known| known.service_accounts.to_vec());
        for name in addon.details.present().into_iter().flat_map(|details| details.pod_identity.keys()) {
            names.extend((!names.contains(&name.as_str())).then_some(name.as_str()));
        }
        addon.accounts = names.into_iter().map(|name| ObjectName::new(&addon.namespace, name)).collect();
        addon
    }

    fn refuse_unknown(&mut self, addon: &ChosenAddon) {
        let version = &self.draft.cluster.version;
        let fix = match did_you_mean(addon.name(), known_names()).filter(|near| *near != addon.name()) {
            Some(near) => format!("Did you mean `{near}`?"),
            None => {
                format!("`aws eks describe-addon-versions --kubernetes-version {version}` lists the add-ons on offer.")
            }
        };
        let message = format!("EKS offers no add-on named {} for Kubernetes {version}", addon.name());
        self.draft
            .findings
            .problem(Problem::new(Code::UnknownAddon, addon.name(), message, fix).at(&addon.path_of("name")));
    }
}
