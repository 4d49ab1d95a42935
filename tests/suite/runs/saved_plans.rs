//! What is approved is what is applied.

use std::{os::unix::fs::PermissionsExt, time::Duration};

use serde_json::{Value, json};

use crate::{cli::commands::Server, formats, installed::*, lab::*};

const GROUP: &str = "managedNodeGroups: [{name: general, minSize: 1, maxSize: 3}]";

fn save(lab: &Lab, flags: &str, spec: &str) -> Run {
    lab.run(&format!("plan --out plan.json {flags}"), spec).succeeded().wrote_nothing()
}

fn apply_saved(lab: &Lab, flags: &str) -> Run {
    lab.simulate(&format!("apply plan.json --world world {flags}"))
}

fn built(body: &str) -> Lab {
    let lab = Lab::new("");
    lab.apply(&file(body)).succeeded();
    lab
}

#[test]
fn a_saved_plan_needs_no_file_and_is_only_its_owners() {
    let lab = Lab::new("");
    lab.write("plan.json", "readable by all");
    let plan = save(&lab, "--var SIZE=3", &file("managedNodeGroups: [{name: general, maxSize: '${SIZE}'}]"));
    let mode = std::fs::metadata(lab.folder.path().join("plan.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    lab.write("cluster.yaml", "gone");
    let run = apply_saved(&lab, "").succeeded();
    assert_eq!((run.planned(), &lab.find("nodeGroups", "general")["maxSize"]), (plan.planned(), &json!(3)));
    apply_saved(&lab, "").succeeded().wrote_nothing();
}

#[test]
fn it_is_refused_before_any_write_once_it_no_longer_fits() {
    let edits: [(&str, WorldEdit); 5] = [
        ("maxSize 20 → 9", |world| world["nodeGroups"][0]["maxSize"] = json!(20)),
        ("node group general now needs", |world| world["nodeGroups"] = json!([])),
        ("policies none → arn", |world| world["roles"][0]["policies"] = json!([])),
        ("created anew", |world| world["cluster"]["createdAt"] = json!(5)),
        ("has reached", |world| world["account"] = json!("444455556666")),
    ];
    let lab = built(GROUP);
    let before = lab.read("world");
    save(&lab, "", &file(&GROUP.replace('3', "9")));
    for (says, edit) in edits {
        lab.write("world", &before);
        lab.edit_world(edit);
        assert_says(&apply_saved(&lab, "").refused("plan-changed"), &[says]);
    }
}

#[test]
fn what_someone_has_done_meanwhile_counts_as_done() {
    let lab = built(GROUP);
    save(&lab, "", &file("managedNodeGroups: [{name: general, minSize: 1, maxSize: 9, labels: {a: b}}]"));
    lab.edit("nodeGroups", "general", |group| group["maxSize"] = json!(9));
    let run = apply_saved(&lab, "").succeeded();
    assert_eq!(run.request("UpdateNodegroupConfig", "general").get("scalingConfig"), None);
    assert_eq!(lab.find("nodeGroups", "general")["labels"]["a"], "b");
}

#[test]
fn it_gets_the_versions_that_it_showed() {
    let lab = Lab::new("catalogue: {kube-proxy: {versions: [v1.33.0-eksbuild.1]}}");
    let plan = save(&lab, "", &file(&format!("addons: [{{name: kube-proxy, version: latest}}]\n{GROUP}")));
    assert_says(&plan.diff("general").join("\n"), &["releaseVersion null 1.33.5-20260601"]);
    lab.edit_world(|world| {
        push(&mut world["catalogue"]["kube-proxy"]["versions"], json!("v1.33.9-eksbuild.1"));
        world["newestImage"] = json!("20270101");
    });
    apply_saved(&lab, "").succeeded();
    assert_eq!(lab.find("addons", "kube-proxy")["version"], "v1.33.0-eksbuild.1");
    assert_eq!(lab.find("nodeGroups", "general")["releaseVersion"], "1.33.5-20260601");
}

#[test]
fn a_version_that_was_withdrawn_is_not_swapped_for_another() {
    let lab = Lab::new("catalogue: {kube-proxy: {versions: [v1.33.0-eksbuild.1, v1.33.1-eksbuild.1]}}");
    save(&lab, "", &bare("addons: [{name: kube-proxy, version: latest}]"));
    lab.edit_world(|world| world["catalogue"]["kube-proxy"]["versions"] = json!(["v1.33.0-eksbuild.1"]));
    assert_says(&apply_saved(&lab, "").refused("plan-changed"), &["v1.33.0-eksbuild.1"]);
}

#[test]
fn neither_a_flag_nor_an_edit_widens_it() {
    let lab = built(GROUP);
    save(&lab, "--replace general", &file("managedNodeGroups: [{name: general, instanceType: m6i.large}]"));
    for flags in ["--prune", "--var A=1", "--force", "--allow no-cni"] {
        assert_says(&apply_saved(&lab, flags).refused("plan-changed"), &["was not made with"]);
    }
    assert_says(&lab.simulate("destroy plan.json --world world").refused("plan-changed"), &["`destroy`"]);
    let text = lab.read("plan.json");
    lab.write("plan.json", text.replace("m6i.large", "p5.48xlarge"));
    assert_says(&apply_saved(&lab, "").refused("plan-changed"), &["edited"]);
    lab.write("plan.json", &text[..text.len() / 2]);
    assert_says(&apply_saved(&lab, "").refused("invalid-file"), &["cut short"]);
    lab.write("plan.json", json!({"apiVersion": "fitout/v1", "status": "Succeeded"}).to_string());
    assert_says(&apply_saved(&lab, "").refused("invalid-file"), &["--out"]);
    // An autoscaler's work is no change of the plan.
    lab.write("plan.json", text);
    lab.edit("nodeGroups", "general", |group| group["desiredSize"] = json!(3));
    apply_saved(&lab, "--replace general --timeout 1h").succeeded();
    assert_eq!(lab.find("nodeGroups", "general")["instanceTypes"], json!(["m6i.large"]));
}

#[test]
fn a_plan_of_a_destroy_deletes_only_what_it_showed() {
    let lab = built(GROUP);
    save(&lab, "--destroy", &file(GROUP));
    let before = lab.read("world");
    lab.apply(&file("managedNodeGroups: [{name: general}, {name: later}]")).succeeded();
    assert_says(&apply_saved(&lab, "").refused("plan-changed"), &["node group later"]);
    lab.write("world", before);
    apply_saved(&lab, "").succeeded();
    assert_eq!(crate::runs::teardown::ours(&lab.world()), Vec::<String>::new());
}

#[test]
fn it_holds_across_the_creation_of_a_cluster() {
    let rich = formats::fixture("cluster.yaml");
    let custom = file(&format!(
        "accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/boss', accessPolicies: [{{policyARN: \
         'arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy', accessScope: {{type: cluster}}}}]}}]}}\n\
         vpc: {{subnetTags: {{kubernetes.io/role/internal-elb: '1'}}}}\n\
         iam: {{withOIDC: true, serviceAccounts: [{{metadata: {{name: app, namespace: shop}}, attachPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]}}\n\
         managedNodeGroups: [{{name: own, ami: ami-0123456789abcdef0, privateNetworking: true, ssh: {{publicKey: 'ssh-ed25519 AAAA'}}}}]"
    ));
    let lab = Lab::new("cluster: {status: absent}");
    save(&lab, "--create-cluster", &custom);
    apply_saved(&lab, "").succeeded();
    lab.run("plan --create-cluster --exit-code", &custom).succeeded();

    let (lab, flags) =
        (Lab::new(&formats::fixture("world.json")), format!("{} --allow ssh-open-to-the-world", formats::TOKEN));
    lab.run(&format!("destroy {flags}"), &rich).succeeded();
    save(&lab, &flags, &rich);
    apply_saved(&lab, "").succeeded();
}

#[test]
fn a_climb_of_several_updates_is_one_approved_change() {
    let lab = built(&format!("addons: [{{name: vpc-cni, version: '1.18'}}]\n{GROUP}"));
    save(&lab, "", &file(&format!("addons: [{{name: vpc-cni, version: latest}}]\n{GROUP}")));
    assert!(apply_saved(&lab, "").succeeded().requests("UpdateAddon", "vpc-cni").len() > 1);
}

#[test]
fn a_plan_that_could_not_see_the_objects_stops_when_they_differ() {
    let theirs =
        json!({"namespace": "default", "name": "app", "annotations": {ROLE_ANNOTATION: format!("{ACCOUNT}:role/old")}});
    let lab =
        Lab::new(&json!({"cluster": {"kubernetesApi": "needsAccessEntry"}, "serviceAccounts": [theirs]}).to_string());
    let spec = bare(&format!(
        "iam: {{serviceAccounts: [{{metadata: {{name: app}}, roleName: new, attachPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]}}"
    ));
    assert_says(&save(&lab, "", &spec).report["unchecked"].to_string(), &["until fitout has access"]);
    let run = apply_saved(&lab, "");
    assert_says(&run.failed("plan-changed"), &["role/old"]);
    assert_eq!(run.calls("CreateRole", "").len() + run.calls("ApplyServiceAccount", "").len(), 0);
}

#[test]
fn a_rollouts_plan_is_checked_on_every_cluster_before_the_first_is_changed() {
    let lab = Lab::new("");
    lab.write("targets", "targets: [{name: canary, wave: 1}, {name: shop, wave: 2}]");
    let roll = |flags: &str, spec: &str| lab.run(&format!("rollout --targets targets --bake 0s {flags}"), &file(spec));
    roll("", GROUP).succeeded();
    let plan = roll("--plan --out plan.json --exit-code", &GROUP.replace('3', "9"));
    assert_eq!((plan.exit, plan.writes().len()), (3, 0));
    let before = lab.read("world");
    lab.edit_world(|all| all["worlds"]["111122223333/us-east-1/shop"]["nodeGroups"][0]["maxSize"] = json!(20));
    let run = apply_saved(&lab, "");
    assert_eq!((run.exit, run.writes().len()), (2, 0));
    assert_says(&run.finding("problems", "plan-changed"), &["shop", "20 → 9"]);
    lab.write("world", before);
    assert_eq!(apply_saved(&lab, "").succeeded().requests("UpdateNodegroupConfig", "9").len(), 2);
}

#[test]
fn local_saves_and_applies_without_asking() {
    let lab = Lab::new("");
    lab.write("cluster.yaml", bare("addons: [{name: kube-proxy}]"));
    let server = Server::start(&lab);
    let exit =
        |arguments: &str| lab.command(arguments).env("AWS_ENDPOINT_URL", &server.url).output().unwrap().status.code();
    assert_eq!(exit("plan cluster.yaml --local --out plan.json --exit-code"), Some(3));
    assert_eq!(exit("apply plan.json --local"), Some(0));
    assert_eq!(exit("plan cluster.yaml --local --exit-code"), Some(0));
}

async fn planned_on(hub: &Installed, name: &str, body: &str) -> Value {
    let input = json!({"action": "plan", "spec": file(body), "account": MEMBER, "region": "eu-west-1"});
    let arn = format!("arn:aws:states:us-east-1:{HUB}:execution:fitout-plan:{name}");
    hub.on(fitout_model::fleet::hub::Machine::Plan, &arn, input).await.outcome.unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_hub_applies_a_plan_by_its_name() {
    let hub = Installed::new("", json!({}));
    assert_eq!(planned_on(&hub, "pull-1", GROUP).await["plan"], "pull-1");
    assert_eq!(hub.execute("merge", json!({"plan": "pull-1"})).await.outcome.unwrap()["status"], "Succeeded");
    assert_eq!(hub.simulator.world().node_groups.len(), 1);

    // The plan-only entry point cannot put a plan of its own under the name of another run, nor apply one.
    planned_on(&hub, "merge", &GROUP.replace("general", "theirs")).await;
    for (run, input) in [("a", json!({"plan": "merge"})), ("b", json!({"plan": "absent"}))] {
        assert_says(&hub.execute(run, input).await.outcome.unwrap_err().cause, &["run-not-found"]);
    }
    let plan_only = hub.on(fitout_model::fleet::hub::Machine::Plan, "c", json!({"plan": "pull-1"})).await;
    assert_says(&plan_only.outcome.unwrap_err().cause, &["invalid-input"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_midway_stops_the_whole_run() {
    let hub = Installed::new("", json!({}));
    let groups = |size: u32| format!("managedNodeGroups: [{{name: general, maxSize: {size}}}]\n");
    hub.execute("first", json!({"spec": file(&groups(3)), "account": MEMBER, "region": "eu-west-1"}))
        .await
        .outcome
        .unwrap();
    planned_on(
        &hub,
        "pull",
        &(groups(9) + "addons: [{name: eks-pod-identity-agent, beforeCompute: true}, {name: cert-manager}]"),
    )
    .await;
    let meddle = async {
        while hub.calls("CreateAddon").iter().all(|it| it["request"]["addonName"] != "eks-pod-identity-agent") {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        hub.simulator.edit(|world| world.node_groups[0].max_size = 20);
    };
    let (finished, ()) = tokio::join!(hub.execute("merge", json!({"plan": "pull"})), meddle);
    assert_says(&finished.outcome.unwrap_err().cause, &["plan-changed", "maxSize"]);
    assert_eq!(hub.simulator.world().node_groups[0].max_size, 20);
    assert!(hub.simulator.world().addons.iter().all(|it| it.name != "cert-manager"));
}
