"""Events, pipelines and rollouts against the hub that infra/deploy put on MiniStack."""

import copy
import json
import os
import subprocess

import pytest
import yaml
from conftest import MEMBER
from servers import ROOT, client, fitout, wait_until

EXAMPLES = ROOT / "examples"
# MiniStack stamps each event with the sender's account, which is the hub's.
HUB = "000000000000"


def event(name, **changes):
    """An example, with `a__b=value` put at a.b."""
    result = json.loads((EXAMPLES / "events" / f"{name}.json").read_text())
    for path, value in changes.items():
        *parents, last = path.split("__")
        slot = result
        for parent in parents:
            slot = slot[parent]
        slot[last] = copy.deepcopy(value)
    return result


UPDATED = json.loads(json.dumps(event("account-vended")).replace("CreateM", "UpdateM").replace("createM", "updateM"))
STATUS = "detail__serviceEventDetails__createManagedAccountStatus__state"
MATCHING = {
    "ClustersRule": [event("create-cluster"), event("tag-cluster"), event("upgrade-cluster")],
    "VendingRule": [event("account-vended"), UPDATED],
    "RequestsRule": [event("run-requested"), event("run-requested", **{"detail-type": "fitout Stack Request"})],
    "ScheduleRule": [event("schedule")],
}
MATCHING_NONE = [
    event("create-cluster", detail__errorCode="AccessDenied"),
    event("create-cluster", detail__eventName="CreateAddon"),
    event("create-cluster", source="aws.ecs"),
    event("tag-cluster", detail__requestParameters__tags={"fitout:cluster": "us-east-1/demo"}),
    event("tag-cluster", detail__eventName="UntagResource"),
    event("account-vended", **{STATUS: "FAILED"}),
    event("account-vended", source="my.controltower"),
    event("run-requested", source="fitout", **{"detail-type": "fitout Run Finished"}),
    event("schedule", source="my.scheduler"),
]
RULES = [
    (template.name, name, resource["Properties"]["EventPattern"])
    for template in sorted((ROOT / "infra").glob("*.yaml"))
    for name, resource in yaml.safe_load(template.read_text())["Resources"].items()
    if "EventPattern" in resource.get("Properties", {})
]


@pytest.mark.parametrize(("template", "name", "pattern"), RULES)
def test_each_rule_matches_its_own_events_and_no_others(hub, template, name, pattern):
    events = client("events", hub.port)
    for rule, examples in [*MATCHING.items(), (None, MATCHING_NONE)]:
        for example in examples:
            matches = events.test_event_pattern(EventPattern=json.dumps(pattern), Event=json.dumps(example))["Result"]
            assert matches == (rule == name), (template, example)


@pytest.fixture(scope="module")
def blueprint(hub):
    path = EXAMPLES / "blueprints" / "standard.yaml"
    stored = fitout("blueprint", "put", "standard", path, "--output", "json", **hub.environment)
    assert stored.returncode == 0, stored
    return json.loads(stored.stdout)["blueprint"]


def test_an_earlier_version_of_a_blueprint_can_be_had(hub, tmp_path):
    first = (EXAMPLES / "blueprints" / "standard.yaml").read_text()
    versions = []
    for text in (first, first.replace("maxSize: 6", "maxSize: 7")):
        (tmp_path / "draft.yaml").write_text(text)
        stored = fitout("blueprint", "put", "changing", tmp_path / "draft.yaml", "--output", "json", **hub.environment)
        versions.append(json.loads(stored.stdout)["blueprint"]["version"])
    assert fitout("blueprint", "get", "changing", "--version", versions[0], **hub.environment).stdout == first
    assert f"{versions[1]}  changing" in fitout("blueprint", "list", **hub.environment).stdout


def test_vending_settings_need_their_blueprints(hub):
    refused = fitout("vending", "put", EXAMPLES / "vending.yaml", **hub.environment)
    assert refused.returncode == 2 and "no blueprint named vended" in refused.stderr
    fitout("blueprint", "put", "vended", EXAMPLES / "blueprints" / "vended.yaml", **hub.environment)
    assert fitout("vending", "put", EXAMPLES / "vending.yaml", **hub.environment).returncode == 0
    assert fitout("vending", "get", **hub.environment).stdout == (EXAMPLES / "vending.yaml").read_text()


def put_on_the_bus(hub, cluster):
    requested = event("run-requested", detail__cluster=cluster, detail__account=HUB, detail__requestId="once")
    entry = {"EventBusName": "fitout", "Source": requested["source"], "DetailType": requested["detail-type"]}
    reply = client("events", hub.port).put_events(Entries=[entry | {"Detail": json.dumps(requested["detail"])}])
    assert reply["FailedEntryCount"] == 0, reply


def hand_to_the_trigger(hub, cluster):
    """Only AWS can put an event from aws.eks on a bus."""
    created = event("create-cluster", account=HUB, detail__requestParameters__name=cluster)
    rule = client("events", hub.port).list_rules(EventBusName="fitout", NamePrefix="fitout-ClustersRule")["Rules"][0]
    [target] = client("events", hub.port).list_targets_by_rule(EventBusName="fitout", Rule=rule["Name"])["Targets"]
    reply = client("lambda", hub.port).invoke(FunctionName=target["Arn"], Payload=json.dumps(created))
    assert "FunctionError" not in reply, reply["Payload"].read()


