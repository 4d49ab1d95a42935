//! The access to the Kubernetes API that fitout gives the role that it runs as, and takes back.

use super::{
    decide::associating,
    step::{DesiredAccessEntry, EntryStep, LiveAccessEntry},
};
use crate::{
    base::{
        arn::Partition,
        code::Code,
        ownership::{Owner, Record, Retag},
        problem::Problem,
        text::TextMap,
    },
    engine::decision::Decision,
};

/// The `fitout:name` of the access entries that fitout gives itself.
pub const OWN_ENTRY: &str = "access-entry";

/// Reads service accounts and workloads, but not secrets.
pub const VIEW_POLICY: &str = "AmazonEKSViewPolicy";

/// The only access policy that may create namespaces.
pub const ADMIN_POLICY: &str = "AmazonEKSClusterAdminPolicy";

/// Each policy is on record before it is given, so that a run which is killed leaves none that the next cannot find.
pub fn granting(desired: &DesiredAccessEntry, live: Option<&LiveAccessEntry>) -> Vec<EntryStep> {
    let (entry, tags) = (&desired.entry, live.map(|live| live.tags.clone()).unwrap_or_default());
    let has = live.map_or(&[][..], |live| &live.policies);
    let missing: Vec<_> = entry.access_policies.iter().filter(|it| has.iter().all(|has| has.arn != it.arn)).collect();
    // Format 1 gave the view policy with no record.
    let is_ours = |arn: &str| Record::Grants.contains(&tags, arn) || arn.ends_with(VIEW_POLICY);
    let earlier = has.iter().filter(|it| is_ours(&it.arn));
    let record = Record::Grants.tags(&tags, missing.iter().copied().chain(earlier).map(|it| &it.arn));
    let first = match live {
        _ if missing.is_empty() => None,
        Some(live) => Retag::of_records(&tags, &record).map(|retag| EntryStep::Tag { arn: live.arn.clone(), retag }),
        None => {
            let tags: TextMap = desired.tags.clone().into_iter().chain(record).collect();
            Some(EntryStep::CreateAccessEntry(DesiredAccessEntry { tags, ..desired.clone() }))
        }
    };
    let grants = missing.iter().map(|policy| associating(&entry.principal, policy, None));
    first.into_iter().chain(grants).collect()
}

pub fn entry_is_taken(principal: &str) -> Decision<EntryStep> {
    let message = "someone has made an access entry for it since the plan was made, and fitout does not widen theirs";
    Decision::Fail(Problem::new(Code::NameTaken, principal, message, "Run again, to plan against what is there now."))
}

/// Format 1 kept no record of them, but gave only these two, on an entry of its own.
pub fn is_own_grant(policy: &str, live: &LiveAccessEntry, owner: &Owner) -> bool {
    Record::Grants.contains(&live.tags, policy)
        || (owner.made_for(&live.tags, OWN_ENTRY)
            && Record::Grants.among(&live.tags).is_empty()
            && [VIEW_POLICY, ADMIN_POLICY].iter().any(|name| policy.ends_with(&format!("/{name}"))))
}

/// Nothing, unless fitout made the principal an administrator.
pub fn ending_administration(principal: &str, live: &LiveAccessEntry, partition: &Partition) -> Vec<EntryStep> {
    let [view, admin] = [VIEW_POLICY, ADMIN_POLICY].map(|name| partition.access_policy(name));
    if !Record::Grants.contains(&live.tags, &admin) {
        return Vec::new();
    }
    let record =
        Record::Grants.tags(&live.tags, [&view].into_iter().filter(|arn| Record::Grants.contains(&live.tags, arn)));
    let retag = Retag::of_records(&live.tags, &record).map(|retag| EntryStep::Tag { arn: live.arn.clone(), retag });
    // The listing of its policies may be older than the grant, so it is not consulted.
    [EntryStep::EndAdministration(principal.into())].into_iter().chain(retag).collect()
}
