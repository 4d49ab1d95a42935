//! Lets time pass.

use crate::core::{state::State, world::Issue};

impl State {
    /// Visits every moment at which something is due, in order, so that the trace has the true times.
    pub fn advance_to(&mut self, now: f64) {
        while let Some(moment) = self.next_moment().filter(|moment| self.is_set_up && *moment <= now) {
            self.world.clock = moment;
            self.react();
            self.look_for_harm();
        }
        self.world.clock = self.world.clock.max(now);
    }

    fn cluster_due(&self) -> Option<f64> {
        self.world.cluster.active_after_seconds.map(|after| self.began + after)
    }

    fn next_moment(&self) -> Option<f64> {
        let addons = self.world.addons.iter().flat_map(|addon| &addon.pending).map(|pending| pending.due);
        let moments = addons
            .chain(self.group_and_profile_moments())
            .chain(self.capability_moments())
            .chain(self.cluster_due())
            .chain(self.controller_moments())
            .chain(self.world.vpc_stack.iter().flat_map(|it| it.due))
            .chain(self.function_moments());
        moments.filter(|moment| *moment > self.world.clock).min_by(f64::total_cmp)
    }

    /// Does whatever is due, or has become possible.
    pub fn react(&mut self) {
        let now = self.world.clock;
        if self.cluster_due().is_some_and(|due| due <= now) {
            self.finish_cluster_work();
        }
        self.finish_due_profiles();
        self.finish_due_addons();
        self.look_at_groups();
        self.look_at_capabilities();
        self.notice_healed_addons();
        self.run_controllers();
        self.look_at_functions();
        self.look_at_stack();
    }

    pub fn end_update(&mut self, id: &str, failure: Option<Issue>) {
        if let Some(update) = self.world.updates.iter_mut().find(|update| update.id == id) {
            update.status = if failure.is_some() { "Failed" } else { "Successful" }.into();
            update.errors.extend(failure);
        }
    }
}