@pytest.mark.parametrize(("send", "cluster"), [(put_on_the_bus, "requested"), (hand_to_the_trigger, "tagged")])
def test_an_event_gives_one_successful_run_however_often_it_comes(hub, blueprint, send, cluster):
    tags = {"fitout:blueprint": "standard"}
    world = {"account": HUB, "cluster": {"status": "CREATING", "activeAfterSeconds": 200, "tags": tags}}
    with hub.member(world) as trace:
        send(hub, cluster)
        send(hub, cluster)
        name = wait_until(lambda: hub.executions(cluster), "the run", 60)[0]["name"]
        report = json.loads(fitout("watch", name, "--output", "json", **hub.environment).stdout)
    assert (report["status"], report["blueprint"]) == ("Succeeded", blueprint), report
    assert len(hub.executions(cluster)) == 1
    assert sum(line.get("operation") == "CreateNodegroup" and line["status"] == 200 for line in trace) == 1


def test_a_stack_waits_for_its_run_and_fails_with_it(hub, blueprint):
    stacks = client("cloudformation", hub.port)
    outputs = stacks.describe_stacks(StackName="fitout")["Stacks"][0]["Outputs"]
    token = next(it["OutputValue"] for it in outputs if it["OutputKey"] == "ServiceToken")

    def outcome(name, blueprint_name):
        properties = {"ServiceToken": token, "Cluster": "stacked", "Account": MEMBER, "Blueprint": blueprint_name}
        stacks.create_stack(
            StackName=name,
            TemplateBody=json.dumps({"Resources": {"It": {"Type": "Custom::Fitout", "Properties": properties}}}),
        )

        def status():
            return stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"]

        wait_until(lambda: not status().endswith("IN_PROGRESS"), "the stack")
        return status(), str(stacks.describe_stack_events(StackName=name)["StackEvents"])

    with hub.member():
        assert outcome("good", blueprint["name"])[0] == "CREATE_COMPLETE"
        assert [it["status"] for it in hub.executions("stacked")] == ["SUCCEEDED"]
        status, events = outcome("bad", "absent")
    assert status == "ROLLBACK_COMPLETE" and "blueprint-not-found" in events


def test_the_script_for_pipelines_waits_and_fails_when_the_run_does(hub, blueprint):
    def run(name):
        request = {"action": "plan", "blueprint": name, "cluster": "piped", "account": MEMBER, "region": "us-east-1"}
        settings = {
            "FITOUT_INPUT": json.dumps(request),
            "FITOUT_POLL_SECONDS": "1",
            "FITOUT_ROLE_ARN": f"arn:aws:iam::{HUB}:role/start",
        }
        command = [ROOT / "infra" / "run-and-wait", hub.machine["stateMachineArn"]]
        return subprocess.run(
            command, env={**os.environ, **hub.environment, **settings}, capture_output=True, text=True, check=False
        )

    with hub.member():
        good, bad = run(blueprint["name"]), run("absent")
    assert json.loads(good.stdout)["status"] == "Succeeded", good
    assert bad.returncode == 1 and "blueprint-not-found" in bad.stderr, bad


def test_a_rollout_runs_its_waves_and_stops_at_a_failure(hub, tmp_path):
    names = ["first", "second", "third", "absent", "spared"]
    targets = [
        {"name": name, "account": MEMBER, "wave": wave} for name, wave in zip(names, [1, 2, 2, 3, 4], strict=True)
    ]
    (tmp_path / "targets.json").write_text(json.dumps({"targets": targets}))
    spec = {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": "any", "region": "us-east-1"},
    }
    (tmp_path / "cluster.json").write_text(
        json.dumps(
            spec
            | {"addonsConfig": {"disableDefaultAddons": True}, "addons": [{"name": "vpc-cni", "version": "latest"}]}
        )
    )
    worlds = {name: {"cluster": {"name": name, "status": "absent" if name == "absent" else "ACTIVE"}} for name in names}
    with hub.members(worlds) as traces:
        flags = ["--targets", tmp_path / "targets.json", "--bake", "20s", "--yes", "--output", "json"]
        rolled = fitout("rollout", tmp_path / "cluster.json", *flags, **hub.environment)
    statuses = [it["status"] for it in json.loads(rolled.stdout)["clusters"]]
    assert (rolled.returncode, statuses) == (1, ["Succeeded"] * 3 + ["Refused", "Skipped"]), rolled
    # The CLI polls, so a short wave can pass unseen. The bake lasts two polls, even at the emulator's speed.
    assert any(f"Wave {wave}: " in rolled.stderr for wave in (1, 2, 3)), rolled.stderr
    assert [name for name in names if any(line.get("write") for line in traces[name])] == names[:3]


def test_a_rollout_applies_after_a_yes_and_not_after_an_empty_plan(hub, blueprint, tmp_path):
    (tmp_path / "targets.json").write_text(
        json.dumps({"targets": [{"name": "asked", "account": MEMBER, "region": "us-east-1"}]})
    )
    command = ["rollout", "--blueprint", blueprint["name"], "--targets", tmp_path / "targets.json", "--bake", "0s"]
    with hub.member():
        first, second = [fitout(*command, answer="yes\n", **hub.environment) for _ in range(2)]
    assert (first.returncode, "Apply this" in first.stdout) == (0, True), first
    assert (second.returncode, "Apply this" in second.stdout) == (0, False), second
    assert sorted(it["name"].split("-")[2] for it in hub.executions("asked")) == ["apply", "plan", "plan", "plan"]
