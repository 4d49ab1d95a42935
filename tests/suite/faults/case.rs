//! What one seed fixes: the files, the world, the simulator's switches and the faults.

use fastrand::Rng;
use serde_json::{Value, json};

use super::chaos::{INJECTED, Odds};
use crate::{
    drafts::{Draft, EDITS_AN_ADDON, GROUPS_KNOB, KNOBS, MEDDLINGS, POSITIONS, STRIPS_A_ROLE},
    lab::{ACCOUNT, MANAGED},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Job {
    Apply,
    /// Of a cluster whose control plane has gone from 1.32 to 1.33.
    Follow,
    /// From 1.32 to 1.34.
    Upgrade,
    /// From 1.33 to 1.32, after an upgrade without faults.
    Rollback,
    Destroy,
}

#[derive(Debug)]
pub struct Case {
    pub job: Job,
    pub world: Value,
    /// A file that was applied without faults, and what others then did.
    pub earlier: Option<(Draft, Vec<(u8, usize)>)>,
    pub draft: Draft,
    pub prunes: bool,
    /// Whether the run changes the control plane's settings too.
    pub configures: bool,
    /// The world's `behaviour` during the faulty run.
    pub bad_behaviour: Value,
    pub odds: Odds,
    /// In seconds from the start of the faulty run.
    pub stopped_after: Option<u64>,
    pub rival_after: Option<u64>,
}

fn one_of<T>(rng: &mut Rng, choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
    rng.choice(choices).unwrap()
}

impl Case {
    pub fn new(seed: u64) -> Self {
        // Neighbouring seeds would otherwise begin with related draws.
        let rng = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let first = Draft(std::array::from_fn(|_| rng.u8(..POSITIONS)));
        let mut draft = first;
        let job = one_of(
            rng,
            [Job::Apply, Job::Apply, Job::Apply, Job::Apply, Job::Follow, Job::Upgrade, Job::Rollback, Job::Destroy],
        );
        let mut earlier = (rng.u8(..3) == 0 || job != Job::Apply).then(|| {
            (0..rng.u8(1..8)).for_each(|_| draft.0[rng.usize(..KNOBS)] = rng.u8(..POSITIONS));
            (first, Vec::from_iter((0..rng.u8(..4)).map(|_| (rng.u8(..MEDDLINGS), rng.usize(..8)))))
        });
        // Either is refused while a role that nodes need has lost its policies.
        let moves = [Job::Upgrade, Job::Rollback].contains(&job);
        earlier.iter_mut().filter(|_| moves).for_each(|(_, all)| all.retain(|(how, _)| *how != STRIPS_A_ROLE));
        // A rollback is refused while a group that has left the file is still at the newer version.
        if job == Job::Rollback {
            draft.0[GROUPS_KNOB] = first.0[GROUPS_KNOB];
        }
        let mut world = Self::world(rng);
        if ![Job::Apply, Job::Destroy].contains(&job) {
            world["cluster"]["version"] = json!("1.32");
        }
        if seed % 4 == 3 {
            Self::add_a_running_cni(&mut world);
        }
        let odds = Odds {
            server_error: one_of(rng, [0.0, 0.02, 0.2]),
            lost_reply: one_of(rng, [0.0, 0.02, 0.2]),
            stale_read: one_of(rng, [0.0, 0.1, 0.5]),
            garbled_read: one_of(rng, [0.0, 0.0, 0.01, 0.1]),
            denied_read: one_of(rng, [0.0, 0.0, 0.0, 0.01]),
            kill: one_of(rng, [0.0, 0.005, 0.02]),
            twice: one_of(rng, [0.0, 0.1, 0.3]),
            ..Odds::default()
        };
        if rng.bool() {
            Self::add_what_is_theirs(&mut world);
        }
        // An add-on that has to be created anew conflicts with any edit of it, and only the user can settle that.
        // Nor is one created anew on the way to another version.
        if moves
            || earlier.iter().flat_map(|(_, meddlings): &(_, Vec<_>)| meddlings).any(|(how, _)| *how == EDITS_AN_ADDON)
        {
            world["behaviour"]["updateAcceptedIn"] = json!(["UPDATE_FAILED"]);
        }
        if rng.u8(..8) == 0 {
            (world["cluster"]["status"], world["cluster"]["activeAfterSeconds"]) = (json!("UPDATING"), json!(60));
        }
        Self {
            bad_behaviour: Self::with_failures(world["behaviour"].clone(), rng),
            job,
            world,
            earlier,
            draft,
            prunes: rng.bool(),
            configures: seed % 5 == 2 && job != Job::Destroy,
            odds,
            stopped_after: (rng.u8(..5) == 0).then(|| one_of(rng, [3, 30, 300])).map(|most| rng.u64(1..=most)),
            rival_after: (rng.u8(..5) == 0).then(|| one_of(rng, [0, 0, 5, 100])),
        }
    }

    /// The version that the file's groups must end at.
    pub fn version(&self) -> Option<&'static str> {
        match self.job {
            Job::Follow => Some("1.33"),
            Job::Upgrade => Some("1.34"),
            Job::Rollback => Some("1.32"),
            Job::Apply | Job::Destroy => None,
        }
    }

    pub fn text(&self) -> String {
        let mut spec: Value = serde_json::from_str(&self.draft.text()).unwrap();
        spec["metadata"]["version"] = json!(self.version());
        if self.configures {
            spec["deletionProtection"] = json!(true);
            spec["cloudWatch"] = json!({"clusterLogging": {"enableTypes": ["audit"], "logRetentionInDays": 30}});
        }
        spec.to_string()
    }

    pub fn options(&self) -> Value {
        let adopt = Vec::from_iter(self.configures.then_some("cluster"));
        match self.job {
            Job::Destroy => json!({}),
            job => {
                json!({"prune": self.prunes, "replace": [self.draft.replace()], "upgrade": job == Job::Follow || job == Job::Upgrade, "rollback": job == Job::Rollback, "adopt": adopt})
            }
        }
    }

    fn world(rng: &mut Rng) -> Value {
        let mut world = json!({
            "cluster": {"kubernetesApi": one_of(rng, ["open", "needsAccessEntry"])},
            "oidcProvider": rng.bool(),
            "behaviour": {
                "pageSize": one_of(rng, [100, 100, 2]),
                "iamDelaySeconds": one_of(rng, [0, 8, 40]),
                "degradedLagSeconds": one_of(rng, [60, 900]),
                "updateAcceptedIn": one_of(rng, [json!([]), json!(["DEGRADED", "UPDATE_FAILED"])]),
                "unscheduledStatus": one_of(rng, ["DEGRADED", "CREATING"]),
            },
        });
        let switches = "recreateInPlace createAddonChecksRole nodeGroupChecksRole preserveOnCreate oneMinorAtATime serviceLinkedRoleRace \
            refuseWhileClusterUpdating insightsBlockUpgrades";
        switches.split(' ').for_each(|switch| world["behaviour"][switch] = json!(rng.bool()));
        if rng.bool() {
            let copies = ["vpc-cni", "kube-proxy", "coredns"].map(|name| json!({"name": name, "outdated": rng.bool()}));
            world["selfManaged"] = json!(copies);
            world["nodeGroups"] = one_of(rng, [json!([]), json!([{"name": "old"}])]);
        }
        world
    }

    /// As another tool left it: an old version, whose only credentials are a role that the file does not name.
    pub fn add_a_running_cni(world: &mut Value) {
        let policies = [format!("{MANAGED}/AmazonEKS_CNI_Policy")];
        world["roles"] = json!([{"name": "cni", "trusts": ["irsa:kube-system/aws-node"], "policies": policies}]);
        world["addons"] = json!([{"name": "vpc-cni", "version": "v1.18.6-eksbuild.1", "serviceAccountRoleArn": format!("{ACCOUNT}:role/cni")}]);
        world["selfManaged"] = json!([{"name": "kube-proxy"}, {"name": "coredns"}]);
        (world["oidcProvider"], world["nodeGroups"]) = (json!(true), json!([{"name": "old"}]));
    }

    /// Another team's, beside what the file asks for.
    fn add_what_is_theirs(world: &mut Value) {
        let (mark, role) = (json!({"theirs": "1"}), format!("{ACCOUNT}:role/till"));
        let mut roles = world["roles"].as_array().cloned().unwrap_or_default();
        roles.push(json!({"name": "till", "trusts": ["pod-identity"]}));
        world["roles"] = json!(roles);
        world["namespaces"] = json!(["shop"]);
        world["serviceAccounts"] = json!([{"namespace": "shop", "name": "till", "labels": mark}]);
        world["podIdentityAssociations"] =
            json!([{"namespace": "shop", "serviceAccount": "till", "roleArn": role, "tags": mark}]);
        world["accessEntries"] = json!([
            {"principalArn": role, "kubernetesGroups": ["a"], "tags": mark},
            {"principalArn": format!("{ACCOUNT}:user/dev"), "kubernetesGroups": ["theirs"]},
        ]);
        world["fargateProfiles"] = json!([{"name": "batch", "namespaces": ["batch"]}]);
    }

    fn with_failures(mut behaviour: Value, rng: &mut Rng) -> Value {
        behaviour["throttleRate"] = json!(one_of(rng, [0.0, 0.05, 0.3]));
        if rng.u8(..4) == 0 {
            let issue =
                json!({"code": one_of(rng, ["InternalFailure", "AdmissionRequestDenied"]), "message": INJECTED});
            behaviour["addons"][one_of(rng, ["vpc-cni", "coredns", "kube-proxy", "aws-ebs-csi-driver"])] =
                json!({"failCreates": one_of(rng, [1, 9]), "failUpdates": one_of(rng, [0, 1, 9]), "issue": issue});
        }
        if rng.u8(..4) == 0 {
            let issue =
                json!({"code": one_of(rng, ["InternalFailure", "AsgInstanceLaunchFailures"]), "message": INJECTED});
            behaviour["nodeGroups"][one_of(rng, ["general", "gpu"])] =
                json!({"issue": issue, "times": one_of(rng, [1, 9])});
        }
        behaviour
    }
}
