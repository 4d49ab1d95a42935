//! A running workload keeps its credentials and its nodes at every moment of a run.

use serde_json::json;

use crate::lab::*;

const EBS: &str = "aws-ebs-csi-driver";

fn on_the_node_role(more: &str) -> String {
    file(&format!(
        "addons: [{{name: {EBS}}}]\nmanagedNodeGroups: [{{name: general, iam: {{withAddonPolicies: {{ebs: true}}}}, {more}}}]"
    ))
}

fn has_its_own_role(lab: &Lab) -> bool {
    lab.world()["podIdentityAssociations"].to_string().contains("ebs-csi-controller-sa")
}

#[test]
fn an_addon_counts_on_the_node_role_only_where_its_pods_can_reach_it() {
    for (hops, needs_its_own) in [(1, true), (2, false)] {
        let data = json!({"InstanceType": "m5.large", "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": hops}});
        let lab = Lab::new(&format!(
            "launchTemplates: [{{id: lt-0123456789abcdef0, name: theirs, versions: [{{data: {data}}}]}}]"
        ));
        lab.converge(&on_the_node_role("launchTemplate: {id: lt-0123456789abcdef0}"));
        assert_eq!(has_its_own_role(&lab), needs_its_own, "{hops}");
    }
    for (image, needs_its_own) in [("AL2023_x86_64_STANDARD", true), ("BOTTLEROCKET_x86_64", false)] {
        let policies = [
            "AmazonEKSWorkerNodePolicy",
            "AmazonEC2ContainerRegistryPullOnly",
            "AmazonEKS_CNI_Policy",
            "service-role/AmazonEBSCSIDriverPolicy",
        ];
        let role =
            json!({"name": "node", "trusts": ["ec2"], "policies": policies.map(|name| format!("{MANAGED}/{name}"))});
        let group = json!({"name": "old", "amiType": image, "nodeRole": format!("{ACCOUNT}:role/node")});
        let lab = Lab::new(&format!("selfManaged: [{{name: vpc-cni}}]\nroles: [{role}]\nnodeGroups: [{group}]"));
        lab.converge(&bare(&format!("addons: [{{name: {EBS}}}]")));
        assert_eq!(has_its_own_role(&lab), needs_its_own, "{image}");
    }
}

#[test]
fn an_addon_has_its_own_role_before_the_nodes_hide_theirs() {
    let lab = Lab::new("");
    lab.converge(&on_the_node_role(""));
    assert!(!has_its_own_role(&lab));
    let unlisted = on_the_node_role("disablePodIMDS: true").replace(&format!("{{name: {EBS}}}"), "");
    assert_says(&lab.apply(&unlisted).refused("addon-without-credentials"), &[EBS]);

    let run = lab.converge(&on_the_node_role("disablePodIMDS: true"));
    assert!(run.active_at(EBS) < run.first_call("UpdateNodegroupVersion", ""));
}

const GROUP: &str = "managedNodeGroups: [{name: general, minSize: 3}]";
const SHORTAGE: &str =
    "{issue: {code: AsgInstanceLaunchFailures, message: InsufficientInstanceCapacity in us-east-1a}}";

/// Two of its three instances have come up.
fn with_a_failed_group() -> Lab {
    let lab = Lab::new(&format!("behaviour: {{nodeGroups: {{general: {SHORTAGE}}}}}"));
    lab.apply(&file(GROUP)).failed("node-group-failed");
    lab.edit("nodeGroups", "general", |group| group["status"] = json!("CREATE_FAILED"));
    lab
}

#[test]
fn a_failed_group_with_instances_goes_only_once_its_successor_is_up() {
    let lab = with_a_failed_group();
    let held = lab.run("apply --versions hold", &file(GROUP));
    assert_says(&held.notice("version-held"), &["pods may run on its instances"]);
    assert!(held.writes().iter().all(|write| !write.contains("Nodegroup")), "{:?}", held.writes());

    let run = lab.converge(&file(GROUP));
    let [successor] = &lab.names("nodeGroups")[..] else { panic!("{:?}", lab.names("nodeGroups")) };
    assert!(run.active_at(successor) < run.first_call("DeleteNodegroup", ""));
}

