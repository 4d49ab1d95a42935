//! A capability as it is, and which of its role's access policies are fitout's to change.

use super::{
    spec::ArgoCd,
    step::{CapabilityStep, DesiredCapability},
};
use crate::{
    base::{
        arn::RoleArn,
        ownership::{Adopted, Record, keys},
        status::{Issue, Status},
        text::TextMap,
    },
    kinds::access_entry::{AccessPolicy, EntryStep},
};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveCapability {
    pub arn: String,
    pub kind: String,
    pub status: Status,
    pub issues: Vec<Issue>,
    pub role: RoleArn,
    /// Those of the role's access entry, once EKS has created that.
    pub access_policies: Option<Vec<AccessPolicy>>,
    /// The role that it had before, with its policies, while the tags still name one.
    pub former: Option<(RoleArn, Vec<AccessPolicy>)>,
    pub argo_cd: Option<ArgoCd>,
    pub tags: TextMap,
}

/// Tags record its digest, so the form must never change.
pub fn grant_key(principal: &impl ToString, policy: &AccessPolicy) -> String {
    format!("{} {}", principal.to_string(), policy.name())
}

pub fn grant_keys(role: &RoleArn, policies: &[AccessPolicy]) -> TextMap {
    keys(policies.iter().map(|policy| grant_key(role, policy)))
}

impl LiveCapability {
    /// Without the policies that EKS gives every capability of its type.
    pub fn stated_policies(&self) -> impl Iterator<Item = &AccessPolicy> {
        let own = format!("AMAZONEKS{}", self.kind);
        self.policies().iter().filter(move |it| !it.name().to_uppercase().starts_with(&own))
    }

    fn policies(&self) -> &[AccessPolicy] {
        self.access_policies.as_deref().unwrap_or_default()
    }

    pub(super) fn policy(&self, arn: &str) -> Option<&AccessPolicy> {
        self.policies().iter().find(|policy| policy.arn == arn)
    }

    pub(super) fn grant_keys(&self) -> TextMap {
        let former = self.former.iter().flat_map(|(role, policies)| grant_keys(role, policies));
        former.chain(grant_keys(&self.role, self.policies())).collect()
    }

    pub(super) fn taking_from_current(&self, is_kept: impl Fn(&String) -> bool) -> Vec<CapabilityStep> {
        self.taking(&self.role, self.policies(), is_kept)
    }

    pub(super) fn taking_from_former(&self, is_kept: impl Fn(&String) -> bool) -> Vec<CapabilityStep> {
        self.former.as_ref().map(|(role, policies)| self.taking(role, policies, is_kept)).unwrap_or_default()
    }

    fn taking(&self, role: &RoleArn, has: &[AccessPolicy], is_kept: impl Fn(&String) -> bool) -> Vec<CapabilityStep> {
        let goes = |key: String| Record::Policies.contains(&self.tags, &key) && !is_kept(&key);
        let step = |it: &AccessPolicy| EntryStep::DisassociateAccessPolicy {
            principal: role.to_string(),
            policy: it.arn.clone(),
        };
        has.iter().filter(|it| goes(grant_key(role, it))).map(step).map(CapabilityStep::ChangeAccessPolicy).collect()
    }

    /// The file's policies that EKS or someone else gave the role first, in another scope. They stay as they are.
    pub(super) fn policies_of_others<'p>(&self, desired: &'p DesiredCapability) -> Vec<&'p AccessPolicy> {
        let is_adopting = Adopted::is_marked(&desired.tags) && !Adopted::is_marked(&self.tags);
        let is_ours = |policy| {
            let key = grant_key(&self.role, policy);
            is_adopting || [&self.tags, &desired.tags].iter().any(|tags| Record::Policies.contains(tags, &key))
        };
        let differs = |it: &&'p AccessPolicy| self.policy(&it.arn).is_some_and(|has| has != *it && !is_ours(*it));
        desired.access_policies.iter().filter(|_| desired.role == self.role).filter(differs).collect()
    }
}
