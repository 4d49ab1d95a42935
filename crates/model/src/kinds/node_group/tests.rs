//! A node group's decisions, by table.

use super::{
    decide::GroupView,
    desired::{AwaitedGroup, Carried, DesiredGroup, Running, Template},
    live::{LiveGroup, TemplateVersion},
    spec::{ImpliedSizes, Sizes},
};
use crate::{
    base::{
        kind::Kind,
        ownership::keys,
        status::{LiveUpdate, Status},
        text::TextMap,
    },
    engine::testing::{Scene, issues, our_tags, role_named},
};

const SIZES: Sizes = Sizes { min: 1, max: 3, desired: 2 };

fn desired(is_running: bool) -> AwaitedGroup {
    AwaitedGroup(Some(DesiredGroup {
        name: "it".into(),
        role: role_named("nodes"),
        subnets: Vec::new(),
        ami_type: None,
        release_version: None,
        instance_types: Vec::new(),
        capacity_type: "ON_DEMAND".into(),
        update_config: None,
        repair: None,
        sizes: SIZES,
        implied_sizes: ImpliedSizes::default(),
        labels: TextMap::new(),
        taints: Vec::new(),
        tags: our_tags(),
        template: Template::Existing(TemplateVersion::by_id("lt", "2")),
        running: is_running.then_some(Running {
            version: None,
            keeps_template: false,
            force: false,
            was_short: false,
            healthy_addons: Vec::new(),
        }),
        carried: Carried::default(),
        lacks_the_clusters_group: false,
    }))
}

fn live(status: Status, codes: &[&str]) -> LiveGroup {
    LiveGroup {
        scaling_group: None,
        arn: "arn".into(),
        created_at: None,
        status,
        issues: issues(codes),
        failed_instances: Vec::new(),
        sizes: SIZES,
        instance_types: Vec::new(),
        capacity_type: "ON_DEMAND".into(),
        ami_type: "CUSTOM".into(),
        subnets: Vec::new(),
        version: "1.33".into(),
        release_version: String::new(),
        update_config: None,
        update_strategy: None,
        repair: None,
        labels: TextMap::new(),
        taints: Vec::new(),
        tags: our_tags(),
        role: None,
        template: Some(TemplateVersion::by_id("lt", "2")),
        template_id: None,
        disk_size: None,
        ssh: None,
    }
}

#[test]
fn a_new_group_is_tried_again_only_after_a_transient_failure_that_left_no_instance() {
    for (live, has_instances, attempts, expected) in [
        (None, false, 0, "CreateNodeGroup"),
        (None, false, 5, "node-group-failed"),
        (Some(live(Status::Creating, &[])), false, 1, "wait"),
        (Some(live(Status::Creating, &["NodeCreationFailure"])), false, 1, "node-group-failed"),
        (Some(live(Status::CreateFailed, &["InternalFailure"])), false, 1, "DeleteNodeGroup"),
        (Some(live(Status::CreateFailed, &["InternalFailure"])), true, 1, "node-group-failed"),
        (Some(live(Status::CreateFailed, &["InternalFailure"])), false, 5, "node-group-failed"),
        (Some(live(Status::Active, &[])), true, 1, "ready"),
    ] {
        let view = GroupView { live, has_instances, ..GroupView::default() };
        assert_eq!(
            Scene::of(Kind::NodeGroup).after(attempts, 60.0).decide(&desired(false), &view),
            expected,
            "{view:?}"
        );
    }
}

#[test]
fn a_running_group_is_changed_in_place_before_its_nodes_are_replaced() {
    let (same, old) = (live(Status::Active, &[]), Some(TemplateVersion::by_id("lt", "1")));
    for (live, update, expected) in [
        (None, None, "node-group-failed"),
        (
            Some(LiveGroup { sizes: Sizes { desired: 3, ..SIZES }, labels: keys(["theirs"]), ..same.clone() }),
            None,
            "ready",
        ),
        (
            Some(LiveGroup { sizes: Sizes { max: 9, ..SIZES }, template: old.clone(), ..same.clone() }),
            None,
            "UpdateNodeGroup, RollNodeGroup",
        ),
        (Some(LiveGroup { status: Status::Updating, template: old, ..same.clone() }), None, "wait"),
        (Some(same.clone()), Some(LiveUpdate::InProgress), "wait"),
        (Some(same), Some(LiveUpdate::Failed(Vec::new())), "node-group-update-failed"),
    ] {
        let view = GroupView { live, update, ..GroupView::default() };
        assert_eq!(Scene::of(Kind::NodeGroup).decide(&desired(true), &view), expected, "{view:?}");
    }
}
