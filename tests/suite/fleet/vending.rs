//! New accounts, and creating and deleting the control plane.

use serde_json::json;

use crate::{fleet::triggers::*, lab::*, runs::teardown::ours};

const VENDING: &str = concat!("--vending ", env!("CARGO_MANIFEST_DIR"), "/examples/vending.yaml");
const NO_CLUSTER: &str = "cluster: {status: absent}\n";
const CREATE: &str = "apply --create-cluster --var CLUSTER_NAME=demo --var AWS_REGION=us-east-1 --var AWS_PARTITION=aws --var AWS_ACCOUNT_ID=111122223333";

fn vended() -> String {
    repository_file("examples/blueprints/vended.yaml")
}

fn updated() -> serde_json::Value {
    serde_json::from_str(
        &event("account-vended")
            .to_string()
            .replace("CreateManaged", "UpdateManaged")
            .replace("createManaged", "updateManaged"),
    )
    .unwrap()
}

#[test]
fn a_vended_account_goes_from_nothing_to_nodes_though_its_roles_and_subnets_come_late() {
    let lab = Lab::new(&format!(
        "{NO_CLUSTER}behaviour: {{memberRolesAfterSeconds: 400, subnetsAfterSeconds: 900, serviceLinkedRoleRace: true}}"
    ));
    let run = trigger(&lab, &event("account-vended"), &format!("{VENDING} --world world")).succeeded();
    let moments = [
        900.0,
        run.first_call("CreateRole", ""),
        run.first_call("CreateCluster", ""),
        run.active_at("main"),
        run.first_call("CreateRole", "aws-node"),
        run.first_call("CreateAddon", "vpc-cni"),
        run.active_at("vpc-cni"),
        run.first_call("CreateNodegroup", ""),
        run.active_at("general"),
        run.active_at("coredns"),
    ];
    assert!(moments.is_sorted(), "{moments:?}");
    assert_eq!(
        run.calls("CreateNodegroup", "").iter().map(|line| &line["status"]).collect::<Vec<_>>().last(),
        Some(&&json!(200))
    );
    assert!(run.calls("CreateNodegroup", "").len() > 1 && run.calls("AssumeRole", "")[0]["status"] == 403);
    assert_eq!(
        [&run.resource("main")["action"], &lab.world()["cluster"]["tags"]["fitout:blueprint"]],
        ["Create", "vended"]
    );
    trigger(&lab, &event("schedule"), "--world world").succeeded().wrote_nothing();
}

#[test]
fn the_wait_for_the_account_has_a_deadline() {
    for (behaviour, says) in [("memberRolesAfterSeconds", "member roles"), ("subnetsAfterSeconds", "subnets")] {
        let lab = Lab::new(&format!("{NO_CLUSTER}behaviour: {{{behaviour}: 99999}}"));
        let run = trigger(&lab, &event("account-vended"), &format!("{VENDING} --world world")).wrote_nothing();
        assert_says(&run.failed("timed-out"), &[says, "--timeout account="]);
    }
}

#[test]
fn only_a_successful_creation_in_a_listed_unit_creates_a_cluster() {
    let status = "/detail/serviceEventDetails/createManagedAccountStatus";
    for (event, flags, says) in [
        (changed("account-vended", &format!("{status}/state"), json!("FAILED")), VENDING, "FAILED"),
        (
            changed("account-vended", &format!("{status}/organizationalUnit/organizationalUnitName"), json!("Prod")),
            VENDING,
            "do not list the unit",
        ),
        (
            changed("account-vended", &format!("{status}/account/accountId"), json!("444455556666")),
            VENDING,
            "may not work",
        ),
        (event("account-vended"), "", "no vending settings"),
        (updated(), VENDING, "is not new"),
    ] {
        assert_ignored(
            trigger(&Lab::new(&format!("{NO_CLUSTER}{ONLY_MEMBER}")), &event, &format!("{flags} --world world")),
            says,
        );
    }
    assert_ignored(trigger(&Lab::new(""), &updated(), &format!("{VENDING} --world world")), "is not new");
}

