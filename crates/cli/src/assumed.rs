//! With no `--world`, a rehearsal takes it that the network, keys, secrets and version which the file names exist.

use std::collections::BTreeSet;

use fitout_model::{
    base::{
        code::Code,
        configuration::overlaid,
        problem::Notice,
        text::{TextMap, comma_list},
    },
    kinds::{
        node_group::NodeGroup,
        release::{Reference, Release, Source, references_in},
        spec::Spec,
    },
};
use fitout_sim::{
    World,
    world::{CapacityReservation, KeyPair, Subnet},
};
use serde_json::{Value, json};

/// Every world has a public and a private subnet in these.
const ZONES: [&str; 3] = ["a", "b", "c"];

/// Never roles, policies, add-ons or their versions: a slip in those is what a rehearsal is for.
#[derive(Default)]
pub struct Assumed(BTreeSet<String>);

impl Assumed {
    pub fn add_to(&mut self, world: &mut World, spec: &Spec) {
        let mut network = Network { world, region: &spec.metadata.region, assumed: self };
        network.add_subnets_of(spec);
        for group in &spec.managed_node_groups {
            self.add_for_group(world, group, &spec.metadata.region);
        }
        spec.apps.releases.iter().for_each(|release| self.add_for_release(world, release));
        if spec.settings.asks_for_ipv6() {
            world.cluster.ip_family = "ipv6".into();
        }
        if let Some(version) = spec.metadata.version.as_ref().filter(|it| !world.offers_version(it)) {
            world.other_versions.push(version.clone());
            self.0.insert(format!("Kubernetes {version}"));
        }
    }

    fn add_for_release(&mut self, world: &mut World, release: &Release) {
        let mut add_secret = |id: &String, members: Value| {
            let has = world.secrets.get(id).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
            world.secrets.insert(id.clone(), overlaid(&has, &members).to_string());
            self.0.insert(format!("the secret {id}"));
        };
        if let (Some(id), Source::Registry(address) | Source::Repository { url: address, .. }) =
            (&release.chart.credentials, &release.chart.source)
        {
            let host = address.rsplit("://").next().and_then(|it| it.split('/').next());
            add_secret(id, json!({"host": host, "username": "assumed", "password": "assumed"}));
        }
        let references = references_in(&release.values).unwrap_or_default();
        for reference in references.values() {
            if let Reference::Secret { id, key } = reference {
                add_secret(id, key.iter().map(|key| (key, "assumed")).collect());
            }
        }
        for name in references
            .into_values()
            .filter_map(|it| if let Reference::Parameter(name) = it { Some(name) } else { None })
        {
            self.0.insert(format!("the parameter {name}"));
            world.parameters.insert(name, "assumed".into());
        }
    }

    fn add_for_group(&mut self, world: &mut World, group: &NodeGroup, region: &str) {
        let Some(instances) = group.instances() else { return };
        // The simulator looks up no security group that a template names.
        self.0.extend(
            instances.security_groups.attach_ids.iter().chain(&instances.ssh.source_security_group_ids).cloned(),
        );
        if let Some(name) = instances.ssh.public_key_name.as_ref().filter(|_| instances.ssh.allow) {
            world.key_pairs.retain(|it| it.name != *name);
            world.key_pairs.push(KeyPair { name: name.clone(), ..KeyPair::default() });
            self.0.insert(format!("the key pair {name}"));
        }
        let target = instances.capacity_reservation.as_ref().and_then(|it| it.capacity_reservation_target.as_ref());
        if let Some(id) = target.and_then(|it| it.id.clone()) {
            let named =
                world.subnets.iter().find(|it| group.subnets.contains(&it.id) || group.subnets.contains(&it.name));
            let by_default = world.subnets.iter().min_by_key(|it| (it.route == "nat") != group.private_networking);
            let zone = group
                .availability_zones
                .first()
                .or(named.or(by_default).map(|it| &it.zone))
                .cloned()
                .unwrap_or(format!("{region}a"));
            let instance_type = group.instance_types.first().cloned().unwrap_or_default();
            world.capacity_reservations.push(CapacityReservation { id: id.clone(), zone, instance_type });
            self.0.insert(id);
        }
    }

    pub fn notice(&self) -> Option<Notice> {
        let more = (self.0.len() > 12).then(|| format!("and {} more", self.0.len() - 12));
        let names = comma_list(self.0.iter().take(12).cloned().chain(more));
        let message = format!("with no --world, the simulation takes it that these exist: {names}");
        (!self.0.is_empty()).then(|| Notice::new(Code::Assumed, "simulation", message))
    }
}

