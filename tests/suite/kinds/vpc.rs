//! The VPC of a new cluster whose file names none.

use serde_json::{Value, json};

use crate::lab::{ACCOUNT, Lab, Run, assert_says, file, push};

pub const EMPTY_ACCOUNT: &str = "cluster: {status: absent, subnets: none}\n";
const CREATE: &str = "apply --create-cluster";
const DESTROY: &str = "destroy --delete-cluster";
pub const NODES: &str = "managedNodeGroups: [{name: general, privateNetworking: true}]";

/// A file that could make a cluster, in a region that gets three zones.
pub fn new_cluster(body: &str) -> String {
    let admin = format!(
        "accessConfig: {{accessEntries: [{{principalARN: '{ACCOUNT}:role/AWSControlTowerExecution', accessPolicies: \
         [{{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy', accessScope: {{type: cluster}}}}]}}]}}"
    );
    file(&format!("{admin}\n{body}")).replace("us-east-1", "eu-west-1")
}

/// Each as `zone cidr route`.
fn subnets(lab: &Lab) -> Vec<String> {
    let words = |it: &Value| ["zone", "cidr", "route"].map(|key| it[key].as_str().unwrap()).join(" ");
    lab.world()["vpcStack"]["subnets"].as_array().unwrap().iter().map(words).collect()
}

fn count(lab: &Lab, kind: &str) -> usize {
    let resources = lab.world()["vpcStack"]["template"]["Resources"].clone();
    resources.as_object().unwrap().values().filter(|it| it["Type"] == format!("AWS::EC2::{kind}")).count()
}

fn vpc_of(run: &Run) -> &Value {
    run.report["resources"].as_array().unwrap().iter().find(|it| it["kind"] == "VPC").unwrap_or(&Value::Null)
}

/// The log group outlives its cluster on purpose, and the simulator keeps a gone cluster's objects.
#[track_caller]
pub fn assert_nothing_is_left(world: &Value) {
    let lists = "roles functions securityGroups networkInterfaces loadBalancers placementGroups launchTemplates nodeGroups queues rules poolInstances";
    for list in lists.split(' ') {
        assert_eq!(world[list], json!([]), "{list}");
    }
    assert_eq!(
        [&world["vpcStack"], &world["oidcProvider"], &world["cluster"]["status"]],
        [&Value::Null, &json!(false), &json!("absent")]
    );
}

#[test]
fn it_is_cut_as_eksctl_cuts_it_and_goes_last() {
    let (lab, spec) = (Lab::new(EMPTY_ACCOUNT), new_cluster(NODES));
    let plan = lab.run("plan --create-cluster", &spec).succeeded().wrote_nothing();
    assert_says(&plan.notice("billed-hourly"), &["1 NAT gateway, 1 Elastic IP"]);
    let run = lab.converge_with(CREATE, &spec);
    assert_eq!((&run.writes()[0], run.calls("CreateStack", "").len()), (&"CreateStack".to_owned(), 1));
    assert_eq!(
        subnets(&lab),
        [
            "eu-west-1a 192.168.96.0/19 nat",
            "eu-west-1b 192.168.128.0/19 nat",
            "eu-west-1c 192.168.160.0/19 nat",
            "eu-west-1a 192.168.0.0/19 internet",
            "eu-west-1b 192.168.32.0/19 internet",
            "eu-west-1c 192.168.64.0/19 internet",
        ]
    );
    let tags = [0, 5].map(|index| lab.world()["vpcStack"]["subnets"][index]["tags"].clone());
    assert_eq!([&tags[0]["kubernetes.io/role/internal-elb"], &tags[1]["kubernetes.io/role/elb"]], ["1", "1"]);
    lab.apply(&spec).succeeded().wrote_nothing();

    assert_says(&lab.run("destroy", &spec).succeeded().notice("spared"), &["the cluster is in it"]);
    assert_eq!(lab.run(DESTROY, &spec).succeeded().writes().last().unwrap(), "DeleteStack");
    assert_nothing_is_left(&lab.world());
    lab.run(DESTROY, &spec).succeeded().wrote_nothing();
}

