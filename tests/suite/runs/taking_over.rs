//! `import --live`, and handing a cluster over for good.

use fastrand::Rng;
use fitout_model::fleet::hub::Machine;
use serde_json::{Value, json};

use crate::{
    drafts::{Draft, EDITS_AN_ADDON, MEDDLINGS, POSITIONS, SECRET, STRIPS_A_ROLE, meddle},
    installed::*,
    lab::*,
};

const IMPORT: &str = "import --live --name demo --region us-east-1 --world world";

/// As a user gets it, with the notices.
fn imported(lab: &Lab) -> (String, String) {
    lab.simulate(IMPORT).succeeded().wrote_nothing();
    let output = lab.command(&format!("{IMPORT} --simulate")).output().unwrap();
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

/// Makes it look as if another tool had built what fitout did.
fn disown(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, _| key != "Sid" && !key.starts_with("fitout:") && !key.starts_with("fitout/"));
            members.values_mut().for_each(disown);
        }
        Value::Array(items) => items.iter_mut().for_each(disown),
        _ => {}
    }
}

fn built_by_another_tool(spec: &str) -> Lab {
    let lab = Lab::new("");
    lab.apply(spec).succeeded();
    lab.edit_world(disown);
    lab
}

#[track_caller]
fn assert_plan_is_empty(lab: &Lab, flags: &str, spec: &str, story: &str) {
    let plan = lab.run(&format!("plan {flags}"), spec);
    let outcome = json!([plan.report["problems"], plan.planned()]);
    assert_eq!(outcome, json!([[], []]), "{story}:\n{spec}\n{:#}", plan.report["resources"]);
}

#[test]
fn the_plan_of_an_imported_file_is_empty() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let (lab, draft) = (Lab::new(""), Draft(std::array::from_fn(|_| rng.u8(..POSITIONS))));
        lab.apply(&draft.text()).succeeded();
        // Not those that leave an add-on unwell, which a plan rightly waits for.
        let meddlings =
            (0..2).map(|_| rng.u8(..MEDDLINGS)).filter(|how| ![STRIPS_A_ROLE, 6, EDITS_AN_ADDON].contains(how));
        let meddlings = Vec::from_iter(meddlings);
        lab.edit_world(|world| meddlings.iter().for_each(|how| meddle(world, *how, seed as usize)));
        if seed % 2 == 0 {
            lab.edit_world(disown);
        }
        let (spec, notices) = imported(&lab);
        assert!(!spec.contains(SECRET) && !notices.contains(SECRET), "seed {seed}");
        let flags = format!("--prune --var SECRET_VPC_CNI_ENV_API_TOKEN={SECRET}");
        assert_plan_is_empty(&lab, &flags, &spec, &format!("seed {seed}"));
        if seed % 2 == 0 {
            assert_eq!(lab.run("plan", &spec).report["differences"], json!([]), "seed {seed}:\n{spec}");
            let run = lab.run("apply --adopt-all", &spec).succeeded();
            assert_eq!(run.harms(), Vec::<&str>::new(), "seed {seed}:\n{spec}");
            assert_plan_is_empty(&lab, "--prune", &spec, &format!("seed {seed}, adopted"));
        }
    }
}

#[test]
fn the_file_is_short_and_says_what_it_lacks() {
    let policy = "{Version: '2012-10-17', Statement: [{Effect: Allow, Action: 's3:GetObject', Resource: 'arn:aws:s3:::${Bucket}/${aws:username}'}]}";
    let lab = Lab::new(&format!(
        "{RUNNING}cluster: {{version: '1.30'}}
roles: [{{name: app, trusts: [pod-identity], inlinePolicies: {{theirs: {policy}}}}}]
podIdentityAssociations: [{{namespace: shop, serviceAccount: cart, roleArn: '{ACCOUNT}:role/app'}}]
addons: [{{name: eks-pod-identity-agent}}, {{name: adot, status: CREATE_FAILED}}]"
    ));
    let (spec, notices) = imported(&lab);
    assert_says(&spec, &["version: \"1.30\"", "roleName: app", "$${Bucket}/${aws:username}", "disableDefaultAddons"]);
    assert!(["null", "false", "[]", "adot", "alpha.eksctl"].iter().all(|it| !spec.contains(it)), "{spec}");
    assert_says(&notices, &["adot: the add-on is CREATE_FAILED", "aws-auth", "Helm releases"]);
    assert_plan_is_empty(&lab, "", &spec, "a running cluster");
    assert!(lab.run("apply --adopt-all", &spec).succeeded().calls("PutRolePolicy", "").is_empty());

    lab.edit_world(|world| world["cluster"]["kubernetesApi"] = json!("unreachable"));
    assert_says(&imported(&lab).1, &["iam.serviceAccounts: they cannot be read"]);
    lab.edit_world(|world| world["cluster"]["status"] = json!("absent"));
    let run = lab.simulate(IMPORT);
    assert_eq!((run.exit, &run.report["problems"][0]["code"]), (2, &json!("cluster-not-found")));
}

