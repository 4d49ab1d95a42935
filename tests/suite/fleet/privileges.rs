//! The templates' policies against the calls that the functions make: enough for all, and nothing to spare.

use std::collections::BTreeSet;

use fitout_model::{
    base::policy::as_list,
    fleet::hub::{Hub, Machine},
};
use fitout_sim::installation::{Permission, Principal, Stack};
use serde_json::{Value, json};

use crate::{
    fleet::{
        stacks,
        triggers::{event, from_member, hub_with_blueprints},
    },
    installed::*,
    kinds::{
        capability::{VIEW, argo_cd},
        node_group_hardware::{EFA, SCALING},
        vpc::{EMPTY_ACCOUNT, new_cluster},
    },
    lab::{ACCOUNT, MANAGED, bare, file, repository_file},
    runs::{
        hops::{GROUPS, at},
        teardown::everything,
    },
    workloads::release,
};

fn hub_stack(parameters: Value) -> Stack<'static> {
    let members = parameters["MemberAccounts"].as_str().map(|ids| vec![ids.to_owned()]).unwrap_or_default();
    let hub = Hub { member_accounts: members, ..the_hub() };
    fitout_cli::installed::hub_stack(&hub, &serde_json::from_value(parameters).unwrap()).unwrap()
}

pub fn member_stack(parameters: Value) -> Stack<'static> {
    fitout_cli::installed::member_stack(&the_hub(), MEMBER, &serde_json::from_value(parameters).unwrap()).unwrap()
}

pub fn principals(hub: Value, member: Value) -> Vec<Principal> {
    [hub_stack(hub).principals(), member_stack(member).principals()].concat()
}

pub fn named<'a>(principals: &'a [Principal], name: &str) -> &'a Principal {
    principals
        .iter()
        .find(|principal| principal.arn.ends_with(&format!("/{name}")))
        .unwrap_or_else(|| panic!("no role {name}"))
}

/// Runs that between them take every path on which a function calls AWS. Returns who needed what.
async fn exercise() -> Vec<(String, Permission)> {
    let spec = |version: &str, pods_role: &str, volume: u32, subjects: &str| {
        let body = format!(
            "iam:
  withOIDC: true
  serviceAccounts: [{{metadata: {{name: cart, namespace: shop}}, subjectPattern: '{subjects}', wellKnownPolicies: {{autoScaler: true}}}}]
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: jobs, roleName: {pods_role}, permissionPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]
addons: [{{name: vpc-cni, version: {version}}}, {{name: kube-proxy}}, {{name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}}]
managedNodeGroups: [{{name: general, volumeSize: {volume}, privateNetworking: true, ssh: {{publicKey: ssh-rsa AAAA}},
  capacityReservation: {{capacityReservationTarget: {{capacityReservationID: cr-1}}}}}}]
fargateProfiles: [{{name: web, selectors: [{{namespace: web}}]}}]
accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev', kubernetesGroups: [{pods_role}], accessPolicies: [{VIEW}]}}]}}
---
{{kind: ENIConfig, metadata: {{name: default}}, spec: {{subnet: subnet-private-a}}}}"
        );
        file(&body).replace("us-east-1", "eu-west-1")
    };
    let world = "cluster: {kubernetesApi: needsAccessEntry, privateRoute: none, endpointPrivateAccess: true}
vpcEndpoints: [ec2, ecr.api, ecr.dkr, s3, sts, eks-auth]
capacityReservations: [{id: cr-1, zone: eu-west-1a, instanceType: m5.large}]
fargateProfiles: [{name: batch, namespaces: [batch]}]
addons: [{name: kube-proxy, status: CREATE_FAILED}]
behaviour: {recreateInPlace: false, faults: [{operation: CreateNodegroup, times: 1, status: 400, code: InvalidParameterException}]}";
    let first = Installed::new(world, passing_all());
    first.execute("first", envelope(&spec("1.19.5", "jobs", 80, "cart"))).await.outcome.unwrap_err();

    let mut world = first.simulator.world();
    (world.oidc_provider, world.oidc_audiences) = (true, Vec::new());
    world.roles.iter_mut().for_each(|role| role.permissions_boundary = None);
    (world.member_stack.created_at, world.clock) = (Some(world.clock + 60.0), world.clock + 3600.0);
    let second = Installed::of(world);
    second.put(&format!("locks/{MEMBER}/eu-west-1/demo.json"), r#"{"format": 1, "execution": "gone", "takenAt": 0}"#);
    second
        .environment(None)
        .store
        .put("specs/demo.yaml", spec("latest", "other-jobs", 90, "cart*").into())
        .await
        .unwrap();
    let input = json!({"specUri": "s3://bucket/specs/demo.yaml", "account": MEMBER});
    let (one, other) = tokio::join!(second.execute("one", input.clone()), second.execute("other", input));
    assert_eq!([one, other].map(|finished| finished.outcome.unwrap()["status"].clone()), ["Succeeded"; 2]);

    [first, second].iter().flat_map(needs).collect()
}