#[test]
fn each_shape_gets_its_gateways_and_working_nodes() {
    for (settings, nodes, expected) in [
        ("vpc: {cidr: 10.1.0.0/24, nat: {gateway: HighlyAvailable}}", NODES, [3, 0, 6]),
        ("vpc: {nat: {gateway: Disable}}", "managedNodeGroups: [{name: general}]", [0, 0, 6]),
        ("kubernetesNetworkConfig: {ipFamily: IPv6}\navailabilityZones: [eu-west-1d, euwest1-az2]", NODES, [1, 1, 4]),
    ] {
        let lab = Lab::new(EMPTY_ACCOUNT);
        lab.run(CREATE, &new_cluster(&format!("{settings}\n{nodes}"))).succeeded();
        assert_eq!(
            ["NatGateway", "EgressOnlyInternetGateway", "Subnet"].map(|kind| count(&lab, kind)),
            expected,
            "{settings}"
        );
    }
}

#[test]
fn zones_are_those_that_eks_takes_and_that_offer_the_instance_types() {
    let lab = Lab::new(&format!(
        "{EMPTY_ACCOUNT}zoneIds: {{eu-west-1a: use1-az3}}\nzonesLacking: {{m7g.large: [eu-west-1b]}}"
    ));
    let spec = new_cluster("managedNodeGroups: [{name: general, instanceType: m7g.large}]");
    let run = lab.run("plan --create-cluster", &spec).succeeded();
    assert!(
        !vpc_of(&run).to_string().contains("EuWest1a") && !run.resource("general").to_string().contains("EuWest1b")
    );
    let lab = Lab::new(&format!("{EMPTY_ACCOUNT}zonesLacking: {{m7g.large: [eu-west-1b]}}"));
    let shown = vpc_of(&lab.run("plan --create-cluster", &spec).succeeded()).to_string();
    assert_eq!(
        ["1a", "1b", "1c", "1d"].map(|zone| shown.contains(&format!("EuWest{zone}"))),
        [true, false, true, true]
    );
}

#[test]
fn every_group_gets_a_zone_that_offers_its_types() {
    let lab = Lab::new(&format!(
        "{EMPTY_ACCOUNT}zonesLacking: {{g5.xlarge: [eu-west-1a, eu-west-1b, eu-west-1c], m7g.large: [eu-west-1d]}}"
    ));
    for gpus in ["instanceType: g5.xlarge", r"instanceSelector: {vCPUs: 4, gpus: 1, allow: '^g5\.'}"] {
        let spec =
            new_cluster(&format!("managedNodeGroups: [{{name: a, instanceType: m7g.large}}, {{name: b, {gpus}}}]"));
        assert_says(
            &vpc_of(&lab.run("plan --create-cluster", &spec).succeeded()).to_string(),
            &["EuWest1a", "EuWest1d"],
        );
    }
}

#[test]
fn a_private_cluster_gets_the_endpoints_that_its_file_needs() {
    let body = format!(
        "privateCluster: {{enabled: true, additionalEndpointServices: [logs]}}\naddons: [{{name: vpc-cni, useDefaultPodIdentityAssociations: true}}]\n{NODES}"
    );
    let lab = Lab::new(EMPTY_ACCOUNT);
    let run = lab.run("plan --create-cluster", &new_cluster(&body));
    lab.converge_with(CREATE, &new_cluster(&body));
    assert_eq!(
        lab.world()["vpcStack"]["endpoints"],
        json!(["ec2", "ecr.api", "ecr.dkr", "eks-auth", "logs", "s3", "sts"])
    );
    assert_says(&run.notice("billed-hourly"), &["6 interface endpoints in each of up to 3 zones"]);
    assert_eq!([count(&lab, "InternetGateway"), count(&lab, "Subnet")], [0, 3]);
    lab.run("apply --prune", &new_cluster(&body)).succeeded().wrote_nothing();
    let more = new_cluster(
        &body.replace("addons: [", "addons: [{name: aws-efs-csi-driver, useDefaultPodIdentityAssociations: true}, "),
    );
    assert_says(&lab.apply(&more).refused("no-way-out"), &["elasticfilesystem"]);
}