#[test]
fn what_is_adopted_is_deleted_only_once_it_is_owned() {
    let body = format!(
        "managedNodeGroups: [{{name: general}}]
fargateProfiles: [{{name: web, selectors: [{{namespace: web}}]}}]
iam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, permissionPolicyARNs: ['arn:aws:iam::aws:policy/AmazonSQSFullAccess']}}]}}
accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:user/dev', kubernetesGroups: [devs]}}]}}"
    );
    let lab = built_by_another_tool(&file(&body));
    let spec = imported(&lab).0;
    lab.run("apply --take-ownership", &spec).refused("invalid-input");
    lab.converge_with("apply --adopt-all", &spec);
    // From now on no flag is needed.
    let edited =
        spec.replace("maxSize: 2", "maxSize: 5") + "deletionProtection: false\nzonalShiftConfig: {enabled: true}\n";
    assert_eq!(lab.apply(&edited).succeeded().writes(), ["UpdateClusterConfig", "UpdateNodegroupConfig"]);
    let plan = lab.run("plan --destroy --delete-cluster", &spec).succeeded();
    assert!(plan.planned().iter().all(|it| !it.starts_with("Delete")), "{:?}", plan.planned());

    let run = lab.converge_with("apply --adopt-all --take-ownership", &spec);
    assert!(run.writes().iter().all(|it| it.starts_with("Tag") || it == "UpdateNodegroupConfig"), "{:?}", run.writes());
    let spot = spec.replace("- name: general", "- name: general\n  spot: true");
    lab.apply(&spot).refused("node-group-changed");
    assert_eq!(lab.run("apply --replace general", &spot).succeeded().calls("DeleteNodegroup", "").len(), 1);
    lab.run("destroy --delete-cluster", &spot).succeeded();
    assert_eq!(lab.world()["cluster"]["status"], "absent");
    // The profile's role was only named, by its ARN.
    let roles = Vec::from_iter(lab.names("roles").into_iter().filter(|it| it.starts_with("fitout-demo")));
    assert!(matches!(&roles[..], [only] if only.starts_with("fitout-demo-pods")), "{roles:?}");
}

#[test]
fn adoption_leaves_a_trust_policy_as_it_is_and_a_role_that_other_clusters_may_use_stays() {
    let trust = "{Version: '2012-10-17', Statement: [{Effect: Allow, Principal: {Service: pods.eks.amazonaws.com}, \
                 Action: ['sts:AssumeRole', 'sts:TagSession'], Condition: {StringEquals: {'aws:SourceOrgID': o-123}}}]}";
    let lab = Lab::new(&format!(
        "{RUNNING}roles: [{{name: app, trustPolicy: {trust}, policies: ['{MANAGED}/AmazonSQSFullAccess']}}]
podIdentityAssociations: [{{namespace: shop, serviceAccount: cart, roleArn: '{ACCOUNT}:role/app'}}]
addons: [{{name: eks-pod-identity-agent}}]"
    ));
    let spec = imported(&lab).0;
    let run = lab.converge_with("apply --adopt-all --take-ownership", &spec);
    assert!(run.calls("UpdateAssumeRolePolicy", "").is_empty());
    assert_eq!(lab.run("plan", &spec).report["differences"], json!([]));
    lab.run("destroy", &spec).succeeded();
    assert!(lab.names("roles").contains(&"app".to_owned()));
}

#[test]
fn addons_keep_their_credentials_after_an_import_and_a_handover() {
    let lab = Lab::new(
        "{oidcProvider: true, nodeGroups: [{name: general}], addons: [{name: vpc-cni}, {name: aws-ebs-csi-driver}]}",
    );
    let spec = imported(&lab).0;
    assert_plan_is_empty(&lab, "", &spec, "imported");
    lab.run("apply --adopt-all --take-ownership", &spec).succeeded();
    assert_plan_is_empty(&lab, "", &spec, "handed over");
    // Nor does a file with eksctl's default add-ons bring them now.
    assert_plan_is_empty(
        &lab,
        "",
        &spec.replace("disableDefaultAddons: true", "disableDefaultAddons: false"),
        "defaults",
    );
}