struct Network<'a> {
    world: &'a mut World,
    region: &'a str,
    assumed: &'a mut Assumed,
}

impl Network<'_> {
    fn add_subnets_of(&mut self, spec: &Spec) {
        let declared = &spec.vpc.subnets;
        for (is_private, entries) in [(false, &declared.public), (true, &declared.private)] {
            for (name, entry) in entries {
                let zone = entry.az.as_ref().or(name.starts_with(self.region).then_some(name));
                match (&entry.id, &entry.cidr) {
                    (None, None) => self.add_zone(zone.unwrap_or(name)),
                    (id, cidr) => {
                        let subnet = Subnet { cidr: cidr.clone().unwrap_or_default(), ..Subnet::default() };
                        self.add(id.as_ref().unwrap_or(name), zone, is_private, subnet)
                    }
                }
            }
        }
        let is_undeclared =
            |name: &&String| !declared.public.contains_key(*name) && !declared.private.contains_key(*name);
        // A private subnet serves both kinds of node, so those come first.
        let (private, public): (Vec<_>, Vec<_>) = spec.managed_node_groups.iter().partition(|it| it.private_networking);
        let of_pods =
            spec.fargate_profiles.iter().flat_map(|it| &it.subnets).chain(spec.eni_configs.iter().map(|it| &it.subnet));
        for name in of_pods.filter(is_undeclared) {
            let zone = spec.eni_configs.iter().find(|it| it.subnet == *name && it.name.starts_with(self.region));
            self.add(name, zone.map(|it| &it.name), true, Subnet::default());
        }
        for group in private.into_iter().chain(public) {
            for (index, name) in group.subnets.iter().filter(is_undeclared).enumerate() {
                self.add(name, group.availability_zones.get(index), group.private_networking, Subnet::default());
            }
            group.availability_zones.iter().for_each(|zone| self.add_zone(zone));
        }
        let Some(settings) = &spec.control_plane else { return };
        self.world.cluster.vpc_id = settings.vpc_id.clone().unwrap_or(self.world.cluster.vpc_id.clone());
        settings.subnet_ids.iter().for_each(|id| self.add(id, None, true, Subnet::default()));
        // Every world's subnets have the tags for load balancers.
        if settings.subnet_tags.keys().any(|key| !key.starts_with("kubernetes.io/role/")) {
            let value = |text: &String| if text.is_empty() { "yes".into() } else { text.replace(['*', '?'], "x") };
            let tags: TextMap = settings.subnet_tags.iter().map(|(key, text)| (key.clone(), value(text))).collect();
            for index in 0..ZONES.len().max(settings.zones.len()) {
                let subnet = Subnet { tags: tags.clone(), ..Subnet::default() };
                self.add(&format!("subnet-tagged-{index}"), settings.zones.get(index), true, subnet);
            }
        }
    }

    /// `name` is an id, or else a Name tag.
    fn add(&mut self, name: &str, zone: Option<&String>, is_private: bool, subnet: Subnet) {
        let is_built_in = ["subnet-public-", "subnet-private-", "public-", "private-"].iter().any(|prefix| {
            name.strip_prefix(prefix).is_some_and(|zone| ZONES.contains(&zone)) && subnet.cidr.is_empty()
        });
        if is_built_in || self.world.subnets.iter().any(|it| it.id == name || it.name == name) {
            return;
        }
        let number = self.world.subnets.len();
        let (zone, zone_id) = match zone {
            Some(id) if !id.starts_with(self.region) => (None, id.clone()),
            zone => (zone.cloned(), String::new()),
        };
        self.world.subnets.push(Subnet {
            id: if name.starts_with("subnet-") { name.into() } else { format!("subnet-{number:017x}") },
            name: name.into(),
            zone: zone.unwrap_or_else(|| format!("{}{}", self.region, ZONES[number % ZONES.len()])),
            zone_id,
            route: if is_private { "nat" } else { "internet" }.into(),
            ..subnet
        });
        self.assumed.0.insert(if name.starts_with("subnet-") { name.into() } else { format!("the subnet {name}") });
    }

    /// Gives the control plane a subnet of each kind there. A zone of another region is a slip.
    fn add_zone(&mut self, zone: &String) {
        if zone.strip_prefix(self.region).map_or(zone.contains("-az"), |letter| !ZONES.contains(&letter)) {
            for (kind, is_private) in [("public", false), ("private", true)] {
                let subnet = Subnet { of_control_plane: true, ..Subnet::default() };
                self.add(&format!("subnet-{kind}-{zone}"), Some(zone), is_private, subnet);
            }
        }
    }
}