#[test]
fn what_could_never_work_is_refused_before_anything_is_paid_for() {
    let private = format!("privateCluster: {{enabled: true}}\n{NODES}");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: nginx}]}}";
    for (body, code, says) in [
        (format!("{private}\n---\n{pod}"), "public-image", "nginx"),
        (format!("{private}\nkarpenter: {{version: 1.8.2}}"), "public-image", "karpenter"),
        (
            private.replace("true}", "true, skipEndpointCreation: true}").replacen(
                ", skipEndpointCreation: true}]",
                "}]",
                1,
            ),
            "no-way-out",
            "ecr.api",
        ),
        (private.replacen("true}", "true, additionalEndpointServices: [nothing]}", 1), "no-way-out", "nothing"),
        (format!("{private}\nvpc: {{nat: {{gateway: Single}}}}"), "conflicting-fields", "no NAT"),
        (
            "privateCluster: {enabled: true}\nmanagedNodeGroups: [{name: a, subnets: [subnet-1]}]".into(),
            "no-subnet",
            "subnet-1",
        ),
        (format!("vpc: {{nat: {{gateway: Disable}}}}\n{NODES}"), "no-way-out", "no default route"),
        ("vpc: {nat: {gateway: Disable}}\nautoModeConfig: {enabled: true}".into(), "no-way-out", "Auto Mode"),
        (
            format!("{private}\n---\n{}", pod.replace("nginx", "111122223333.dkr.ecr.us-west-2.amazonaws.com/a")),
            "public-image",
            "us-west-2",
        ),
        ("vpc: {cidr: 10.0.0.0/8}".into(), "invalid-value", "/16 to /24"),
        (
            "vpc: {cidr: 10.100.0.0/16}\nkubernetesNetworkConfig: {serviceIPv4CIDR: 10.100.0.0/20}".into(),
            "conflicting-fields",
            "overlaps",
        ),
        ("availabilityZones: [eu-west-1a]".into(), "invalid-value", "1 zones"),
        ("availabilityZones: [eu-west-1a, us-west-2a]".into(), "invalid-value", "us-west-2a"),
        ("vpc: {securityGroup: sg-1}".into(), "conflicting-fields", "new VPC"),
        ("vpc: {id: vpc-1}".into(), "missing-field", "no subnets"),
        ("vpc: {id: '${VPC:-}'}".into(), "missing-field", "no subnets"),
    ] {
        assert_says(&Lab::new(EMPTY_ACCOUNT).run(CREATE, &new_cluster(&body)).refused(code), &[says]);
    }
}

#[test]
fn a_stack_that_failed_says_why_and_is_made_again() {
    let (lab, spec) = (Lab::new(&format!("{EMPTY_ACCOUNT}behaviour: {{failingStacks: 1}}")), new_cluster(NODES));
    let run = lab.run(CREATE, &spec);
    assert_says(&run.failed("vpc-failed"), &["maximum number of addresses", "quota"]);
    assert_eq!(run.writes(), ["CreateStack"]);
    assert_eq!(lab.run(CREATE, &spec).succeeded().writes()[..2], ["DeleteStack", "CreateStack"]);
}

#[test]
fn a_saved_plan_still_fits_once_the_subnets_have_ids() {
    let karpenter = "karpenter: {version: 1.8.2}\n---\n{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: a}, spec: {}}";
    let spec = new_cluster(&format!(
        "vpc: {{clusterEndpoints: {{publicAccess: false, privateAccess: true}}}}\n{NODES}\n{karpenter}"
    ));
    let lab = Lab::new(EMPTY_ACCOUNT);
    lab.run(
        "plan --create-cluster --out plan.json",
        &spec.replace("eu-west-1}", "eu-west-1, tags: {karpenter.sh/discovery: demo}}"),
    )
    .succeeded();
    lab.simulate("apply plan.json --world world").succeeded();
    assert_eq!(
        lab.world()["ec2Tags"].as_object().unwrap().len(),
        3,
        "the private subnets; EKS copies the cluster's tags to its security group"
    );
}

