//! Runs that are large or long still fit in a Step Functions execution, and end with their report.

use crate::lab::{Lab, MANAGED, assert_says, bare};

fn with_accounts(count: usize) -> String {
    let entry = |n| format!("{{metadata: {{name: app-{n}}}, attachPolicyARNs: ['{MANAGED}/AmazonS3ReadOnlyAccess']}}");
    bare(&format!("iam: {{withOIDC: true, serviceAccounts: [{}]}}", Vec::from_iter((0..count).map(entry)).join(",")))
}

#[test]
fn a_thousand_failures_are_all_in_the_report() {
    let denial =
        format!("{{operation: CreateRole, status: 403, code: AccessDenied, message: {}}}", "denied ".repeat(30));
    let run = Lab::new(&format!("behaviour: {{faults: [{denial}]}}")).apply(&with_accounts(1000));
    run.failed("access-denied");
    let failed = run.report["resources"].as_array().unwrap().iter().filter(|it| it["status"] == "Failed");
    assert_eq!(failed.filter(|it| it["detail"].as_str().unwrap().contains("denied")).count(), 1000);
}

#[test]
fn a_file_past_a_limit_is_refused_before_any_call() {
    let run = Lab::new("").apply(&with_accounts(5001));
    assert_says(&run.refused("invalid-value"), &["5001", "5000"]);
    assert_eq!(run.trace.len(), 0);
}

#[test]
fn the_longest_wait_ends_with_its_own_problem_and_a_longer_one_is_refused() {
    let lab = Lab::new("foreignNodes: 1\nbehaviour: {addons: {kube-proxy: {seconds: 9000000}}}");
    let spec = bare("addons: [{name: kube-proxy}]");
    lab.run("apply --timeout addon=8d", &spec).refused("invalid-input");
    let run = lab.run("apply --timeout addon=7d", &spec);
    assert_says(&run.failed("timed-out"), &["kube-proxy is not ready"]);
    assert!(run.seconds() >= 7.0 * 86_400.0, "{}", run.seconds());
}