#[test]
fn groups_that_fail_in_turn_do_not_pile_up() {
    let lab = with_a_failed_group();
    let successor =
        lab.run("plan", &file(GROUP)).planned().into_iter().find(|it| it.starts_with("Create general-")).unwrap();
    lab.edit_world(|world| {
        world["behaviour"]["nodeGroups"][&successor["Create ".len()..]] = serde_saphyr::from_str(SHORTAGE).unwrap()
    });
    let run = lab.apply(&file(GROUP));
    assert_eq!((run.exit, run.harms().len(), lab.names("nodeGroups").len()), (1, 0, 2));
    assert_says(&lab.apply(&file(GROUP)).refused("node-group-failed"), &["--replace general"]);
    lab.converge_with("apply --replace general", &file(GROUP));
    assert_eq!(lab.names("nodeGroups").len(), 1);
}

#[test]
fn a_role_goes_on_trusting_what_still_runs_with_it() {
    let spec = |account: &str, addons: &str| {
        let policy = format!("{MANAGED}/service-role/AmazonEBSCSIDriverPolicy");
        file(&format!(
            "managedNodeGroups: [{{name: general}}]\n{addons}\n\
             iam: {{withOIDC: true, serviceAccounts: [{{metadata: {{name: {account}, namespace: shop}}, roleName: shared, attachPolicyARNs: ['{policy}']}}]}}"
        ))
    };
    let lab = Lab::new("");
    lab.converge(&spec(
        "cart",
        &format!("addons: [{{name: aws-ebs-csi-driver, serviceAccountRoleARN: '{ACCOUNT}:role/shared'}}]"),
    ));
    assert_says(
        &lab.converge(&spec("basket", "")).notice("left-the-file"),
        &["the add-on aws-ebs-csi-driver runs with it"],
    );
    let trusts = || lab.find("roles", "shared")["trusts"].to_string();
    assert_says(&trusts(), &["shop/cart", "shop/basket", "ebs-csi-controller-sa"]);

    lab.edit_world(|world| world["pods"] = serde_json::json!([{"namespace": "shop", "serviceAccount": "cart", "roleArn": format!("{ACCOUNT}:role/shared")}]));
    lab.run("apply --prune", &spec("basket", ""));
    assert!(trusts().contains("shop/cart") && !trusts().contains("ebs"), "{}", trusts());
    lab.edit_world(|world| world["pods"] = serde_json::json!([]));
    lab.converge_with("apply --prune", &spec("basket", ""));
    assert_eq!(trusts(), r#"["irsa:shop/basket"]"#);
}

#[test]
fn a_subject_that_someone_added_to_fitouts_statement_stays_and_so_does_its_role() {
    let spec = bare(
        "iam: {serviceAccounts: [{metadata: {name: cart}, roleName: cart, wellKnownPolicies: {autoScaler: true}}]}",
    );
    let lab = Lab::new("");
    lab.converge(&spec);
    lab.edit("roles", "cart", |role| {
        let (ours, theirs) = (r#""system:serviceaccount:default:cart""#, r#""system:serviceaccount:batch:job""#);
        role["trustPolicy"] =
            serde_json::from_str(&role["trustPolicy"].to_string().replace(ours, &format!("[{ours}, {theirs}]")))
                .unwrap();
        role["trusts"] = serde_json::json!([]);
    });
    lab.apply(&spec).succeeded().wrote_nothing();
    assert_says(&lab.run("destroy", &spec).succeeded().notice("spared"), &["cart", "subject"]);
}

#[test]
fn a_driver_that_eks_does_not_manage_keeps_its_way_to_the_nodes_role() {
    let spec = |more: &str| {
        file(&format!("managedNodeGroups: [{{name: general, iam: {{withAddonPolicies: {{ebs: true}}}}{more}}}]"))
    };
    let lab = Lab::new("selfManaged: [{name: aws-ebs-csi-driver}]");
    lab.converge(&spec(""));
    assert_says(
        &lab.apply(&spec(", disablePodIMDS: true")).refused("addon-without-credentials"),
        &["aws-ebs-csi-driver"],
    );
}

#[test]
fn a_cni_whose_pod_identity_role_is_broken_still_moves_to_irsa() {
    let spec = |credentials: &str| {
        file(&format!(
            "iam: {{withOIDC: true}}\naddons: [{{name: vpc-cni, {credentials}}}]\nmanagedNodeGroups: [{{name: general}}]"
        ))
    };
    let lab = Lab::new("");
    lab.converge(&spec("useDefaultPodIdentityAssociations: true"));
    let role = lab.names("roles").into_iter().find(|name| name.contains("aws-node")).unwrap();
    lab.edit("roles", &role, |role| role["policies"] = json!([]));
    lab.converge(&spec(&format!("attachPolicyARNs: ['{MANAGED}/AmazonEKS_CNI_Policy']")));
    assert_eq!(lab.world()["podIdentityAssociations"], json!([]));
}
