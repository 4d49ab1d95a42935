//! Every kind of resource, each in its own folder, and the order in which they are planned.
//!
//! A folder imports only from those above it in this list.

// rustfmt keeps modules apart, and so in this order, only where a comment or a blank line divides them.
pub mod network;
pub mod object;
pub mod workload;

pub mod role;

pub mod fargate;
pub mod node_group;
pub mod oidc_provider;

pub mod compute;

pub mod association;

pub mod service_account;

pub mod addon;

pub mod access_entry;
pub mod eni_config;

pub mod capability;

pub mod manifest;

pub mod release;

pub mod karpenter;

pub mod apps;
pub mod vpc;

pub mod relay;

pub mod cluster;
pub mod upgrade;

pub mod inventory;

pub mod import;
pub mod spec;

pub mod reading;

use std::collections::BTreeMap;

use self::{
    access_entry::{Entries, EntryReads, OwnAccess},
    addon::{AddonInputs, AddonReads, PlannedAddons},
    association::{Association, AssociationReads, Associations},
    capability::{Capabilities, CapabilityReads},
    compute::Compute,
    eni_config::EniConfigs,
    fargate::{Coverage, ProfileReads},
    inventory::Inventory,
    network::{Network, NetworkReads},
    node_group::{GroupChooser, GroupReads, Groups, Nodes},
    object::ObjectReads,
    oidc_provider::ProviderReads,
    role::{RoleReads, Roles},
    service_account::{Accounts, Identities, why_still_trusted},
    spec::Spec,
    workload::{Aftermath, Workloads},
};
use crate::{
    base::{
        change::Change, cluster::Cluster, code::Code, policy::Preset, problem::Problem, secret::Secrets, text::TextMap,
        version::Version,
    },
    engine::{
        approval::Resolved,
        draft::{Actor, Draft},
        options::Options,
        plan::Plan,
        questions::reads,
        stage::Stage,
    },
    kinds::{
        apps::{AppInputs, Apps, Departures, Room},
        cluster::LogReads,
        karpenter::KarpenterReads,
        manifest::ManifestReads,
        node_group::{LiveGroup, minor},
        relay::{RelayReads, Relays},
        release::{LocalCharts, ReleaseReads, Releases},
        upgrade::{Itinerary, Route, UpgradeInputs, UpgradeReads},
        vpc::{Residents, VpcPlanner, VpcReads},
    },
};

reads! {
    /// Everything that planning has asked, by kind.
    pub struct Lookups {
        pub network: NetworkReads,
        pub objects: ObjectReads,
        pub roles: RoleReads,
        pub providers: ProviderReads,
        pub profiles: ProfileReads,
        pub groups: GroupReads,
        pub associations: AssociationReads,
        pub addons: AddonReads,
        pub entries: EntryReads,
        pub capabilities: CapabilityReads,
        pub logs: LogReads,
        pub upgrade: UpgradeReads,
        pub manifests: ManifestReads,
        pub releases: ReleaseReads,
        pub karpenter: KarpenterReads,
        pub vpc: VpcReads,
        pub relay: RelayReads,
    }
}

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub spec: &'a Spec,
    pub options: &'a Options,
    pub public_keys: &'a TextMap,
    pub local_charts: &'a LocalCharts,
    pub blueprint: Option<&'a str>,
    pub actor: Actor<'a>,
    pub inventory: &'a Inventory,
    pub lookups: &'a Lookups,
    pub secrets: &'a Secrets,
}

impl<'a> Inputs<'a> {
    fn compute(self, groups: &'a BTreeMap<String, LiveGroup>, auto_mode: bool) -> Compute<'a> {
        let Self { spec, options, inventory: Inventory { cluster, .. }, lookups, .. } = self;
        Compute {
            nodes: Nodes::survey(cluster, groups, &lookups.groups),
            fargate: Coverage::survey(cluster, &spec.fargate_profiles, &lookups.profiles, options.prune),
            auto_mode,
            is_going: options.delete_cluster && cluster.owner().created(&cluster.tags),
        }
    }

    fn relays<'p>(self, roles: &'p Roles<'a>, afterwards: &'p Cluster) -> Relays<'p, 'a> {
        let is_in_a_new_vpc = self.inventory.vpc.layout.is_some();
        Relays { roles, seen: &self.lookups.relay, network: &self.lookups.network, afterwards, is_in_a_new_vpc }
    }

