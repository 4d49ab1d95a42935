//! The tasks of the file's capabilities, and of those that have left it.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    decide::{AwaitedCapability, CapabilityRemoval, CapabilityView},
    grants::{LiveCapability, grant_key},
    spec::{Capability, are_offered_in},
    step::{CapabilityStep, DesiredCapability},
};
use crate::{
    base::{
        change::Change,
        code::Code,
        kind::Kind,
        ownership::Record,
        policy::trust::Trustee,
        problem::Problem,
        status::{Status, health_issue},
        text::comma_list,
    },
    engine::{
        decision::Outlook,
        draft::Draft,
        questions::{Questions, reads},
        resource::Step,
        stage::Stage,
    },
    kinds::{
        access_entry::{AccessPolicy, Entries, HOW_TO_ACCEPT_ENTRIES},
        role::{Grants, RoleRequest, RoleUse, Roles},
        workload::Aftermath,
    },
};

reads! {
    pub struct CapabilityReads {
        pub all: Questions<(), BTreeMap<String, LiveCapability>>,
    }
}

/// The file's capabilities, and what else may give their roles access.
#[derive(Clone, Copy)]
pub struct Capabilities<'a, 'e> {
    pub declared: &'a [Capability],
    pub seen: &'a CapabilityReads,
    pub entries: &'e Entries<'a>,
}

impl Capabilities<'_, '_> {
    /// The grants that the file asks for elsewhere than in the capability `name`.
    fn shared(&self, draft: &Draft, name: &str) -> BTreeSet<String> {
        let others = self.declared.iter().filter(|it| it.name != name);
        let others = others.filter_map(|it| Some((it.role_arn.as_ref()?.to_string(), &it.access_policies)));
        let entries = self.entries.declared.iter().map(|it| (it.principal.clone(), &it.access_policies));
        let all = others.chain(entries).filter(|_| !draft.options.destroy);
        all.flat_map(|(principal, policies)| policies.iter().map(move |policy| grant_key(&principal, policy))).collect()
    }
}

pub fn plan(draft: &mut Draft, roles: &mut Roles, inputs: Capabilities) {
    let seen = inputs.seen;
    for entry in inputs.declared {
        let (id, all) = (Kind::Capability.named(&entry.name), seen.all.ask(()));
        draft.must_be_readable(&entry.name, all.error());
        let live = all.present().and_then(|all| all.get(&entry.name)).filter(|live| live.status != Status::Deleting);
        check_room(draft, entry, all.present().into_iter().flatten());
        let is_in_charge = live.is_none_or(|live| draft.takes_charge_of(&entry.name, &live.tags));
        let mut awaited = AwaitedCapability(is_in_charge.then(|| desire(draft, roles, inputs, entry, live)));
        if let Some(live) = live {
            compare(draft, entry, awaited.0.as_ref(), live);
        }
        let forecast = |live| draft.forecast(&id, &awaited, &CapabilityView { live, update: None }, Outlook::CLEAR);
        // What is under way is waited out, so the plan shows what will be left to do after it.
        let settled = live.filter(|live| matches!(live.status, Status::Creating | Status::Updating)).map(|live| {
            let access_policies = Some(live.access_policies.clone().unwrap_or_default());
            LiveCapability { status: Status::Active, access_policies, ..live.clone() }
        });
        let later = settled.map(|live| forecast(Some(live))).filter(|it| !it.steps().is_empty());
        let decision = later.unwrap_or_else(|| forecast(live.cloned()));
        if let (Some(CapabilityStep::Tag { retag, .. }), Some(desired)) = (decision.steps().first(), &mut awaited.0) {
            retag.claim_policies(&mut desired.tags);
        }
        draft.add(id, Stage::Roles, &awaited, decision).health_issue =
            health_issue(live.map(|live| (live.status, &live.issues[..])));
    }
}

