//! Which role each entry of the file comes to.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    decide::{DesiredRole, dropped_policies},
    grants::{Grants, lacking},
    live::{LiveRole, RoleReads},
    remove::RoleUser,
    uses::RoleUse,
};
use crate::{
    base::{
        arn::RoleArn, change::Change, cluster::Cluster, code::Code, kind::TaskId, names, names::ObjectName,
        policy::trust::Trustee, problem::Problem, text::TextMap,
    },
    engine::{draft::Draft, questions::Seen},
};

/// A role that an entry of the file describes.
pub struct RoleRequest {
    /// Names the entry in tags and generated names, such as `irsa/kube-system/aws-node`.
    pub entry: String,
    pub name: Option<String>,
    pub trustees: Vec<Trustee>,
    pub grants: Grants,
    pub tags: TextMap,
    pub path: String,
}

/// The roles that the file names by ARN.
#[derive(Default)]
pub struct NamedRoles<'a> {
    /// Those that it gives to pods or nodes.
    pub assigned: Vec<&'a RoleArn>,
    /// All others, such as the principals of access entries.
    pub mentioned: Vec<RoleArn>,
}

/// The roles that other kinds have asked for, or use.
pub struct Roles<'a> {
    pub(super) cluster: &'a Cluster,
    pub seen: &'a RoleReads,
    /// By name. An ARN tells the path of a role that does not exist yet.
    assigned: BTreeMap<&'a str, &'a RoleArn>,
    /// In lower case, as IAM ignores case.
    pub(super) named: BTreeSet<String>,
    /// Those that fitout manages, by lower-case name, each with the path of the entry that declares it.
    pub(super) ours: BTreeMap<String, (DesiredRole, String)>,
    pub(super) uses: Vec<RoleUse>,
    pub(super) by_namespace: BTreeMap<String, BTreeSet<TaskId>>,
    /// What has a role now, by the role's name.
    pub(super) users: BTreeMap<String, Vec<RoleUser>>,
}

impl<'a> Roles<'a> {
    pub fn new(cluster: &'a Cluster, seen: &'a RoleReads, file: NamedRoles<'a>) -> Self {
        let assigned = file.assigned.into_iter().rev().filter(|arn| cluster.is_home_of(arn));
        let assigned: BTreeMap<&str, &RoleArn> = assigned.map(|arn| (arn.name(), arn)).collect();
        let mentioned = file.mentioned.iter().filter(|arn| cluster.is_home_of(arn)).map(RoleArn::name);
        let named = mentioned.chain(assigned.keys().copied()).map(str::to_lowercase).collect();
        let (ours, uses, by_namespace, users) = Default::default();
        Self { cluster, seen, assigned, named, ours, uses, by_namespace, users }
    }