    fn residents(self, credential_services: Vec<&'static str>) -> Residents<'a> {
        let Spec { addons, managed_node_groups: groups, apps, karpenter, .. } = self.spec;
        let scales_groups = self.spec.permissions().any(|it| it.presets.contains(&Preset::AutoScaler));
        let has_auto_mode = self.spec.settings.plane.auto_mode.as_ref().is_some_and(|it| it.enabled);
        Residents {
            has_auto_mode,
            addons,
            groups,
            apps,
            karpenter: karpenter.as_ref(),
            credential_services,
            scales_groups,
        }
    }

    fn for_apps(self) -> AppInputs<'a> {
        let Self { spec, lookups, local_charts, .. } = self;
        AppInputs {
            spec: &spec.apps,
            karpenter: spec.karpenter.as_ref(),
            releases: Releases { seen: &lookups.releases, local_charts },
            manifests: &lookups.manifests,
            of_karpenter: &lookups.karpenter,
            objects: &lookups.objects,
            network: Network { declared: &spec.vpc.subnets, seen: &lookups.network },
        }
    }

    fn for_an_upgrade(self, draft: &Draft) -> UpgradeInputs<'a> {
        let Self { spec, options, inventory: Inventory { cluster, addons, .. }, lookups, .. } = self;
        let stated = spec.settings.support_type().filter(|_| cluster::is_configurable(cluster, options));
        UpgradeInputs {
            addon_entries: &spec.addons,
            group_entries: &spec.managed_node_groups,
            overrides_insights: spec.metadata.overrides_insights,
            karpenter: self.for_apps().karpenter_before_upgrade(draft),
            rollback_minutes: spec.metadata.rollback_minutes,
            support_type: stated.or(cluster.settings.support_type.as_ref()),
            addons,
            seen: &lookups.upgrade,
            offers: &lookups.addons,
            images: &lookups.groups,
            network: &lookups.network,
            objects: &lookups.objects,
        }
    }
}

impl Lookups {
    /// Leaves each add-on only the versions that were approved, so that `latest` and the like come to the same again.
    pub fn narrow_to(&mut self, approved: &Resolved, kubernetes: &str) {
        for ((name, _), catalogue) in self.addons.catalogues.present_mut().filter(|((_, it), _)| it == kubernetes) {
            // One that EKS has withdrawn since leads to another, which the approval then lacks.
            let still_offered =
                |it: &&Vec<Version>| !it.is_empty() && it.iter().all(|version| catalogue.versions.contains(version));
            if let Some(versions) = approved.addons.get(name).filter(still_offered) {
                (catalogue.versions, catalogue.default) = (versions.clone(), versions.last().cloned());
            }
        }
    }
}

/// What planning the file's entries has settled, for the removals that follow.
struct Planned<'a> {
    groups: Groups<'a>,
    addons: PlannedAddons,
    eni_configs: EniConfigs<'a>,
    workloads: Workloads<'a>,
    apps: Apps<'a>,
    credential_services: Vec<&'static str>,
}

