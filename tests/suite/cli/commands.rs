//! The command line: its output, its questions, and `--local` against the served simulator.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Output, Stdio},
};

use fitout_model::base::code::Code;
use serde_json::Value;

use crate::lab::*;

fn text(output: &Output) -> String {
    String::from_utf8_lossy(&[output.stdout.as_slice(), &output.stderr].concat()).into_owned()
}

pub struct Server {
    child: Child,
    pub url: String,
}

impl Server {
    pub fn start(lab: &Lab) -> Self {
        let mut child =
            lab.command("sim serve --port 0 --speed 500 --world world").stdout(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, url: line.trim().strip_prefix("AWS_ENDPOINT_URL=").unwrap().to_owned() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn a_plan_shows_each_stage_and_why_each_addon_is_in_it() {
    let lab = Lab::new("");
    lab.write("cluster.yaml", repository_file("examples/cluster.yaml"));
    let plan = text(&lab.command("plan cluster.yaml --simulate").output().unwrap());
    let order = [
        "\nRoles\n",
        "\nService accounts\n",
        "\nAdd-ons before nodes\n",
        "vpc-cni  (nodes cannot",
        "\nNode groups\n",
        "\nAdd-ons after nodes\n",
        "coredns  (its pods need a node",
    ];
    assert!(order.map(|part| plan.find(part).unwrap_or_else(|| panic!("{part} in {plan}"))).is_sorted());
}

#[test]
fn a_pipe_gets_plain_lines_even_from_a_hostile_message() {
    let lab = Lab::new(
        r#"behaviour: {addons: {coredns: {failCreates: 1, issue: {code: AccessDenied, message: "\e[2Jgone"}}}}"#,
    );
    lab.write("cluster.yaml", repository_file("examples/cluster.yaml"));
    let shown = text(&lab.command("apply cluster.yaml --simulate --world world").output().unwrap());
    assert_says(
        &shown,
        &[
            "add-on vpc-cni: CREATING\n",
            "node group general: ready\n",
            "error[addon-failed] coredns",
            "12 ready, 1 failed.",
        ],
    );
    assert!(!shown.contains(['\u{1b}', '\r']), "{shown:?}");
}

#[test]
fn json_output_is_one_document_whatever_goes_wrong() {
    let lab = Lab::new("nodeGroup: []");
    lab.write("cluster.yaml", file(""));
    for (arguments, says) in [
        ("apply absent.yaml --simulate", "cannot be read"),
        ("apply cluster.yaml --simulate --world world", "nodeGroup"),
        ("apply cluster.yaml --simulate --allow no-cin", "did you mean `no-cni`"),
        ("apply cluster.yaml --simulate --timeout nodes=5m", "node-group"),
        ("plan cluster.yaml --local --seed 1", "--simulate"),
    ] {
        let output = lab.command(&format!("{arguments} --output json")).output().unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), report["status"].as_str()), (Some(2), Some("Refused")), "{arguments}");
        assert_says(&report["problems"].to_string(), &[says]);
    }
}

#[test]
fn local_asks_first_and_then_does_the_whole_job_over_http() {
    let lab = Lab::new("cluster: {kubernetesApi: needsAccessEntry}");
    lab.write("cluster.yaml", repository_file("examples/cluster.yaml"));
    let server = Server::start(&lab);
    let run = |arguments: &str, answer: &str| {
        let mut command = lab.command(&format!("{arguments} cluster.yaml --local"));
        let mut child = command
            .env("AWS_ENDPOINT_URL", &server.url)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(answer.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code().unwrap(), text(&output))
    };
    for answer in ["", "n\n"] {
        let (exit, shown) = run("apply", answer);
        assert_eq!(exit, 2);
        assert_says(&shown, &["14 to create", "Apply this to demo?", "--yes"]);
    }
    let (exit, shown) = run("apply", "yes\n");
    assert_eq!(exit, 0, "{shown}");
    assert_says(&shown, &["14 ready."]);
    assert_says(&run("apply", "").1, &["Nothing to change.", "13 ready."]);
}

#[test]
fn local_with_no_credentials_says_what_to_do() {
    let lab = Lab::new("");
    lab.write("cluster.yaml", file(""));
    let output = lab
        .command("plan cluster.yaml --local")
        .env_remove("AWS_ACCESS_KEY_ID")
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_says(&text(&output), &["no-credentials", "--simulate"]);
}

#[test]
fn the_manual_lists_every_code() {
    let manual = repository_file("docs/codes.md");
    let listed: Vec<&str> = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    assert_eq!(listed, Code::ALL.iter().map(|code| code.as_str()).collect::<Vec<_>>());
}

#[test]
fn a_world_that_names_no_account_is_in_the_runs() {
    Lab::new("foreignNodes: 0").run("plan --account 444455556666", &file("")).succeeded();
    Lab::new("account: '111122223333'").run("plan --account 444455556666", &file("")).refused("account-mismatch");
}

#[test]
fn a_refusal_stays_one_when_its_trace_cannot_be_saved() {
    let lab = Lab::new("");
    lab.write("cluster.yaml", file("addons: 1"));
    assert_eq!(
        lab.command("apply cluster.yaml --simulate --trace absent/trace").output().unwrap().status.code(),
        Some(2)
    );
}

#[test]
fn a_rollout_asks_despite_the_plans_that_it_may_tolerate() {
    let lab = Lab::new("cluster: {name: demo}");
    lab.write("cluster.yaml", bare("addons: [{name: kube-proxy}]"));
    lab.write("targets", "targets: [{name: demo, region: us-east-1}, {name: absent, region: us-east-1}]");
    let server = Server::start(&lab);
    let asks = |tolerate: u32| {
        let mut command = lab.command(&format!("rollout cluster.yaml --targets targets --local --tolerate {tolerate}"));
        let shown = text(&command.env("AWS_ENDPOINT_URL", &server.url).output().unwrap());
        assert_says(&shown, &["cluster-not-found"]);
        shown.contains("Apply this to")
    };
    assert_eq!([asks(0), asks(1)], [false, true]);
}
