//! Which role each workload gets, and the tasks for the roles that are fitout's.

use std::collections::BTreeMap;

use super::{Planner, grants::lacking};
use crate::{
    TextMap,
    arn::{RoleArn, is_account_id},
    code::Code,
    comma_list,
    decide::{self, Nodes},
    desired::{Desired, DesiredRole, Grants},
    live::LiveRole,
    names,
    observed::Seen,
    plan::{Action, Kind, Need, Stage, Task, TaskId},
    policy::trust::Trustee,
    problem::Problem,
    spec::ServiceAccount,
};

/// A role that an entry of the file describes.
pub(super) struct RoleWish {
    /// Names the entry in tags and generated names, such as `irsa/kube-system/aws-node`.
    pub entry: String,
    pub name: Option<String>,
    pub trustees: Vec<Trustee>,
    pub grants: Grants,
    pub tags: TextMap,
    pub path: String,
}

/// A task that passes a role to EKS or Kubernetes.
pub(super) struct RoleUse {
    pub arn: RoleArn,
    /// `None` for IRSA by an add-on whose service account is not known.
    pub trustee: Option<Trustee>,
    pub user: TaskId,
    /// False if the workload already runs with this role, in which case it is not this run's to check.
    pub is_new: bool,
    pub path: String,
}

#[derive(Default)]
pub(super) struct Roles {
    /// By lower-case name, as IAM ignores case. With the path of the declaring entry.
    ours: BTreeMap<String, (DesiredRole, String)>,
    uses: Vec<RoleUse>,
}

