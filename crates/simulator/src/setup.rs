//! Fills in what a hand-written world leaves out, and the reverse for saving one.

use serde_json::{Value, json};

use crate::{
    core::{
        state::{CALLER, DEFAULT_NODE_ROLE, State, hash},
        wire::{list, texts},
        world::{Launch, Pending, Role, Selector, Update, World, issue},
    },
    services::eks::{addon_lifecycle::SHORT_OF_REPLICAS, catalogue},
};

impl State {
    /// `region` tells the partition. A served world may not know its own until the first call.
    pub fn set_up(&mut self, region: &str) {
        if std::mem::replace(&mut self.is_set_up, true) {
            return;
        }
        let (partition, suffix) = match region {
            _ if region.starts_with("cn-") => ("aws-cn", "amazonaws.com.cn"),
            _ if region.starts_with("us-gov-") => ("aws-us-gov", "amazonaws.com"),
            _ => ("aws", "amazonaws.com"),
        };
        self.partition = partition;
        let id = hash(format!("{}/{}", self.world.account, self.cluster_name()));
        let cluster = &mut self.world.cluster;
        cluster
            .issuer
            .get_or_insert(format!("https://oidc.eks.{region}.{suffix}/id/{id:016X}{:016X}", id.rotate_left(17)));
        cluster.version.get_or_insert("1.33".into());
        if ["CREATING", "UPDATING"].contains(&cluster.status.as_str()) || cluster.update.is_some() {
            cluster.active_after_seconds.get_or_insert(540.0);
        }
        if cluster.status == "CREATING" {
            cluster.created_at.get_or_insert(self.world.clock);
        }
        if let Some(update) = &cluster.update {
            let version = Some(update.version.clone()).filter(|_| update.settings.is_none());
            let record = Update {
                id: update.id.clone(),
                status: "InProgress".into(),
                r#type: version.as_ref().map(|_| "VersionUpdate".into()),
                version,
                created_at: self.world.clock,
                ..Update::default()
            };
            // A saved world has it already.
            let is_new = self.world.updates.iter().all(|it| it.id != record.id);
            self.world.updates.extend(is_new.then_some(record));
        }
        self.world.open_log_group(self.world.cluster.created_at);
        self.set_up_roles();
        self.set_up_addons();
        self.set_up_releases();
        for profile in &mut self.world.fargate_profiles {
            profile
                .selectors
                .extend(profile.namespaces.drain(..).map(|namespace| Selector { namespace, ..Selector::default() }));
        }
        let (now, version) = (self.world.clock, self.version().to_owned());
        for group in &mut self.world.node_groups {
            if group.version.is_empty() {
                group.version.clone_from(&version);
            }
            if group.release_version.is_empty() {
                group.release_version = group.newest_release(&self.world.newest_image);
            }
            if group.status == "ACTIVE" {
                (group.launch, group.update) = (None, None);
            }
            if group.status == "CREATE_FAILED" && group.health_issues.is_empty() {
                group.health_issues.push(issue("NodeCreationFailure", "Unhealthy nodes in the kubernetes cluster"));
            }
            for taint in &mut group.taints {
                let spellings = ["NO_SCHEDULE", "NO_EXECUTE", "PREFER_NO_SCHEDULE"];
                let is_meant = |name: &&str| name.replace('_', "").eq_ignore_ascii_case(&taint.effect.replace('_', ""));
                taint.effect = spellings.into_iter().find(is_meant).unwrap_or("NO_SCHEDULE").into();
            }
            if ["CREATING", "UPDATING", "DELETING"].contains(&group.status.as_str()) && group.update.is_none() {
                let issue = self.world.behaviour.node_groups.get(&group.name).and_then(|fate| fate.issue.clone());
                group.launch.get_or_insert(Launch {
                    booted_at: now + 120.0,
                    issue_at: None,
                    issue,
                    gives_up_at: now + 1500.0,
                });
            }
        }
        self.react();
        self.look_for_harm();
    }

    fn set_up_roles(&mut self) {
        let policies = ["AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy"];
        let policies = policies.map(|name| format!("arn:{}:iam::aws:policy/{name}", self.partition)).to_vec();
        let trust_policy = Some(self.trust_policy(&["ec2".to_owned()]));
        self.built_in_roles.extend([
            Role {
                name: "AWSControlTowerExecution".into(),
                trust_policy: Some(self.trust_policy(&[])),
                ..Role::default()
            },
            Role { name: DEFAULT_NODE_ROLE.into(), policies, trust_policy, ..Role::default() },
            Role {
                name: CALLER.into(),
                path: "/operators/".into(),
                trust_policy: Some(self.trust_policy(&[])),
                ..Role::default()
            },
        ]);
        let mut roles = std::mem::take(&mut self.world.roles);
        self.built_in_roles
            .retain(|it| it.name != DEFAULT_NODE_ROLE || roles.iter().all(|listed| listed.name != it.name));
        for role in &mut roles {
            let is_current = |policy: &&Value| role.trusts.is_empty() || self.trusts_of(policy) == role.trusts;
            role.trust_policy =
                role.trust_policy.as_ref().filter(is_current).cloned().or(Some(self.trust_policy(&role.trusts)));
        }
        self.world.roles = roles;
    }