#[test]
fn a_replacement_keeps_what_the_old_group_had_without_a_template() {
    let tag = "k8s.io/cluster-autoscaler/node-template/label/pool";
    let lab = Lab::new(&format!(
        "cluster: {{version: '1.32'}}
keyPairs: [{{name: ops}}]
addons: [{{name: vpc-cni}}, {{name: kube-proxy}}]
nodeGroups: [{{name: old, amiType: AL2_x86_64, scalingTags: {{{tag}: a}}, suspendedProcesses: [AZRebalance],
  remoteAccess: {{ec2SshKey: ops, sourceSecurityGroups: [sg-0123456789abcdef0]}}}}]"
    ));
    let spec = imported(&lab).0;
    assert_plan_is_empty(&lab, "", &spec, "imported");
    lab.run("apply --adopt-all --take-ownership", &spec).succeeded();
    let run = lab.run("apply --replace old", &spec).succeeded();
    let data = &run.request("CreateLaunchTemplate", "")["LaunchTemplateData"];
    let volume = &data["BlockDeviceMappings"][0]["Ebs"];
    assert_eq!(
        [&data["KeyName"], &data["MetadataOptions"]["HttpTokens"], &volume["VolumeType"]],
        ["ops", "optional", "gp2"]
    );
    lab.apply(&spec).succeeded().wrote_nothing();
    let new = &lab.world()["nodeGroups"][0];
    assert_ne!(new["name"], "old");
    assert_eq!(json!([new["scalingTags"][tag], new["suspendedProcesses"]]), json!(["a", ["AZRebalance"]]));
}

#[test]
fn a_fleet_is_imported_in_one_go_and_rolled_out_with_a_file_for_each() {
    let lab = Lab::new(
        "worlds: {a: {nodeGroups: [{name: one}], addons: [{name: vpc-cni}]}, b: {addons: [{name: kube-proxy}]}, gone: {cluster: {status: absent}}}",
    );
    lab.write("all.yaml", "targets: [{name: a}, {name: b}, {name: gone}]");
    let command = "import --live --region eu-west-1 --targets all.yaml --out fleet --world world";
    let run = lab.simulate(command).wrote_nothing();
    assert_eq!((run.exit, run.report["files"].as_array().unwrap().len()), (1, 3));
    assert_says(&run.finding("problems", "cluster-not-found"), &["no such cluster"]);
    assert_says(&lab.simulate(command).finding("problems", "invalid-input"), &["overwrites nothing"]);

    let path = "fleet/111122223333-eu-west-1-b.yaml";
    lab.write(path, lab.read(path).replace("- name: kube-proxy", "- {name: kube-proxy, tags: {team: b}}"));
    lab.simulate("rollout --targets fleet/targets.yaml --plan --out plan.json --world world").succeeded();
    let run = lab.simulate("apply plan.json --world world").succeeded();
    let written = run.trace.iter().filter(|it| it["write"] == true).map(|it| json!([it["cluster"], it["operation"]]));
    assert_eq!(Value::from_iter(written), json!([["b", "TagResource"]]));

    lab.write(path, lab.read(path) + "managedNodeGroups: [{}]\n");
    let said = lab.simulate("rollout --targets fleet/targets.yaml --world world").refused("missing-field");
    assert_says(&said, &["for b: at line", "of its own file"]);
    lab.write("fleet/targets.yaml", lab.read("fleet/targets.yaml") + "- {name: c}\n");
    assert_says(
        &lab.simulate("rollout --targets fleet/targets.yaml --world world").report["problems"].to_string(),
        &["it has no `file`"],
    );
    lab.simulate("rollout --targets all.yaml --world world").refused("invalid-input");
}

#[tokio::test(start_paused = true)]
async fn a_hub_finds_its_clusters_and_takes_them_over_with_its_own_roles() {
    let hub = Installed::new(&format!("{RUNNING}addons: [{{name: metrics-server}}]"), json!({}));
    let input =
        json!({"inventory": true, "import": true, "run": {"action": "plan", "region": "eu-west-1", "account": MEMBER}});
    let report = hub.on(Machine::Rollout, "import", input).await.outcome.unwrap();
    let spec = &report["inventory"][0]["spec"];
    assert_eq!(json!([spec["metadata"]["name"], spec["managedNodeGroups"][0]["name"]]), json!(["demo", "old"]));
    let options = json!({"adoptAll": true, "takeOwnership": true});
    hub.execute("adopt", json!({"spec": spec, "account": MEMBER, "options": options})).await.outcome.unwrap();
    assert_eq!(hub.simulator.world().cluster.tags["fitout:adopted"], "owned");
}