#[test]
fn a_destroy_clears_what_the_cluster_left_and_names_what_is_foreign() {
    let (lab, spec) = (Lab::new(EMPTY_ACCOUNT), new_cluster(NODES));
    lab.run(CREATE, &spec).succeeded();
    lab.edit_world(|world| {
        world["leakedInterfaces"] = json!(2);
        world["loadBalancers"] = json!([
            {"name": "a1b2", "tags": {"kubernetes.io/cluster/demo": "owned"}},
            {"name": "net/k8s-shop/1f", "tags": {"elbv2.k8s.aws/cluster": "demo"}},
        ]);
        world["securityGroups"] = json!([
            {"id": "sg-1", "name": "k8s-traffic", "tags": {"elbv2.k8s.aws/cluster": "demo"}},
            {"id": "sg-2", "name": "k8s-elb", "openFrom": ["sg-1"], "tags": {"kubernetes.io/cluster/demo": "owned"}},
        ]);
        push(
            &mut world["networkInterfaces"],
            json!({"id": "eni-db", "description": "RDSNetworkInterface", "groups": ["sg-1"]}),
        );
        push(&mut world["loadBalancers"], json!({"name": "app/theirs/2f", "tags": {"elbv2.k8s.aws/cluster": "other"}}));
    });
    let run = lab.run(DESTROY, &spec);
    assert_says(
        &run.failed("delete-failed"),
        &["eni-db (RDSNetworkInterface)", "load balancer app/theirs/2f", "bills for the cluster's load balancer a1b2"],
    );
    assert_eq!((run.calls("DeleteStack", "").len(), &lab.world()["cluster"]["status"]), (0, &json!("absent")));

    lab.edit_world(|world| {
        world["networkInterfaces"] = json!([]);
        world["loadBalancers"].as_array_mut().unwrap().pop();
        world["securityGroups"][0]["openFrom"] = json!(["sg-2"]);
    });
    assert_says(&lab.run("destroy", &spec).succeeded().wrote_nothing().notice("spared"), &["still billed"]);
    assert_says(&lab.run(DESTROY, &spec).failed("delete-failed"), &["sg-1 (another's rule names it)"]);
    // The VPC that is left is not one for a file that asks for another.
    for body in
        ["privateCluster: {enabled: true}", "availabilityZones: [eu-west-1c, eu-west-1d]", "vpc: {cidr: 10.1.0.0/16}"]
    {
        assert_says(&lab.run(CREATE, &new_cluster(body)).refused("conflicting-fields"), &["an earlier run left"]);
    }
    lab.edit_world(|world| world["securityGroups"][0]["openFrom"] = json!([]));
    lab.run(DESTROY, &spec).succeeded();
    assert_nothing_is_left(&lab.world());
}

#[test]
fn a_vpc_that_exists_is_never_changed() {
    let lab = Lab::new(EMPTY_ACCOUNT);
    lab.run(CREATE, &new_cluster(NODES)).succeeded();
    let run = lab
        .run(CREATE, &new_cluster(&format!("vpc: {{cidr: 10.1.0.0/16, nat: {{gateway: Disable}}}}\n{NODES}")))
        .succeeded()
        .wrote_nothing();
    let fields = Vec::from_iter(run.report["differences"].as_array().unwrap().iter().map(|it| &it["field"]));
    assert_eq!(fields, ["vpc.nat.gateway", "vpc.cidr"]);

    let (lab, spec) = (
        Lab::new("cluster: {status: absent}"),
        new_cluster(&format!("vpc: {{subnetTags: {{kubernetes.io/role/internal-elb: '1'}}}}\n{NODES}")),
    );
    for command in [CREATE, DESTROY] {
        assert!(lab.run(command, &spec).succeeded().trace.iter().all(|line| line["service"] != "cloudformation"));
    }
}
