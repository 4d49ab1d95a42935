//! An add-on's decisions, by table.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    decide::{AddonMemory, AddonView},
    desired::{DesiredAddon, Field},
    live::LiveAddon,
};
use crate::{
    base::{
        call::Fault,
        kind::Kind,
        status::{LiveUpdate, Status},
        text::TextMap,
        version::Version,
    },
    engine::{
        decision::Supply,
        errors::after_error,
        resource::Resource,
        testing::{Scene, issues, our_tags, outline, refusal},
    },
};

fn desired() -> DesiredAddon {
    DesiredAddon {
        name: "it".into(),
        version: Field::Set(Version("v1.2.0".into())),
        intermediate_versions: Vec::new(),
        is_pinned: false,
        namespace: "kube-system".into(),
        custom_namespace: false,
        role: Field::Keep(None),
        associations: Field::Keep(None),
        asks_for_pod_identity: false,
        dropped_associations: BTreeMap::new(),
        configuration: Field::Keep(None),
        replaces_configuration: false,
        carried_configuration: Value::Null,
        secret_values: BTreeSet::new(),
        resolve_conflicts: None,
        do_not_overwrite: None,
        tags: our_tags(),
        carried_tags: TextMap::new(),
        has_nowhere_to_run: false,
        is_cluster_unused: false,
    }
}

fn view(status: Status, version: &str, codes: &[&str]) -> AddonView {
    let live = LiveAddon {
        arn: "arn".into(),
        status,
        issues: issues(codes),
        version: Version(version.into()),
        namespace: None,
        role: None,
        associations: BTreeMap::new(),
        configuration: None,
        tags: our_tags(),
        modified_at_millis: 1,
    };
    AddonView { live: Some(live), ..AddonView::default() }
}

#[test]
fn an_addon_is_created_updated_and_repaired_but_never_downgraded_unasked() {
    let updating = |update| AddonView { update: Some(update), ..view(Status::Active, "v1.1.0", &[]) };
    for (view, attempts, seconds, expected) in [
        (AddonView::default(), 0, 0.0, "CreateAddon"),
        (AddonView::default(), 1, 5.0, "wait"),
        (view(Status::Active, "v1.2.0", &[]), 0, 0.0, "ready"),
        (view(Status::Active, "v1.1.0", &[]), 0, 0.0, "UpdateAddon"),
        (view(Status::Active, "v1.3.0", &[]), 0, 0.0, "ready"),
        (view(Status::Active, "v1.1.0", &[]), 5, 60.0, "addon-update-failed"),
        (view(Status::UpdateFailed, "v1.2.0", &[]), 0, 0.0, "UpdateAddon"),
        (updating(LiveUpdate::InProgress), 1, 60.0, "wait"),
        (updating(LiveUpdate::Failed(issues(&["AccessDenied"]))), 1, 60.0, "addon-update-failed"),
        (view(Status::CreateFailed, "v1.2.0", &["AccessDenied"]), 0, 0.0, "CreateAddon"),
        (view(Status::CreateFailed, "v1.2.0", &["AccessDenied"]), 1, 60.0, "addon-failed"),
        (view(Status::CreateFailed, "v1.2.0", &["InternalFailure"]), 1, 5.0, "wait"),
        (view(Status::CreateFailed, "v1.2.0", &["InternalFailure"]), 1, 60.0, "CreateAddon"),
        (view(Status::CreateFailed, "v1.2.0", &["ConfigurationConflict"]), 1, 60.0, "addon-conflict"),
    ] {
        assert_eq!(
            Scene::of(Kind::Addon).after(attempts, seconds).decide(&desired(), &view),
            expected,
            "{view:?} after {attempts}"
        );
    }
}

#[test]
fn an_addon_that_lacks_only_a_node_is_installed_or_pending() {
    for (any_one, expected) in [(Supply::Available, "wait"), (Supply::Coming, "installed"), (Supply::None, "pending")] {
        let mut scene = Scene::of(Kind::Addon);
        scene.outlook.any_one = any_one;
        assert_eq!(
            scene.decide(&desired(), &view(Status::Degraded, "v1.2.0", &["InsufficientNumberOfReplicas"])),
            expected
        );
    }
}

#[test]
fn an_addon_that_eks_will_not_repair_is_forgotten_and_keeps_its_software() {
    let (scene, failed, mut memory) =
        (Scene::of(Kind::Addon), view(Status::CreateFailed, "v1.2.0", &[]), AddonMemory::default());
    let decide = |memory: &AddonMemory| desired().decide(&failed, memory, &scene.situation()).decision;
    let (create, error) = (decide(&memory), refusal(Fault::Conflict, "Addon already exists"));
    assert_eq!(
        outline(&after_error::<DesiredAddon>(create.steps().first(), &error, &mut memory, &scene.situation())),
        "wait"
    );
    assert_eq!(outline(&decide(&memory)), "ForgetAddon");
}
