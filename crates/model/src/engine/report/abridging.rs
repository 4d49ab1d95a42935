//! A report as an execution can hold it.

use super::{Report, ResourceStatus};
use crate::base::{problem::Problem, text::shorten};

impl Report {
    /// Small enough to read in the console and to fit a payload. What matters least goes first.
    pub fn abridged(mut self) -> Self {
        const LARGEST: usize = 64 * 1024;
        let cuts: [fn(&mut Self); 8] = [
            |report| (report.groups, report.inventory) = Default::default(),
            |report| {
                if let Some(all) = &mut report.clusters {
                    *all = all.iter().filter(|it| it.has_failed()).take(5).cloned().collect();
                }
            },
            |report| {
                for it in &mut report.resources {
                    (it.why, it.diff, it.lists, it.changes, it.needs, it.during) = Default::default();
                }
            },
            |report| {
                report.notices.truncate(20);
                report.unchecked.truncate(20);
                report.differences.truncate(20);
                report.differences.iter_mut().for_each(|it| (it.live, it.wanted) = Default::default());
            },
            |report| (report.manifests, report.unwell) = Default::default(),
            |report| report.destructive.clear(),
            |report| report.resources.retain(|it| it.status != ResourceStatus::Ready || it.kind.has_health()),
            |report| {
                report.resources.sort_by_key(|it| it.status != ResourceStatus::Failed);
                report.resources.truncate(50);
                report.problems.truncate(10);
                for it in &mut report.problems {
                    (it.message, it.fix) = (shorten(&it.message, 1500), shorten(&it.fix, 1500));
                }
            },
        ];
        for cut in cuts {
            if serde_json::to_vec(&self).is_ok_and(|bytes| bytes.len() > LARGEST) {
                cut(&mut self);
                self.abridged = true;
            }
        }
        self
    }

    /// Why the execution failed, for the Step Functions console. A cause holds at most 32,768 characters.
    pub fn cause(&self) -> String {
        let lines = self.problems.iter().take(10).map(|Problem { code, resource, message, fix, .. }| {
            shorten(&format!("[{code}] {resource}: {message}. Fix: {fix}"), 3000)
        });
        let more = self.problems.len().checked_sub(10).filter(|more| *more > 0);
        lines.chain(more.map(|more| format!("And {more} more."))).collect::<Vec<_>>().join("\n")
    }
}
