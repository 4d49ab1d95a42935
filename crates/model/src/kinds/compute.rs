//! All that runs pods on a cluster: nodes, Fargate and Auto Mode. Whatever fitout did not create is foreign.

use std::collections::BTreeSet;

use crate::{
    base::{call::CallError, kind::TaskId, ownership::Adopted, text::comma_list},
    kinds::{fargate::Coverage, node_group::Nodes},
};

pub struct Compute<'a> {
    pub nodes: Nodes<'a>,
    pub fargate: Coverage<'a>,
    pub auto_mode: bool,
    /// Whether the run is to delete a control plane of fitout's, and Auto Mode's instances with it.
    pub is_going: bool,
}

impl<'a> Compute<'a> {
    /// Why some kind of compute could not be looked for.
    pub fn unreadable(&self) -> Option<&'a CallError> {
        self.nodes.instances.error().or(self.fargate.error)
    }

    /// What foreign compute there is, in words. A group that was handed over still runs what others put on it.
    pub fn foreign(&self) -> Option<String> {
        let adopted = self.nodes.groups.iter().find(|(_, it)| Adopted::is_marked(&it.tags));
        self.foreign_besides(&BTreeSet::new()).or(adopted.map(|(name, _)| format!("node group {name}")))
    }

    fn foreign_besides(&self, pools: &BTreeSet<String>) -> Option<String> {
        let kinds = [
            (!self.nodes.foreign_groups.is_empty())
                .then(|| format!("node group {}", comma_list(&self.nodes.foreign_groups))),
            (self.nodes.has_others_than(pools) && !self.auto_mode)
                .then(|| "instances outside any node group".to_owned()),
            self.fargate.has_foreign.then(|| "Fargate".to_owned()),
            (self.auto_mode && !self.is_going).then(|| "Auto Mode".to_owned()),
        ];
        Some(comma_list(kinds.into_iter().flatten())).filter(|words| !words.is_empty())
    }

    /// Whether workloads that fitout knows nothing of may be running.
    pub fn may_be_foreign(&self) -> bool {
        self.foreign().is_some() || self.unreadable().is_some()
    }

    pub fn may_run_pods(&self) -> bool {
        self.nodes.any_is_up || self.may_be_foreign()
    }

    /// Fargate runs no DaemonSet, so it does not count.
    pub fn may_have_nodes(&self) -> bool {
        self.nodes.any_is_up
            || self.nodes.may_have_unmanaged()
            || !self.nodes.foreign_groups.is_empty()
            || self.auto_mode
    }

    pub fn is_only_auto_mode_foreign(&self) -> bool {
        self.auto_mode && self.nodes.foreign_groups.is_empty() && !self.fargate.has_foreign
    }

    /// Why pods may still be running once the run is over, if they may.
    pub fn why_pods_remain(
        &self,
        is_a_destroy: bool,
        staying_groups: &[TaskId],
        going_pools: &BTreeSet<String>,
    ) -> Option<String> {
        match self.foreign_besides(going_pools) {
            _ if !is_a_destroy => Some("the cluster is live".into()),
            Some(foreign) => Some(format!("the cluster has compute that fitout did not create ({foreign})")),
            None => (!staying_groups.is_empty()).then(|| format!("{} stays", comma_list(staying_groups))),
        }
    }
}