    fn set_up_addons(&mut self) {
        for mut addon in std::mem::take(&mut self.world.addons) {
            if addon.version.is_empty() {
                addon.version = self
                    .offer(&addon.name, self.version())
                    .and_then(|offer| offer.default)
                    .unwrap_or("v1.0.0-eksbuild.1".into());
            }
            if addon.namespace.is_empty() {
                addon.namespace = catalogue::entry(&addon.name).namespace.into();
            }
            for mut association in addon.pod_identity_associations.drain(..) {
                (association.namespace, association.owner) = (addon.namespace.clone(), Some(addon.name.clone()));
                self.world.pod_identity_associations.push(association);
            }
            match addon.status.as_str() {
                "CREATING" | "UPDATING" | "DELETING" if addon.health_issues.is_empty() => {
                    addon.pending.get_or_insert(Pending {
                        due: self.world.clock + 30.0,
                        had_node: true,
                        ..Pending::default()
                    });
                }
                "DEGRADED" if addon.health_issues.is_empty() => {
                    addon.health_issues.push(issue(SHORT_OF_REPLICAS, "The add-on is unhealthy."))
                }
                "CREATE_FAILED" if addon.health_issues.is_empty() => {
                    addon.health_issues.push(
                        self.conflict_on_create(&addon)
                            .unwrap_or(issue("InternalFailure", "The add-on could not be created.")),
                    );
                }
                "ACTIVE" => (addon.pending, addon.health_issues) = (None, Vec::new()),
                _ => {}
            }
            let name = addon.name.clone();
            let is_running = addon.status != "CREATE_FAILED" && addon.status != "CREATING";
            self.world.addons.push(addon);
            if is_running {
                self.apply_accounts(&name, false);
            }
        }
        for name in self.world.self_managed.iter().map(|copy| copy.name.clone()).collect::<Vec<_>>() {
            let entry = catalogue::entry(&name);
            for (account, _) in entry.accounts {
                self.ensure_account(entry.namespace, account);
            }
        }
        for association in self.world.pod_identity_associations.iter_mut().filter(|it| it.id.is_empty()) {
            association.id =
                format!("a-{:017x}", hash(format!("{}/{}", association.namespace, association.service_account)));
        }
    }

    fn trust_policy(&self, trusts: &[String]) -> Value {
        let statement = |trust: &String| match trust.strip_prefix("irsa:") {
            Some(account) => json!({
                "Effect": "Allow", "Principal": {"Federated": self.provider_arn()}, "Action": "sts:AssumeRoleWithWebIdentity",
                "Condition": {if account.contains('*') { "StringLike" } else { "StringEquals" }: {
                    format!("{}:aud", self.issuer()): "sts.amazonaws.com",
                    format!("{}:sub", self.issuer()): format!("system:serviceaccount:{}", account.replace('/', ":")),
                }},
            }),
            None if trust == "ec2" => {
                json!({"Effect": "Allow", "Principal": {"Service": self.ec2_principal()}, "Action": "sts:AssumeRole"})
            }
            None => {
                json!({"Effect": "Allow", "Principal": {"Service": "pods.eks.amazonaws.com"}, "Action": ["sts:AssumeRole", "sts:TagSession"]})
            }
        };
        json!({"Version": "2012-10-17", "Statement": trusts.iter().map(statement).collect::<Vec<_>>()})
    }

    fn trusts_of(&self, policy: &Value) -> Vec<String> {
        let mut trusts = Vec::new();
        for statement in list(&policy["Statement"]) {
            let services = texts(&statement["Principal"]["Service"]);
            trusts.extend(services.contains(&self.ec2_principal()).then(|| "ec2".to_owned()));
            trusts.extend(services.contains(&"pods.eks.amazonaws.com").then(|| "pod-identity".to_owned()));
            for operator in ["StringEquals", "StringLike"] {
                let subjects = texts(&statement["Condition"][operator][format!("{}:sub", self.issuer())]);
                let accounts = subjects
                    .into_iter()
                    .filter_map(|subject| subject.strip_prefix("system:serviceaccount:")?.split_once(':'));
                trusts.extend(accounts.map(|(namespace, name)| format!("irsa:{namespace}/{name}")));
            }
        }
        trusts
    }

    pub fn snapshot(&self) -> World {
        let mut world = self.world.clone();
        if self.is_set_up {
            for role in &mut world.roles {
                role.trusts = role.trust_policy.as_ref().map(|policy| self.trusts_of(policy)).unwrap_or_default();
            }
        }
        let elapsed = world.clock - self.began;
        world.cluster.active_after_seconds = world.cluster.active_after_seconds.map(|after| (after - elapsed).max(0.0));
        world
    }
}
