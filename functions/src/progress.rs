//! A run's progress travels in the payload, which holds 256 KB. That of a large run goes through the store.

use std::collections::BTreeMap;

use fitout_access::Environment;
use fitout_model::{
    base::names::digest,
    engine::progress::{Progress, TaskProgress},
};

use crate::{FunctionError, Run, load};

/// How many tasks that have ended, and how many that have not, the payload holds. Each takes under a kilobyte.
const MAX_IN_PAYLOAD: usize = 80;

type Tasks = BTreeMap<usize, TaskProgress>;

impl Run {
    pub async fn load_progress(&self, environment: &Environment) -> Result<Progress, FunctionError> {
        let mut progress = self.progress.clone();
        for uri in &self.progress_uris {
            progress.tasks.append(&mut load(environment, uri).await?);
        }
        Ok(progress)
    }

    /// Tasks that have ended are kept apart, so that a long wait for a few others writes nothing.
    pub(crate) async fn save_progress(
        &mut self,
        environment: &Environment,
        mut progress: Progress,
    ) -> Result<(), FunctionError> {
        let parts: (Tasks, Tasks) =
            std::mem::take(&mut progress.tasks).into_iter().partition(|(_, task)| task.state.is_settled());
        let stored = std::mem::take(&mut self.progress_uris);
        for mut part in <[Tasks; 2]>::from(parts) {
            if part.len() <= MAX_IN_PAYLOAD {
                progress.tasks.append(&mut part);
                continue;
            }
            // Named by its content, since a pass that is invoked twice must not overwrite what the next one reads.
            let text = serde_json::to_string(&part)?;
            let key = self.key(&format!("progress/{}.json", digest(&[&text], 16)));
            let uri = environment.store.uri_of(&key);
            if !stored.contains(&uri) {
                environment.store.put(&key, text.into()).await?;
            }
            self.progress_uris.push(uri);
        }
        self.progress = progress;
        Ok(())
    }
}
