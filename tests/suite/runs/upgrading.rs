//! Following a control plane that someone has upgraded.

use serde_json::json;

use crate::lab::*;

fn upgraded(from: &str, to: &str, spec: &str) -> Lab {
    let lab = Lab::new(&format!("cluster: {{version: '{from}'}}"));
    lab.converge(spec);
    lab.edit_world(|world| world["cluster"]["version"] = json!(to));
    lab
}

fn spec(body: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: general}}]\n{body}"))
}

#[test]
fn nothing_moves_without_the_flag_and_with_it_the_order_is_cni_nodes_then_the_rest() {
    let lab = upgraded("1.32", "1.33", &spec(""));
    let offer = |version: &str| json!({"default": version, "versions": [version]});
    lab.edit_world(|world| {
        world["catalogue"] = json!({"vpc-cni": offer("v1.20.1-eksbuild.3"), "coredns": offer("v1.12.1-eksbuild.2")})
    });
    assert_says(
        &lab.apply(&spec("")).succeeded().wrote_nothing().notice("upgrade-needed"),
        &["general", "kube-proxy", "--upgrade"],
    );

    let run = lab.converge_with("apply --upgrade", &spec(""));
    assert_eq!(run.request("UpdateNodegroupVersion", "")["version"], "1.33");
    assert!(run.active_at("vpc-cni").max(run.active_at("kube-proxy")) < run.first_call("UpdateNodegroupVersion", ""));
    assert!(run.active_at("general") < run.first_call("UpdateAddon", "coredns"));
    assert_eq!(lab.find("addons", "kube-proxy")["version"], "v1.33.0-eksbuild.2");
    assert!(run.calls("UpdateAddon", "metrics-server").is_empty());
}

#[test]
fn pins_that_no_longer_fit_are_reported_and_stay() {
    let pinned = file(
        "managedNodeGroups: [{name: general, releaseVersion: 1.32.1-20260101}]\naddons: [{name: kube-proxy, version: '1.32'}]",
    );
    let run = upgraded("1.32", "1.33", &pinned).run("apply --upgrade", &pinned).succeeded().wrote_nothing();
    assert_says(&run.notice("pin-outdated"), &["kube-proxy", "releaseVersion"]);
}

#[test]
fn kube_proxy_stays_within_three_minors_of_every_kubelet() {
    let pinned = spec("addons: [{name: kube-proxy, version: '1.29'}]");
    let lab = upgraded("1.29", "1.33", &pinned);
    assert_says(&lab.run("apply --upgrade", &pinned).refused("version-skew"), &["general (1.33)"]);

    let lab = upgraded("1.30", "1.33", &spec(""));
    lab.edit_world(|world| push(&mut world["nodeGroups"], json!({"name": "theirs", "version": "1.29"})));
    let run = lab.converge_with("apply --upgrade", &spec(""));
    assert_says(
        &(run.notice("version-skew") + &run.notice("upgrade-needed")),
        &["stays at v1.30", "theirs (1.29)", "next upgrade"],
    );

    let lab = upgraded("1.30", "1.33", &spec(""));
    lab.edit("nodeGroups", "general", |group| (group["version"], group["releaseVersion"]) = (json!("1.29"), json!("")));
    let run = lab.converge_with("apply --upgrade", &spec(""));
    assert!(run.active_at("general") < run.first_call("UpdateAddon", "kube-proxy"));
}

#[test]
fn amazon_linux_2_cannot_follow_past_1_32_and_is_replaced_instead() {
    let old = file("managedNodeGroups: [{name: general, amiFamily: AmazonLinux2}]");
    let lab = upgraded("1.32", "1.33", &old);
    lab.converge(&old.replace("name: general", "name: general, labels: {still: changeable}"));
    assert_says(&lab.run("apply --upgrade", &old).refused("image-not-offered"), &["--replace general"]);
    lab.converge_with("apply --upgrade --replace general", &spec(""));
    assert_eq!(lab.find("nodeGroups", "general")["version"], "1.33");
}

#[test]
fn a_run_can_be_told_to_follow_only_pins_or_to_move_nothing() {
    let lab = upgraded("1.33", "1.33", &spec(""));
    let newer = spec("addons: [{name: vpc-cni, version: latest}, {name: coredns, version: '1.12'}]")
        .replace("name: general", "name: general, volumeSize: 99");
    lab.run("apply --versions hold", &newer).succeeded().wrote_nothing();
    let plan = lab.run("plan --versions pinned", &newer);
    assert_eq!(
        ["vpc-cni", "coredns", "general"].map(|name| &plan.resource(name)["action"]),
        ["None", "Update", "Update"]
    );
}