fn desire(
    draft: &mut Draft,
    roles: &mut Roles,
    inputs: Capabilities,
    entry: &Capability,
    live: Option<&LiveCapability>,
) -> DesiredCapability {
    let current = live.map(|live| &live.role);
    let role = entry.role_arn.clone().unwrap_or_else(|| {
        let request = RoleRequest {
            entry: format!("capability/{}", entry.name),
            name: None,
            trustees: vec![Trustee::Capabilities],
            grants: Grants::of(&entry.permissions, draft.cluster),
            tags: entry.tags.clone(),
            path: entry.path.clone(),
        };
        roles.role_for(draft, request, current)
    });
    roles.use_role(RoleUse {
        arn: role.clone(),
        trustee: Some(Trustee::Capabilities),
        user: Kind::Capability.named(&entry.name),
        is_new: current != Some(&role),
        path: format!("{}.roleArn", entry.path),
    });
    let mut tags = draft.tags_for(&entry.name, &entry.tags);
    tags.extend(draft.adoption_tag(&entry.name, live.map(|live| &live.tags)));
    let in_partition = |it: &AccessPolicy| it.in_partition(&draft.cluster.partition);
    let mut access_policies: Vec<AccessPolicy> = entry.access_policies.iter().map(in_partition).collect();
    // What a role brings with it is someone else's, and must not go on fitout's record.
    let is_new_to_it = current != Some(&role) || live.is_some_and(|live| live.status == Status::CreateFailed);
    if is_new_to_it && !access_policies.is_empty() && draft.cluster.accepts_access_entries {
        let seen = inputs.entries.seen.by_principal.ask(role.to_string());
        draft.must_be_readable(&entry.name, seen.error());
        let is_ours =
            |it: &&AccessPolicy| live.is_some_and(|live| Record::Policies.contains(&live.tags, &grant_key(&role, it)));
        for theirs in seen.present().iter().flat_map(|it| &it.policies).filter(|it| !is_ours(it)) {
            let stated = access_policies.extract_if(.., |it| it.arn == theirs.arn);
            stated.filter(|it| it != theirs).for_each(|policy| report_other_scope(draft, entry, &policy));
        }
    }
    DesiredCapability {
        name: entry.name.clone(),
        kind: entry.kind.clone(),
        role,
        access_policies,
        shared: inputs.shared(draft, &entry.name),
        argo_cd: entry.argo_cd.clone(),
        tags,
    }
}

/// What EKS would refuse of a new one.
fn check_room<'l>(
    draft: &mut Draft,
    entry: &Capability,
    mut all: impl Iterator<Item = (&'l String, &'l LiveCapability)>,
) {
    let refusal = |code, message: String, fix: String| Problem::new(code, &entry.name, message, fix).at(&entry.path);
    if !draft.cluster.accepts_access_entries {
        draft.findings.problem(refusal(
            Code::AccessEntryUnusable,
            "a capability reaches the cluster through an access entry, and this cluster accepts none".into(),
            HOW_TO_ACCEPT_ENTRIES.into(),
        ));
    }
    let is_a_rival = |(name, live): &(&String, &LiveCapability)| {
        **name != entry.name && live.kind == entry.kind && live.status != Status::Deleting
    };
    if let Some((other, _)) = all.find(is_a_rival) {
        draft.findings.problem(refusal(
            Code::CapabilityChanged,
            format!("the cluster has the {} capability {other}, and EKS allows one of each type", entry.kind),
            format!("Write `name: {other}`. To rename it, remove {other} in one run and add this in the next."),
        ));
    }
}

fn compare(draft: &mut Draft, entry: &Capability, desired: Option<&DesiredCapability>, live: &LiveCapability) {
    let differs = |stated: &Option<String>, has: &Option<String>| stated.is_some() && has.is_some() && stated != has;
    let settings = entry.argo_cd.as_ref().zip(live.argo_cd.as_ref());
    let fixed = [
        (entry.kind != live.kind).then_some("type"),
        settings.filter(|(stated, has)| differs(&stated.namespace, &has.namespace)).map(|_| "namespace"),
        settings.filter(|(stated, has)| stated.idc_instance != has.idc_instance).map(|_| "idcInstanceArn"),
        settings.filter(|(stated, has)| differs(&stated.idc_region, &has.idc_region)).map(|_| "idcRegion"),
    ];
    let fixed = comma_list(fixed.into_iter().flatten());
    let is_created_again = live.status == Status::CreateFailed && draft.owner.created(&live.tags);
    let Some(desired) = desired else {
        let why = format!("not changed, since fitout did not create it; --adopt {} takes it over", entry.name);
        return draft.leaves(Code::ForeignDiffers, &entry.name, foreign_differences(entry, live), why);
    };
    if !fixed.is_empty() && !is_created_again {
        let message = format!("the file differs in its {fixed}, which EKS cannot change on a capability");
        let fix = "Undo the edit. Or remove the entry and run with --prune, then add it again; what it deployed stays.";
        draft.findings.problem(Problem::new(Code::CapabilityChanged, &entry.name, message, fix).at(&entry.path));
    }
    live.policies_of_others(desired).into_iter().for_each(|policy| report_other_scope(draft, entry, policy));
}

