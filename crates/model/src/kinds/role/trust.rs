//! The service accounts that a role goes on trusting although the file no longer names them.

use serde_json::Value;

use super::{decide::DesiredRole, live::LiveRole};
use crate::{
    base::{
        change::Change,
        cluster::Cluster,
        code::Code,
        names::ObjectName,
        ownership::{Adopted, Record},
        policy::{
            self,
            trust::{self, Trustee},
        },
    },
    engine::draft::Draft,
    kinds::workload::Workloads,
};

/// A subject that a role trusts now, and the file no longer gives it.
pub struct DroppedTrust<'t> {
    pub trustee: &'t Trustee,
    pub role: &'t LiveRole,
    /// The trust policy without it.
    pub wanted: &'t Value,
}

fn irsa_subjects<'t>(trustees: impl IntoIterator<Item = &'t Trustee>) -> Vec<String> {
    trustees
        .into_iter()
        .filter_map(|it| if let Trustee::Irsa(account) = it { Some(account.to_string()) } else { None })
        .collect()
}

/// Those that someone else added to a statement of fitout's. A role has a record only once it has had several.
pub fn subjects_of_others(draft: &Draft, workloads: &Workloads, live: &LiveRole) -> Vec<Trustee> {
    let trusted = trust::accounts_in(&live.trust, draft.cluster);
    let is_ours = |account: &ObjectName| match Record::Subjects.among(&live.tags).is_empty() {
        false => Record::Subjects.contains(&live.tags, &account.to_string()),
        true => {
            irsa_subjects(&trusted).len() == 1
                || account.name.contains(['*', '?'])
                || draft.owner.made_for(&live.tags, &format!("irsa/{account}"))
                || workloads.addons.known_accounts.contains(account)
                || workloads.irsa_accounts.contains_key(account)
        }
    };
    trusted.iter().filter(|it| matches!(it, Trustee::Irsa(account) if !is_ours(account))).cloned().collect()
}

/// Whether someone else has let something assume the role. One that was handed over has statements of its maker's.
pub fn admits_others(live: &LiveRole, cluster: &Cluster) -> bool {
    let was_handed_over =
        |statement: &Value| Adopted::Owned.is_on(&live.tags) && trust::is_confined(statement, cluster);
    trust::statements_of_others(&live.trust, cluster).any(|it| it["Effect"] != "Deny" && !was_handed_over(it))
}

pub fn keep_trust(
    draft: &mut Draft,
    workloads: &Workloads,
    role: &mut DesiredRole,
    live: Option<&LiveRole>,
    why_trusted: impl Fn(&Draft, &DroppedTrust) -> Option<String>,
) {
    let theirs = live.map(|live| subjects_of_others(draft, workloads, live)).unwrap_or_default();
    if let Some(live) = live {
        let wanted = role.trust(draft.cluster, Some(live));
        for trustee in trust::accounts_in(&live.trust, draft.cluster) {
            let is_dropped = !theirs.contains(&trustee) && !trustee.is_trusted_by(&wanted, draft.cluster);
            if let Some(why) = is_dropped
                .then(|| why_trusted(draft, &DroppedTrust { trustee: &trustee, role: live, wanted: &wanted }))
                .flatten()
            {
                draft.leaves(
                    Code::LeftTheFile,
                    live.arn.name(),
                    Change::between("trusts", trustee.describe(), ()),
                    format!("goes on trusting {}, since {why}", trustee.describe()),
                );
                role.trustees.insert(trustee);
            }
        }
    }
    if let Some(live) = live {
        draft.added_by_others(live.arn.name(), "trusts", theirs.iter().map(Trustee::describe));
        // A role that was adopted has a statement of its maker's for what the file wants too.
        let is_the_files = |statement: &Value| {
            role.trustees.iter().any(|it| match role.is_adopted(live) {
                true => it.is_trusted_by(&policy::document(vec![statement.clone()]), draft.cluster),
                false => it.is_all_that(statement, draft.cluster),
            })
        };
        let statements = trust::statements_of_others(&live.trust, draft.cluster).filter(|it| !is_the_files(it));
        let statements: Vec<&Value> = statements.collect();
        draft.added_by_others(live.arn.name(), "trust", statements);
    }
    let (ours, tags) = (irsa_subjects(&role.trustees), live.map(|live| live.tags.clone()).unwrap_or_default());
    role.trustees.extend(theirs.iter().cloned());
    let is_written = live.is_none_or(|live| !policy::same_meaning(&live.trust, &role.trust(draft.cluster, Some(live))));
    // The record is written before the policy, so what is about to go stays on it.
    let before = live.map(|live| trust::accounts_in(&live.trust, draft.cluster)).unwrap_or_default();
    let before = irsa_subjects(before.iter().filter(|it| !theirs.contains(it)));
    if is_written && (ours.len() > 1 || !theirs.is_empty() || !Record::Subjects.among(&tags).is_empty()) {
        role.tags.extend(Record::Subjects.tags(&tags, ours.iter().chain(&before)));
    }
}
