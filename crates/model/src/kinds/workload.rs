//! Who runs with a role or a service account. That decides what may be taken away.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{
        arn::RoleArn,
        code::Code,
        kind::{Kind, TaskId},
        names::ObjectName,
    },
    engine::draft::Draft,
    kinds::object::{ObjectReads, PodCredentials},
};

/// A live add-on, as far as its credentials go.
pub struct AddonWorkload<'a> {
    pub id: TaskId,
    pub namespace: Option<&'a str>,
    pub role: Option<&'a RoleArn>,
    /// Roles by service account name.
    pub associations: &'a BTreeMap<String, RoleArn>,
    /// The service accounts that it is known to own.
    pub accounts: Vec<ObjectName>,
    pub is_created_by_fitout: bool,
}

impl AddonWorkload<'_> {
    pub fn may_be_in(&self, namespace: &str) -> bool {
        self.namespace.is_none_or(|its| its == namespace)
    }
}

#[derive(Default)]
pub struct AddonWorkloads<'a> {
    pub live: Vec<AddonWorkload<'a>>,
    /// The associations that an add-on of the plan is to lose, with that add-on.
    pub dropped_associations: BTreeMap<ObjectName, TaskId>,
    /// The service accounts of every add-on that fitout knows, installed or not.
    pub known_accounts: BTreeSet<ObjectName>,
    /// Those of the add-ons without which no pod has networking or DNS.
    pub core_accounts: BTreeSet<ObjectName>,
}

pub struct Workloads<'a> {
    pub addons: AddonWorkloads<'a>,
    /// Those under `iam.serviceAccounts`, and whether each is `roleOnly`.
    pub irsa_accounts: BTreeMap<ObjectName, bool>,
    /// Those under `iam.podIdentityAssociations`.
    pub associated_accounts: BTreeSet<ObjectName>,
    /// Those whose pods go with an object or a release.
    pub leaving_accounts: BTreeSet<ObjectName>,
    pub objects: &'a ObjectReads,
}

/// What the removals that have been planned so far mean for the rest.
#[derive(Default)]
pub struct Aftermath {
    /// Why pods may still be running afterwards, if they may.
    pub compute_left: Option<String>,
    /// Whether some pod will still get its credentials through Pod Identity.
    pub keeps_associations: bool,
    /// Whether the service accounts, and so the users of IRSA roles, could not be read.
    pub is_blind: bool,
    pub deletes_cluster: bool,
}

impl<'a> Workloads<'a> {
    /// The live add-ons that are known to own the account.
    pub fn owners(&self, account: &ObjectName) -> impl Iterator<Item = &AddonWorkload<'a>> {
        self.addons.live.iter().filter(|addon| addon.accounts.contains(account))
    }

    pub fn is_an_addons(&self, account: &ObjectName) -> bool {
        self.owners(account).next().is_some()
    }

    /// Also where the file leaves the object itself to an add-on or to another tool.
    pub fn is_declared(&self, account: &ObjectName) -> bool {
        self.irsa_accounts.contains_key(account) || self.associated_accounts.contains(account)
    }

    /// Why what a core add-on's account runs with must stay, if it must.
    pub fn networking_needs(&self, account: &ObjectName, aftermath: &Aftermath) -> Option<String> {
        let why = aftermath.compute_left.as_ref().filter(|_| self.addons.core_accounts.contains(account))?;
        Some(format!("pod networking runs with it, and {why}"))
    }

    /// A core add-on's account keeps its credentials for as long as there are nodes.
    pub fn order_after_nodes_if_core(&self, draft: &mut Draft, id: &TaskId, account: &ObjectName) {
        if self.addons.core_accounts.contains(account) {
            draft.after_removing(id, &[Kind::NodeGroup]);
        }
    }

    /// fitout restarts no application, so its pods keep their credentials whatever the file says now. EKS recreates an
    /// add-on's, so what `was_an_addons` can go even if the pods cannot be listed.
    pub fn running_pods(
        &self,
        draft: &mut Draft<'a>,
        was_an_addons: bool,
        has_them: impl Fn(&PodCredentials) -> bool,
    ) -> Option<String> {
        if !draft.options.prune || draft.options.destroy {
            return None;
        }
        let pods = self.objects.pods.ask(());
        draft.not_checked(&draft.cluster.name, "whether pods still run with what is to go", pods.error());
        if pods.error().is_some() && !was_an_addons && !draft.options.allow.contains(&Code::PodsUnknown) {
            draft.needs_api_for(Kind::Cluster.named("pods"), pods.error(), None);
            return Some(format!(
                "pods may still run with it, and they cannot be listed. Pass --allow {} if none do",
                Code::PodsUnknown
            ));
        }

        let stays =
            |pod: &&PodCredentials| !self.is_an_addons(&pod.account) && !self.leaving_accounts.contains(&pod.account);
        let pod = pods.present()?.iter().filter(stays).find(|pod| has_them(pod))?;
        Some(format!(
            "pods of {} still run with it; recreate them without it, or remove them, and prune again",
            pod.account
        ))
    }
}
