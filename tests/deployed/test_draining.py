"""Draining a node group against a real API server, whose controller manager keeps the disruption budgets."""

from servers import wait_until

SPEC = """
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: demo, region: us-east-1}
addonsConfig: {disableDefaultAddons: true}
addons: [{name: vpc-cni}]
managedNodeGroups: [GROUPS]
"""
BUDGET = "apis/policy/v1/namespaces/default/poddisruptionbudgets"


def workload(name, **spec):
    pods = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": name, "image": name}]}}
    return {"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": pods, **spec}}


def test_a_budget_stops_a_prune_until_its_pods_have_somewhere_to_go(cluster):
    def nodes_of(app):
        pods = cluster.call(f"api/v1/pods?labelSelector=app%3D{app}")["items"]
        return sorted(it["spec"]["nodeName"] for it in pods if it["status"]["phase"] == "Running")

    def cordoned():
        return [
            it["metadata"]["name"] for it in cluster.call("api/v1/nodes")["items"] if it["spec"].get("unschedulable")
        ]

    for node in ("old-1", "old-2"):
        cluster.add_node(node, "old")
    cluster.call("apis/apps/v1/namespaces/default/deployments", workload("web", replicas=3))
    cluster.call("apis/apps/v1/namespaces/default/daemonsets", workload("agent"))
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    cluster.call(BUDGET, {"metadata": {"name": "keep-two"}, "spec": {"minAvailable": 2, "selector": selector}})
    wait_until(lambda: cluster.call(f"{BUDGET}/keep-two")["status"]["disruptionsAllowed"] == 1, "the budget")

    with cluster.behind_eks() as run:
        built = run("apply --yes", SPEC.replace("GROUPS", "{name: old}, {name: new}"))
        assert built.returncode == 0, built
        blocked = run("apply --yes --prune --timeout drain=5s", SPEC.replace("GROUPS", "{name: new}"))
        assert blocked.returncode == 1, blocked
        assert "the pod default/web-" in blocked.stderr and "budget default/keep-two" in blocked.stderr, blocked
        assert cordoned() == [] and len(nodes_of("web")) >= 2

        cluster.add_node("new-1", "new")
        pruned = run("apply --yes --prune", SPEC.replace("GROUPS", "{name: new}"))
        assert pruned.returncode == 0, pruned
    wait_until(lambda: nodes_of("web") == ["new-1"] * 3, "the pods to have moved", 10)
    assert (cordoned(), nodes_of("agent")) == (["old-1", "old-2"], ["new-1", "old-1", "old-2"])
