//! Text stays text, and secrets stay secret.

use serde_json::json;

use crate::{installed::*, lab::*};

fn with_secrets(literal: &str) -> String {
    file(&format!(
        "addons: [{{name: fluent-bit, configurationValues: {{config: {{header: 'id ${{TOKEN}}', password: {literal}, secretName: db}}}}}}]\n\
         managedNodeGroups: [{{name: general, preBootstrapCommands: ['register ${{TOKEN}}', 'login --password {literal}']}}]"
    ))
}

fn with_script(script: &str) -> String {
    file(&format!("managedNodeGroups: [{{name: general, preBootstrapCommands: [{}]}}]", json!(script)))
}

fn shown_by(lab: &Lab, arguments: &str) -> String {
    let output = lab.command(arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn neither_the_old_secret_nor_the_new_is_shown_and_the_change_is() {
    let lab = Lab::new("");
    lab.converge_with("apply --var TOKEN=hush-1", &with_secrets("hush-2"));
    assert_says(&lab.find("addons", "fluent-bit").to_string(), &["hush-1", "hush-2"]);

    lab.write("cluster.yaml", with_secrets("hush-4"));
    lab.write("targets", "targets: [{name: demo}]");
    let flags = "cluster.yaml --var TOKEN=hush-3 --simulate --world world";
    let commands =
        ["plan", "plan --output json", "plan --graph", "apply --report page.html", "rollout --plan --targets targets"];
    let mut shown = commands.map(|command| shown_by(&lab, &format!("{command} {flags}"))).to_vec();
    shown.extend([lab.read("page.html"), shown_by(&lab, "validate cluster.yaml --var TOKEN=hush-3 --output json")]);
    for text in &shown {
        assert!(text.contains("fluent-bit") && !text.contains("hush"), "{text}");
    }
    assert_says(&shown[0], &["config.password: (secret) → (another secret)", "config.header", "UserData"]);
    assert_says(&shown_by(&lab, "plan cluster.yaml --var TOKEN=hush-3 --simulate --output json"), &["db", "required"]);
}

#[test]
fn a_message_does_not_repeat_a_secret() {
    let refusing = "behaviour: {faults: [{operation: CreateAddon, matching: fluent, status: 400, code: InvalidParameterException, message: 'hush-1 and hush-2 are bad'}]}";
    for (world, spec) in [
        (refusing, with_secrets("hush-2")),
        ("", file("managedNodeGroups: [{name: a, minSize: '${TOKEN}'}]")),
        ("", file("addons: [{name: a, configurationValues: {password: hush-2}")),
    ] {
        let lab = Lab::new(world);
        lab.write("cluster.yaml", spec);
        let shown = shown_by(&lab, "apply cluster.yaml --var TOKEN=hush-1 --simulate --world world");
        assert!(shown.contains("error[") && !shown.contains("hush"), "{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_triggered_run_has_no_secret_in_its_input_output_or_event() {
    let hub = Installed::new("", json!({}));
    let detail = json!({"spec": with_secrets("hush-2"), "variables": {"TOKEN": "hush-1"}, "account": MEMBER, "region": "eu-west-1"});
    let event = json!({"id": "1", "source": "ci", "detail-type": "fitout Run Requested", "account": HUB, "region": "us-east-1", "detail": detail});
    hub.deliver(&event).await.unwrap();
    let output = hub.run_started().await.remove(0).outcome.unwrap();
    let public = json!([hub.calls("StartExecution"), hub.calls("PutEvents"), output]).to_string();
    assert!(!public.contains("hush") && !public.contains("managedNodeGroups"), "{public}");
    assert_says(&json!(hub.calls("CreateAddon")).to_string(), &["hush-1", "hush-2"]);
}

#[test]
fn a_variable_cannot_add_a_command() {
    let (lab, spec) = (Lab::new(""), with_script("echo 'team=${TEAM}' > /etc/motd"));
    assert_says(&lab.run("plan --var TEAM=x';reboot;'", &spec).refused("unsafe-variable"), &["${TEAM}"]);
    assert_says(&lab.run("plan --var TEAM=shop", &spec).succeeded().report.to_string(), &["team=shop"]);
}

#[test]
fn a_rollout_leaves_a_scripts_own_variable_as_an_apply_does() {
    let lab = Lab::new("");
    lab.converge(&with_script("AWS_REGION=eu-west-1\naws s3 cp s3://b/x . --region ${AWS_REGION}"));
    lab.write("targets", "targets: [{name: demo, account: '111122223333', region: us-east-1}]");
    lab.simulate("rollout cluster.yaml --targets targets --world world").succeeded().wrote_nothing();
}
