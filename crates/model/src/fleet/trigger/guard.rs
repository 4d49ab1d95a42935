//! A run that was started for what a cluster once was does nothing if the cluster is no longer that.

use super::{enrolment::Enrolment, history::LastRun};
use crate::{
    base::cluster::{Cluster, ControlPlaneStatus},
    engine::options::Options,
    fleet::layout::run_name,
};

/// Why the run is not for this cluster, which is `None` if it does not exist.
pub fn cluster_has_changed(options: &Options, cluster: Option<&Cluster>) -> Option<String> {
    let has_the_tags = |it: &Cluster| {
        it.status != ControlPlaneStatus::Deleting
            && Enrolment::of(Default::default(), it.tags.clone()).is_some_and(|it| it.has_tags(&options.if_tagged))
    };
    if !options.if_tagged.is_empty() && !cluster.is_some_and(has_the_tags) {
        return Some("the cluster is gone, or no longer has the tags that it was chosen by".into());
    }
    let is_older =
        cluster.zip(options.if_created_after).is_some_and(|(it, time)| it.created_at.is_none_or(|at| at < time));
    is_older.then(|| {
        "the cluster is older than the account's enrolment; to fit it out, give it the tag fitout:blueprint".into()
    })
}

pub fn depends_on_the_last_run(options: &Options) -> bool {
    options.if_last_run.is_some() || !options.if_tagged.is_empty()
}

/// Why the run `own` must give way to the cluster's last run.
pub fn is_overtaken(options: &Options, own: &str, cluster: &Cluster, last: Option<&LastRun>) -> Option<String> {
    let name = last.map_or("", |it| it.run.as_str());
    match &options.if_last_run {
        _ if name == own => None,
        Some(expected) => (expected != name)
            .then(|| format!("the run {} has been at the cluster since this one was decided on", run_name(name))),
        None => last
            .filter(|it| !options.if_tagged.is_empty() && it.is_a_destroy() && it.is_about(cluster))
            .map(|_| format!("the cluster was destroyed by {}", run_name(name))),
    }
}
