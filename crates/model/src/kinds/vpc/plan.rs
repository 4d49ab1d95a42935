//! When a plan creates a VPC, how one that exists departs from the file, and when it goes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{
    decide::blocked,
    spec::Nat,
    stack::ENTRY,
    template::{GATEWAY_SERVICE, template},
};
use crate::{
    base::{
        change::Change,
        code::Code,
        kind::Kind,
        ownership::users_own,
        problem::Problem,
        text::{TextMap, comma_list},
    },
    engine::{
        decision::{Decision, Outlook},
        draft::Draft,
        plan::Need,
        questions::{Questions, Seen, reads},
        resource::Effects,
        stage::Stage,
    },
    kinds::{
        karpenter::DISCOVERY_TAG,
        network::NetworkReads,
        node_group::Instances,
        vpc::{
            contents::{Contents, Obstacles},
            decide::{DesiredVpc, VpcRemoval},
            isolation::Residents,
            layout::Layout,
            spec::NewVpc,
            stack::{LiveStack, stack_name},
            template::EndpointService,
        },
        workload::Aftermath,
    },
};

reads! {
    pub struct VpcReads {
        /// By short name, such as `ecr.api`.
        pub services: Questions<String, EndpointService>,
        /// By the VPC's id.
        pub contents: Questions<String, Contents>,
    }
}

/// What Plan found of a VPC of fitout's.
#[derive(Debug, Default)]
pub struct OwnVpc {
    pub stack: Option<LiveStack>,
    /// Present while it is still to be created.
    pub layout: Option<Layout>,
}

impl OwnVpc {
    pub fn is_fitouts(&self) -> bool {
        self.stack.is_some() || self.layout.is_some()
    }
}

pub struct VpcPlanner<'p, 'a> {
    pub draft: &'p mut Draft<'a>,
    pub own: &'a OwnVpc,
    pub seen: &'a VpcReads,
    pub network: &'a NetworkReads,
    pub residents: Residents<'a>,
}

fn counted(count: usize, what: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {what}{}", if count == 1 { "" } else { "s" }))
}

impl VpcPlanner<'_, '_> {
    /// Follows every other task, all of which wait for the control plane.
    pub fn plan(&mut self, settings: &NewVpc) {
        let cluster = self.draft.cluster;
        if !self.own.is_fitouts() {
            if cluster.exists() && !settings.stated.is_empty() {
                let fields = comma_list(settings.stated.iter().map(|it| format!("vpc.{it}")));
                let message = format!("fitout did not create its VPC, and does not compare that with {fields}");
                self.draft.findings.notice(Code::NotChecked, &cluster.name, message);
            }
            return;
        }
        if settings.is_isolated {
            self.residents.check_images(self.draft);
        }
        match (&self.own.layout, &self.own.stack) {
            (Some(layout), _) => self.create(layout),
            (None, Some(stack)) => self.compare(settings, stack),
            (None, None) => {}
        }
    }

    fn wanted_services(&self, settings: &NewVpc) -> BTreeSet<String> {
        let all = self.residents.services().into_iter().map(str::to_owned).chain(settings.more_endpoints.clone());
        all.filter(|_| settings.is_isolated && !settings.skips_endpoints).collect()
    }

    fn endpoints(&mut self, layout: &Layout) -> BTreeMap<String, EndpointService> {
        let mut found = BTreeMap::new();
        for name in self.wanted_services(&layout.settings) {
            let is_near = |it: &EndpointService| layout.zones.iter().any(|zone| it.zones.contains(&zone.name));
            match self.seen.services.ask(&name) {
                Seen::Present(service) if is_near(service) => drop(found.insert(name, service.clone())),
                Seen::Unknown(_) => {}
                Seen::Present(_) | Seen::Absent => {
                    let message = format!("AWS offers no endpoint for {name} in the VPC's zones");
                    let fix = "Correct `additionalEndpointServices`, or list other `availabilityZones`.";
                    self.draft.findings.problem(Problem::new(Code::NoWayOut, "vpc", message, fix).at("privateCluster"));
                }
            }
        }
        found
    }

