//! The tasks of the file's ENIConfigs, the nodes that wait for them, and those that are to go.

use serde_json::{Value, json};

use super::spec::EniConfig;
use crate::{
    base::{code::Code, kind::Kind, names::ObjectName, problem::Problem, text::comma_list},
    engine::{
        decision::{Decision, Outlook},
        draft::Draft,
        plan::Need,
        questions::Seen,
        stage::Stage,
    },
    kinds::{
        addon::{CniSettings, VPC_CNI},
        network::{Network, Subnet},
        node_group::{DesiredGroup, Groups, NodeGroup},
        object::{DesiredObject, ObjectId, ObjectKind, ObjectReads, ObjectRemoval, ObjectView},
        workload::Aftermath,
    },
};

const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

const CUSTOM_NETWORKING: &str = "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG";

fn is_on(configuration: &Value, variable: &str) -> bool {
    configuration["env"][variable].as_str().is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn object_id(name: &str) -> ObjectId {
    ObjectId { kind: ObjectKind::EniConfig, name: ObjectName::new("", name) }
}

pub struct EniConfigs<'a> {
    pub entries: &'a [EniConfig],
    pub objects: &'a ObjectReads,
    pub network: Network<'a>,
    pub cni: CniSettings,
}

impl<'a> EniConfigs<'a> {
    pub fn plan(&self, draft: &mut Draft<'a>, groups: &Groups) {
        let CniSettings { before, after, .. } = &self.cni;
        let variables = ["ENABLE_PREFIX_DELEGATION", CUSTOM_NETWORKING].into_iter();
        let changed = comma_list(variables.filter(|variable| is_on(before, variable) != is_on(after, variable)));
        if !changed.is_empty() && !groups.nodes.groups.is_empty() {
            let groups = comma_list(groups.nodes.groups.keys());
            let message = format!(
                "{changed} changes, but EKS fixed the pod limit of {groups} when it created them; only new groups get the new limit"
            );
            draft.findings.notice(Code::NotChangeable, VPC_CNI, message);
        }
        for (name, config) in after["eniConfig"]["subnets"]
            .as_object()
            .filter(|_| after["eniConfig"]["create"] == true)
            .into_iter()
            .flatten()
        {
            self.check_pod_subnet(draft, name, config["id"].as_str().unwrap_or_default());
        }
        self.entries.iter().for_each(|config| self.plan_config(draft, config));
        for group in groups.chosen.iter().filter(|group| group.live.is_none() && is_on(after, CUSTOM_NETWORKING)) {
            group.desired.iter().for_each(|desired| self.require_for(draft, group.entry, desired));
        }
    }

    fn plan_config(&self, draft: &mut Draft<'a>, config: &EniConfig) {
        self.check_pod_subnet(draft, &config.name, &config.subnet);
        let spec = json!({"subnet": config.subnet, "securityGroups": config.security_groups});
        let desired = DesiredObject { spec, ..DesiredObject::bare(object_id(&config.name)) };
        if draft.hand_over(desired.manifests()) {
            return;
        }
        let (id, live) = (Kind::EniConfig.named(&config.name), self.objects.by_id.ask(desired.id.clone()));
        // The view policy that Plan gets does not cover custom resources. The writer compares them again anyway.
        draft.needs_api_for(id.clone(), live.error().filter(|error| !error.is_forbidden()), None);
        let unknown = live.error().filter(|error| error.is_forbidden() && self.cni.may_be_installed);
        draft.not_checked(&config.name, "this ENIConfig, which an apply compares with the file", unknown);
        let decision = match unknown {
            Some(_) => Decision::Installed("not read"),
            None => draft.forecast(
                &id,
                &desired,
                &ObjectView { live: live.present().cloned(), lacks_namespace: false },
                Outlook::CLEAR,
            ),
        };
        let task = draft.add(id.clone(), Stage::NodeNetworking, &desired, decision);
        task.is_unread = unknown.is_some();
        task.changes
            .extend(unknown.map(|_| format!("cannot be read here, and is set to {} if it differs", desired.spec)));
        // Its definition comes with vpc-cni.
        draft.graph.order(&id, Need::ready(Kind::Addon.named(VPC_CNI)));
    }

