//! A group of fitout's that never became ACTIVE. Some of its instances may have, and pods run on those.

use super::{choose::GroupChooser, spec::NodeGroup};
use crate::{
    base::{change::Change, code::Code, problem::Problem, text::comma_list},
    engine::options::Versions,
};

pub enum Recovery {
    /// The failed group of this name runs no pods, so it goes first.
    Recreate(String),
    /// A new group comes up before the failed one goes.
    Replace,
    Leave,
}

impl GroupChooser<'_, '_> {
    pub fn recovery_of(&mut self, entry: &NodeGroup) -> Recovery {
        let mut failed = self.nodes.groups_for(&self.draft.owner, &entry.name);
        failed.retain(|(_, live)| live.failed_to_create() && self.draft.owner.created(&live.tags));
        if let Some((name, _)) =
            failed.iter().find(|(name, live)| !self.nodes.may_run_pods(name, live, self.cni.is_changing))
        {
            return Recovery::Recreate((*name).clone());
        }
        let names = comma_list(failed.iter().map(|(name, _)| name));
        if self.draft.options.versions == Versions::Hold {
            let message = format!("{names} failed and is not replaced, since pods may run on its instances");
            self.draft.leaves(
                Code::VersionHeld,
                &entry.name,
                Change::between("status", "CREATE_FAILED", "ACTIVE"),
                message,
            );
            return Recovery::Leave;
        }
        // Each try would otherwise add a group's worth of instances to the bill.
        if failed.len() > 1 && !self.draft.options.replace.contains(&entry.name) {
            let message = format!("{names} have failed in turn, and each still has instances");
            let fix = format!(
                "Correct the cause, which `aws eks describe-nodegroup` shows, and pass --replace {}.",
                entry.name
            );
            self.draft.findings.problem(Problem::new(Code::NodeGroupFailed, &entry.name, message, fix).at(&entry.path));
        }
        Recovery::Replace
    }
}
