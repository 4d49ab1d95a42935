//! The `karpenter` section.

use serde_json::json;

use super::{assert_nothing_is_left, object, with};
use crate::lab::{Lab, RUNNING, assert_says, file, push};

const CLASS: &str = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: usual}, spec: {\
    subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}], securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]}}";
const POOL: &str = "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: pool}, spec: {template: {spec: {nodeClassRef: {name: usual}}}}}";

fn spec(version: &str) -> String {
    with(&format!("karpenter: {{version: {version}, withSpotInterruptionQueue: true}}"), &[POOL, CLASS])
}

#[test]
fn the_section_gives_a_karpenter_that_launches_nodes_and_a_destroy_ends_them_while_it_runs() {
    let (lab, spec) = (Lab::new(""), spec("1.8.2"));
    let run = lab.converge(&spec);
    assert_eq!(run.statuses(["karpenter/karpenter", "EC2NodeClass/usual", "NodePool/pool"]), ["Ready"; 3]);
    let world = lab.world();
    assert_eq!(["poolInstances", "queues", "rules"].map(|it| world[it].as_array().unwrap().len()), [1; 3]);
    assert!(object(&lab, "EC2NodeClass", "usual")["spec"]["role"].is_string());
    assert_says(
        &lab.find("roles", "controller")["inlinePolicies"].to_string(),
        &["kubernetes.io/cluster/demo", "sqs:ReceiveMessage"],
    );
    assert_eq!(lab.run("destroy", &spec).succeeded().harms(), [""; 0]);
    assert_nothing_is_left(&lab);
    assert!(!lab.world()["ec2Tags"].to_string().contains("discovery"));
}

#[test]
fn drift_of_its_queue_rule_and_tags_is_repaired_and_what_the_file_drops_is_pruned() {
    let (lab, spec) = (Lab::new(""), spec("1.8.2"));
    lab.apply(&spec).succeeded();
    let before = lab.world();
    lab.edit_world(|world| {
        (world["rules"][0]["state"], world["rules"][0]["targets"]) = (json!("DISABLED"), json!({}));
        (world["queues"][0]["attributes"]["Policy"], world["ec2Tags"]) = (json!("{}"), json!({}));
    });
    lab.converge(&spec);
    assert!(["rules", "queues", "ec2Tags"].iter().all(|it| lab.world()[it] == before[it]));
    let without = file("managedNodeGroups: [{name: general}]");
    assert_eq!(lab.converge_with("apply --prune", &without).harms(), [""; 0]);
    assert!(["queues", "rules", "helmReleases", "poolInstances"].iter().all(|it| lab.world()[it] == json!([])));
}

#[test]
fn a_pool_that_does_not_empty_keeps_karpenter_and_is_named() {
    let (lab, spec) = (Lab::new("behaviour: {nodeGroups: {pool: {blocksEviction: true}}}"), spec("1.8.2"));
    lab.apply(&spec).succeeded();
    let run = lab.run("destroy", &spec);
    assert_says(&run.failed("timed-out"), &["NodePool/pool", "NodeClaim pool-1"]);
    assert_eq!(
        (run.harms(), lab.names("nodeGroups"), lab.names("helmReleases").len()),
        (vec![], vec!["general".into()], 2)
    );
    lab.edit_world(|world| world["behaviour"]["nodeGroups"] = json!({}));
    lab.run("destroy", &spec).succeeded();
    assert_nothing_is_left(&lab);
}

#[test]
fn it_is_upgraded_before_the_control_plane_and_refused_if_it_would_be_too_old() {
    let at = |kubernetes: &str, karpenter| {
        spec(karpenter).replace("name: demo,", &format!("name: demo, version: '{kubernetes}',"))
    };
    let lab = Lab::new("cluster: {version: '1.33'}");
    lab.apply(&at("1.33", "1.5.0")).succeeded();
    assert_says(&lab.run("apply --upgrade", &at("1.34", "1.5.0")).refused("karpenter-too-old"), &["1.6"]);
    let run = lab.converge_with("apply --upgrade", &at("1.34", "1.8.2"));
    assert!(run.became("karpenter", "deployed") + 20.0 <= run.first_call("UpdateClusterVersion", ""));
}

#[test]
fn a_karpenter_that_already_runs_is_left_with_its_role_and_queue() {
    let releases =
        "[{name: karpenter, namespace: kube-system, version: 1.6.0}, {name: karpenter-crd, namespace: kube-system}]";
    let lab = Lab::new(&format!("{RUNNING}queues: [{{name: demo}}]\nhelmReleases: {releases}"));
    let spec = with("karpenter: {version: 1.8.2, withSpotInterruptionQueue: true}", &[]);
    let run = lab.apply(&spec).succeeded();
    assert_says(&run.notice("foreign-differs"), &["--adopt karpenter"]);
    assert!(["ApplyHelmRelease", "CreateQueue", "PutRule"].iter().all(|it| run.calls(it, "").is_empty()));
    assert!(lab.find("roles", "karpenter").is_null());
    lab.run("destroy", &spec).succeeded();
    assert_eq!((lab.names("queues").len(), lab.names("helmReleases").len()), (1, 2));
}

