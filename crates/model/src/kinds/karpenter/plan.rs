//! Karpenter's roles and queue, and the values that tell its chart of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{policy::controller_policy, queue};
use crate::{
    base::{
        arn::{RoleArn, is_iam_name},
        code::Code,
        configuration::overlaid,
        kind::{Kind, TaskId},
        names::{ObjectName, ROLE_ANNOTATION},
        policy::{CNI_POLICY, trust::Trustee},
        problem::Problem,
        text::TextMap,
        version::Version,
    },
    engine::{
        draft::Draft,
        plan::Need,
        questions::{Questions, reads},
        stage::Stage,
    },
    kinds::{
        karpenter::{
            queue::{DesiredQueue, QueueView},
            spec::{Karpenter, oldest_for},
        },
        manifest::Manifest,
        network::Network,
        node_group::{DEFAULT_POLICIES, minor},
        release::Release,
        role::{Grants, RoleRequest, RoleUse},
        service_account::Identities,
    },
};

pub const CONTROLLER_ENTRY: &str = "karpenter/controller";
pub const NODE_ENTRY: &str = "karpenter/karpenter-node";

reads! {
    pub struct KarpenterReads {
        /// By the queue's name.
        pub queues: Questions<String, QueueView>,
        /// The region's resources that have the discovery tag, by id, with that tag and fitout's mark.
        pub tagged: Questions<(), BTreeMap<String, TextMap>>,
        /// The role in an instance profile.
        pub profiles: Questions<String, RoleArn>,
    }
}

pub struct KarpenterPlanner<'p, 'a> {
    pub draft: &'p mut Draft<'a>,
    pub iam: &'p mut Identities<'a>,
    pub settings: &'a Karpenter,
    pub seen: &'a KarpenterReads,
    pub network: Network<'a>,
    /// How many nodes the controller can run on, where the file's groups are all that there is.
    pub nodes: Option<i32>,
}

impl KarpenterPlanner<'_, '_> {
    /// Completes the controller's `release` and the file's `classes`. Returns the nodes' roles.
    pub fn plan(&mut self, release: &mut Release, classes: &mut [&mut Manifest]) -> Vec<RoleArn> {
        let (cluster, id) = (self.draft.cluster, release.id());
        self.check(release);
        let (usual_role, node_roles) = self.node_roles(classes, &id);
        let account = ObjectName::new(
            &release.name.namespace,
            release.values["serviceAccount"]["name"].as_str().unwrap_or("karpenter"),
        );
        let has_a_queue = self.settings.with_spot_interruption_queue;
        let mut grants = Grants::default();
        grants.add_inline(
            "fitout-karpenter",
            &controller_policy(cluster, &node_roles, has_a_queue.then(|| queue::arn_for(cluster))),
        );
        let role = self.role(CONTROLLER_ENTRY, None, Trustee::Irsa(account.clone()), grants, &id);

        let mut tasks = self.plan_tags(classes);
        tasks.extend(has_a_queue.then(|| self.plan_queue()));
        // The role is how a later run knows to look for these.
        tasks.iter().for_each(|task| self.draft.graph.order(task, Need::installed(Kind::Role.named(role.name()))));
        tasks.extend(node_roles.iter().map(|arn| Kind::AccessEntry.named(arn)));
        tasks.push(Kind::Addon.named("coredns"));
        self.draft.graph.after(&id, tasks);
        classes.iter_mut().for_each(|class| self.complete(class, usual_role.as_ref()));

        let mut known = json!({
            "serviceAccount": {"name": account.name, "annotations": {ROLE_ANNOTATION: role}},
            "settings": {"clusterName": cluster.name, "eksControlPlane": true},
        });
        if has_a_queue {
            known["settings"]["interruptionQueue"] = json!(queue::name_for(cluster));
        }
        if self.iam.accounts.planned.contains_key(&account) {
            let message =
                format!("the `karpenter` section makes the service account {account}, with a role of its own");
            self.draft
                .findings
                .problem(Problem::new(Code::Duplicate, &account, message, "Remove its entry under `iam`.").at("iam"));
        }
        // Its two replicas must be on different nodes, and never on its own.
        if self.nodes == Some(1) {
            known["replicas"] = json!(1);
        }
        (release.values, release.skips_crds) = (overlaid(&known, &release.values), true);
        node_roles
    }

