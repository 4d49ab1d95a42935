//! `iamIdentityMappings`, which eksctl writes to aws-auth. One that an access entry can express becomes that entry.

use std::collections::BTreeSet;

use super::spec::{is_a_usable_name, is_reserved};
use crate::{
    base::{
        arn::{Partition, RoleArn},
        cluster::Cluster,
        code::Code,
    },
    engine::questions::Seen,
    file::fields::Fields,
    kinds::{
        access_entry::{
            AccessPolicy,
            own_grants::ADMIN_POLICY,
            spec::{AccessEntry, AccessScope},
        },
        role::RoleReads,
    },
};

const SECTION: &str = "iamIdentityMappings";
const NODE_GROUPS: [&str; 2] = ["system:bootstrappers", "system:nodes"];

/// Adds to the file's own `entries`, which win. Each of the rest gets a notice, and so becomes a difference.
pub fn read_mappings(fields: &Fields, entries: &mut Vec<AccessEntry>) {
    // aws-auth knows a principal without its path.
    let bare = |arn: &str| {
        arn.split_once('/').zip(arn.rsplit_once('/')).map(|((start, _), (_, name))| format!("{start}/{name}"))
    };
    let mut seen: BTreeSet<String> = entries.iter().filter_map(|it| bare(&it.principal)).collect();
    let read = |it: &Fields| Some((it.path.clone(), it.filled("arn").unwrap_or_default(), read_mapping(it)));
    // In aws-auth the last mapping of a principal wins, whether or not an entry can express it.
    for (path, arn, outcome) in fields.sections(SECTION, read).unwrap_or_default().into_iter().rev() {
        let why = match (bare(&arn).is_none_or(|it| seen.insert(it)), outcome) {
            (true, Ok(entry)) => {
                entries.push(entry);
                continue;
            }
            (true, Err(why)) => format!("no access entry can {why}"),
            (false, _) => "an access entry or a later mapping names the same principal".into(),
        };
        let subject = if arn.is_empty() { String::new() } else { format!(" to {arn}") };
        fields.reader.notice(Code::SectionIgnored, &path, format!("not applied{subject}: {why}"));
    }
}

fn read_mapping(fields: &Fields) -> Result<AccessEntry, String> {
    let (arn, username) = (fields.text("arn"), fields.text("username"));
    let mut groups: Vec<String> = fields.list("groups", "Write a list of groups.");
    let (account, service) = (fields.text("account"), fields.text("serviceName"));
    fields.node("namespace");
    fields.flag("noDuplicateARNs");
    let principal = match (arn, account, service) {
        (_, Some(account), _) => return Err(format!("admit the whole account {account}")),
        (_, _, Some(service)) => return Err(format!("set up {service}")),
        (Some(arn), ..) if arn.contains(":role/aws-service-role/") || arn.contains(":role/AWSServiceRole") => {
            return Err("name a service-linked role".into());
        }
        (Some(arn), ..) if arn.starts_with("arn:") && (arn.contains(":role/") || arn.contains(":user/")) => arn,
        (arn, ..) => {
            return Err(format!("name {}, which is neither a role nor a user", arn.unwrap_or("nothing".into())));
        }
    };
    groups.sort();
    let entry = |kind| AccessEntry { path: fields.path.clone(), ..AccessEntry::bare(&principal, kind) };
    let (kind, of_nodes) = match groups.split_first() {
        Some((first, rest)) if first == "eks:kube-proxy-windows" => ("EC2_WINDOWS", rest),
        _ => ("EC2_LINUX", &groups[..]),
    };
    if of_nodes == NODE_GROUPS
        && username.as_deref() == Some("system:node:{{EC2PrivateDNSName}}")
        && principal.contains(":role/")
    {
        return Ok(entry(kind));
    }
    let is_an_admin = groups.extract_if(.., |it| it == "system:masters").count() > 0;
    if let Some(group) = groups.iter().find(|it| is_reserved(it)) {
        return Err(format!("name the group {group}"));
    }
    if let Some(name) =
        username.as_ref().filter(|it| !is_a_usable_name(it) || it.contains("{{AccountID") || it.contains("{{EC2"))
    {
        return Err(format!("have the user name {name}"));
    }
    let admin = AccessPolicy {
        arn: Partition(principal.split(':').nth(1).unwrap_or_default().into()).access_policy(ADMIN_POLICY),
        access_scope: AccessScope::Cluster,
    };
    let access_policies = Vec::from_iter(is_an_admin.then_some(admin));
    Ok(AccessEntry { kubernetes_groups: groups, kubernetes_username: username, access_policies, ..entry("STANDARD") })
}

/// The entries to apply, and the mappings that this cluster cannot have as entries, each with the reason.
pub fn sort_mappings<'e>(
    all: &'e [AccessEntry],
    cluster: &Cluster,
    roles: &RoleReads,
) -> (Vec<AccessEntry>, Vec<(&'e AccessEntry, &'static str)>) {
    let (mut usable, mut others) = (Vec::<AccessEntry>::new(), Vec::new());
    for entry in all {
        let role = entry.principal.parse::<RoleArn>().ok().filter(|it| cluster.is_home_of(it));
        match role.filter(|_| entry.path.starts_with(SECTION)).map(|it| roles.by_name.ask(it.name())) {
            _ if entry.path.starts_with(SECTION) && !cluster.accepts_access_entries => others.push((
                entry,
                "not applied: the cluster accepts no access entries, and fitout does not write aws-auth",
            )),
            Some(Seen::Absent) => {
                others.push((entry, "not applied: the role does not exist, and an access entry needs it to"))
            }
            // aws-auth names a role without its path, and an entry with it.
            Some(Seen::Present(live)) => usable.push(AccessEntry { principal: live.arn.to_string(), ..entry.clone() }),

            Some(Seen::Unknown(_)) | None => usable.push(entry.clone()),
        }
    }
    (usable, others)
}
