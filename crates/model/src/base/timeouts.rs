//! How long each kind of wait may last.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// The longest timeout. A run that waits this long still fits in Step Functions' history.
pub const MAX_TIMEOUT_SECONDS: u32 = 7 * 24 * 60 * 60;

/// How long each kind of wait may last, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Timeouts {
    pub account: u32,
    pub cluster: u32,
    pub lock: u32,
    pub iam: u32,
    pub kubernetes: u32,
    pub addon: u32,
    pub node_group: u32,
    pub drain: u32,
    pub workload: u32,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            account: 60 * 60,
            cluster: 30 * 60,
            lock: 60 * 60,
            // EKS has been reported to deny that a role exists three minutes after its creation.
            iam: 5 * 60,
            kubernetes: 3 * 60,
            // DEGRADED can outlast its cause by 15 minutes.
            addon: 30 * 60,
            // EKS takes up to 35 minutes to say why a group failed.
            node_group: 45 * 60,
            drain: 10 * 60,
            workload: 15 * 60,
        }
    }
}

impl Timeouts {
    pub fn of(mut self, wait: Wait) -> u32 {
        *self.slot(wait)
    }

    pub fn slot(&mut self, wait: Wait) -> &mut u32 {
        match wait {
            Wait::Account => &mut self.account,
            Wait::Cluster => &mut self.cluster,
            Wait::Lock => &mut self.lock,
            Wait::Iam => &mut self.iam,
            Wait::Kubernetes => &mut self.kubernetes,
            Wait::Addon => &mut self.addon,
            Wait::NodeGroup => &mut self.node_group,
            Wait::Drain => &mut self.drain,
            Wait::Workload => &mut self.workload,
        }
    }
}

/// Its name is as `--timeout` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Wait {
    Account,
    Cluster,
    Lock,
    Iam,
    Kubernetes,
    Addon,
    NodeGroup,
    Drain,
    Workload,
}

impl Wait {
    pub fn how_to_extend(self, timeouts: Timeouts) -> String {
        format!("To wait longer, pass --timeout {self}={}m.", (timeouts.of(self) / 30).clamp(10, 720))
    }
}
