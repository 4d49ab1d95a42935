//! What only an installation does: other accounts, the lock, the bucket and events.

use fitout_functions::Function;
use fitout_model::fleet::hub::Machine;
use fitout_runner::{Failure, Machines, Platform};
use serde_json::{Value, json};

use crate::{installed::*, lab::*};

pub fn spec(body: &str) -> String {
    file(body).replace("us-east-1", "eu-west-1")
}

pub fn with_nodes() -> Value {
    envelope(&spec("managedNodeGroups: [{name: general}]"))
}

fn hub(world: &str) -> Installed {
    Installed::new(world, json!({}))
}

#[tokio::test(start_paused = true)]
async fn a_run_in_another_account_and_region_is_stored_announced_and_unlocked() {
    let hub = hub("");
    let output = hub.execute("run", with_nodes()).await.outcome.unwrap();
    assert_eq!(hub.stored("runs/run/report.json").await.unwrap(), output);
    assert_eq!([&output["apiVersion"], &output["reportUri"]], ["fitout/v1", "s3://bucket/runs/run/report.json"]);
    for (file, format) in [("spec.json", 1), ("plan-1.json", 2)] {
        assert_eq!(hub.stored(&format!("runs/run/{file}")).await.unwrap()["format"], format);
    }
    assert_eq!((&hub.lock()["run"], &hub.lock()["expiresAt"]), (&json!(execution_arn("run")), &Value::Null));
    let saved_at = hub.calls("PutObject").iter().find(|line| line["request"]["Key"] == "runs/run/report.json").unwrap()
        ["at"]
        .as_f64();
    assert!(saved_at < hub.calls("PutEvents")[0]["at"].as_f64(), "the event points to the report");
    let entry = hub.calls("PutEvents")[0]["request"]["Entries"][0].clone();
    let detail: Value = serde_json::from_str(entry["Detail"].as_str().unwrap()).unwrap();
    assert_eq!(
        [&entry["DetailType"], &detail["status"], &detail["account"], &detail["region"]],
        ["fitout Run Finished", "Succeeded", MEMBER, "eu-west-1"]
    );
    assert_eq!(hub.calls("CreateNodegroup")[0]["caller"], "fitout-node-groups");
}

#[tokio::test(start_paused = true)]
async fn bad_input_and_wrong_accounts_are_refused_with_a_cause_and_no_write() {
    let in_account = |account: &str| json!({"spec": spec(""), "account": account});
    let pasted = json!({"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": {"name": "demo", "region": "eu-west-1"}});
    for (input, says) in [
        (in_account("444455556666"), "[account-not-allowed]"),
        // A pasted file is for the hub's own account, which has no member roles here.
        (pasted, "[member-role-unavailable]"),
        (json!(["a"]), "not a JSON object"),
        (json!({"spec": "x", "acton": "plan"}), "unknown field `acton`"),
        (json!({"specUri": "s3://bucket/specs/absent.yaml"}), "does not exist"),
        (json!({"spec": {"kind": "ClusterConfig"}}), "[missing-field]"),
    ] {
        let hub = hub("");
        let failure = hub.execute("run", input).await.outcome.unwrap_err();
        assert_eq!((failure.error.as_str(), hub.writes(), hub.calls("PutEvents").len()), ("Fitout.Refused", 0, 1));
        assert_says(&failure.cause, &[says, "Fix: "]);
    }
    let local = Lab::new("account: '444455556666'").run("apply --account 111122223333", &file(""));
    assert_says(&local.refused("account-mismatch"), &["444455556666"]);
}

