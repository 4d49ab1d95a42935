//! What must hold after every call. It judges by the file, and the simulator's trace and world, alone.

use std::collections::BTreeSet;

use fitout_sim::{Simulator, World};
use serde_json::{Value, json};

use crate::drafts::assert_nothing_foreign_is_lost;

const VITAL: [&str; 2] = ["vpc-cni", "coredns"];

pub struct Watch {
    lines_seen: usize,
    spec: Value,
    /// The world before the run.
    before: Value,
    /// The add-ons whose pods have been seen to run.
    running: BTreeSet<String>,
    /// The executions that have written, each once for every unbroken spell.
    writers: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Watch {
    pub fn new(simulator: &Simulator, spec: Value) -> Self {
        let world = simulator.world();
        let active = world.addons.iter().filter(|addon| addon.status == "ACTIVE").map(|addon| addon.name.clone());
        let running = active.chain(world.self_managed.iter().map(|copy| copy.name.clone())).collect();
        Self { lines_seen: 0, spec, before: world.to_value(), running, writers: Vec::new() }
    }

    pub fn note_writer(&mut self, execution: &str) {
        if self.writers.last().is_none_or(|last| last != execution) {
            assert!(!self.writers.iter().any(|it| it == execution), "{execution} wrote again after {:?}", self.writers);
            self.writers.push(execution.into());
        }
    }

    pub fn look(&mut self, simulator: &Simulator) {
        let lines = simulator.trace_from(self.lines_seen);
        self.lines_seen += lines.len();
        for line in &lines {
            assert!(line["harm"].is_null(), "harm was done: {line}");
            self.running.extend(line["name"].as_str().filter(|_| line["became"] == "ACTIVE").map(str::to_owned));
            if line["write"] == true {
                assert!(line["caller"] != "fitout-read", "a plan wrote: {line}");
                let world = simulator.world();
                self.check_order(line, &world, simulator);
                self.check_what_is_foreign(line, &world.to_value());
            }
        }
    }

    fn check_order(&self, line: &Value, world: &World, simulator: &Simulator) {
        let request = &line["request"];
        match line["operation"].as_str().unwrap() {
            "CreateAddon" | "UpdateAddon" => self.check_credentials(line, world),
            "DeleteAddon" => {
                let name = request["addonName"].as_str().unwrap();
                let keeps_its_pods = [json!(true), json!("true")].contains(&request["preserve"]);
                // A destroy has no use for DNS, and none for the CNI once the nodes have gone.
                let is_given_up =
                    self.spec["addons"] == json!([]) && (name == "coredns" || world.node_groups.is_empty());
                let is_vital = VITAL.contains(&name) && self.running.contains(name) && !is_given_up;
                assert!(keeps_its_pods || !is_vital, "it ran: {line}");
            }
            "CreateNodegroup" if line["status"] == 200 => {
                let cni = world.addons.iter().find(|addon| addon.name == "vpc-cni");
                assert!(cni.is_none_or(|cni| cni.status == "ACTIVE"), "nodes came before the CNI was ACTIVE: {line}");
                let group = world.node_groups.iter().find(|group| request["nodegroupName"] == *group.name);
                assert_eq!(group.and_then(|it| simulator.why_not_ready(it)), None, "nodes came too soon: {line}");
            }
            _ => {}
        }
    }

    /// Each role that an add-on is given must already trust its pods, and hold the policies that the file asks for.
    fn check_credentials(&self, line: &Value, world: &World) {
        let request = &line["request"];
        let entry = items(&self.spec["addons"]).find(|it| it["name"] == request["addonName"]).unwrap_or(&Value::Null);
        let association = &entry["podIdentityAssociations"][0];
        // An association can outlive its add-on, and a new add-on then runs with it.
        let standing =
            world.pod_identity_associations.iter().find(|it| association["serviceAccountName"] == *it.service_account);
        let associated = request["podIdentityAssociations"][0]["roleArn"].as_str().or(standing.map(|it| &*it.role_arn));
        // What has become of a role that the add-on had before this run is not the run's doing.
        let had = items(&self.before["addons"])
            .find(|it| it["name"] == request["addonName"])
            .map(|it| &it["serviceAccountRoleArn"]);
        let is_kept = entry["attachPolicyARNs"].is_null() && had == Some(&request["serviceAccountRoleArn"]);
        let irsa = request["serviceAccountRoleArn"].as_str().filter(|_| !is_kept);
        for (arn, wanted, trust) in [
            (irsa, &entry["attachPolicyARNs"], "irsa:"),
            (associated, &association["permissionPolicyARNs"], "pod-identity"),
        ] {
            let Some((_, name)) = arn.and_then(|arn| arn.rsplit_once('/')) else {
                assert!(wanted.is_null() || line["operation"] == "UpdateAddon", "an add-on came with no role: {line}");
                continue;
            };
            let is_fit = world.roles.iter().find(|role| role.name == name).is_some_and(|role| {
                role.trusts.iter().any(|it| it.starts_with(trust))
                    && items(wanted).all(|arn| role.policies.iter().any(|it| arn == it))
                    && (role.policies.iter().any(|it| !it.ends_with("SecurityAudit"))
                        || !role.inline_policies.is_empty())
            });
            assert!(is_fit, "an add-on came before its role: {line}");
        }
    }

    fn check_what_is_foreign(&self, line: &Value, now: &Value) {
        let is_untagged = |entry: &&Value| entry["tags"]["fitout:cluster"].is_null();
        // A role of fitout's is emptied before it is deleted, so what others put on one is judged at the end.
        let mut lasting = self.before.clone();
        lasting["roles"].as_array_mut().unwrap().retain(|role| is_untagged(&role));
        assert_nothing_foreign_is_lost(&lasting, now);

        let untagged = ["roles", "nodeGroups", "launchTemplates", "fargateProfiles"]
            .map(|list| (list, items(&self.before[list]).filter(is_untagged).collect::<Vec<_>>()));
        let marked = ["accessEntries", "podIdentityAssociations", "serviceAccounts"].map(|list| {
            let is_marked = |entry: &&Value| entry["tags"]["theirs"] == "1" || entry["labels"]["theirs"] == "1";
            (list, items(&self.before[list]).filter(is_marked).collect())
        });
        for (list, foreign) in untagged.into_iter().chain(marked) {
            for entry in foreign {
                assert!(items(&now[list]).any(|it| it == entry), "{entry} is not fitout's, and changed by {line}");
            }
        }
        let is_shared = |entry: &Value| items(&entry["kubernetesGroups"]).any(|group| group == "theirs");
        let [had, has] = [&self.before, now].map(|world| items(&world["accessEntries"]).any(is_shared));
        assert_eq!(has, had, "someone else's access was taken by {line}");
        assert!(line["request"]["addonName"] != "snapshot-controller", "the file does not name it: {line}");
        let provider = |world: &Value| ["oidcProvider", "oidcAudiences", "oidcTags"].map(|key| world[key].clone());
        if self.before["oidcProvider"] == true && self.before["oidcTags"]["fitout:cluster"].is_null() {
            assert_eq!(provider(now), provider(&self.before), "the provider is not fitout's, and changed by {line}");
        }
    }
}
