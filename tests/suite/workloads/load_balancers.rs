//! The AWS Load Balancer Controller.

use serde_json::json;

use super::{assert_nothing_is_left, object, release, with};
use crate::lab::{Lab, RUNNING, assert_says, push};

const CONTROLLER: &str = "{apiVersion: fitout/v1, kind: HelmRelease, metadata: {name: aws-load-balancer-controller}, \
    spec: {chart: aws-load-balancer-controller, version: 1.14.0}}";
const FRONT: &str = "{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer}}";

#[test]
fn a_few_lines_give_it_its_role_and_values_and_nothing_meets_its_webhook_before_it_serves() {
    let (lab, spec) = (Lab::new(""), with("", &[FRONT, &release("shop", ""), CONTROLLER]));
    let run = lab.converge(&spec);
    let values = &lab.find("helmReleases", "aws-load-balancer-controller")["values"];
    assert_eq!((&values["clusterName"], &values["vpcId"]), (&json!("demo"), &json!("vpc-0123456789abcdef0")));
    assert!(values["serviceAccount"]["annotations"]["eks.amazonaws.com/role-arn"].is_string());
    assert_eq!((run.calls("ApplyService", "front").len(), run.calls("ApplyHelmRelease", "shop").len()), (1, 1));
    assert!(object(&lab, "Service", "front")["metadata"]["finalizers"].is_array());
    assert_eq!(lab.run("destroy", &spec).succeeded().harms(), [""; 0]);
    assert_nothing_is_left(&lab);
}

fn with_a_load_balancer_of_someone_else(world: &str) -> Lab {
    let lab = Lab::new(world);
    lab.apply(&with("", &[CONTROLLER])).succeeded();
    let metadata = json!({"name": "theirs", "namespace": "default", "finalizers": ["service.k8s.aws/resources"]});
    let theirs = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"type": "LoadBalancer"}});
    lab.edit_world(|world| push(&mut world["objects"], theirs));
    lab
}

#[test]
fn it_stays_with_its_role_while_someone_else_has_a_load_balancer_and_it_has_a_node() {
    for (world, verb) in [("", "apply --prune"), (RUNNING, "destroy")] {
        let lab = with_a_load_balancer_of_someone_else(world);
        let run = lab.run(verb, &with("", &[]));
        assert_says(&run.notice("spared"), &["Service/default/theirs"]);
        assert_eq!((run.harms(), &lab.world()["oidcProvider"]), (vec![], &json!(true)));
        assert!(["roles", "helmReleases"].iter().all(|list| !lab.find(list, "load-balancer").is_null()), "{verb}");
    }
}

#[test]
fn a_destroy_that_would_strand_a_load_balancer_is_refused_until_it_may_delete_that() {
    let (lab, spec) = (with_a_load_balancer_of_someone_else(""), with("", &[CONTROLLER]));
    assert_says(&lab.run("destroy", &spec).refused("holds-data"), &["Service/default/theirs"]);
    assert_eq!(lab.run("destroy --allow holds-data", &spec).succeeded().harms(), [""; 0]);
    assert_nothing_is_left(&lab);
}
