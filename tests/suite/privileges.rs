//! The templates' policies against the calls that the functions make: enough for all, and nothing to spare.

use std::collections::BTreeSet;

use fitout_model::hub::Machine;
use fitout_sim::World;
use serde_json::{Value, json};

use crate::{
    installed::*,
    lab::{ACCOUNT, MANAGED, file, repository_file},
    stacks,
    teardown::everything,
    template::*,
    triggers::{event, from_member, hub_with_blueprints},
};

const VIEW: &str =
    "{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy', accessScope: {type: cluster}}";

fn principals(hub: Value, member: Value) -> Vec<Principal> {
    [Template::hub(hub).principals(), Template::member(member).principals()].concat()
}

fn named<'a>(principals: &'a [Principal], name: &str) -> &'a Principal {
    principals
        .iter()
        .find(|principal| principal.arn.ends_with(&format!("/{name}")))
        .unwrap_or_else(|| panic!("no role {name}"))
}

/// What AWS checks on the caller's behalf, from the handler permissions of CloudFormation's EKS resource schemas.
fn implied(operation: &str) -> &'static str {
    match operation {
        "CreateAddon" => "iam:GetRole eks:CreatePodIdentityAssociation eks:TagResource",
        "UpdateAddon" => {
            "iam:GetRole eks:CreatePodIdentityAssociation eks:UpdatePodIdentityAssociation eks:DeletePodIdentityAssociation"
        }
        "DeleteAddon" => "eks:DeletePodIdentityAssociation",
        "CreatePodIdentityAssociation" => "iam:GetRole eks:TagResource",
        "CreateAccessEntry" => "eks:TagResource",
        "UpdateNodegroupVersion" => "iam:GetRole ec2:DescribeLaunchTemplateVersions ec2:RunInstances",
        "CreateRole" => "iam:TagRole",
        "CreateCluster" => {
            "eks:TagResource iam:GetRole iam:ListAttachedRolePolicies iam:CreateServiceLinkedRole ec2:DescribeSubnets ec2:DescribeVpcs kms:CreateGrant kms:DescribeKey"
        }
        "CreateOpenIDConnectProvider" => "iam:TagOpenIDConnectProvider",
        "CreateFargateProfile" => "eks:TagResource iam:GetRole iam:CreateServiceLinkedRole",
        "CreateLaunchTemplate" | "ImportKeyPair" | "CreateSecurityGroup" => "ec2:CreateTags",
        "CreateNodegroup" => {
            "eks:TagResource iam:GetRole iam:ListAttachedRolePolicies iam:CreateServiceLinkedRole ec2:DescribeSubnets ec2:DescribeVpcs \
             ec2:DescribeSecurityGroups ec2:DescribeKeyPairs ec2:DescribeRouteTables ec2:DescribeLaunchTemplates \
             ec2:DescribeLaunchTemplateVersions ec2:RunInstances ec2:CreateTags ec2:DeleteTags"
        }
        _ => "",
    }
}