#[test]
fn an_update_creates_a_cluster_in_each_region_of_an_account_that_is_listed() {
    let lab = Lab::new("");
    lab.write(
        "vending",
        repository_file("examples/vending.yaml")
            .replace("accounts: []", "accounts: [111122223333]")
            .replace("[us-east-1]", "[us-east-1, eu-west-1]"),
    );
    let run = trigger(&lab, &updated(), "--vending vending").succeeded();
    assert_eq!(
        run.report["clusters"].as_array().unwrap().iter().map(|it| &it["region"]).collect::<Vec<_>>(),
        ["us-east-1", "eu-west-1"]
    );
    assert_eq!(run.requests("CreateCluster", "").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn control_towers_events_are_believed_only_from_the_management_account() {
    let hub = hub_with_blueprints(NO_CLUSTER);
    hub.put("vending.yaml", &repository_file("examples/vending.yaml"));
    let said = hub.deliver(&changed("account-vended", "/account", json!("111122223333"))).await.unwrap();
    assert_says(&said.to_string(), &["ManagementAccountId"]);
    assert!(hub.simulator.take_started().is_empty());
}

#[test]
fn the_control_plane_has_the_files_settings() {
    let key = "arn:aws:kms:us-east-1:111122223333:key/1";
    let spec = vended().replace("  subnetTags: {kubernetes.io/role/internal-elb: \"1\"}", "  publicAccessCIDRs: [192.0.2.0/24]\n  subnets: {private: {a: {id: subnet-private-a}, b: {id: subnet-private-b}}}").replace("1.33", "1.32");
    let run = Lab::new(NO_CLUSTER).converge_with(CREATE, &format!("{spec}secretsEncryption: {{keyARN: '{key}'}}"));
    let request = run.request("CreateCluster", "");
    let network = json!({"subnetIds": ["subnet-private-a", "subnet-private-b"], "endpointPublicAccess": true, "endpointPrivateAccess": true, "publicAccessCidrs": ["192.0.2.0/24"]});
    assert_eq!(
        [&request["version"], &request["resourcesVpcConfig"], &request["bootstrapSelfManagedAddons"]],
        [&json!("1.32"), &network, &json!(false)]
    );
    assert_eq!(request["logging"]["clusterLogging"], json!([{"enabled": true, "types": ["audit", "authenticator"]}]));
    assert_eq!(
        [&request["encryptionConfig"][0]["provider"]["keyArn"], &request["accessConfig"]["authenticationMode"]],
        [key, "API"]
    );
    assert_says(&run.request("AssociateAccessPolicy", "AWSControlTowerExecution").to_string(), &["ClusterAdmin"]);
    assert!(!run.report["notices"].to_string().contains("section-ignored"), "{:#}", run.report["notices"]);
}

#[test]
fn a_file_that_could_not_work_is_refused_before_the_cluster_is_created() {
    for (from, to, code) in [
        ("AmazonEKSClusterAdminPolicy", "AmazonEKSViewPolicy", "no-admin"),
        ("internal-elb", "nothing", "no-subnet"),
        ("subnetTags: {kubernetes.io/role/internal-elb: \"1\"}", "id: vpc-1", "missing-field"),
        ("aws-ebs-csi-driver", "aws-ebs-driver", "unknown-addon"),
        ("audit", "audits", "invalid-value"),
        ("authenticationMode: API", "authenticationMode: CONFIG_MAP", "access-entry-unusable"),
    ] {
        Lab::new(NO_CLUSTER).run(CREATE, &vended().replace(from, to)).refused(code);
    }
    Lab::new(NO_CLUSTER).run(&CREATE.replace("--create-cluster", ""), &vended()).refused("cluster-not-found");
    assert_eq!(
        Lab::new(NO_CLUSTER)
            .run(&CREATE.replace("apply", "plan"), &vended())
            .succeeded()
            .wrote_nothing()
            .resource("general")["action"],
        "Create"
    );
}

#[test]
fn a_control_plane_is_deleted_only_if_fitout_made_it_and_a_flag_says_so() {
    let lab = Lab::new(NO_CLUSTER);
    lab.converge_with(&format!("{CREATE} --prune"), &vended());
    assert_says(
        &lab.run("destroy", &file("")).succeeded().notice("spared"),
        &["--delete-cluster", "needs an administrator"],
    );
    // While anything of fitout's is left, a destroy lets itself in to look for more.
    let again = lab.run("destroy", &file("")).succeeded();
    assert_eq!(
        again.writes(),
        ["CreateAccessEntry", "AssociateAccessPolicy", "AssociateAccessPolicy", "DeleteAccessEntry"]
    );
    let run = lab.converge_with("destroy --delete-cluster", &file(""));
    assert!(run.became("demo", "DELETED") < run.first_call("DetachRolePolicy", ""));
    assert_eq!(ours(&lab.world()), Vec::<String>::new());

    assert_says(
        &Lab::new("").run("destroy --delete-cluster", &file("")).succeeded().wrote_nothing().notice("spared"),
        &["did not create it"],
    );
    Lab::new("").run("apply --delete-cluster", &file("")).refused("invalid-input");
}

#[test]
fn a_member_role_whose_policy_comes_late_is_waited_for_and_the_schedule_does_not_undo_a_destroy() {
    let denied = "behaviour: {faults: [{operation: DescribeCluster, times: 3, status: 403, code: AccessDenied}]}";
    let lab = Lab::new(&format!("{NO_CLUSTER}{denied}"));
    trigger(&lab, &event("account-vended"), &format!("{VENDING} --world world")).succeeded();
    lab.run("destroy", &file("").replace("demo", "main")).succeeded();
    assert_ignored(trigger(&lab, &event("schedule"), "--world world"), "was destroyed");
}

#[test]
fn a_cluster_that_is_created_with_options_is_compared_under_them() {
    let mut request = event("run-requested");
    let options = json!({"createCluster": true, "cni": "external", "until": "roles"});
    request["detail"] = json!({"blueprint": "vended", "cluster": "demo", "account": "444455556666", "region": "us-east-1", "options": options});
    // The world names no account, so it is the event's.
    let lab = Lab::new(NO_CLUSTER);
    trigger(&lab, &request, "--world world").succeeded();
    assert_eq!(lab.world()["account"], "444455556666");
    let run = trigger(&lab, &changed("schedule", "/account", json!("444455556666")), "--world world").succeeded();
    assert_eq!(run.planned(), Vec::<String>::new());
}

#[test]
fn a_protected_cluster_keeps_its_nodes_too() {
    let lab = Lab::new(NO_CLUSTER);
    lab.converge_with(CREATE, &vended());
    lab.edit_world(|world| world["cluster"]["deletionProtection"] = json!(true));
    let run = lab.run("destroy --delete-cluster", &file(""));
    assert_says(&run.refused("deletion-protected"), &["--no-deletion-protection"]);
}

#[test]
fn a_zone_that_takes_no_control_plane_is_left_out_or_if_named_refused() {
    let subnet = "{id: subnet-old, zone: us-east-1e, zoneId: use1-az3, tags: {kubernetes.io/role/internal-elb: '1'}}";
    let world = format!("{NO_CLUSTER}subnets: [{subnet}]");
    let run = Lab::new(&world).run(CREATE, &vended()).succeeded();
    assert_eq!(run.request("CreateCluster", "")["resourcesVpcConfig"]["subnetIds"].as_array().unwrap().len(), 3);
    let named = vended().replace(
        "  subnetTags:",
        "  controlPlaneSubnetIDs: [subnet-old, subnet-private-a, subnet-private-b]\n  subnetTags:",
    );
    assert_says(&Lab::new(&world).run(CREATE, &named).refused("invalid-value"), &["subnet-old", "use1-az3"]);
}

#[test]
fn the_range_for_services_is_checked_and_the_page_shows_the_control_plane() {
    let run = |network: &str| {
        let lab = Lab::new(NO_CLUSTER);
        let run = lab.run(
            &format!("{CREATE} --report run.html"),
            &format!("{}kubernetesNetworkConfig: {{{network}}}", vended()),
        );
        (run, lab.read("run.html"))
    };
    for range in ["8.8.0.0/16", "10.0.0.0/8", "10.0.0.0", "192.168.0.0/12", "10.100.0.7/16"] {
        run(&format!("serviceIPv4CIDR: {range}")).0.refused("invalid-value");
    }
    run("serviceIPv4CIDR: 10.100.0.0/16, ipFamily: IPv6").0.refused("conflicting-fields");
    let (run, page) = run("serviceIPv4CIDR: 10.100.0.0/16");
    run.succeeded();
    assert_says(&page, &["◆ cluster demo"]);
}

#[test]
fn enrolling_an_old_account_leaves_its_cluster_alone_and_one_that_is_being_created_counts_as_new() {
    for member_roles_after in [0, 400] {
        let lab = Lab::new(&format!("{RUNNING}behaviour: {{memberRolesAfterSeconds: {member_roles_after}}}"));
        let run = trigger(&lab, &event("account-vended"), &format!("{VENDING} --world world")).wrote_nothing();
        assert_eq!((run.exit, &run.report["status"]), (0, &json!("Ignored")));
        assert_says(&run.notice("event-ignored"), &["older than"]);
    }
    trigger(&Lab::new("cluster: {status: CREATING}"), &event("account-vended"), &format!("{VENDING} --world world"))
        .succeeded();
}

#[test]
fn a_vended_cluster_can_be_repaired_and_a_late_event_does_not_bring_it_back() {
    let lab = Lab::new(&format!("{NO_CLUSTER}behaviour: {{hasNoUsers: true}}"));
    let flags = format!("{VENDING} --world world");
    trigger(&lab, &event("account-vended"), &flags).succeeded();
    lab.edit_world(|world| {
        (world["cluster"]["tags"]["fitout:repair"], world["nodeGroups"][0]["maxSize"]) = (json!("true"), json!(9))
    });
    assert_eq!(trigger(&lab, &event("schedule"), "--world world").succeeded().writes(), ["UpdateNodegroupConfig"]);
    lab.run("destroy --delete-cluster", &file("").replace("demo", "main")).succeeded();
    assert_ignored(trigger(&lab, &event("account-vended"), &flags), "was destroyed");
}

#[test]
fn a_late_event_does_nothing_to_a_vended_cluster_that_has_left() {
    let (lab, flags) =
        (Lab::new(&format!("{NO_CLUSTER}behaviour: {{hasNoUsers: true}}")), format!("{VENDING} --world world"));
    trigger(&lab, &event("account-vended"), &flags).succeeded();
    lab.edit_world(|world| drop(world["cluster"]["tags"].as_object_mut().unwrap().remove("fitout:blueprint")));
    assert_ignored(trigger(&lab, &event("account-vended"), &flags), "no longer names this blueprint");
}

#[test]
fn one_event_takes_an_empty_account_to_a_private_production_cluster_and_a_destroy_leaves_nothing() {
    let lab = Lab::new(crate::kinds::vpc::EMPTY_ACCOUNT);
    let flags = format!("{} --world world", VENDING.replace("vending.yaml", "vending-private.yaml"));
    trigger(&lab, &event("account-vended"), &flags).succeeded();
    let world = lab.world();
    assert_eq!([&world["cluster"]["endpointPublicAccess"], &world["cluster"]["endpointPrivateAccess"]], [false, true]);
    assert_eq!(world["vpcStack"]["subnets"][0]["route"], "nat");
    assert_says(&world["accessEntries"].to_string(), &["AWSControlTowerExecution"]);
    assert!(
        world["addons"].as_array().unwrap().iter().all(|it| it["status"] == "ACTIVE") && lab.names("addons").len() == 6
    );
    assert_eq!(
        (lab.names("nodeGroups"), lab.names("helmReleases")),
        (vec!["system".into()], vec!["karpenter-crd".into(), "karpenter".into()])
    );
    assert!(
        world["objects"].to_string().contains("StorageClass") && world["poolInstances"].as_array().unwrap().len() == 1
    );
    assert!(world["roles"].as_array().unwrap().iter().all(|it| it["permissionsBoundary"].is_string()));

    let drift = trigger(&lab, &event("schedule"), "--world world").succeeded().wrote_nothing();
    assert_eq!(
        (drift.planned(), &drift.report["differences"], &drift.report["unchecked"]),
        (Vec::new(), &json!([]), &json!([]))
    );
    let mut request = event("run-requested");
    request["detail"] = json!({"blueprint": "private", "cluster": "main", "region": "us-east-1", "account": "111122223333", "options": {"createCluster": true}});
    trigger(&lab, &request, "--world world").succeeded().wrote_nothing();
    (request["id"], request["detail"]["action"], request["detail"]["options"]) =
        (json!("destroy"), json!("destroy"), json!({"deleteCluster": true}));
    trigger(&lab, &request, "--world world").succeeded();
    crate::kinds::vpc::assert_nothing_is_left(&lab.world());
}
