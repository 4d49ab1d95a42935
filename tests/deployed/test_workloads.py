"""Objects and charts, with the real Helm, against a real API server with its controllers and scheduler."""

import base64
import json
import os
import shutil
import signal
import threading

import pytest
from chart_servers import CHART, LOGIN, Charts, Webhook, listening, packaged
from conftest import MEMBER
from servers import fitout, wait_until

pytestmark = pytest.mark.skipif(not shutil.which("helm"), reason="there is no helm on the PATH")

CONFIG = {
    "apiVersion": "eksctl.io/v1alpha5",
    "kind": "ClusterConfig",
    "metadata": {"name": "demo", "region": "us-east-1"},
    "addonsConfig": {"disableDefaultAddons": True},
    "addons": [{"name": "vpc-cni"}],
    "managedNodeGroups": [{"name": "general"}],
}
DEPLOYMENT = "apis/apps/v1/namespaces/shop/deployments/shop"
WIDGETS = "apis/example.com/v1/namespaces/shop/widgets"


def document(version, kind, name, **rest):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, **rest}


def release(chart=str(CHART), **spec):
    return document("fitout/v1", "HelmRelease", "shop", spec={"chart": chart, **spec})


def file(*documents):
    return "\n---\n".join(map(json.dumps, [CONFIG, *documents]))


def ok(finished):
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout + finished.stderr


def history(cluster):
    secrets = cluster.call("api/v1/namespaces/shop/secrets?labelSelector=owner%3Dhelm")["items"]
    return [it["metadata"]["labels"]["status"] for it in secrets]


@pytest.fixture
def nodes(cluster):
    cluster.add_node("one", "general")
    return cluster


def test_objects_converge_although_the_server_rewrites_them_and_a_prune_spares_the_data_of_others(nodes):
    container = {"name": "a", "image": "a", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5}}}
    pods = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}}
    documents = [
        document("apps/v1", "Deployment", "shop", spec={"selector": {"matchLabels": {"app": "a"}}, "template": pods}),
        document("v1", "Service", "shop", spec={"ports": [{"port": 80}]}),
        document("v1", "Secret", "token", stringData={"key": "hunter2hunter2"}),
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}},
    ]
    with nodes.behind_eks() as run:
        assert "hunter2" not in ok(run("apply --yes", file(*documents)))
        live = nodes.call(DEPLOYMENT)
        assert live["status"]["availableReplicas"] == 1
        ok(run("plan --exit-code", file(*documents)))

        live["spec"]["template"]["spec"]["containers"][0]["image"] = "edited"
        nodes.call(DEPLOYMENT, {"spec": {"template": live["spec"]["template"], "replicas": 2}}, "PATCH")
        assert "edited" in ok(run("plan", file(*documents)))
        ok(run("apply --yes", file(*documents)))
        spec = nodes.call(DEPLOYMENT)["spec"]
        assert (spec["template"]["spec"]["containers"][0]["image"], spec["replicas"]) == ("a", 2)

        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        nodes.call("api/v1/namespaces/shop/persistentvolumeclaims", {"metadata": {"name": "theirs"}, "spec": claim})
        pruned = run("apply --yes --prune", file())
        assert "PersistentVolumeClaim/shop/theirs" in pruned.stdout + pruned.stderr, pruned
    assert nodes.get(DEPLOYMENT) is None and nodes.get("api/v1/namespaces/shop/secrets/token") is None
    assert nodes.call("api/v1/namespaces/shop")["status"]["phase"] == "Active"


def test_a_chart_with_a_hook_a_definition_and_a_webhook_from_install_to_destroy(nodes):
    widget = document("example.com/v1", "Widget", "one", spec={"size": 1})
    with listening(Webhook, nodes.folder / "certs") as webhook, nodes.behind_eks() as run:
        webhook.failures = 2
        hook = {
            "url": f"https://127.0.0.1:{webhook.server_port}",
            "caBundle": nodes.as_a_cluster()["certificateAuthority"],
        }
        first, second = (file(widget, release(values={"replicas": it, "webhook": hook})) for it in (1, 2))
        ok(run("apply --yes", first))
        assert webhook.failures < 0 and nodes.get(f"{WIDGETS}/one")
        assert nodes.call(DEPLOYMENT)["status"]["availableReplicas"] == 1
        ok(run("apply --yes", first))
        ok(run("plan --exit-code", first))
        assert history(nodes) == ["deployed"]

        assert "values.replicas" in ok(run("apply --yes", second))
        assert nodes.call(DEPLOYMENT)["status"]["availableReplicas"] == 2
        nodes.call(DEPLOYMENT, method="DELETE")
        ok(run("apply --yes", second))
        assert history(nodes) == ["superseded", "superseded", "deployed"] and nodes.get(DEPLOYMENT)
        ok(run("destroy --yes", second))
    assert (history(nodes), nodes.get(DEPLOYMENT), nodes.call(WIDGETS)["items"]) == ([], None, [])


