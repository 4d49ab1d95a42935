//! A default installation is no administrator of its members, and says so before it writes.

use fitout_model::{
    base::policy,
    kinds::{reading::file_schema, role::boundary::ESCALATIONS},
};
use fitout_sim::installation::{Permission, Principal};
use serde_json::{Value, json};

use crate::{
    fleet::{
        hub::{spec, with_nodes},
        privileges::{member_stack, named, principals},
    },
    installed::*,
    lab::*,
};

const BOUNDARY: &str = "arn:aws:iam::111122223333:policy/fitout/Boundary";

/// A role that may do whatever the boundary allows.
fn bounded(parameters: Value) -> Principal {
    let (_, policy) = member_stack(parameters)
        .resources("AWS::IAM::ManagedPolicy")
        .into_iter()
        .find(|(id, _)| id == "Boundary")
        .unwrap();
    let statements =
        policy["PolicyDocument"]["Statement"].as_array().unwrap().iter().map(|it| (String::new(), it.clone()));
    Principal { arn: format!("{ACCOUNT}:role/app"), statements: statements.collect(), trust: Vec::new() }
}

#[test]
fn the_boundary_withholds_escalation_and_fitouts_own_books() {
    let (role, admin) = (bounded(json!({})), format!("{ACCOUNT}:role/admin"));
    let escalations = ESCALATIONS
        .iter()
        .copied()
        .chain(["iam:PassRole", "sts:AssumeRole"])
        .map(|action| Permission::new(action, &admin));
    let others = [
        Permission::new("sts:AssumeRole", "arn:aws:iam::444455556666:role/OrganizationAccountAccessRole"),
        Permission::new(
            "ssm:PutParameter",
            &format!("arn:aws:ssm:eu-west-1:{MEMBER}:parameter/fitout/clusters/demo/last-run"),
        ),
        Permission::new("s3:PutObject", "arn:aws:s3:::fitout-bucket-abc/blueprints/standard.yaml"),
        Permission::new("states:StartExecution", &the_hub().machine),
        Permission::new("events:PutEvents", "*").with("events:detail-type", Some("fitout Run Requested")),
    ];
    escalations.chain(others).for_each(|it| assert!(!role.may(&it), "{it:?}"));
    for it in [
        Permission::new("s3:PutObject", "arn:aws:s3:::shop/key"),
        Permission::new("secretsmanager:GetSecretValue", "*"),
        Permission::new("events:PutEvents", "*").with("events:detail-type", Some("Order placed")),
        Permission::new("sts:AssumeRole", "arn:aws:iam::444455556666:role/dns"),
        Permission::new("iam:PassRole", &format!("{ACCOUNT}:role/fitout-demo-nodes")),
    ] {
        assert!(role.may(&it), "{it:?}");
    }
    assert!(bounded(json!({"PassableRoles": admin})).may(&Permission::new("sts:AssumeRole", &admin)));
}

#[tokio::test(start_paused = true)]
async fn the_boundary_allows_every_built_in_policy() {
    let schema = file_schema();
    let all_on = |pointer: &str| -> Value {
        let flags = schema.pointer(pointer).unwrap()["properties"].as_object().unwrap().keys();
        flags
            .filter(|name| !name.to_lowercase().contains("appmeshpreview"))
            .map(|name| (name.clone(), json!(true)))
            .collect()
    };
    let presets = all_on("/properties/managedNodeGroups/items/properties/iam/properties/withAddonPolicies");
    let groups: Vec<Value> = presets
        .as_object()
        .unwrap()
        .keys()
        .map(|name| json!({"name": name, "iam": {"withAddonPolicies": {name: true}}}))
        .collect();
    let presets = all_on("/properties/iam/properties/serviceAccounts/items/properties/wellKnownPolicies");
    let accounts: Vec<Value> = presets
        .as_object()
        .unwrap()
        .keys()
        .map(|name| json!({"metadata": {"name": name.to_lowercase()}, "wellKnownPolicies": {name: true}}))
        .collect();
    let hub = Installed::new("", json!({}));
    hub.execute(
        "run",
        envelope(&spec(&format!(
            "managedNodeGroups: {}\niam: {}",
            json!(groups),
            json!({"serviceAccounts": accounts})
        ))),
    )
    .await
    .outcome
    .unwrap();
    let (role, roles, mut count) = (bounded(json!({})), hub.simulator.world().roles, 0);
    assert!(roles.iter().all(|it| it.permissions_boundary.as_deref() == Some(BOUNDARY)));
    for statement in roles.iter().flat_map(|it| it.inline_policies.values()).flat_map(policy::statements) {
        let texts =
            |member: &str| Vec::from_iter(policy::as_list(statement.get(member)).iter().map(|it| it.as_str().unwrap()));
        for action in texts("Action") {
            assert!(role.may(&Permission::new(action, texts("Resource")[0])), "{action}");
            count += 1;
        }
    }
    assert!(count > 100, "{count}");
}