#[test]
fn a_karpenter_with_nowhere_to_run_or_a_missing_profile_is_refused() {
    Lab::new("").apply(&file("karpenter: {version: 1.8.2}")).refused("nowhere-to-run");
    let spec = with("karpenter: {version: 1.8.2, defaultInstanceProfile: nodes}", &[POOL, CLASS]);
    assert_says(&Lab::new("").apply(&spec).refused("role-not-found"), &["instance profile nodes"]);
    let lab = Lab::new("roles: [{name: theirs, instanceProfiles: [nodes]}]");
    lab.converge(&spec);
    assert_eq!(object(&lab, "EC2NodeClass", "usual")["spec"]["instanceProfile"], "nodes");
}

#[test]
fn beside_other_nodes_its_node_role_goes_with_its_entry_unless_they_may_have_it() {
    for (profiles, stays) in [(json!([]), false), (json!(["theirs"]), true)] {
        let (lab, spec) = (Lab::new(""), spec("1.8.2"));
        lab.apply(&spec).succeeded();
        lab.edit_world(|world| world["foreignNodes"] = json!(2));
        lab.edit("roles", "karpenter-node", |it| it["instanceProfiles"] = profiles);
        let run = lab.run("destroy", &spec).succeeded();
        let world = lab.world();
        let places = [&world["roles"], &world["accessEntries"], &run.report["notices"]];
        assert_eq!(places.map(|it| it.to_string().contains("karpenter-node")), [stays; 3]);
    }
}

fn with_a_pool_of_someone_else() -> Lab {
    let lab = Lab::new("");
    lab.apply(&spec("1.8.2")).succeeded();
    let spec = json!({"template": {"spec": {"nodeClassRef": {"name": "usual"}}}});
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "team"}, "spec": spec});
    lab.edit_world(|world| {
        push(&mut world["objects"], pool);
        push(&mut world["poolInstances"], json!({"pool": "team"}));
    });
    lab
}

#[test]
fn no_destroy_strands_an_instance_and_with_consent_the_pools_of_others_are_drained_too() {
    let (lab, spec) = (with_a_pool_of_someone_else(), spec("1.8.2"));
    assert_says(&lab.run("destroy", &spec).refused("holds-data"), &["NodePool team"]);
    assert_says(&lab.run("destroy --kubernetes skip", &spec).refused("holds-data"), &["pool, team"]);
    let run = lab.run("destroy --allow holds-data", &spec).succeeded();
    assert_eq!((run.harms(), &run.resource("NodePool/team")["action"]), (vec![], &json!("Delete")));
    assert_nothing_is_left(&lab);
}

#[test]
fn a_class_stays_while_any_pool_uses_it() {
    let lab = with_a_pool_of_someone_else();
    for (documents, user) in [(&[POOL][..], "NodePool/pool"), (&[], "NodePool/team")] {
        let spec = with("karpenter: {version: 1.8.2, withSpotInterruptionQueue: true}", documents);
        assert_says(&lab.run("apply --prune", &spec).succeeded().notice("spared"), &[user]);
        assert!(!object(&lab, "EC2NodeClass", "usual").is_null());
    }
}

#[test]
fn a_former_node_role_stays_with_its_entry_while_an_instance_has_it() {
    let lab = Lab::new("");
    lab.apply(&spec("1.8.2")).succeeded();
    let edited = spec("1.8.2").replace("spec: {subnetSelectorTerms", "spec: {role: newer, subnetSelectorTerms");
    let is_there = || ["roles", "accessEntries"].map(|it| lab.world()[it].to_string().contains("karpenter-node-"));
    lab.run("apply --prune", &edited).succeeded();
    assert_eq!(is_there(), [true; 2]);
    lab.edit_world(|world| world["poolInstances"][0]["role"] = json!("newer"));
    lab.run("apply --prune", &edited).succeeded();
    assert_eq!(is_there(), [false; 2]);
}

#[test]
fn what_would_break_a_karpenter_or_launch_nothing_is_refused() {
    let lab = Lab::new("");
    assert_says(
        &lab.apply(&with("karpenter: {version: 1.8.2}", &[POOL])).refused("dependency-missing"),
        &["EC2NodeClass/usual"],
    );
    lab.apply(&spec("1.8.2")).succeeded();
    assert_says(&lab.apply(&with("", &[POOL, CLASS])).refused("missing-field"), &["no role"]);
    let lab =
        Lab::new(&format!("{RUNNING}helmReleases: [{{name: karpenter, namespace: kube-system, version: 1.9.0}}]"));
    assert_says(&lab.run("apply --adopt karpenter", &spec("1.8.2")).refused("karpenter-too-old"), &["1.9.0"]);
}