    fn check(&mut self, release: &Release) {
        let (kubernetes, version) = (&self.draft.cluster.version, Version(self.settings.version.clone()));
        if let Some(oldest) = oldest_for(minor(kubernetes)).filter(|it| version.release() < it.release()) {
            let message = format!("Karpenter {version} is too old for Kubernetes {kubernetes}, which needs {oldest}");
            let problem = Problem::new(Code::KarpenterTooOld, "karpenter", message, "Raise `karpenter.version`.");
            self.draft.findings.problem(problem.at("karpenter.version"));
        }
        if self.nodes == Some(0) && release.values.get("tolerations").is_none() {
            let message = "Karpenter has nowhere to run: it cannot start the node that it runs on";
            let fix = "Add a node group with no taint but CriticalAddonsOnly, or a Fargate profile for its namespace.";
            self.draft.findings.problem(Problem::new(Code::NowhereToRun, "karpenter", message, fix).at("karpenter"));
        }
    }

    fn role(&mut self, entry: &str, name: Option<&str>, trustee: Trustee, grants: Grants, user: &TaskId) -> RoleArn {
        let (name, trustees, path) = (name.map(str::to_owned), vec![trustee.clone()], "karpenter".to_owned());
        let request =
            RoleRequest { entry: entry.into(), name, trustees, grants, tags: TextMap::new(), path: path.clone() };
        let arn = self.iam.roles.role_for(self.draft, request, None);
        self.iam.roles.use_role(RoleUse {
            arn: arn.clone(),
            trustee: Some(trustee),
            user: user.clone(),
            is_new: true,
            path,
        });
        arn
    }

    /// The role of a class that names none, and all of them. A role that a class names is created if it does not exist.
    fn node_roles(&mut self, classes: &[&mut Manifest], user: &TaskId) -> (Option<RoleArn>, Vec<RoleArn>) {
        let stated = |key: &str| BTreeSet::from_iter(classes.iter().filter_map(|it| it.body["spec"][key].as_str()));
        let (names, mut profiles) = (stated("role"), stated("instanceProfile"));
        let names_none =
            |it: &&mut Manifest| ["role", "instanceProfile"].iter().all(|key| it.body["spec"].get(key).is_none());
        profiles.extend(self.settings.default_instance_profile.as_deref());
        let needs_one =
            self.settings.default_instance_profile.is_none() && (classes.is_empty() || classes.iter().any(names_none));

        let (cluster, mut grants) = (self.draft.cluster, Grants::default());
        let policies =
            DEFAULT_POLICIES.into_iter().chain([CNI_POLICY]).map(|name| cluster.partition.managed_policy(name));
        grants.add_recommended(&Vec::from_iter(policies), cluster);
        let usual = needs_one.then(|| self.role(NODE_ENTRY, None, Trustee::Nodes, grants.clone(), user));
        let mut all = Vec::from_iter(usual.clone());
        for name in names {
            // A node group of the file may share its role.
            let shared = RoleArn::new(&cluster.partition, &cluster.account, name);
            all.push(match self.iam.roles.planned_grants(&shared) {
                Some(_) => shared,
                None if !is_iam_name(name, 64) => continue,
                None => self.role(NODE_ENTRY, Some(name), Trustee::Nodes, grants.clone(), user),
            });
        }
        for profile in profiles {
            let seen = self.seen.profiles.ask(profile);
            if seen.is_absent() {
                let message = format!("there is no instance profile {profile} with a role in it");
                let fix = "Correct the name. Or leave it out, and fitout makes the nodes' role.";
                self.draft
                    .findings
                    .problem(Problem::new(Code::RoleNotFound, "karpenter", message, fix).at("karpenter"));
            }
            all.extend(seen.present().cloned());
        }
        all.sort();
        all.dedup();
        (usual, all)
    }

    fn plan_queue(&mut self) -> TaskId {
        let name = queue::name_for(self.draft.cluster);
        let (id, live) = (Kind::Queue.named(&name), self.seen.queues.ask(&name).present().cloned().unwrap_or_default());
        let desired = DesiredQueue { name, tags: self.draft.tags_for(queue::ENTRY, &TextMap::new()) };
        live.queue.iter().for_each(|it| self.draft.leaves_tags(&id.name, &it.tags, &desired.tags));
        self.draft.plan(id, Stage::Roles, &desired, &live).id.clone()
    }
}