    pub fn live(&self, arn: &RoleArn) -> Seen<'a, LiveRole> {
        if self.cluster.is_home_of(arn) { self.seen.by_name.ask(arn.name()) } else { Seen::Unknown(None) }
    }

    /// For a check that can do without.
    pub fn if_readable(&self, arn: &RoleArn) -> Seen<'a, LiveRole> {
        if self.cluster.is_home_of(arn) { self.seen.by_name.try_ask(arn.name()) } else { Seen::Unknown(None) }
    }

    /// Whether fitout created the role for an association of the account.
    pub fn was_made_for(&self, role: &RoleArn, account: &ObjectName) -> bool {
        self.live(role).present().is_some_and(|role| {
            self.cluster.owner().created(&role.tags)
                && self.cluster.owner().made_for(&role.tags, &format!("pod-identity/{account}"))
        })
    }

    pub fn planned_grants(&self, arn: &RoleArn) -> Option<&Grants> {
        self.ours.get(&arn.name().to_lowercase()).map(|(role, _)| &role.grants).filter(|_| self.cluster.is_home_of(arn))
    }

    /// The tasks of the roles that trust some service account of the namespace through IRSA.
    pub fn trusting_some_of(&self, namespace: &str) -> impl Iterator<Item = TaskId> {
        self.by_namespace.get(namespace).into_iter().flatten().cloned()
    }

    pub fn loses_policies(&self, arn: &RoleArn) -> bool {
        let planned = self.planned_grants(arn).zip(self.live(arn).present());
        planned.is_some_and(|(planned, live)| !dropped_policies(planned, live).is_empty())
    }

    pub fn any_loses_policies(&self) -> bool {
        self.ours.values().any(|(role, _)| self.loses_policies(&role.arn))
    }

    /// The role that `request` comes to. `current` is the one that the workload runs with.
    pub fn role_for(&mut self, draft: &mut Draft, request: RoleRequest, current: Option<&RoleArn>) -> RoleArn {
        let generated = names::generated(&self.cluster.name, &self.cluster.region, &request.entry);
        let mut name = request.name.clone().unwrap_or(generated);
        // Key policies and trusts elsewhere name the live role, so only a name in the file replaces it.
        if let Some(current) = current.filter(|current| request.name.is_none() && current.name() != name) {
            match self.live(current) {
                Seen::Present(live)
                    if draft.owner.made_for(&live.tags, &request.entry)
                        || (!draft.owner.owns(&live.tags) && draft.takes_charge_of(current.name(), &live.tags)) =>
                {
                    name = current.name().to_owned()
                }
                Seen::Absent => {}
                live => {
                    let subject = request.entry.split_once('/').map_or(&*request.entry, |(_, subject)| subject);
                    let message = format!(
                        "keeps the role {} that it runs with; name another role in the file to change that",
                        current.name()
                    );
                    draft.findings.notice(Code::LiveRoleKept, subject, message);
                    live.present().into_iter().for_each(|live| self.report_differences(draft, &request, live));
                    return current.clone();
                }
            }
        }
        let live = self.seen.by_name.ask(&name);
        draft.must_be_readable(&name, live.error());
        if let Some(foreign) = live.present().filter(|live| !draft.takes_charge_of(&name, &live.tags)) {
            self.report_differences(draft, &request, foreign);
            return foreign.arn.clone();
        }
        let arn = (live.present().map(|live| &live.arn))
            .or_else(|| self.assigned.get(name.as_str()).copied())
            .cloned()
            .unwrap_or_else(|| RoleArn::new(&self.cluster.partition, &self.cluster.account, &name));
        self.declare(draft, arn.clone(), request);
        arn
    }

    fn declare(&mut self, draft: &mut Draft, arn: RoleArn, mut request: RoleRequest) {
        let live = self.live(&arn).present();
        live.into_iter().for_each(|live| request.grants.keep_the_name_in(&live.grants));
        let mut tags = draft.tags_for(&request.entry, &request.tags);
        tags.extend(draft.adoption_tag(arn.name(), live.map(|live| &live.tags)));
        let fresh = DesiredRole {
            arn: arn.clone(),
            trustees: Default::default(),
            grants: request.grants.clone(),
            member_boundary: None,
            sheds_member_boundary: false,
            tags,
        };
        let (role, first_path) = self.ours.entry(arn.name().to_lowercase()).or_insert((fresh, request.path.clone()));
        role.trustees.extend(request.trustees);
        if role.grants != request.grants {
            let message = format!("{first_path} declares the role {} with other policies", arn.name());
            let fix = "Give the two entries different role names, or the same policies.";
            draft.findings.problem(Problem::new(Code::Duplicate, arn.name(), message, fix).at(&request.path));
        }
    }

    fn report_differences(&mut self, draft: &mut Draft, request: &RoleRequest, live: &LiveRole) {
        let untrusted = request.trustees.iter().take(1).filter(|it| !it.is_trusted_by(&live.trust, self.cluster));
        let trust = untrusted.flat_map(|trustee| Change::added("trusts", trustee.describe()));
        draft.leaves_foreign(live.arn.name(), lacking(&request.grants, live).into_iter().chain(trust).collect());
    }
}