@pytest.mark.parametrize("address", ["http://{}", "oci://{}/charts"])
def test_a_private_chart_is_pinned_by_a_saved_plan_and_its_secret_value_is_kept_nowhere(nodes, tmp_path, address):
    with listening(Charts) as charts:
        host, charts.package = f"127.0.0.1:{charts.server_port}", packaged(tmp_path)
        secrets = {"login": json.dumps({"host": host, **LOGIN}), "shop": "hunter2hunter2"}
        source = {"chart": "shop", "repo": address.format(host), "version": "1.0.0"}
        spec = file(release(**source, credentials="login", values={"password": "{{resolve:secretsmanager:shop}}"}))
        with nodes.behind_eks(secrets=secrets) as run:
            for wrong in (file(release(**source)), spec.replace("1.0.0", "1.0.1")):
                refused = run("apply --yes", wrong)
                assert refused.returncode == 2 and "chart-unavailable" in refused.stderr, refused
            ok(run(f"plan --out {tmp_path}/plan", spec))
            approved, charts.package = charts.package, packaged(tmp_path, app_version="2")
            assert "plan-changed" in run("apply", (tmp_path / "plan").read_text()).stderr
            charts.package = approved
            shown = ok(run("apply", (tmp_path / "plan").read_text()))
    assert base64.b64decode(nodes.call("api/v1/namespaces/shop/secrets/shop")["data"]["password"]) == b"hunter2hunter2"
    assert "hunter2" not in shown + (tmp_path / "plan").read_text() + json.dumps(nodes.call("api/v1/configmaps"))


def test_a_release_is_repaired_after_helm_is_killed_in_an_install_and_in_an_upgrade(nodes, tmp_path, monkeypatch):
    # The wrapper becomes Helm, so the id that it notes is Helm's.
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "helm").write_text(f'#!/bin/sh\necho $$ >{tmp_path}/pid\nexec {shutil.which("helm")} "$@"\n')
    (tmp_path / "bin" / "helm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    pending = []

    def kill_in_the_hook(wanted):
        wait_until(lambda: nodes.get("apis/batch/v1/namespaces/shop/jobs/shop-migrate"), "the hook")
        os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
        pending.append(history(nodes)[-1])
        nodes.call("api/v1/nodes/one", {"metadata": {"labels": wanted}}, "PATCH")

    with nodes.behind_eks() as run:
        for wanted in ({"first": "yes"}, {"second": "yes"}):
            killer = threading.Thread(target=kill_in_the_hook, args=[wanted])
            killer.start()
            ok(run("apply --yes", file(release(values={"hookNodes": wanted}))))
            killer.join()
    assert (pending, history(nodes)) == (["pending-install", "pending-upgrade"], ["superseded", "deployed"])


def test_a_release_of_someone_else_is_left_until_it_is_adopted(nodes):
    nodes.helm("install", "shop", CHART, "--namespace=shop", "--create-namespace", "--set=replicas=3")
    with nodes.behind_eks() as run:
        assert "--adopt shop" in ok(run("apply --yes", file(release())))
        assert history(nodes) == ["deployed"]
        ok(run("apply --yes --adopt shop", file(release())))
        ok(run("plan --exit-code", file(release())))
    assert (history(nodes), nodes.call(DEPLOYMENT)["spec"]["replicas"]) == (["superseded", "deployed"], 1)


def test_without_helm_the_run_says_how_to_get_it(nodes, monkeypatch):
    with nodes.behind_eks() as run:
        monkeypatch.setenv("PATH", "/nonexistent")
        refused = run("apply --yes", file(release()))
    assert refused.returncode == 2 and "helm.sh/docs/intro/install" in refused.stderr, refused


def test_an_installation_runs_its_own_helm_on_a_chart_that_the_cli_sends(nodes, hub, tmp_path):
    (tmp_path / "cluster.yaml").write_text(file(release()))
    with hub.member({"cluster": nodes.as_a_cluster()}):
        ok(fitout("apply", tmp_path / "cluster.yaml", "--account", MEMBER, "--yes", **hub.environment))
    assert (history(nodes), nodes.call(DEPLOYMENT)["status"]["availableReplicas"]) == (["deployed"], 1)