#[test]
fn iam_itself_enforces_the_boundary_and_protects_fitouts_own_roles() {
    let own = format!("{ACCOUNT}:policy/limit");
    for (parameters, required) in
        [(json!({}), BOUNDARY), (json!({"PermissionsBoundaryName": "limit", "PassableRoles": "*"}), own.as_str())]
    {
        let principals = principals(json!({}), parameters);
        let may = |action: &str, role: &str, boundary: Option<&str>| {
            let asked =
                Permission::new(&format!("iam:{action}"), role).with("aws:ResourceTag/fitout:cluster", Some("x"));
            named(&principals, "fitout-roles").may(&asked.with("iam:PermissionsBoundary", boundary))
        };
        let app = format!("{ACCOUNT}:role/app");
        for action in
            ["CreateRole", "AttachRolePolicy", "PutRolePolicy", "UpdateAssumeRolePolicy", "PutRolePermissionsBoundary"]
        {
            assert_eq!(
                [Some(required), Some("lax"), None].map(|boundary| may(action, &app, boundary)),
                [true, false, false],
                "{action}"
            );
        }
        assert!(!may("DeleteRolePermissionsBoundary", &app, Some(required)));
        assert_eq!(may("PassRole", &app, None), required != BOUNDARY);
        for role in &principals {
            for action in ["AttachRolePolicy", "UpdateAssumeRolePolicy", "TagRole", "PassRole"] {
                assert!(!may(action, &role.arn, Some(required)), "{action} on {}", role.arn);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_needs_more_is_refused_before_any_write_and_works_once_the_parameter_allows_it() {
    let account = |fields: &str| format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, {fields}}}]}}");
    let no_boundary = json!({"PermissionsBoundaryName": "none"});
    let passes = |name: &str| json!({"PassableRoles": format!("{ACCOUNT}:role/other, {ACCOUNT}:role/{name}")});
    let association =
        |fields: &str| format!("iam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, {fields}}}]}}");
    for (body, says, widened) in [
        (
            account(&format!("attachPolicyARNs: ['{MANAGED}/AdministratorAccess']")),
            ["[beyond-boundary]", "PermissionsBoundaryName"],
            no_boundary.clone(),
        ),
        (
            account("attachPolicy: {Statement: [{Effect: Allow, Action: 'IAM:Create*', Resource: '*'}]}"),
            ["[beyond-boundary]", "iam:CreateAccessKey"],
            no_boundary.clone(),
        ),
        (
            account(&format!(
                "wellKnownPolicies: {{autoScaler: true}}, permissionsBoundary: '{MANAGED}/ReadOnlyAccess'"
            )),
            ["[boundary-required]", "PermissionsBoundaryName"],
            no_boundary,
        ),
        (
            format!("managedNodeGroups: [{{name: a, iam: {{instanceRoleARN: '{ACCOUNT}:role/existing-node-role'}}}}]"),
            ["[role-not-passable]", "PassableRoles"],
            passes("existing-*"),
        ),
        (
            association("roleName: jobs, wellKnownPolicies: {autoScaler: true}"),
            ["[role-not-passable]", "fitout-"],
            passes("jobs"),
        ),
        (
            association(&format!(
                "permissionPolicy: {{Statement: [{{Effect: Allow, Action: 'iam:PassRole', Resource: '{ACCOUNT}:role/Karpenter-*'}}]}}"
            )),
            ["[role-not-passable]", "Karpenter-"],
            passes("Karpenter-*"),
        ),
        (
            association("targetRoleARN: 'arn:aws:iam::444455556666:role/OrganizationAccountAccessRole'"),
            ["[beyond-boundary]", "OrganizationAccountAccessRole"],
            json!({"PermissionsBoundaryName": "none"}),
        ),
        (
            association(&format!("targetRoleARN: '{ACCOUNT}:role/admin'")),
            ["[role-not-passable]", "role/admin"],
            passes("admin"),
        ),
    ] {
        let hub = Installed::new("", json!({}));
        let failure = hub.execute("run", envelope(&spec(&body))).await.outcome.unwrap_err();
        assert_eq!((failure.error.as_str(), hub.writes()), ("Fitout.Refused", 0), "{}", failure.cause);
        assert_says(&failure.cause, &says);
        assert_eq!(Installed::new("", widened).execute("run", envelope(&spec(&body))).await.outcome.err(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn iam_stops_a_run_that_overrules_the_check() {
    let mut input = envelope(&spec(&format!(
        "managedNodeGroups: [{{name: a, iam: {{instanceRoleARN: '{ACCOUNT}:role/existing-node-role'}}}}]"
    )));
    input["options"] = json!({"allow": ["role-not-passable"]});
    assert_says(
        &Installed::new("", json!({})).execute("run", input).await.outcome.unwrap_err().cause,
        &["[access-denied]", "iam:PassRole"],
    );
}

#[tokio::test(start_paused = true)]
async fn a_role_from_before_the_boundary_gets_it_only_with_a_change_that_needs_it_and_keeps_it() {
    let before = Installed::new("", json!({"PermissionsBoundaryName": "none"}));
    before.execute("old", with_nodes()).await.outcome.unwrap();
    let mut world = before.simulator.world();
    world.member_stack.parameters.clear();
    let hub = Installed::of(world);
    hub.execute("same", with_nodes()).await.outcome.unwrap();
    assert_eq!(hub.writes(), 0);

    let more = spec("managedNodeGroups: [{name: general, iam: {withAddonPolicies: {xRay: true}}}]");
    let report = hub.execute("more", envelope(&more)).await.outcome.unwrap();
    let role = report["resources"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "Role" && it["action"] == "Update")
        .unwrap();
    assert_eq!(
        role["diff"][0],
        json!({"field": "permissionsBoundary", "old": null, "new": BOUNDARY, "impact": "removesAccess"})
    );
    Lab::new(&hub.simulator.world().to_json()).apply(&more).succeeded().wrote_nothing();
}

#[tokio::test(start_paused = true)]
async fn every_action_on_parameters_is_within_the_boundary_and_without_one_a_role_sheds_it() {
    let account =
        |policy: &str| envelope(&spec(&format!("iam: {{serviceAccounts: [{{metadata: {{name: app}}, {policy}}}]}}")));
    let parameters =
        "attachPolicy: {Statement: [{Effect: Allow, Action: 'ssm:*', Resource: 'arn:aws:ssm:*:*:parameter/shop/*'}]}";
    let before = Installed::new("", json!({}));
    before.execute("bounded", account(parameters)).await.outcome.unwrap();
    let mut world = before.simulator.world();
    assert_eq!(world.roles[0].permissions_boundary.as_deref(), Some(BOUNDARY));
    world.member_stack.parameters.insert("PermissionsBoundaryName".into(), "none".into());
    let hub = Installed::of(world);
    hub.execute("wide", account(&format!("attachPolicyARNs: ['{MANAGED}/AdministratorAccess']")))
        .await
        .outcome
        .unwrap();
    assert_eq!(hub.simulator.world().roles[0].permissions_boundary, None);
}