    fn create(&mut self, layout: &Layout) {
        let (cluster, endpoints, settings) = (self.draft.cluster, self.endpoints(layout), &layout.settings);
        if self.residents.has_auto_mode
            && settings.nat == Nat::Disable
            && (!settings.is_isolated || settings.skips_endpoints)
        {
            let message = "Auto Mode's nodes go in the private subnets, which would have no NAT and no endpoints";
            let fix = "Remove `vpc.nat`, or use `privateCluster` with its endpoints.";
            self.draft.findings.problem(Problem::new(Code::NoWayOut, "vpc", message, fix).at("autoModeConfig"));
        }
        for group in self.residents.groups {
            let names_groups = |it: &Instances| {
                !it.security_groups.attach_ids.is_empty() || !it.ssh.source_security_group_ids.is_empty()
            };
            if group.instances().is_some_and(names_groups) {
                let message = "it names security groups, and the VPC that they would have to be in does not exist yet";
                let fix = "Name their VPC's subnets under `vpc.subnets`, or remove them.";
                self.draft
                    .findings
                    .problem(Problem::new(Code::ConflictingFields, &group.name, message, fix).at(&group.path));
            }
        }
        // A stack's tags go on every subnet, and Karpenter must not find the public ones.
        let mut tags = self.draft.tags_for(ENTRY, &TextMap::new());
        tags.remove(DISCOVERY_TAG);
        let subnets: TextMap = layout.subnets().into_iter().map(|it| (it.id, it.cidr)).collect();
        let (gateways, interfaces) =
            (layout.nat_zones().len(), endpoints.keys().filter(|it| *it != GATEWAY_SERVICE).count());
        let billed = comma_list(
            [
                counted(gateways, "NAT gateway"),
                counted(gateways, "Elastic IP"),
                counted(interfaces, "interface endpoint")
                    .map(|it| format!("{it} in each of up to {} zones", layout.zones.len())),
            ]
            .into_iter()
            .flatten(),
        );
        let shown = Effects::creation([
            ("cidr", json!(settings.range.to_string())),
            ("ipv6", json!(settings.has_ipv6.then_some(true))),
            ("hostnameType", json!(settings.hostname_type)),
            ("subnets", json!(subnets)),
            ("natGateways", json!(Vec::from_iter(layout.nat_zones().iter().map(|it| &it.name)))),
            ("endpoints", json!(Vec::from_iter(endpoints.keys()))),
            ("tags", json!(users_own(&tags))),
        ]);
        let (name, template) = (stack_name(cluster), template(layout, &cluster.name, &endpoints));
        let (id, desired) = (Kind::Vpc.named(&name), DesiredVpc { name, template, tags, shown: shown.changes });
        if !billed.is_empty() {
            self.draft.findings.notice(
                Code::BilledHourly,
                &id.name,
                format!("besides the control plane and the nodes, AWS bills by the hour for {billed}"),
            );
        }
        let why = Some("the plan is made again once its subnets have ids".into());
        match self.draft.forecast(&id, &desired, &self.own.stack, Outlook::CLEAR) {
            Decision::Fail(problem) => self.draft.findings.problem(problem),
            // One that is on its way out is created anew.
            Decision::Wait(status) if status != "CREATE_IN_PROGRESS" => {
                self.draft.plan(id.clone(), Stage::Vpc, &desired, &None).why = why
            }
            decision => self.draft.add(id.clone(), Stage::Vpc, &desired, decision).why = why,
        }

        for first in self.draft.graph.select(|it| it.stage == Stage::ControlPlane) {
            self.draft.graph.order(&first, Need::ready(id.clone()));
        }
    }

    fn compare(&mut self, settings: &NewVpc, stack: &LiveStack) {
        let name = stack_name(self.draft.cluster);
        let nat = stack.nat();
        let mut changes = Vec::new();
        if settings.stated.contains(&"nat") || settings.is_isolated {
            changes.extend(Change::between("vpc.nat.gateway", nat.to_string(), settings.nat.to_string()));
        }
        if let Some(range) = settings.stated.contains(&"cidr").then(|| self.network.cidr.ask(()).present()).flatten() {
            changes.extend(Change::between("vpc.cidr", range, settings.range.to_string()));
        }
        if settings.has_ipv6 {
            changes.extend(Change::between("vpc.autoAllocateIPv6", stack.has_ipv6(), true));
        }
        self.draft.differs(Code::NotChangeable, &name, changes, "fitout never changes a VPC once it has created it");
        let wanted = if nat == Nat::Disable { self.wanted_services(settings) } else { BTreeSet::new() };
        let Some(live) = (!wanted.is_empty()).then(|| self.network.endpoints.ask(()).present()).flatten() else {
            return;
        };
        let missing =
            comma_list(wanted.iter().filter(|service| !live.iter().any(|it| it.ends_with(&format!(".{service}")))));
        if !missing.is_empty() {
            let message = format!(
                "the file now needs an endpoint for {missing}, and fitout never changes a VPC once it has created it"
            );
            let fix = "Add them with `aws ec2 create-vpc-endpoint`, or pass --allow no-way-out.";
            self.draft.findings.problem(Problem::new(Code::NoWayOut, name, message, fix).at("privateCluster"));
        }
    }
}

/// Follows all other removals. The VPC goes only with the control plane, or after it.
pub fn sweep(draft: &mut Draft, own: &OwnVpc, seen: &VpcReads, aftermath: &Aftermath) {
    let Some(stack) = own.stack.as_ref().filter(|it| draft.options.destroy && draft.owner.created(&it.tags)) else {
        return;
    };
    let (cluster, name) = (draft.cluster, stack_name(draft.cluster));
    let mut needed_because = match cluster.exists() {
        true => (!aftermath.deletes_cluster).then(|| "the cluster is in it".to_owned()),
        false => {
            (!draft.options.delete_cluster).then(|| "only --delete-cluster deletes it, and it is still billed".into())
        }
    };
    if let Some(contents) =
        stack.vpc_id().filter(|_| needed_because.is_none()).and_then(|id| seen.contents.ask(id).present())
    {
        let obstacles @ Obstacles { foreign, .. } = &contents.obstacles(stack, cluster);
        draft.notes.shortfalls.extend((!foreign.is_empty()).then(|| blocked(&name, obstacles)));
        needed_because = (!foreign.is_empty()).then(|| format!("it holds {}", comma_list(foreign.iter().take(10))));
    }
    let id = Kind::Vpc.named(&name);
    if draft.dispose(&id, Stage::RemoveVpc, &VpcRemoval(name), needed_because) {
        draft.after_removing(&id, &[Kind::Cluster, Kind::Relay, Kind::SecurityGroup]);
        let first =
            "first delete any load balancers, network interfaces and security groups that the cluster left in it";
        draft.graph.get_mut(&id).into_iter().for_each(|it| it.changes.push(first.into()));
    }
}