/// The plan may be carried out only if there are no problems, and only if it left no question open in `lookups`.
pub fn make_plan(inputs: Inputs) -> (Plan, Vec<Problem>) {
    let Inputs { spec, options, inventory, lookups, .. } = inputs;
    let route = Route::of(spec.metadata.version.as_deref(), &inventory.cluster, options);
    let afterwards = spec.settings.afterwards(&inventory.cluster, options);
    let arrival = route.iter().flatten().next().map(|route| route.arrival(&inventory.cluster));
    let cluster = &Cluster { auto_mode: afterwards.auto_mode, ..arrival.unwrap_or_else(|| inventory.cluster.clone()) };
    let (declared, unusable) = access_entry::sort_mappings(&spec.access_config.access_entries, cluster, &lookups.roles);
    let mut draft = Draft::new(cluster, options, inputs.actor, &spec.metadata.tags, inputs.secrets.clone());
    let route = route.unwrap_or_else(|problem| {
        draft.findings.problem(problem);
        None
    });
    let itinerary = route.map(|route| {
        let (of_versions, compute) =
            (inputs.for_an_upgrade(&draft), inputs.compute(&inventory.groups, inventory.cluster.auto_mode));
        Itinerary::plan(&mut draft, route, of_versions, &compute)
    });
    let (live_addons, live_groups) =
        itinerary.as_ref().map_or((&inventory.addons, &inventory.groups), |it| (&it.addons, &it.groups));
    let compute = &inputs.compute(live_groups, cluster.auto_mode);
    let addons = &AddonInputs {
        entries: &spec.addons,
        config: spec.addons_config,
        with_oidc: spec.iam.with_oidc,
        has_an_early_chart: spec.apps.releases.iter().any(|it| it.before_compute),
        group_entries: &spec.managed_node_groups,
        live: live_addons,
        seen: &lookups.addons,
        objects: &lookups.objects,
        compute,
    };
    let mut iam = Identities {
        roles: Roles::new(cluster, &lookups.roles, spec.named_roles()),
        associations: Associations::new(&spec.iam.pod_identity_associations, &lookups.associations, compute),
        accounts: Accounts::new(&spec.iam.service_accounts, &lookups.objects, spec.roles_of_addons()),
    };
    let mut entries = Entries::new(&declared, &lookups.entries);
    for (entry, why) in unusable {
        draft.leaves(Code::SectionIgnored, &entry.path, Change::added("accessEntry", &entry.principal), why);
    }

    let mut planned = match options.destroy {
        true => Planned::new(inputs, addons, Groups::new(&draft, &compute.nodes, Vec::new()), PlannedAddons::default()),
        false => plan_the_file(&mut draft, inputs, addons, &mut iam, &mut entries),
    };
    if options.destroy || cluster.exists() {
        let aftermath = plan_removals(&mut draft, inputs, addons, &mut iam, &entries, &mut planned);
        relay::sweep(&mut draft, inputs.relays(&iam.roles, &afterwards));
        vpc::sweep(&mut draft, &inventory.vpc, &lookups.vpc, &aftermath);
    }
    draft.leave_out_later_stages();
    let creator_is_admin = spec.control_plane.as_ref().is_some_and(|it| it.creator_is_admin);
    let awaits_a_relay = inputs.relays(&iam.roles, &afterwards).plan(&mut draft);
    OwnAccess { draft: &mut draft, entries: &entries, roles: &iam.roles, creator_is_admin, awaits_a_relay }.plan();
    let administrators = entries.first_administrators(&draft);
    cluster::put_first(&mut draft, &administrators);
    itinerary.iter().for_each(|it| it.put_first(&mut draft));
    if let Some(settings) = spec.settings.plane.new_vpc.as_ref().filter(|_| !options.destroy) {
        let residents = inputs.residents(planned.credential_services);
        VpcPlanner { draft: &mut draft, own: &inventory.vpc, seen: &lookups.vpc, network: &lookups.network, residents }
            .plan(settings);
    }
    iam.roles.check_passed(&mut draft);
    draft.finish(lookups.take_failures(), inventory.unwell().collect())
}

impl<'a> Planned<'a> {
    fn new(
        all @ Inputs { spec, inventory, lookups, .. }: Inputs<'a>,
        inputs: &AddonInputs<'a>,
        groups: Groups<'a>,
        addons: PlannedAddons,
    ) -> Self {
        let (network, objects) = (Network { declared: &spec.vpc.subnets, seen: &lookups.network }, &lookups.objects);
        let workloads = Workloads {
            addons: inputs.workloads(&inventory.cluster.owner(), &addons),
            irsa_accounts: spec.iam.service_accounts.iter().map(|it| (it.account(), it.role_only)).collect(),
            associated_accounts: spec.iam.pod_identity_associations.iter().map(Association::account).collect(),
            leaving_accounts: Default::default(),
            objects,
        };
        Self {
            eni_configs: EniConfigs { entries: &spec.eni_configs, objects, network, cni: inputs.cni_settings(&addons) },
            groups,
            addons,
            workloads,
            apps: Apps::new(all.for_apps()),
            credential_services: Vec::new(),
        }
    }
}