/// The permissions that one line of a trace needed.
fn asks(line: &Value, world: &World) -> Vec<Ask> {
    let (request, text) = (&line["request"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
    let (service, operation) = (text(&line["service"]), text(&line["operation"]));
    let role = world.roles.iter().find(|role| request["RoleName"] == role.name);
    let resource = match service.as_str() {
        "kubernetes" | "cloudformation" | "" => return Vec::new(),
        _ if operation == "ListObjectsV2" => return vec![ask("s3:ListBucket", "arn:aws:s3:::bucket", json!({}))],
        _ if operation == "GetCallerIdentity" => return Vec::new(),
        "s3" => format!("arn:aws:s3:::bucket/{}", text(&request["Key"])),
        "sts" => text(&request["RoleArn"]),
        "states" => text(&request["executionArn"]) + &text(&request["stateMachineArn"]),
        "events" => format!("arn:aws:events:us-east-1:{HUB}:event-bus/default"),
        "iam" => format!("{ACCOUNT}:role{}{}", role.map_or("/", |role| &role.path), text(&request["RoleName"])),
        _ => format!(
            "arn:aws:eks:eu-west-1:{MEMBER}:access-entry/demo/role/{MEMBER}/{}/id",
            text(&request["principalArn"]).rsplit('/').next().unwrap()
        ),
    };
    let tags = match operation.as_str() {
        "DeleteOpenIDConnectProvider" => Some(&world.oidc_tags),
        "DeleteCluster" => Some(&world.cluster.tags),
        "DeleteLaunchTemplate" => world.launch_templates.first().map(|it| &it.tags),
        "DeleteKeyPair" => world.key_pairs.first().map(|it| &it.tags),
        "DeleteSecurityGroup" => world.security_groups.first().map(|it| &it.tags),
        _ => role.map(|role| &role.tags),
    };
    let context = json!({
        "aws:ResourceAccount": MEMBER,
        "aws:ResourceTag/fitout:cluster": tags.and_then(|tags| tags.get("fitout:cluster")),
        "iam:PermissionsBoundary": role.and_then(|role| role.permissions_boundary.as_ref()), "iam:AWSServiceName": if operation == "CreateCluster" { "eks.amazonaws.com" } else { "eks-nodegroup.amazonaws.com" },
        "eks:principalArn": request["principalArn"], "eks:policyArn": request["policyArn"], "events:source": request["Entries"][0]["Source"],
    });
    let mut asks = vec![ask(&format!("{service}:{operation}"), &resource, context.clone())];
    asks.extend(implied(&operation).split_whitespace().map(|action| ask(action, &resource, context.clone())));
    asks.extend(
        (service == "s3" && line["status"] == 404).then(|| ask("s3:ListBucket", "arn:aws:s3:::bucket", json!({}))),
    );
    for (passed, to) in [
        ("serviceAccountRoleArn", "eks"),
        ("nodeRole", "eks"),
        ("podExecutionRoleArn", "eks"),
        ("roleArn", if operation == "CreateCluster" { "eks" } else { "pods.eks" }),
    ] {
        let roles =
            [&request[passed], &request["podIdentityAssociations"][0][passed]].into_iter().filter_map(Value::as_str);
        asks.extend(
            roles.map(|arn| ask("iam:PassRole", arn, json!({"iam:PassedToService": format!("{to}.amazonaws.com")}))),
        );
    }
    asks
}

/// Runs that between them take every path on which a function calls AWS. Returns who needed what.
async fn exercise(member: &Value) -> Vec<(String, Ask)> {
    let spec = |version: &str, pods_role: &str, volume: u32, subjects: &str| {
        let body = format!(
            "iam:
  withOIDC: true
  serviceAccounts: [{{metadata: {{name: cart, namespace: shop}}, subjectPattern: '{subjects}', wellKnownPolicies: {{autoScaler: true}}}}]
  podIdentityAssociations: [{{namespace: shop, serviceAccountName: jobs, roleName: {pods_role}, permissionPolicyARNs: ['{MANAGED}/AmazonSQSFullAccess']}}]
addons: [{{name: vpc-cni, version: {version}}}, {{name: kube-proxy}}, {{name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}}]
managedNodeGroups: [{{name: general, volumeSize: {volume}, privateNetworking: true, ssh: {{publicKey: ssh-rsa AAAA}}}}]
fargateProfiles: [{{name: web, selectors: [{{namespace: web}}]}}]
accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev', kubernetesGroups: [{pods_role}], accessPolicies: [{VIEW}]}}]}}
---
{{kind: ENIConfig, metadata: {{name: default}}, spec: {{subnet: subnet-private-a}}}}"
        );
        file(&body).replace("us-east-1", "eu-west-1")
    };
    let world = format!(
        "cluster: {{kubernetesApi: needsAccessEntry, privateRoute: none}}
vpcEndpoints: [ec2, ecr.api, ecr.dkr, s3]
policies: ['{ACCOUNT}:policy/limit']
fargateProfiles: [{{name: batch, namespaces: [batch]}}]
addons: [{{name: kube-proxy, status: CREATE_FAILED}}]
behaviour: {{recreateInPlace: false, faults: [{{operation: CreateNodegroup, times: 1, status: 400, code: InvalidParameterException}}]}}"
    );
    let first = Installed::new(&world, member.clone());
    first.execute("first", envelope(&spec("1.19.5", "jobs", 80, "cart"))).await.outcome.unwrap_err();

    let mut world = first.simulator.world();
    (world.oidc_provider, world.oidc_audiences) = (true, Vec::new());
    world.roles.iter_mut().for_each(|role| role.permissions_boundary = None);
    let second = Installed::of(world);
    second
        .environment("test")
        .store
        .put("specs/demo.yaml", spec("latest", "other-jobs", 90, "cart*").into())
        .await
        .unwrap();
    let input = json!({"specUri": "s3://bucket/specs/demo.yaml", "account": MEMBER});
    let (one, other) = tokio::join!(second.execute("one", input.clone()), second.execute("other", input));
    assert_eq!([one, other].map(|finished| finished.outcome.unwrap()["status"].clone()), ["Succeeded"; 2]);

    [first, second].iter().flat_map(|hub| needs(hub, &hub.simulator.world())).collect()
}

/// The same for changing and destroying, in an account that requires no boundary.
async fn exercise_day_two() -> Vec<(String, Ask)> {
    let view = format!("user/dev', accessPolicies: [{VIEW}]");
    let after = everything().replace("us-east-1", "eu-west-1");
    let before = (after.replace("eu-west-1}", "eu-west-1, tags: {a: b}}").replace("user/dev'", &view))
        .replace("roleName: cart,", &format!("roleName: cart, permissionsBoundary: '{MANAGED}/ReadOnlyAccess',"))
        .replace("name: general,", "name: general, maxSize: 9,");
    let hub = Installed::new("", json!({}));
    for (run, spec) in [("before", before), ("after", after.clone())] {
        hub.execute(run, envelope(&spec)).await.outcome.unwrap();
    }
    let world = hub.simulator.world();
    hub.execute("destroy", json!({"action": "destroy", "spec": after, "account": MEMBER})).await.outcome.unwrap();
    needs(&hub, &world)
}

/// The same for a vended account, its events and a rollout.
async fn exercise_triggers() -> Vec<(String, Ask)> {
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
    let world = hub.simulator.world();
    let input = json!({"action": "destroy", "blueprint": "vended", "cluster": "demo", "region": "eu-west-1", "account": MEMBER, "options": {"deleteCluster": true}});
    hub.execute("destroy", input).await.outcome.unwrap();
    needs(&hub, &world)
}

fn needs(hub: &Installed, world: &World) -> Vec<(String, Ask)> {
    let mut needed = Vec::new();
    for line in hub.simulator.trace().iter().filter(|line| line["caller"] != "test") {
        let asks = asks(line, world).into_iter().map(|ask| (line["caller"].as_str().unwrap().to_owned(), ask));
        needed.extend(asks.filter(|need| !needed.contains(need)).collect::<Vec<_>>());
    }
    needed
}

#[tokio::test(start_paused = true)]
async fn every_call_is_allowed_and_every_allowed_action_is_needed() {
    let member = json!({"PermissionsBoundaryName": "limit"});
    let mut needed = exercise(&member).await;
    let bounded = principals(json!({"MemberAccounts": MEMBER}), member);
    needed.iter().for_each(|(caller, ask)| assert!(named(&bounded, caller).may(ask), "{caller} may not {ask:?}"));
    needed.extend(exercise_day_two().await);
    needed.extend(exercise_triggers().await);
    let principals = principals(json!({"MemberAccounts": MEMBER}), json!({}));
    for (caller, ask) in &needed {
        let caller = named(&principals, caller);
        assert!(caller.may(ask), "{} may not {ask:?}", caller.arn);
        if ask.action == "sts:AssumeRole" {
            assert!(
                named(&principals, ask.resource.rsplit('/').next().unwrap()).trusts(&caller.arn),
                "{ask:?} by {}",
                caller.arn
            );
        }
    }

    // What the Lambda and Step Functions services do under these roles makes no call that a test could see.
    let statements = principals.iter().flat_map(|principal| &principal.statements).filter(|(owner, statement)| {
        statement["Effect"] == "Allow"
            && !owner.ends_with("MachineRole")
            && !statement["Sid"].as_str().is_some_and(|sid| sid.starts_with("Runtime"))
    });
    let granted: BTreeSet<_> = statements
        .flat_map(|(owner, it)| list(&it["Action"]).into_iter().map(move |action| (owner, action.to_string())))
        .collect();
    assert!(granted.len() > 80, "{}", granted.len());
    for (owner, action) in granted {
        let mut weakened = principals.clone();
        for (_, statement) in weakened
            .iter_mut()
            .flat_map(|it| &mut it.statements)
            .filter(|(id, it)| id == owner && it["Effect"] == "Allow")
        {
            statement["Action"] =
                list(&statement["Action"]).into_iter().filter(|other| format!("{other}") != action).collect();
        }
        let mut affected = needed.iter().filter(|(_, ask)| action.contains(&ask.action));
        assert!(affected.any(|(caller, ask)| !named(&weakened, caller).may(ask)), "{owner} does not need {action}");
    }
}

#[test]
fn a_plan_can_get_only_read_only_credentials() {
    let principals = principals(json!({"MemberAccounts": MEMBER}), json!({}));
    let plan = named(&principals, "PlanRole");
    let is_within_reach = |role: &&Principal| {
        role.trusts(&plan.arn) || plan.may(&ask("sts:AssumeRole", &role.arn, json!({"aws:ResourceAccount": MEMBER})))
    };
    let reachable: Vec<&Principal> =
        principals.iter().filter(|role| role.arn.contains(MEMBER)).filter(is_within_reach).collect();
    assert_eq!(
        reachable.iter().map(|role| role.arn.as_str()).collect::<Vec<_>>(),
        [format!("{ACCOUNT}:role/fitout/fitout-read")]
    );
    for action in
        reachable[0].statements.iter().filter(|(_, it)| it["Effect"] == "Allow").flat_map(|(_, it)| list(&it["Action"]))
    {
        assert!([":Describe", ":Get", ":List"].iter().any(|verb| action.to_string().contains(verb)), "{action}");
    }
}

#[test]
fn iam_itself_enforces_the_boundary_and_protects_fitouts_own_roles() {
    let principals = principals(
        json!({}),
        json!({"PermissionsBoundaryName": "limit", "PassableRoles": [format!("{ACCOUNT}:role/*")]}),
    );
    let (roles, app) = (named(&principals, "fitout-roles"), format!("{ACCOUNT}:role/app"));
    let with = |boundary: Option<&str>| json!({"aws:ResourceTag/fitout:cluster": "x", "iam:PermissionsBoundary": boundary.map(|name| format!("{ACCOUNT}:policy/{name}"))});
    for action in
        ["CreateRole", "AttachRolePolicy", "PutRolePolicy", "UpdateAssumeRolePolicy", "PutRolePermissionsBoundary"]
            .map(|name| format!("iam:{name}"))
    {
        assert_eq!(
            [Some("limit"), Some("lax"), None].map(|boundary| roles.may(&ask(&action, &app, with(boundary)))),
            [true, false, false],
            "{action}"
        );
    }
    assert!(!roles.may(&ask("iam:DeleteRolePermissionsBoundary", &app, with(Some("limit")))));
    for own in &principals {
        for action in ["iam:AttachRolePolicy", "iam:UpdateAssumeRolePolicy", "iam:TagRole", "iam:PassRole"] {
            assert!(!roles.may(&ask(action, &own.arn, with(Some("limit")))), "{action} on {}", own.arn);
        }
    }
}

#[test]
fn iam_itself_enforces_the_allowed_accounts() {
    for (parameters, expected) in [
        (json!({}), [true, false, false]),
        (json!({"MemberAccounts": format!("555566667777,{MEMBER}")}), [true, true, false]),
        (json!({"OrganizationId": "o-ours"}), [true, false, true]),
    ] {
        let principals = Template::hub(parameters).principals();
        let may_enter = |(account, organization): (&str, &str)| {
            let context = json!({"aws:ResourceAccount": account, "aws:ResourceOrgID": organization});
            named(&principals, "RolesRole").may(&ask(
                "sts:AssumeRole",
                &format!("arn:aws:iam::{account}:role/fitout/fitout-roles"),
                context,
            ))
        };
        assert_eq!([(HUB, "o-other"), (MEMBER, "o-other"), ("222233334444", "o-ours")].map(may_enter), expected);
    }
}
