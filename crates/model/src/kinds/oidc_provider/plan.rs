//! When a plan has the provider, and when it removes one.

use super::decide::{DesiredProvider, LiveProvider, ProviderRemoval};
use crate::{
    base::{code::Code, kind::Kind, policy::trust::names_provider, problem::Problem, text::TextMap},
    engine::{
        draft::Draft,
        plan::Action,
        questions::{Questions, reads},
        stage::Stage,
    },
    kinds::{role::RoleReads, workload::Aftermath},
};

reads! {
    pub struct ProviderReads {
        pub by_arn: Questions<String, LiveProvider>,
        pub all: Questions<(), Vec<String>>,
    }
}

/// `is_asked_for` is the file's `iam.withOIDC`.
pub fn plan(draft: &mut Draft, seen: &ProviderReads, is_asked_for: bool, is_needed: bool) {
    let (cluster, id) = (draft.cluster, Kind::OidcProvider.named(&draft.cluster.name));
    if !is_asked_for && !is_needed {
        return;
    }
    if cluster.issuer.is_none() {
        let fix = "Remove `iam.withOIDC` and use Pod Identity instead.";
        return draft.findings.problem(Problem::new(
            Code::NoOidcIssuer,
            &id.name,
            "the cluster has no OIDC issuer, which IRSA needs",
            fix,
        ));
    }
    let live = seen.by_arn.ask(cluster.oidc_provider_arn());
    draft.must_be_readable(&id.name, live.error());
    let desired = DesiredProvider { tags: draft.tags_for("oidc-provider", &TextMap::new()) };
    if let Some(live) = live.present().filter(|live| draft.owner.created(&live.tags)) {
        draft.leaves_tags(&id.to_string(), &live.tags, &desired.tags);
    }
    if draft.plan(id, Stage::Roles, &desired, &live.present().cloned()).action == Action::Create && !is_asked_for {
        let message = "creating the cluster's OIDC provider although `iam.withOIDC` is off, since IRSA roles need it";
        draft.findings.notice(Code::OidcProviderAdded, &cluster.name, message);
    }
}

/// Follows the roles: a provider goes once none trusts it.
pub fn sweep<'a>(draft: &mut Draft<'a>, seen: &'a ProviderReads, roles: &RoleReads, aftermath: &Aftermath) {
    let current = draft.cluster.issuer.as_ref().map(|_| draft.cluster.oidc_provider_arn());
    let is_wanted = draft.graph.contains(&Kind::OidcProvider.named(&draft.cluster.name));
    // The issuer of a cluster that has gone cannot be worked out, so then the tags alone find its provider.
    let arns = match draft.options.destroy {
        true => draft.listed("OIDC providers", seen.all.try_ask(())).cloned().unwrap_or_default(),
        false => Vec::from_iter(current.clone().filter(|_| !is_wanted)),
    };
    for arn in arns {
        if !draft
            .listed("OIDC providers", seen.by_arn.try_ask(&arn))
            .is_some_and(|live| draft.owner.created(&live.tags))
        {
            continue;
        }
        let is_current = current.as_ref() == Some(&arn);
        let id = Kind::OidcProvider.named(if is_current {
            &draft.cluster.name
        } else {
            arn.rsplit('/').next().unwrap_or(&arn)
        });
        let Some(roles) = roles.all.try_ask(()).present() else { continue };
        let trusting: Vec<_> = roles
            .iter()
            .filter(|role| is_current && names_provider(&role.trust, &arn))
            .map(|role| Kind::Role.named(&role.name))
            .collect();
        let needed_because = trusting
            .iter()
            .find(|role| !draft.notes.going.contains(role) && !aftermath.deletes_cluster)
            .map(|role| format!("the {role} trusts it"));
        // fitout adds a provider for roles that the file only names, so one that is in use has not left the file.
        if (needed_because.is_none() || draft.options.destroy)
            && draft.dispose(&id, Stage::RemoveOidcProvider, &ProviderRemoval { arn }, needed_because)
        {
            draft.graph.after(&id, trusting.into_iter().chain([Kind::Cluster.named(&draft.cluster.name)]));
        }
    }
}
