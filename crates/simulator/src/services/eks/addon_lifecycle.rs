//! What happens to add-ons as time passes: they finish, fail, degrade and recover.

use crate::{
    core::{
        state::{ROLE_ANNOTATION, State},
        world::{Addon, Issue, Pending, SelfManaged, ServiceAccount, issue},
    },
    services::eks::catalogue,
};

pub const SHORT_OF_REPLICAS: &str = "InsufficientNumberOfReplicas";

fn conflict(fields: Vec<String>) -> Option<Issue> {
    let message = "Conflicts found when trying to apply. Will not continue due to resolve conflicts mode. Conflicts:";
    (!fields.is_empty()).then(|| issue("ConfigurationConflict", &format!("{message}\n{}", fields.join("\n"))))
}

impl State {
    /// EKS notices late that a stuck add-on's pods have started.
    pub fn notice_healed_addons(&mut self) {
        let now = self.world.clock;
        let is_stuck = |addon: &&Addon| {
            addon.pending.is_none()
                && ["DEGRADED", "CREATING"].contains(&addon.status.as_str())
                && addon.health_issues.iter().all(|issue| issue.code == SHORT_OF_REPLICAS)
        };
        let healed = self.world.addons.iter().filter(is_stuck).filter(|addon| self.why_unhealthy(addon).is_none());
        let due = now + self.world.behaviour.degraded_lag_seconds.max(0.001);
        for name in healed.map(|addon| addon.name.clone()).collect::<Vec<_>>() {
            self.addon_mut(&name)
                .into_iter()
                .for_each(|addon| addon.pending = Some(Pending { due, had_node: true, ..Pending::default() }));
        }
    }

    pub fn finish_due_addons(&mut self) {
        let now = self.world.clock;
        while let Some(addon) =
            self.world.addons.iter_mut().find(|addon| addon.pending.as_ref().is_some_and(|pending| pending.due <= now))
        {
            let (pending, addon) = (addon.pending.take().unwrap_or_default(), addon.clone());
            match addon.status.as_str() {
                _ if pending.degrades => self.set_addon_status(
                    &addon.name,
                    "DEGRADED",
                    vec![issue("AddonPermissionFailure", "Its pods keep crashing.")],
                ),
                "DELETING" => self.finish_delete(&addon, pending.preserve),
                "UPDATING" => self.finish_update(&addon, &pending),
                "CREATING" if addon.health_issues.is_empty() => self.finish_create(&addon, &pending),
                _ => self.show_health(&addon.name, true, "DEGRADED"),
            }
            let after = self.world.behaviour.addons.get(&addon.name).and_then(|fate| fate.degrades_after_seconds);
            if let Some((addon, after)) =
                self.addon_mut(&addon.name).filter(|addon| addon.status == "ACTIVE").zip(after)
            {
                addon.pending = Some(Pending { due: now + after.max(0.001), degrades: true, ..Pending::default() });
            }
        }
    }

    pub fn set_addon_status(&mut self, name: &str, status: &str, issues: Vec<Issue>) {
        let (now, changes_the_time) = (self.world.clock, self.world.behaviour.recreate_changes_modified_at);
        let Some(addon) = self.addon_mut(name) else { return };
        addon.health_issues = issues;
        if changes_the_time || addon.modified_at == 0.0 || !status.starts_with("CREAT") {
            addon.modified_at = now;
        }
        if std::mem::replace(&mut addon.status, status.into()) != status {
            self.became("Addon", name, status);
        }
    }

    fn show_health(&mut self, name: &str, had_node: bool, otherwise: &str) {
        let reason = self.addon(name).and_then(|addon| self.why_unhealthy(addon));
        match reason
            .or((!had_node).then_some("The add-on is unhealthy because all deployments have all pods unscheduled"))
        {
            None => self.set_addon_status(name, "ACTIVE", Vec::new()),
            Some(reason) => self.set_addon_status(name, otherwise, vec![issue(SHORT_OF_REPLICAS, reason)]),
        }
    }

    /// The fields in which a self-managed copy differs from what EKS would apply.
    pub fn conflict_on_create(&self, addon: &Addon) -> Option<Issue> {
        let entry = catalogue::entry(&addon.name);
        let object =
            format!("{}.apps {}", if entry.is_daemon_set { "DaemonSet" } else { "Deployment" }, entry.workload);
        let mut fields = Vec::new();
        if let Some(copy) = self.world.self_managed.iter().find(|copy| copy.name == addon.name) {
            if copy.outdated || copy.version.as_ref().is_some_and(|version| *version != addon.version) {
                fields.push(format!("ClusterRole.rbac.authorization.k8s.io {} - .rules", entry.workload));
                fields.push(format!("{object} - .metadata.labels.app.kubernetes.io/version"));
                fields.push(format!("{object} - .spec.template.spec.containers[name=\"{}\"].image", entry.workload));
            }
            if copy.managed_by.as_deref() == Some("helm") {
                fields.push(format!("{object} - .metadata.labels.app.kubernetes.io/managed-by"));
            }
            fields.extend(copy.edited_fields.iter().cloned());
        }
        for account in self.world.service_accounts.iter().filter(|it| it.namespace == addon.namespace) {
            let is_its = entry.accounts.iter().any(|(name, _)| *name == account.name);
            let is_eks_own =
                account.managers.get(&format!("annotations/{ROLE_ANNOTATION}")).is_some_and(|manager| manager == "eks");
            let roles = account.annotations.get(ROLE_ANNOTATION).zip(addon.service_account_role_arn.as_ref());
            if is_its && !is_eks_own && roles.is_some_and(|(has, wanted)| has != wanted) {
                fields.push(format!("ServiceAccount {} - .metadata.annotations.{ROLE_ANNOTATION}", account.name));
            }
        }
        conflict(fields)
    }