fn foreign_differences(entry: &Capability, live: &LiveCapability) -> Vec<Change> {
    let mut changes = Change::between("type", &live.kind, &entry.kind);
    changes.extend(entry.role_arn.iter().flat_map(|role| Change::between("roleArn", &live.role, role)));
    for policy in &entry.access_policies {
        let has = live.access_policies.iter().flatten().find(|it| it.name() == policy.name());
        let field = format!("accessPolicies.{}", policy.name());
        changes.extend(Change::between(&field, has.map(|it| &it.access_scope), &policy.access_scope));
    }
    if let Some((stated, has)) = entry.argo_cd.as_ref().zip(live.argo_cd.as_ref()) {
        changes.extend(Change::between("idcInstanceArn", &has.idc_instance, &stated.idc_instance));
        changes.extend(stated.namespace.iter().flat_map(|it| Change::between("namespace", &has.namespace, it)));
        let endpoints = has.endpoints.clone().unwrap_or_default();
        changes.extend(stated.endpoints.iter().flat_map(|it| Change::between("vpceIds", &endpoints, it)));
        changes.extend(
            stated.mappings.difference(&has.mappings).flat_map(|it| Change::added("rbacRoleMappings", it.key())),
        );
    }
    changes
}

fn report_other_scope(draft: &mut Draft, entry: &Capability, policy: &AccessPolicy) {
    let message = format!("its role has {} in another scope, which fitout did not set and leaves", policy.name());
    let changes = Change::between(&format!("accessPolicies.{}", policy.name()), "another scope", &policy.access_scope);
    draft.leaves(Code::ForeignDiffers, &entry.name, changes, message);
}

/// Follows the cluster's own removal: EKS deletes no cluster that still has a capability.
pub fn sweep<'a>(draft: &mut Draft<'a>, roles: &mut Roles, inputs: Capabilities<'a, '_>, aftermath: &Aftermath) {
    if !are_offered_in(&draft.cluster.partition) {
        return;
    }
    for (name, live) in draft.listed("capabilities", inputs.seen.all.try_ask(())).into_iter().flatten() {
        let id = Kind::Capability.named(name);
        // One that stays in the file uses the role that the file gives it, and the sweep of roles spares that.
        let is_released = match draft.graph.get(&id) {
            Some(_) => draft.owner.owns(&live.tags),
            None => {
                let removal = CapabilityRemoval { name: name.clone(), shared: inputs.shared(draft, name) };
                let adopted = draft.adoption_of(&live.tags);
                let goes = draft.owner.owns(&live.tags)
                    && draft.dispose(&id, Stage::RemoveAddonsAfterNodes, &removal, adopted);
                if let Some(task) = draft.graph.get_mut(&id) {
                    task.diff.extend(removal.taking(live).iter().flat_map(|step| step.effects().changes));
                }
                goes
            }
        };
        roles.note_user(Some(&live.role), &id, is_released);
        if aftermath.deletes_cluster && !is_released {
            let message = "EKS deletes no cluster that has a capability, and fitout did not create this one";
            let fix = "Delete it with `aws eks delete-capability`, or leave out --delete-cluster.";
            draft.findings.problem(Problem::new(Code::DeletionProtected, name, message, fix));
        }
    }
    draft.after_removing(&Kind::Cluster.named(&draft.cluster.name), &[Kind::Capability]);
}