/// Each kind says which roles it wants, so the roles come after all of them.
fn plan_the_file<'a>(
    draft: &mut Draft<'a>,
    inputs: Inputs<'a>,
    addons: &'a AddonInputs<'a>,
    iam: &mut Identities<'a>,
    entries: &mut Entries,
) -> Planned<'a> {
    let Inputs { spec, options, public_keys, lookups, .. } = inputs;
    let network = Network { declared: &spec.vpc.subnets, seen: &lookups.network };
    let auto_mode = cluster::plan_auto_mode(draft, &mut iam.roles, &spec.settings.plane);
    cluster::compare(draft, spec.metadata.version.as_deref(), &spec.settings, auto_mode.clone(), &spec.ignored);
    if let Some(settings) = &spec.control_plane {
        cluster::plan(draft, &mut iam.roles, settings, auto_mode, entries.declared, inputs.blueprint);
    }

    spec.settings.log_retention.into_iter().for_each(|days| cluster::plan_logs(draft, &lookups.logs, days));
    let mut chosen = addons.planner(draft, iam).choose();
    iam.plan_applications(draft, &chosen.iter().flat_map(|addon| &addon.accounts).collect());
    addons.planner(draft, iam).add_agent(&mut chosen);
    let (cni, nodes) = (addons.planner(draft, iam).cni_outlook(&chosen), &addons.compute.nodes);
    let groups = GroupChooser {
        draft,
        roles: &mut iam.roles,
        nodes,
        network,
        public_keys,
        cni,
        states_a_version: spec.metadata.version.is_some(),
    }
    .choose(&spec.managed_node_groups);
    let planned_addons = addons.planner(draft, iam).plan(chosen, &groups);
    let mut planned = Planned::new(inputs, addons, groups, planned_addons);
    planned.eni_configs.plan(draft, &planned.groups);
    let health: Vec<_> = addons.live.iter().map(|(name, live)| (name, live.status)).collect();
    node_group::plan(draft, &mut iam.roles, &planned.groups, &health);
    addons.planner(draft, iam).fit_around_nodes(&mut planned.addons, &planned.groups);
    fargate::plan(draft, &mut iam.roles, network, &lookups.profiles, &spec.fargate_profiles, &spec.iam.fargate_role);
    capability::plan(
        draft,
        &mut iam.roles,
        Capabilities { declared: &spec.capabilities, seen: &lookups.capabilities, entries },
    );

    let room = Room::of(draft, addons.compute, &planned.groups);
    let will_be_shut_out =
        spec.control_plane.as_ref().is_some_and(|it| !it.creator_is_admin) && !draft.cluster.exists();
    planned.apps.plan(draft, iam, &room, will_be_shut_out);
    let (new_compute, services) = (iam.roles.of_new_compute(), iam.roles.credential_services());
    for group in planned.groups.chosen.iter().filter(|group| group.live.is_none()) {
        let subnets = group.desired.as_ref().map_or(&[][..], |it| &it.subnets);
        network.check_endpoints(draft, (&group.entry.name, &group.entry.path), subnets, &services);
    }

    planned.credential_services = services;
    apps::check_device_plugins(draft, &planned.groups, &spec.apps, &lookups.objects);
    let needs_provider = iam.roles.link(draft);
    oidc_provider::plan(draft, &lookups.providers, spec.iam.with_oidc, needs_provider);
    iam.roles.plan(draft, &planned.workloads, |draft, dropped| {
        why_still_trusted(draft, &planned.workloads, &iam.associations, dropped)
    });
    entries.plan(draft, &iam.roles, &planned.groups.role_names());
    entries.plan_for_nodes(draft, &iam.roles, &planned.apps.node_roles);
    entries.plan_for_windows(draft, &iam.roles, &planned.groups);
    entries.plan_for_compute(draft, &iam.roles, &new_compute);
    planned.apps.order(draft, iam, &room, minor(&inputs.inventory.cluster.version) < minor(&draft.cluster.version));

    let groups = spec.managed_node_groups.iter().map(|group| group.name.clone()).collect();
    draft.check_names("--replace", &options.replace, &groups, "a node group of the file");
    cluster::check_adoption(draft);
    draft.check_names(
        "--adopt",
        &options.adopt,
        &draft.notes.adoptable.clone(),
        "`cluster`, or something that exists and that the file describes",
    );
    planned
}