impl<'a> Planner<'a> {
    pub(super) fn live_role(&self, arn: &RoleArn) -> Seen<'a, LiveRole> {
        if self.cluster.is_home_of(arn) { self.seen.roles.ask(arn.name()) } else { Seen::Unknown(None) }
    }

    pub(super) fn planned_grants(&self, arn: &RoleArn) -> Option<&Grants> {
        self.roles
            .ours
            .get(&arn.name().to_lowercase())
            .map(|(role, _)| &role.grants)
            .filter(|_| self.cluster.is_home_of(arn))
    }

    pub(super) fn loses_policies(&self, arn: &RoleArn) -> bool {
        let planned = self.planned_grants(arn).zip(self.live_role(arn).present());
        planned.is_some_and(|(planned, live)| !decide::dropped_policies(planned, live).is_empty())
    }

    pub(super) fn roles_losing_policies(&self) -> impl Iterator<Item = &RoleArn> {
        self.roles.ours.values().map(|(role, _)| &role.arn).filter(|arn| self.loses_policies(arn))
    }

    /// Whether the file declares the role, or names it.
    pub(super) fn is_in_file(&self, role: &str) -> bool {
        self.tasks.contains_key(&Kind::Role.named(role))
            || (!self.options.destroy && self.arns_in_file().any(|arn| arn.name() == role))
    }

    pub(super) fn use_role(&mut self, role_use: RoleUse) {
        self.roles.uses.push(role_use);
    }

    /// The role that `wish` comes to. `current` is the one that the workload runs with.
    pub(super) fn role_for(&mut self, wish: RoleWish, current: Option<&RoleArn>) -> RoleArn {
        let generated = names::generated(&self.cluster.name, &self.cluster.region, &wish.entry);
        let mut name = wish.name.clone().unwrap_or(generated);
        // Key policies and trusts elsewhere name the live role, so only a name in the file replaces it.
        if let Some(current) = current.filter(|current| wish.name.is_none() && current.name() != name) {
            match self.live_role(current) {
                Seen::Present(live)
                    if self.owner.made_for(&live.tags, &wish.entry)
                        || (!self.owner.owns(&live.tags) && self.takes_charge_of(current.name(), &live.tags)) =>
                {
                    name = current.name().to_owned()
                }
                Seen::Absent => {}
                live => {
                    let subject = wish.entry.split_once('/').map_or(&*wish.entry, |(_, subject)| subject);
                    let message = format!(
                        "keeps the role {} that it runs with; name another role in the file to change that",
                        current.name()
                    );
                    self.findings.notice(Code::LiveRoleKept, subject, message);
                    live.present().into_iter().for_each(|live| self.report_differences(&wish, live));
                    return current.clone();
                }
            }
        }
        let live = self.seen.roles.ask(&name);
        self.must_be_readable(&name, live.error());
        if let Some(foreign) = live.present().filter(|live| !self.takes_charge_of(&name, &live.tags)) {
            self.report_differences(&wish, foreign);
            return foreign.arn.clone();
        }
        let arn = (live.present().map(|live| &live.arn))
            .or_else(|| self.arns_in_file().find(|arn| arn.name() == name && self.cluster.is_home_of(arn)))
            .cloned()
            .unwrap_or_else(|| RoleArn::new(&self.cluster.partition, &self.cluster.account, &name));
        self.declare(arn.clone(), wish);
        arn
    }

    fn declare(&mut self, arn: RoleArn, wish: RoleWish) {
        let mut tags = self.tags_for(&wish.entry, &wish.tags);
        tags.extend(self.adoption_tag(self.live_role(&arn).present().map(|live| &live.tags)));
        let fresh = DesiredRole { arn: arn.clone(), trustees: Default::default(), grants: wish.grants.clone(), tags };
        let (role, first_path) = self.roles.ours.entry(arn.name().to_lowercase()).or_insert((fresh, wish.path.clone()));
        role.trustees.extend(wish.trustees);
        if role.grants != wish.grants {
            let message = format!("{first_path} declares the role {} with other policies", arn.name());
            let fix = "Give the two entries different role names, or the same policies.";
            self.findings.problem(Problem::new(Code::Duplicate, arn.name(), message, fix).at(&wish.path));
        }
    }

    fn report_differences(&mut self, wish: &RoleWish, live: &LiveRole) {
        let untrusted =
            wish.trustees.iter().take(1).filter(|trustee| !trustee.is_trusted_by(&live.trust, self.cluster));
        let mut missing = lacking(&wish.grants, live);
        missing.extend(untrusted.map(|trustee| format!("trust in {}", trustee.describe())));
        if !missing.is_empty() {
            let message = format!(
                "not changed, since fitout did not create it for this entry; --adopt {} takes it over. It lacks {}",
                live.arn.name(),
                comma_list(missing)
            );
            self.findings.notice(Code::ForeignDiffers, live.arn.name(), message);
        }
    }

    fn arns_of_addons(&self) -> impl Iterator<Item = &'a RoleArn> + use<'a> {
        self.spec.addons.iter().flat_map(|addon| {
            let associations = addon.pod_identity_associations.iter().flatten();
            addon.service_account_role_arn.iter().chain(associations.filter_map(|entry| entry.role_arn.as_ref()))
        })
    }

    fn arns_in_file(&self) -> impl Iterator<Item = &'a RoleArn> + use<'a> {
        let spec = self.spec;
        self.arns_of_addons()
            .chain(spec.iam.service_accounts.iter().filter_map(|entry| entry.attach_role_arn.as_ref()))
            .chain(spec.iam.pod_identity_associations.iter().filter_map(|entry| entry.role_arn.as_ref()))
            .chain(spec.managed_node_groups.iter().filter_map(|group| group.iam.instance_role_arn.as_ref()))
    }

    /// The entry's `roleName` or, if an add-on names a role after the entry and there is no other such role, that.
    pub(super) fn role_name_of(&self, entry: &ServiceAccount, entry_key: &str) -> Option<String> {
        entry.role_name.clone().or_else(|| {
            let name = &entry.metadata.name;
            let arn = self.arns_of_addons().find(|arn| arn.name() == name)?;
            let iam = &self.spec.iam;
            let mut declared = (iam.service_accounts.iter().map(|other| &other.role_name))
                .chain(iam.pod_identity_associations.iter().map(|other| &other.role_name));
            let is_free = match self.live_role(arn) {
                Seen::Present(live) => self.owner.made_for(&live.tags, entry_key),
                seen => seen.is_absent(),
            };
            (is_free && !declared.any(|other| other.as_ref() == Some(name))).then(|| name.clone())
        })
    }

    pub(super) fn plan_roles(&mut self) {
        let uses = std::mem::take(&mut self.roles.uses);
        for role_use in &uses {
            self.link_or_check(role_use);
        }
        let ours = std::mem::take(&mut self.roles.ours);
        let is_irsa = |trustee: &Trustee| matches!(trustee, Trustee::Irsa(_));
        let needs_provider = ours.values().any(|(role, _)| role.trustees.iter().any(is_irsa))
            || uses.iter().any(|role_use| {
                role_use.is_new
                    && role_use.trustee.as_ref().is_none_or(is_irsa)
                    && self.cluster.is_home_of(&role_use.arn)
            });
        let provider = Kind::OidcProvider.named(&self.cluster.name);
        if needs_provider || self.spec.iam.with_oidc {
            self.plan_provider(provider.clone());
        }
        let mut ids = BTreeMap::new();
        for (key, (role, path)) in ours {
            let id = Kind::Role.named(role.arn.name());
            let trusts_provider = role.trustees.iter().any(is_irsa);
            self.plan_role(id.clone(), role, &path);
            if trusts_provider {
                self.require(&id, Need::ready(provider.clone()));
            }
            ids.insert(key, id);
        }
        for RoleUse { arn, trustee, user, .. } in uses {
            if let Some(role) = ids.get(&arn.name().to_lowercase()).filter(|_| self.cluster.is_home_of(&arn)) {
                self.require(&user, Need::installed(role.clone()));
            }
            if trustee.as_ref().is_none_or(is_irsa) {
                self.require(&user, Need::ready(provider.clone()));
            }
        }
    }

    fn link_or_check(&mut self, RoleUse { arn, trustee, user, is_new, path }: &RoleUse) {
        let mut refuse = |code: Code, message: String, fix: String| {
            self.findings.problem(Problem::new(code, &user.name, message, fix).at(path))
        };
        if !self.cluster.is_home_of(arn) {
            // Only a service account's annotation can name a role of another account.
            if *is_new
                && (user.kind != Kind::ServiceAccount
                    || *arn.partition() != self.cluster.partition
                    || !is_account_id(arn.account()))
            {
                let home = format!("arn:{}:iam::{}", self.cluster.partition, self.cluster.account);
                refuse(
                    Code::RoleElsewhere,
                    format!("{arn} is not in the cluster's account"),
                    format!("Use a role under {home}."),
                );
            }
            return;
        }
        if let Some((role, _)) = self.roles.ours.get_mut(&arn.name().to_lowercase()) {
            let Some(trustee) = trustee else { return };
            let is_covered = role.trustees.iter().any(|trusted| {
                trustee.is_trusted_by(&crate::policy::document(vec![trusted.statement(self.cluster)]), self.cluster)
            });
            if !is_covered {
                role.trustees.insert(trustee.clone());
                let message = format!(
                    "linked to the role {} that the file declares, which therefore trusts {}",
                    arn.name(),
                    trustee.describe()
                );
                self.findings.notice(Code::RoleLinked, &user.name, message);
            }
            return;
        }
        if !is_new {
            return;
        }
        match self.seen.roles.ask(arn.name()) {
            Seen::Unknown(error) => self.not_checked(&user.name, &format!("the role {}", arn.name()), error),
            Seen::Absent => refuse(
                Code::RoleNotFound,
                format!("the role {arn} does not exist, and the file does not declare it"),
                format!("Correct the ARN, or declare the role with `roleName: {}` and its policies.", arn.name()),
            ),
            Seen::Present(live) if live.arn.path() != arn.path() => {
                refuse(
                    Code::RoleNotFound,
                    format!("the role {arn} does not exist at that path"),
                    format!("Write {}.", live.arn),
                );
            }
            Seen::Present(live) => {
                if let Some(trustee) =
                    trustee.as_ref().filter(|trustee| !trustee.is_trusted_by(&live.trust, self.cluster))
                {
                    refuse(
                        Code::RoleTrustMismatch,
                        format!("the role {} does not trust {}", arn.name(), trustee.describe()),
                        format!("Add this statement to its trust policy: {}", trustee.statement(self.cluster)),
                    );
                }
            }
        }
    }

    fn plan_provider(&mut self, id: TaskId) {
        if self.cluster.issuer.is_none() {
            let fix = "Remove `iam.withOIDC` and use Pod Identity instead.";
            self.findings.problem(Problem::new(
                Code::NoOidcIssuer,
                &id.name,
                "the cluster has no OIDC issuer, which IRSA needs",
                fix,
            ));
            return;
        }
        let live = self.seen.oidc_providers.ask(self.cluster.oidc_provider_arn());
        self.must_be_readable(&id.name, live.error());
        let tags = self.tags_for("oidc-provider", &TextMap::new());
        let task = self.add_task(
            id,
            Stage::Roles,
            Desired::OidcProvider { tags: tags.clone() },
            Nodes::Available,
            |situation| decide::oidc_provider(&tags, live.present(), situation),
        );
        if task.action == Action::Create && !self.spec.iam.with_oidc {
            let message =
                "creating the cluster's OIDC provider although `iam.withOIDC` is off, since IRSA roles need it";
            self.findings.notice(Code::OidcProviderAdded, &self.cluster.name, message);
        }
    }

    fn plan_role(&mut self, id: TaskId, mut role: DesiredRole, path: &str) {
        let live = self.seen.roles.ask(&id.name).present();
        self.apply_required_boundary(&mut role.grants, &id.name, path);
        self.verify_policies(&mut role.grants, live, &id.name, path);
        self.check_iam_limits(&role, live, path);
        // Pods may be using a node role's policies until they have moved to roles of their own.
        let is_on_the_move = |task: &&Task| {
            matches!(task.id.kind, Kind::Addon | Kind::PodIdentityAssociation | Kind::ServiceAccount)
                && !task.initial.is_settled()
        };
        let waits = role.trustees.contains(&Trustee::Nodes)
            && live.is_some_and(|live| !decide::dropped_policies(&role.grants, live).is_empty());
        let lets_go_after =
            self.tasks.values().filter(|task| waits && is_on_the_move(task)).map(|task| task.id.clone()).collect();
        let task = self.add_task(id, Stage::Roles, Desired::Role(role.clone()), Nodes::Available, |situation| {
            decide::role(&role, live, situation)
        });
        task.lets_go_after = lets_go_after;
    }
}
