"""Saved plans and the inventory, through the hub that infra/deploy put on MiniStack."""

import json

from conftest import MEMBER
from servers import SCENARIOS, client, fitout

EVERY_ADDON = SCENARIOS / "every-addon" / "cluster.yaml"


def report_of(hub, *arguments):
    return json.loads(fitout(*arguments, "--output", "json", **hub.environment).stdout)


def test_a_plan_is_applied_by_its_name_and_then_by_its_file(hub, tmp_path):
    spec, saved = tmp_path / "cluster.yaml", tmp_path / "plan.json"
    spec.write_text(EVERY_ADDON.read_text())
    with hub.member():
        plan = report_of(hub, "plan", spec, "--account", MEMBER, "--out", saved)
        spec.unlink()
        reports = [report_of(hub, "apply", source) for source in (plan["plan"], saved)]
    assert saved.stat().st_mode & 0o777 == 0o600
    assert json.loads(saved.read_text())["report"]["plan"] == plan["plan"]
    assert [report["status"] for report in reports] == ["Succeeded"] * 2, reports
    assert [sum(it["action"] != "None" for it in report["resources"]) for report in reports] == [5, 0]


def test_a_pipeline_passes_only_the_plans_execution(hub):
    with hub.member():
        plan = report_of(hub, "plan", EVERY_ADDON, "--account", MEMBER)
        client("stepfunctions", hub.port).start_execution(
            stateMachineArn=hub.machine["stateMachineArn"], name="by-id", input=json.dumps({"plan": plan["execution"]})
        )
        report = report_of(hub, "watch", "by-id")
    assert report["status"] == "Succeeded" and len(report["resources"]) == 5, report


def test_an_inventory_shows_a_cluster_that_cannot_be_read(hub, tmp_path):
    targets = [{"name": name, "account": MEMBER, "region": "us-east-1"} for name in ("here", "gone")]
    (tmp_path / "targets.json").write_text(json.dumps({"targets": targets}))
    with hub.member({"cluster": {"name": "here"}}) as trace:
        report = report_of(hub, "inventory", EVERY_ADDON, "--targets", tmp_path / "targets.json")
    here, gone = report["clusters"]
    assert (here["status"], here["drift"]["changes"], gone["status"]) == ("ACTIVE", 5, "UNREADABLE"), report
    assert not [line for line in trace if line.get("write")]