#[tokio::test(start_paused = true)]
async fn the_accounts_boundary_goes_on_every_role_and_another_is_refused() {
    let hub = Installed::new(
        &format!("policies: ['{ACCOUNT}:policy/limit', '{ACCOUNT}:policy/lax']"),
        json!({"PermissionsBoundaryName": "limit"}),
    );
    let lax = spec(&format!(
        "managedNodeGroups: [{{name: a, iam: {{instanceRolePermissionsBoundary: '{ACCOUNT}:policy/lax'}}}}]"
    ));
    assert_says(&hub.execute("lax", envelope(&lax)).await.outcome.unwrap_err().cause, &["[boundary-required]"]);
    hub.execute("run", with_nodes()).await.outcome.unwrap();
    assert_eq!(hub.calls("CreateRole")[0]["request"]["PermissionsBoundary"], format!("{ACCOUNT}:policy/limit"));
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_fails_after_locking_still_unlocks_and_a_lost_event_is_only_a_notice() {
    let hub = hub("behaviour: {faults: [{operation: ListAddons}, {operation: PutEvents}]}");
    assert_eq!(hub.execute("run", with_nodes()).await.outcome.unwrap_err().error, "Fitout.Failed");
    let report = hub.stored("runs/run/report.json").await.unwrap();
    assert_eq!([&report["cluster"], &report["notices"][0]["code"]], ["demo", "event-not-sent"]);
    assert!(hub.lock()["run"].is_string() && hub.lock()["expiresAt"].is_null(), "{}", hub.lock());
}

#[tokio::test(start_paused = true)]
async fn two_hundred_accounts_and_thirty_groups_stay_inside_the_payload_whether_they_work_or_fail() {
    let actions: Vec<String> = (0..60).map(|index| format!("service:SomeLongActionName{index}")).collect();
    let policy = json!({"Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});
    let accounts: Vec<Value> = (0..200).map(|index| json!({"metadata": {"name": format!("application-{index}"), "namespace": "shop"}, "attachPolicy": policy})).collect();
    let groups: Vec<Value> = (0..30).map(|index| json!({"name": format!("group-{index}")})).collect();
    let text = spec(&format!(
        "iam: {}\nmanagedNodeGroups: {}",
        json!({"withOIDC": true, "serviceAccounts": accounts}),
        json!(groups)
    ));
    assert!(text.len() > 256 * 1024);
    let denied = format!(
        "behaviour: {{faults: [{{operation: PutRolePolicy, status: 403, code: AccessDenied, message: {}}}]}}",
        "no".repeat(2000)
    );
    for (world, ready) in [("", 467), (denied.as_str(), 67)] {
        let hub = hub(world);
        hub.environment(None).store.put("specs/large.yaml", text.clone().into()).await.unwrap();
        let finished = hub.execute("run", json!({"specUri": "s3://bucket/specs/large.yaml", "account": MEMBER})).await;
        assert!(finished.largest_payload < 128 * 1024, "{}", finished.largest_payload);
        let report = hub.stored("runs/run/report.json").await.unwrap();
        assert_eq!(
            report["resources"].as_array().unwrap().iter().filter(|resource| resource["status"] == "Ready").count(),
            ready
        );
        match finished.outcome {
            Ok(output) => assert!(output["abridged"] == true && output.to_string().len() <= 64 * 1024),
            Err(failure) => assert!(failure.error == "Fitout.Failed" && failure.cause.len() <= 32_768),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_twelve_hour_run_stays_inside_the_history_limit() {
    let hub = hub("behaviour: {nodeGroups: {general: {createSeconds: 43000}}}");
    let mut input = with_nodes();
    input["options"] = json!({"timeouts": {"nodeGroup": 43_200}});
    let finished = hub.execute("run", input).await;
    assert!(finished.outcome.unwrap()["seconds"].as_f64().unwrap() > 43_000.0);
    assert!(finished.history_events < 12_500, "{}", finished.history_events);
}

#[test]
fn kubernetes_skip_creates_the_roles_and_hands_over_the_manifests() {
    let lab = Lab::new("cluster: {kubernetesApi: unreachable}");
    let run = lab.run("apply --kubernetes skip", &repository_file("examples/cluster.yaml")).succeeded();
    let (manifests, role) = (&run.report["manifests"], lab.find("roles", "reports")["name"].clone());
    assert_eq!(
        [&manifests[0]["kind"], &manifests[1]["kind"], &manifests[1]["metadata"]["namespace"]],
        ["Namespace", "ServiceAccount", "shop"]
    );
    assert_eq!(
        manifests[1]["metadata"]["annotations"][ROLE_ANNOTATION],
        format!("{ACCOUNT}:role/{}", role.as_str().unwrap())
    );
    assert_eq!(run.statuses(["shop/reports", "general"]), ["Skipped", "Ready"]);
    assert!(run.first_call("CreateRole", "") < 4.0, "nothing should have waited for the API");
}

#[tokio::test(start_paused = true)]
async fn an_input_cannot_both_hold_versions_and_upgrade_them() {
    let mut input = with_nodes();
    input["options"] = json!({"upgrade": true, "versions": "hold"});
    let failure = hub("").execute("both", input).await.outcome.unwrap_err();
    assert_says(&failure.cause, &["invalid-input", "`upgrade`"]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_reaches_finish_with_work_left_is_no_success() {
    let hub = hub("");
    let run = json!({"execution": hub.starting("cut-short")});
    let planned =
        Function::Plan.invoke(&hub.environment(Some(Function::Plan)), json!({"run": run, "input": with_nodes()})).await;
    let ending = Function::Finish.invoke(&hub.environment(Some(Function::Finish)), planned.unwrap()).await.unwrap();
    assert_eq!(ending["error"], "Fitout.Failed");
    assert_says(ending["cause"].as_str().unwrap(), &["work left undone"]);
}

/// Lambda takes an idle function's network interfaces away after 14 days, and needs minutes to bring them back.
#[test]
fn a_function_that_can_be_in_a_vpc_is_given_time_to_wake() {
    let definition: Value = serde_json::from_str(&repository_file("statemachine/cluster.asl.json")).unwrap();
    let template: Value = serde_saphyr::from_str(&repository_file("infra/hub.yaml")).unwrap();
    let tasks = definition["States"].as_object().unwrap().iter().filter(|(_, state)| state["Type"] == "Task");
    for (name, task) in tasks {
        let function = &template["Resources"][task["Resource"].as_str().unwrap().trim_matches(['$', '{', '}'])];
        let waits = task["Retry"].to_string().contains("Lambda.ResourceNotReadyException");
        assert_eq!(waits, !function["Properties"]["VpcConfig"].is_null(), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_in_an_opt_in_region_is_reached_through_the_hubs_own_sts() {
    let hub = hub("cluster: {region: af-south-1}");
    hub.execute("run", envelope(&file("managedNodeGroups: [{name: general}]").replace("us-east-1", "af-south-1")))
        .await
        .outcome
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn fitouts_own_access_entries_are_made_anew_after_the_member_stack_is() {
    let with = |name: &str| {
        envelope(&spec(&format!(
            "iam: {{serviceAccounts: [{{metadata: {{name: {name}}}, wellKnownPolicies: {{autoScaler: true}}}}]}}"
        )))
    };
    let before = hub("cluster: {kubernetesApi: needsAccessEntry}");
    before.execute("first", with("cart")).await.outcome.unwrap();
    let mut world = before.simulator.world();
    (world.member_stack.created_at, world.clock) = (Some(world.clock + 60.0), world.clock + 3600.0);
    let after = Installed::of(world);
    after.execute("second", with("basket")).await.outcome.unwrap();
    assert_eq!(after.calls("DeleteAccessEntry").len(), 2);
    let writes = after.writes();
    after.execute("third", with("basket")).await.outcome.unwrap();
    assert_eq!(after.writes(), writes);
}

/// A new account may run only ten functions at once, and a rollout can keep them all busy.
struct Throttled(Installed, tokio::time::Instant);

impl Platform for Throttled {
    fn environment(&self, function: Function, _: &Value) -> fitout_access::Environment {
        self.0.environment(Some(function))
    }

    async fn invoke(&self, function: Function, _: &Value, payload: Value) -> Result<Value, Failure> {
        match (10..600).contains(&self.1.elapsed().as_secs()) {
            true => Err(Failure::new("Lambda.TooManyRequestsException", "Rate Exceeded.")),
            false => Ok(function.invoke(&self.0.environment(Some(function)), payload).await?),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn ten_minutes_of_lambdas_throttling_are_waited_out() {
    let platform = Throttled(hub(""), tokio::time::Instant::now());
    let finished = Machines::new(Default::default())
        .unwrap()
        .execute(Machine::Cluster, &platform.0.starting("run"), with_nodes(), &platform)
        .await;
    assert!(finished.outcome.unwrap()["seconds"].as_f64().unwrap() > 600.0);
}

#[tokio::test(start_paused = true)]
async fn the_plan_only_entry_point_cannot_be_made_to_write_or_to_replace_another_runs_files() {
    let hub = hub("");
    let with = |key: &str, value: Value| {
        let mut input = with_nodes();
        input[key] = value;
        input
    };
    assert_eq!(
        hub.on(Machine::Plan, "run", with_nodes()).await.outcome.unwrap()["reportUri"],
        "s3://bucket/runs/plans/run/report.json"
    );
    for input in
        [with("action", json!("apply")), with("action", json!("destroy")), with("options", json!({"rollout": "real"}))]
    {
        assert_says(&hub.on(Machine::Plan, "run", input).await.outcome.unwrap_err().cause, &["can only plan"]);
    }
    assert_eq!((hub.writes(), hub.lock(), hub.stored("runs/run/spec.json").await), (0, Value::Null, None));
    assert!(
        hub.calls("AssumeRole")
            .iter()
            .all(|line| line["request"]["RoleArn"].as_str().unwrap().ends_with("/fitout-read"))
    );
}