    fn fated_failure(&mut self, name: &str, is_update: bool) -> Option<Issue> {
        let fate = self.world.behaviour.addons.get_mut(name)?;
        let remaining = if is_update { &mut fate.fail_updates } else { &mut fate.fail_creates };
        *remaining = remaining.checked_sub(1)?;
        Some(fate.issue.clone().unwrap_or(issue("InternalFailure", "An internal error occurred.")))
    }

    fn finish_create(&mut self, addon: &Addon, pending: &Pending) {
        let overwrites = pending.resolve_conflicts == "OVERWRITE";
        let lacks_cert_manager = addon.name == "adot" && !self.is_running("cert-manager");
        let failure = (self.conflict_on_create(addon).filter(|_| !overwrites))
            .or(lacks_cert_manager
                .then(|| issue("K8sResourceNotFound", "cert-manager is not installed on this cluster")))
            .or_else(|| self.fated_failure(&addon.name, false));
        if let Some(failure) = failure {
            return self.set_addon_status(&addon.name, "CREATE_FAILED", vec![failure]);
        }
        self.world.self_managed.retain(|copy| copy.name != addon.name);
        self.apply_accounts(&addon.name, overwrites);
        self.check_hop_limit(addon);
        self.show_health(&addon.name, pending.had_node, &self.world.behaviour.unscheduled_status.clone());
    }

    fn finish_update(&mut self, addon: &Addon, pending: &Pending) {
        let edits = conflict(addon.edited_fields.clone()).filter(|_| pending.resolve_conflicts == "NONE");
        let failure = edits.or_else(|| self.fated_failure(&addon.name, true));
        match &failure {
            // A slow rollout fails the update, yet the new version stays and recovers.
            Some(slow) if slow.code == SHORT_OF_REPLICAS => {
                self.set_addon_status(&addon.name, "DEGRADED", vec![slow.clone()])
            }
            Some(failure) => self.set_addon_status(&addon.name, "UPDATE_FAILED", vec![failure.clone()]),
            None => {
                if pending.resolve_conflicts == "OVERWRITE" {
                    self.addon_mut(&addon.name).into_iter().for_each(|addon| addon.edited_fields.clear());
                }
                self.apply_accounts(&addon.name, pending.resolve_conflicts == "OVERWRITE");
                self.show_health(&addon.name, true, "DEGRADED");
            }
        }
        self.end_update(&pending.update_id, failure);
    }

    fn finish_delete(&mut self, addon: &Addon, preserve: bool) {
        let world = &mut self.world;
        world.addons.retain(|other| other.name != addon.name);
        let is_its = |owner: &Option<String>| owner.as_ref() == Some(&addon.name);
        if preserve {
            world.pod_identity_associations.iter_mut().filter(|it| is_its(&it.owner)).for_each(|it| it.owner = None);
            // A create that failed put nothing in the cluster to preserve.
            let was_running =
                addon.health_issues.is_empty() && !world.self_managed.iter().any(|copy| copy.name == addon.name);
            let (name, edited_fields) = (addon.name.clone(), addon.edited_fields.clone());
            world.self_managed.extend(was_running.then(|| SelfManaged {
                name,
                edited_fields,
                ..SelfManaged::default()
            }));
        } else {
            world.pod_identity_associations.retain(|it| !is_its(&it.owner));
            world.self_managed.retain(|copy| copy.name != addon.name);
            // ENIConfigs go with their definition.
            if addon.name == "vpc-cni" {
                (world.eni_configs, world.eni_config_labels) = Default::default();
            }
            let accounts = catalogue::entry(&addon.name).accounts;
            world
                .service_accounts
                .retain(|it| it.namespace != addon.namespace || !accounts.iter().any(|(name, _)| *name == it.name));
        }
        self.became("Addon", &addon.name, "DELETED");
    }

    pub fn ensure_account(&mut self, namespace: &str, name: &str) -> Option<&mut ServiceAccount> {
        let accounts = &mut self.world.service_accounts;
        let is_it = |it: &ServiceAccount| it.namespace == namespace && it.name == name;
        if !accounts.iter().any(is_it) {
            accounts.push(ServiceAccount {
                namespace: namespace.into(),
                name: name.into(),
                ..ServiceAccount::default()
            });
        }
        accounts.iter_mut().find(|it| is_it(it))
    }

    /// EKS annotates the add-on's accounts with its role. With no role it removes its own annotation, and when
    /// overwriting, anyone's: that is not documented, so the worse case is assumed.
    pub fn apply_accounts(&mut self, name: &str, overwrites: bool) {
        let Some(Addon { namespace, service_account_role_arn, .. }) = self.addon(name).cloned() else { return };
        let field = format!("annotations/{ROLE_ANNOTATION}");
        for (account, _) in catalogue::entry(name).accounts {
            let Some(account) = self.ensure_account(&namespace, account) else { continue };
            if let Some(role) = &service_account_role_arn {
                account.annotations.insert(ROLE_ANNOTATION.into(), role.clone());
                account.managers.insert(field.clone(), "eks".into());
            } else if overwrites || account.managers.get(&field).is_some_and(|manager| manager == "eks") {
                account.annotations.remove(ROLE_ANNOTATION);
                account.managers.remove(&field);
            }
        }
    }
}
