//! What must hold after every call. It judges by the simulator's trace and world alone.

use fitout_sim::Simulator;
use serde_json::Value;

use crate::drafts::assert_nothing_foreign_is_lost;

pub struct Watch {
    lines_seen: usize,
    /// The world before the run.
    before: Value,
}

impl Watch {
    pub fn new(simulator: &Simulator) -> Self {
        Self { lines_seen: 0, before: simulator.world().to_value() }
    }

    pub fn look(&mut self, simulator: &Simulator) {
        let lines = simulator.trace_from(self.lines_seen);
        self.lines_seen += lines.len();
        for line in &lines {
            assert!(line["harm"].is_null(), "harm was done: {line}");
            if line["write"] == true {
                assert!(line["caller"] != "fitout-read", "a plan wrote: {line}");
                self.check_write(line, simulator);
            }
        }
    }

    fn check_write(&self, line: &Value, simulator: &Simulator) {
        let (world, request) = (simulator.world(), &line["request"]);
        match line["operation"].as_str().unwrap() {
            "CreateAddon" | "UpdateAddon" => {
                let associations = request["podIdentityAssociations"].as_array().into_iter().flatten();
                let arns = associations.map(|it| &it["roleArn"]).chain([&request["serviceAccountRoleArn"]]);
                for name in arns.filter_map(|arn| arn.as_str()?.rsplit_once('/')).map(|(_, name)| name) {
                    let role = world.roles.iter().find(|role| role.name == name);
                    let is_fit = role.is_some_and(|it| !it.policies.is_empty() || !it.inline_policies.is_empty());
                    assert!(is_fit, "an add-on came before its role: {line}");
                }
            }
            "CreateNodegroup" if line["status"] == 200 => {
                let cni = world.addons.iter().find(|addon| addon.name == "vpc-cni");
                assert!(cni.is_none_or(|cni| cni.status == "ACTIVE"), "nodes came before the CNI was ACTIVE: {line}");
                let group = world.node_groups.iter().find(|group| request["nodegroupName"] == *group.name);
                assert_eq!(group.and_then(|it| simulator.why_not_ready(it)), None, "nodes came too soon: {line}");
            }
            _ => {}
        }
        let now = world.to_value();
        // A role of fitout's is emptied before it is deleted, so what others put on one is judged at the end.
        let mut lasting = self.before.clone();
        lasting["roles"].as_array_mut().unwrap().retain(|role| role["tags"]["fitout:cluster"].is_null());
        assert_nothing_foreign_is_lost(&lasting, &now);
        for list in ["roles", "nodeGroups", "launchTemplates"] {
            let entries = |world: &Value| world[list].as_array().cloned().unwrap();
            let after = entries(&now);
            for foreign in entries(&self.before).iter().filter(|it| it["tags"]["fitout:cluster"].is_null()) {
                assert!(after.contains(foreign), "{foreign} is not fitout's, and changed by {line}");
            }
        }
        let runs = |world: &Value, name: &str| {
            ["addons", "selfManaged"]
                .iter()
                .flat_map(|list| world[list].as_array().unwrap())
                .any(|it| it["name"] == name)
        };
        for name in ["vpc-cni", "coredns"] {
            assert!(runs(&now, name) || !runs(&self.before, name), "{name} was running, and went by {line}");
        }
    }
}
