//! Everything that Plan has read, and what it still wants to read.
//!
//! What is worth reading depends on what has been read: a live role decides whether another role matters. So the
//! planner simply asks. A question with no answer yet is noted, the caller fetches those, and planning runs again
//! until nothing is left to ask.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    arn::PolicyArn,
    call::CallError,
    live::{
        AddonDetails, Catalogue, Cluster, Ec2Item, InstanceKind, ListedRole, LiveAccessEntry, LiveAddon,
        LiveAssociation, LiveEniConfig, LiveGroup, LiveObject, LiveProfile, LiveProvider, LiveRole, LiveSecurityGroup,
        LiveTemplate, Objects, PodCredentials, Status, Subnet, TemplateVersion, ailment,
    },
    names::ObjectName,
    plan::{Kind, Unwell},
    removal::{Ec2Kind, ObjectKind},
    version::Version,
};

/// What cannot be read is unknown, never absent.
#[derive(Debug)]
pub enum Seen<'a, T> {
    Present(&'a T),
    Absent,
    /// With no error if the question has not been put to AWS yet.
    Unknown(Option<&'a CallError>),
}

impl<T> Clone for Seen<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Seen<'_, T> {}

impl<'a, T> Seen<'a, T> {
    pub fn present(self) -> Option<&'a T> {
        match self {
            Self::Present(value) => Some(value),
            Self::Absent | Self::Unknown(_) => None,
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn error(self) -> Option<&'a CallError> {
        match self {
            Self::Unknown(error) => error,
            Self::Present(_) | Self::Absent => None,
        }
    }
}

pub type Answer<V> = Result<Option<V>, CallError>;

#[derive(Debug)]
pub struct Questions<K, V> {
    answers: BTreeMap<K, Answer<V>>,
    open: RefCell<BTreeSet<K>>,
}

impl<K, V> Default for Questions<K, V> {
    fn default() -> Self {
        Self { answers: BTreeMap::new(), open: RefCell::default() }
    }
}

impl<K: Ord, V> Questions<K, V> {
    pub fn ask(&self, key: impl Into<K>) -> Seen<'_, V> {
        let key = key.into();
        match self.answers.get(&key) {
            Some(Ok(Some(value))) => Seen::Present(value),
            Some(Ok(None)) => Seen::Absent,
            Some(Err(error)) => Seen::Unknown(Some(error)),
            None => {
                self.open.borrow_mut().insert(key);
                Seen::Unknown(None)
            }
        }
    }

    pub fn take_open(&mut self) -> BTreeSet<K> {
        self.open.take()
    }

    pub fn present_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.answers.iter_mut().filter_map(|(key, answer)| Some((key, answer.as_mut().ok()?.as_mut()?)))
    }

    pub fn answer(&mut self, key: K, answer: Answer<V>) {
        self.answers.insert(key, answer);
    }
}

/// What every plan needs.
#[derive(Debug)]
pub struct Inventory {
    pub cluster: Cluster,
    /// As STS reports it.
    pub caller_arn: String,
    /// The role that writes to Kubernetes, in an installation, where that is not the role that reads.
    pub writer_arn: Option<String>,
    pub addons: BTreeMap<String, LiveAddon>,
    pub groups: BTreeMap<String, LiveGroup>,
}

impl Inventory {
    /// Leaves out what is only coming or going.
    pub fn unwell(&self) -> impl Iterator<Item = Unwell> {
        let addons = self.addons.iter().map(|(name, it)| (Kind::Addon.named(name), it.status, &it.issues));
        let groups = self.groups.iter().map(|(name, it)| (Kind::NodeGroup.named(name), it.status, &it.issues));
        let settled =
            addons.chain(groups).filter(|(_, status, _)| !matches!(status, Status::Creating | Status::Deleting));
        settled.filter_map(|(id, status, issues)| Some(Unwell { id, ailment: ailment(Some((status, issues)))? }))
    }
}

#[derive(Debug, Default)]
pub struct Lookups {
    pub catalogues: Questions<String, Catalogue>,
    pub addon_details: Questions<(String, Version), AddonDetails>,
    pub associations: Questions<ObjectName, LiveAssociation>,
    pub fargate_profiles: Questions<(), BTreeMap<String, LiveProfile>>,
    /// By principal ARN.
    pub access_entries: Questions<String, LiveAccessEntry>,
    /// By ARN.
    pub oidc_providers: Questions<String, LiveProvider>,
    /// By name.
    pub roles: Questions<String, LiveRole>,
    pub policies: Questions<PolicyArn, ()>,
    /// How many of the cluster's instances are in no managed node group.
    pub unmanaged_instances: Questions<(), usize>,
    /// Every subnet of the cluster's VPC.
    pub subnets: Questions<(), Vec<Subnet>>,
    pub vpc_cidr: Questions<(), String>,
    /// The names of the services that the VPC has endpoints for.
    pub vpc_endpoints: Questions<(), Vec<String>>,
    pub key_pairs: Questions<String, ()>,
    /// By name.
    pub security_groups: Questions<String, LiveSecurityGroup>,
    pub eni_configs: Questions<String, LiveEniConfig>,
    pub instance_types: Questions<String, InstanceKind>,
    pub templates: Questions<TemplateVersion, LiveTemplate>,
    pub service_accounts: Questions<ObjectName, LiveObject>,
    pub namespaces: Questions<String, ()>,
    pub deployments: Questions<ObjectName, LiveObject>,
    pub daemon_sets: Questions<(), Objects>,
    // The rest find what fitout made and the file no longer names.
    pub all_associations: Questions<(), Vec<ObjectName>>,
    pub all_access_entries: Questions<(), Vec<String>>,
    pub all_oidc_providers: Questions<(), Vec<String>>,
    pub all_roles: Questions<(), Vec<ListedRole>>,
    pub all_objects: Questions<ObjectKind, Objects>,
    pub pod_credentials: Questions<(), BTreeSet<PodCredentials>>,
    pub tagged_in_ec2: Questions<Ec2Kind, Vec<Ec2Item>>,
    /// The names of those that hold a role, by its name.
    pub instance_profiles: Questions<String, Vec<String>>,
}
