//! The part of a world that says how AWS behaves, and what goes wrong.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{records::records, world::Issue};

records! {
    Behaviour {
        page_size: usize = 100_usize,
        iam_delay_seconds: f64 = 8,
        throttle_rate: f64,
        /// For the whole account, with a burst of five seconds' worth. 0 is no limit.
        iam_calls_per_second: f64,
        /// As in a new account, on the world's clock.
        member_roles_after_seconds: f64,
        subnets_after_seconds: f64,
        has_no_users: bool,
        /// How many more stacks fail for want of an Elastic IP, and how many more functions for want of an address.
        failing_stacks: u32,
        failing_functions: u32,
        /// The capabilities that EKS fails to create or update, by name.
        failing_capabilities: Vec<String>,
        degraded_lag_seconds: f64 = 900,
        call_seconds: f64 = 0.06,
        update_accepted_in: Vec<String> = vec!["DEGRADED".to_owned(), "UPDATE_FAILED".to_owned()],
        recreate_in_place: bool = true,
        create_addon_checks_role: bool = true,
        node_group_checks_role: bool = true,
        preserve_on_create: bool,
        one_minor_at_a_time: bool,
        cluster_updates_fail: bool,
        /// How long a cluster still reads ACTIVE once a move of its version has begun.
        cluster_status_lag_seconds: f64 = 5,
        /// What a refresh does: works, fails, findsNothing or changesNothing.
        insights_refresh: String = "works",
        insights_block_upgrades: bool,
        groups_must_match_cluster: bool,
        refuse_while_cluster_updating: bool = true,
        unscheduled_status: String = "DEGRADED",
        service_linked_role_race: bool,
        creating_group_recovers: bool,
        shows_instance_types: bool = true,
        degraded_group_takes_updates: bool = true,
        repair_config_is_merged: bool,
        entry_outlives_compute: bool = true,
        recreate_changes_modified_at: bool = true,
        unknown_addon_is_not_found: bool,
        empty_policy_clears: bool = true,
        other_default_version_first: bool,
        capability_role_gets_an_entry: bool = true,
        role_tag_delay_seconds: f64,
        policies_per_role: usize = 10_usize,
        /// Off where another server is EC2, and so holds the templates.
        check_launch_templates: bool = true,
        /// The names of those whose pods never become ready.
        unready_workloads: Vec<String>,
        /// By name, how a release's next installs and upgrades end: killed or failed.
        helm_releases: BTreeMap<String, Vec<String>>,
        faults: Vec<InjectedFault>,
        addons: BTreeMap<String, AddonFate>,
        node_groups: BTreeMap<String, GroupFate>,
    }
    InjectedFault {
        operation: String,
        /// Text that the request's JSON must hold.
        matching: String,
        /// How many more times; always, if absent.
        times: Option<u32>,
        status: u16 = 500_u16,
        code: String = "InternalFailure",
        message: String = "An injected fault",
        /// The call takes effect, and no reply arrives.
        lose_reply: bool,
        /// The call takes effect, and only the first half of its reply arrives.
        cut_reply: bool,
    }
    AddonFate {
        seconds: Option<f64>,
        /// It turns DEGRADED this long after its create or update has succeeded.
        degrades_after_seconds: Option<f64>,
        fail_creates: u32,
        fail_updates: u32,
        issue: Option<Issue>,
    }
    GroupFate {
        create_seconds: Option<f64>,
        issue: Option<Issue>,
        issue_after_seconds: f64 = 60,
        /// How many more groups of this name meet `issue`; all, if absent.
        times: Option<u32>,
        /// A disruption budget allows no pod on its nodes to be evicted.
        blocks_eviction: bool,
        /// How long it takes to replace all of its nodes, one after another.
        roll_seconds: Option<f64>,
        /// An add-on that does not work on its new nodes.
        roll_breaks: Option<String>,
        fail_deletes: u32,
    }
}