/// The same for changing and destroying, in an account that requires no boundary.
async fn exercise_day_two() -> Vec<(String, Permission)> {
    let view = format!("user/dev', accessPolicies: [{VIEW}]");
    let after = everything().replace("us-east-1", "eu-west-1");
    let before = (after.replace("eu-west-1}", "eu-west-1, tags: {a: b}}").replace("user/dev'", &view))
        .replace("roleName: cart,", &format!("roleName: cart, permissionsBoundary: '{MANAGED}/ReadOnlyAccess',"))
        .replace("name: general,", "name: general, labels: {a: b}, volumeSize: 90,");
    let fails_once = "behaviour: {nodeGroups: {general: {issue: {code: InternalFailure}, times: 1}}}";
    let hub = Installed::new(fails_once, passing_all_with_no_boundary());
    for (run, spec) in [("before", before), ("after", after.clone())] {
        hub.execute(run, envelope(&spec)).await.outcome.unwrap();
    }
    hub.execute("destroy", json!({"action": "destroy", "spec": after, "account": MEMBER})).await.outcome.unwrap();
    let settings =
        bare("deletionProtection: true\nsecretsEncryption: {keyARN: 'arn:aws:kms:eu-west-1:111122223333:key/1'}");
    let options = json!({"adopt": ["cluster"], "allow": ["cannot-be-undone"]});
    let input = json!({"spec": settings.replace("us-east-1", "eu-west-1"), "account": MEMBER, "options": options});
    hub.execute("settings", input).await.outcome.unwrap();
    needs(&hub)
}

/// The same for an upgrade in spite of an insight, its rollback, and the control plane's logs.
async fn exercise_versions() -> Vec<(String, Permission)> {
    let world = "cluster: {version: '1.32'}\ninsights: [{name: Old API, kubernetesVersion: '1.33', status: ERROR}]";
    let hub = Installed::new(world, json!({}));
    let logs = "cloudWatch: {clusterLogging: {enableTypes: [audit], logRetentionInDays: 30}}";
    for (run, version) in [("prune", "1.32"), ("upgrade", "1.33"), ("rollback", "1.32")] {
        let spec = at(version, &format!("{GROUPS}\n{logs}")).replace("us-east-1", "eu-west-1");
        let input = json!({"spec": spec, "account": MEMBER, "options": {run: true, "adopt": ["cluster"], "allow": ["insight-failed"]}});
        hub.execute(run, input).await.outcome.unwrap();
    }
    needs(&hub)
}

/// The same for a capability, and for a job whose progress is too large for the state.
async fn exercise_capabilities_and_size() -> Vec<(String, Permission)> {
    let hub = Installed::new("", json!({}));
    let accounts = Vec::from_iter((0..90).map(|n| {
        format!(
            "{{namespace: shop, serviceAccountName: app{n}, permissionPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}"
        )
    }));
    let spec = |admin: &str| {
        let body = format!(
            "capabilities: [{}]\niam: {{podIdentityAssociations: [{}]}}",
            argo_cd(admin, ""),
            accounts.join(",")
        );
        file(&body).replace("us-east-1", "eu-west-1")
    };
    for admin in ["ann", "bob"] {
        hub.execute(admin, envelope(&spec(admin))).await.outcome.unwrap();
    }
    hub.execute("destroy", json!({"action": "destroy", "spec": spec("bob"), "account": MEMBER})).await.outcome.unwrap();
    needs(&hub)
}