    /// A node attaches its pods' interfaces only in its own zone.
    fn check_pod_subnet(&self, draft: &mut Draft, eni_config: &str, id: &str) {
        let Some(all) = self.network.seen.subnets.try_ask(()).present() else { return };
        let is_named_after_a_zone = all.iter().any(|subnet| subnet.zone == eni_config);
        let message = match all.iter().find(|subnet| subnet.id == id) {
            None => format!("the cluster's VPC has no subnet {id}"),
            Some(subnet) if is_named_after_a_zone && subnet.zone != eni_config => format!("{id} is in {}", subnet.zone),
            Some(_) => return,
        };
        draft.findings.problem(Problem::new(
            Code::NoSubnet,
            eni_config,
            message,
            "Give the ENIConfig a subnet of the cluster's VPC, in the zone of its nodes.",
        ));
    }

    /// With custom networking, a node whose ENIConfig is missing never becomes Ready.
    fn require_for(&self, draft: &mut Draft, group: &NodeGroup, desired: &DesiredGroup) {
        let configuration = &self.cni.after;
        let label = configuration["env"]["ENI_CONFIG_LABEL_DEF"].as_str().unwrap_or("k8s.amazonaws.com/eniConfig");
        let by_zone = ZONE_LABELS.contains(&label);
        let name_for = |subnet: &&Subnet| {
            if by_zone { subnet.zone.clone() } else { group.labels.get(label).cloned().unwrap_or("default".into()) }
        };
        let mut missing = Vec::new();
        let subnets: Vec<&Subnet> = self
            .network
            .seen
            .subnets
            .ask(())
            .present()
            .into_iter()
            .flatten()
            .filter(|it| desired.subnets.contains(&it.id))
            .collect();
        for name in subnets.iter().map(name_for).collect::<std::collections::BTreeSet<_>>() {
            let id = Kind::EniConfig.named(&name);
            let from_addon = configuration["eniConfig"]["create"] == true
                && configuration["eniConfig"]["subnets"].get(&name).is_some();
            if draft.graph.contains(&id) {
                draft.graph.order(&Kind::NodeGroup.named(&desired.name), Need::ready(id));
            } else if !from_addon {
                match self.objects.by_id.ask(object_id(&name)) {
                    Seen::Present(_) => {}
                    Seen::Unknown(error) if self.cni.may_be_installed => {
                        draft.not_checked(&group.name, &format!("that the ENIConfig {name} exists"), error);
                    }
                    Seen::Absent | Seen::Unknown(_) => missing.push(name),
                }
            }
        }
        if !missing.is_empty() {
            let are_handed_over = missing.iter().all(|name| self.entries.iter().any(|config| config.name == *name));
            let message =
                format!("custom networking is on, and the nodes would find no ENIConfig named {}", comma_list(missing));
            let hint = if by_zone {
                ""
            } else {
                " To name them after zones, set the CNI's ENI_CONFIG_LABEL_DEF to topology.kubernetes.io/zone."
            };
            let fix = match are_handed_over {
                true => "With --kubernetes skip, fitout does not create them. Run with --until node-networking, apply the report's `manifests`, then run again.".into(),
                false => format!("Add each as an ENIConfig document in this file, or under `eniConfig` in vpc-cni's `configurationValues`.{hint}"),
            };
            draft.findings.problem(Problem::new(Code::NoEniConfig, &group.name, message, fix).at(&group.path));
        }
    }

    pub fn sweep(&self, draft: &mut Draft, aftermath: &Aftermath) {
        let all = self.objects.all.ask(ObjectKind::EniConfig);
        let ours = all.present().into_iter().flatten().filter(|(_, live)| live.is_created_by_fitout());
        let mut names: Vec<&String> = ours.map(|(it, _)| &it.name).collect();
        // The view policy that Plan gets does not cover custom resources. The writer looks at the label again anyway.
        if draft.options.destroy && !aftermath.is_blind && all.error().is_some() {
            names.extend(self.entries.iter().map(|config| &config.name));
        }
        names.retain(|name| !draft.graph.contains(&Kind::EniConfig.named(name)));
        let is_in_use = draft.options.destroy || is_on(&self.cni.after, CUSTOM_NETWORKING);
        for name in names {
            let needed_because =
                aftermath.compute_left.as_ref().filter(|_| is_in_use).map(|why| format!("the CNI needs it, and {why}"));
            let id = Kind::EniConfig.named(name);
            if draft.dispose(&id, Stage::RemoveObjects, &ObjectRemoval(object_id(name)), needed_because) {
                draft.after_removing(&id, &[Kind::NodeGroup]);
            }
        }
    }
}