/// Each kind is looked at after those that can depend on it, so that whatever stays keeps what it needs.
fn plan_removals<'a>(
    draft: &mut Draft<'a>,
    Inputs { spec, lookups, inventory, .. }: Inputs<'a>,
    addons: &'a AddonInputs<'a>,
    iam: &mut Identities<'a>,
    entries: &Entries<'a>,
    planned: &mut Planned<'a>,
) -> Aftermath {
    // An open endpoint answers at once, so a plan can look for objects that have left the file at no cost.
    let is_open = draft.cluster.is_open() || draft.cluster.relay.is_some();
    let is_worth_a_look = draft.options.is_reviewed && (is_open || entries.has_written_objects(draft));
    let mut departures = Departures::find(draft, &planned.apps, is_worth_a_look, inventory.has_anything_of_fitouts());
    departures.sweep(draft, &planned.apps);
    planned.workloads.leaving_accounts.clone_from(&departures.accounts);
    let (Planned { groups, workloads, apps, .. }, mut aftermath) = (&*planned, Aftermath::default());
    if draft.cluster.exists() {
        // Pods get somewhere new to run, and credentials of their own, before they lose their nodes.
        let successors = draft.graph.select(|task| task.stage == Stage::NodeGroups);
        let prerequisites = [
            draft.graph.select(|task| task.stage == Stage::FailedNodeGroups),
            successors.clone(),
            planned.addons.movers.clone(),
        ]
        .concat();
        let staying = node_group::sweep(draft, &mut iam.roles, groups, &lookups.objects, &prerequisites);
        fargate::sweep(draft, &mut iam.roles, &lookups.profiles, &successors);
        aftermath.compute_left = addons.compute.why_pods_remain(draft.options.destroy, &staying, &departures.pools);
        departures.check_stranding(draft, &iam.roles, addons.compute, &staying);
        departures.sweep_the_rest(draft, apps, aftermath.compute_left.as_ref());

        iam.associations.sweep(draft, &mut iam.roles, workloads, &mut aftermath);
        addons.planner(draft, iam).sweep(&planned.addons, &mut aftermath);
        let has_objects_in_file = !spec.eni_configs.is_empty() || iam.has_accounts_in_file(workloads);
        if iam.sweep_accounts(draft, workloads, &mut aftermath, has_objects_in_file, is_worth_a_look) {
            planned.eni_configs.sweep(draft, &aftermath);
        }
        cluster::sweep(draft, &mut iam.roles, &mut aftermath);
        let capabilities = Capabilities { declared: &spec.capabilities, seen: &lookups.capabilities, entries };
        capability::sweep(draft, &mut iam.roles, capabilities, &aftermath);
        if !aftermath.deletes_cluster {
            let has_signs_of_objects = has_objects_in_file || entries.has_written_objects(draft);
            let objects_stay = iam.weigh_unseen_objects(draft, workloads, &aftermath, has_signs_of_objects);
            let may_have_others =
                groups.nodes.has_others_than(&departures.pools) || groups.nodes.instances.error().is_some();
            entries.sweep(draft, &iam.roles, may_have_others, objects_stay);
        }
    } else {
        let message = "the cluster does not exist, so only what fitout made for it in IAM and EC2 is left to remove";
        draft.findings.notice(Code::ClusterGone, &draft.cluster.name, message);
    }
    node_group::sweep_ec2(draft, groups);
    departures.sweep_karpenter(draft, &mut iam.roles, apps);
    iam.roles.sweep(draft, workloads, &aftermath);
    entries.sweep_with_roles(draft, &iam.roles, &aftermath);
    oidc_provider::sweep(draft, &lookups.providers, &lookups.roles, &aftermath);
    departures.order(draft);
    aftermath
}