/// The same for charts, objects and Karpenter, which drift and are destroyed.
async fn exercise_workloads() -> Vec<(String, Permission)> {
    let world = json!({
        "cluster": {"kubernetesApi": "needsAccessEntry"}, "roles": [{"name": "theirs", "instanceProfiles": ["nodes"]}],
        "parameters": {"/fitout/values/a": "b"},
        "secrets": {"fitout/argocd": r#"{"passwordHash": "hunter2"}"#, "fitout/repositories/a": r#"{"host": "charts.example.com", "username": "a", "password": "b"}"#},
    });
    let more = [
        release("own", "credentials: fitout/repositories/a, values: {a: '{{resolve:ssm:/fitout/values/a}}'}"),
        release("private", "")
            .replace("https://charts.example.com", "oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com"),
        "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: own}, \
         spec: {instanceProfile: nodes, subnetSelectorTerms: [{tags: {karpenter.sh/discovery: demo}}]}}"
            .into(),
    ];
    let spec = format!("{}---\n{}", repository_file("examples/production.yaml"), more.join("\n---\n"));
    let spec = spec.replace("us-east-1", "eu-west-1");
    let first = Installed::new(&world.to_string(), passing_all());
    first.execute("without", envelope(&file(GROUPS).replace("us-east-1", "eu-west-1"))).await.outcome.unwrap();
    first.execute("first", envelope(&spec)).await.outcome.unwrap();

    let mut world = first.simulator.world();
    world.queues.iter_mut().for_each(|it| it.attributes.clear());
    world.access_entries.iter_mut().for_each(|it| it.kubernetes_groups.retain(|it| it != "fitout-read"));
    let second = Installed::of(world);
    second.execute("second", envelope(&spec)).await.outcome.unwrap();
    second.execute("destroy", json!({"action": "destroy", "spec": spec, "account": MEMBER})).await.outcome.unwrap();
    [first, second].iter().flat_map(needs).collect()
}

/// The same for VPCs, the relay, Auto Mode and the rarer fields of node groups.
async fn exercise_foundations() -> Vec<(String, Permission)> {
    let create = |spec: &str| json!({"spec": spec, "account": MEMBER, "options": {"createCluster": true}});
    let destroy =
        |spec: &str| json!({"action": "destroy", "spec": spec, "account": MEMBER, "options": {"deleteCluster": true}});
    let groups = |fields: &str| {
        format!("managedNodeGroups: [{{name: a, {EFA}}}, {{name: b, privateNetworking: true, {fields}}}]")
    };
    let isolated = |fields: &str| {
        new_cluster(&format!(
            "privateCluster: {{enabled: true}}\n{}\n---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}}}",
            groups(fields)
        ))
    };
    let automatic = new_cluster("autoModeConfig: {enabled: true}\nkubernetesNetworkConfig: {ipFamily: IPv6}");
    let hub = Installed::new(&format!("{EMPTY_ACCOUNT}behaviour: {{failingStacks: 1}}"), passing_all());
    hub.execute("failed", create(&automatic)).await.outcome.unwrap_err();
    for (run, input) in
        [("automatic", create(&automatic)), ("gone", destroy(&automatic)), ("isolated", create(&isolated(SCALING)))]
    {
        hub.execute(run, input).await.outcome.unwrap();
    }
    hub.simulator.edit(|world| {
        (world.functions[0].code_sha256, world.functions[0].variables, world.leaked_interfaces) =
            (String::new(), Default::default(), 1);
        world.load_balancers =
            serde_json::from_value(json!([{"name": "a", "tags": {"kubernetes.io/cluster/demo": "owned"}}])).unwrap();
    });
    for (run, input) in [("changed", create(&isolated(""))), ("destroy", destroy(&isolated("")))] {
        hub.execute(run, input).await.outcome.unwrap();
    }
    needs(&hub)
}

/// The same for a vended account, its events and a rollout.
async fn exercise_triggers() -> Vec<(String, Permission)> {
    let hub = hub_with_blueprints("cluster: {status: absent}");
    hub.put(
        "vending.yaml",
        &repository_file("examples/vending.yaml").replace("us-east-1", "eu-west-1").replace("main", "demo"),
    );
    hub.put(
        "blueprints/vended.yaml",
        &repository_file("examples/blueprints/vended.yaml")
            .replace("version: \"1.33\"", "tags: {'fitout:upgrade': 'true'}"),
    );
    hub.put("enrolled/111122223333/eu-west-1/gone.json", "{}");
    for event in [
        event("account-vended"),
        from_member(event("upgrade-cluster")),
        from_member(event("schedule")),
        stacks::request("Create", json!({})),
    ] {
        hub.deliver(&event).await.unwrap();
        assert!(hub.run_started().await.iter().all(|finished| finished.outcome.is_ok()), "{event}");
    }
    let rollout = json!({"run": {"blueprint": "vended"}, "tags": {"fitout:blueprint": "vended"}});
    hub.on(Machine::Rollout, "rollout", rollout).await.outcome.unwrap();
    let input = json!({"action": "destroy", "blueprint": "vended", "cluster": "demo", "region": "eu-west-1", "account": MEMBER, "options": {"deleteCluster": true}});
    hub.execute("destroy", input).await.outcome.unwrap();
    needs(&hub)
}

/// The same for a stack in the hub's account and one in the member's.
async fn exercise_stacks() -> Vec<(String, Permission)> {
    let hub = hub_with_blueprints("");
    for (account, kind) in [HUB, MEMBER].into_iter().flat_map(|account| [(account, "Create"), (account, "Delete")]) {
        let mut request = stacks::request(kind, json!({"DestroyOnDelete": "true", "Account": MEMBER}));
        request["StackId"] = json!(request["StackId"].as_str().unwrap().replace(MEMBER, account));
        request["RequestId"] = json!(format!("{kind}{account}"));
        hub.deliver(&request).await.unwrap();
        assert_eq!(hub.run_started().await.iter().filter(|finished| finished.outcome.is_ok()).count(), 2, "{request}");
    }
    needs(&hub)
}

pub fn passing_all() -> Value {
    json!({"PassableRoles": format!("{ACCOUNT}:role/*")})
}

fn passing_all_with_no_boundary() -> Value {
    json!({"PassableRoles": format!("{ACCOUNT}:role/*"), "PermissionsBoundaryName": "none"})
}

fn needs(hub: &Installed) -> Vec<(String, Permission)> {
    let verdicts = hub.simulator.verdicts();
    assert_eq!(verdicts.iter().find(|(.., had)| !had), None);
    verdicts.into_iter().map(|(caller, permission, _)| (caller, permission)).collect()
}

#[tokio::test(start_paused = true)]
async fn every_call_is_allowed_and_every_allowed_action_is_needed() {
    let needed = [
        exercise().await,
        exercise_day_two().await,
        exercise_versions().await,
        exercise_capabilities_and_size().await,
        exercise_workloads().await,
        exercise_foundations().await,
        exercise_triggers().await,
        exercise_stacks().await,
    ]
    .concat();
    let principals = principals(json!({"MemberAccounts": MEMBER}), passing_all_with_no_boundary());

    // What the Lambda and Step Functions services do under these roles makes no call that a test could see.
    let statements = principals.iter().flat_map(|principal| &principal.statements).filter(|(owner, statement)| {
        statement["Effect"] == "Allow"
            && !owner.ends_with("MachineRole")
            && !statement["Sid"].as_str().is_some_and(|sid| sid.starts_with("Runtime"))
    });
    let granted: BTreeSet<_> = statements
        .flat_map(|(owner, it)| as_list(it.get("Action")).iter().map(move |action| (owner, action.to_string())))
        .collect();
    assert!(granted.len() > 80, "{}", granted.len());
    for (owner, action) in granted {
        let mut weakened = principals.clone();
        for (_, statement) in weakened
            .iter_mut()
            .flat_map(|it| &mut it.statements)
            .filter(|(id, it)| id == owner && it["Effect"] == "Allow")
        {
            statement["Action"] = as_list(statement.get("Action"))
                .iter()
                .map(|other| if format!("{other}") == action { json!("none:None") } else { other.clone() })
                .collect();
        }
        let mut affected =
            needed.iter().filter(|(_, ask)| wildmatch::WildMatch::new(action.trim_matches('"')).matches(&ask.action));
        assert!(affected.any(|(caller, ask)| !named(&weakened, caller).may(ask)), "{owner} does not need {action}");
    }
}

#[test]
fn the_plan_function_can_only_read_and_lock() {
    let principals = principals(json!({"MemberAccounts": MEMBER}), json!({}));
    let plan = named(&principals, "PlanRole");
    let is_within_reach = |role: &&Principal| {
        role.trusts(&plan.arn)
            || plan.may(&Permission::new("sts:AssumeRole", &role.arn).with("aws:ResourceAccount", Some(MEMBER)))
    };
    let reachable: Vec<&Principal> =
        principals.iter().filter(|role| role.arn.contains(MEMBER)).filter(is_within_reach).collect();
    assert_eq!(reachable.iter().map(|role| role.name()).collect::<Vec<_>>(), ["fitout-lock", "fitout-read"]);
    for (_, statement) in reachable.iter().flat_map(|role| &role.statements).filter(|(_, it)| it["Effect"] == "Allow") {
        let reads = |action: &Value| {
            [":Describe", ":Get", ":BatchGet", ":List"].iter().any(|verb| action.to_string().contains(verb))
        };
        assert!(
            as_list(statement.get("Action")).iter().all(reads)
                || statement["Resource"].as_str().unwrap().ends_with(":parameter/fitout/clusters/*")
                || statement["Resource"].as_str().unwrap().ends_with(":function:fitout-*-relay-*"),
            "{statement}"
        );
    }
}

#[test]
fn the_plan_only_policy_can_start_nothing_else_and_touch_no_other_runs_files() {
    let (_, policy) = hub_stack(json!({}))
        .resources("AWS::IAM::ManagedPolicy")
        .into_iter()
        .find(|(id, _)| id == "PlanOnlyPolicy")
        .unwrap();
    let statements =
        as_list(policy["PolicyDocument"].get("Statement")).iter().map(|it| (String::new(), it.clone())).collect();
    let role = Principal { arn: format!("arn:aws:iam::{HUB}:role/pull-requests"), statements, trust: Vec::new() };
    let starts = |suffix| role.may(&Permission::new("states:StartExecution", &(the_hub().machine + suffix)));
    assert_eq!(["-plan", "", "-rollout", "-stack"].map(starts), [true, false, false, false]);
    let may = |action: &str, key: &str| role.may(&Permission::new(action, &format!("arn:aws:s3:::bucket/{key}")));
    assert_eq!(
        ["specs/plans/a.yaml", "specs/runs/a.yaml", "blueprints/a.yaml"].map(|key| may("s3:PutObject", key)),
        [true, false, false]
    );
    assert_eq!(
        ["runs/plans/a/report.json", "runs/plans/a/spec.json", "runs/a/spec.json"].map(|key| may("s3:GetObject", key)),
        [true, false, false]
    );
}

#[test]
fn every_rule_that_forwards_has_a_dead_letter_queue() {
    for name in ["hub", "member", "control-tower"] {
        let template: Value = serde_saphyr::from_str(&repository_file(&format!("infra/{name}.yaml"))).unwrap();
        let rules = template["Resources"].as_object().unwrap().values().filter(|it| it["Type"] == "AWS::Events::Rule");
        let queues = Vec::from_iter(rules.map(|it| &it["Properties"]["Targets"][0]["DeadLetterConfig"]));
        assert!(!queues.is_empty() && queues.iter().all(|it| it.is_object()), "{name}");
    }
}

#[test]
fn iam_itself_enforces_the_allowed_accounts() {
    for (parameters, expected) in [
        (json!({}), [true, false, false]),
        (json!({"MemberAccounts": format!("555566667777,{MEMBER}")}), [true, true, false]),
        (json!({"OrganizationId": "o-ours"}), [true, false, true]),
    ] {
        let principals = hub_stack(parameters).principals();
        let may_enter = |(account, organization): (&str, &str)| {
            let asked = Permission::new("sts:AssumeRole", &format!("arn:aws:iam::{account}:role/fitout/fitout-roles"));
            named(&principals, "RolesRole")
                .may(&asked.with("aws:ResourceAccount", Some(account)).with("aws:ResourceOrgID", Some(organization)))
        };
        assert_eq!([(HUB, "o-other"), (MEMBER, "o-other"), ("222233334444", "o-ours")].map(may_enter), expected);
    }
}
