"""The real zips under moto's Step Functions engine, which shares nothing with the embedded runner."""

import json
import uuid

import pytest
import yaml
from conftest import MEMBER
from servers import SCENARIOS, client, fitout, wait_until

HUB_ROLE = "fitout-service-accounts"


@pytest.fixture(scope="module")
def execute(hub, moto):
    machines = client("stepfunctions", moto)
    deployed = hub.machine
    arn = machines.create_state_machine(name="fitout", definition=deployed["definition"], roleArn=deployed["roleArn"])[
        "stateMachineArn"
    ]

    def execute(spec):
        started = machines.start_execution(
            stateMachineArn=arn, name=uuid.uuid4().hex, input=json.dumps({"spec": spec, "account": MEMBER})
        )
        which = {"executionArn": started["executionArn"]}
        wait_until(lambda: machines.describe_execution(**which)["status"] != "RUNNING", "the execution")
        return machines.describe_execution(**which), machines.get_execution_history(**which)["events"]

    return execute


def rehearse(folder, spec, world):
    (folder / "world.json").write_text(json.dumps(world))
    flags = ["--simulate", "--output", "json", "--world", folder / "world.json", "--trace", folder / "trace"]
    report = json.loads(fitout("apply", spec, *flags).stdout)
    return report, [json.loads(line) for line in (folder / "trace").read_text().splitlines()]


def outcome(report):
    """Without the access that the hub grants its own role, which a caller's own credentials do not need."""
    keys = ("kind", "name", "stage", "action", "status")
    resources = [[resource[key] for key in keys] for resource in report["resources"] if resource["stage"] != "Access"]
    notices = [notice for notice in report["notices"] if HUB_ROLE not in json.dumps(notice)]
    return report["status"], resources, report["problems"], notices


def order(trace, report):
    """The accepted writes of each stage, stage by stage. Within a stage they are concurrent."""
    stage_of = {resource["name"]: resource["stage"] for resource in report["resources"]}
    stages = []
    for line in trace:
        if line.get("write") and line["status"] == 200 and HUB_ROLE not in str(line["request"]):
            name = line["request"].get("addonName") or line["request"].get("RoleName") or ""
            stage = stage_of.get(name) or {"iam": "Roles", "kubernetes": "ServiceAccounts"}.get(
                line["service"], "NodeGroups"
            )
            if not stages or stages[-1][0] != stage:
                stages.append((stage, []))
            stages[-1][1].append((line["operation"], name))
    return [(stage, sorted(writes)) for stage, writes in stages]


def world_of(scenario, name="world"):
    path = SCENARIOS / scenario / f"{name}.yaml"
    return yaml.safe_load(path.read_text()) if path.exists() else {}


@pytest.mark.parametrize(
    "scenario", ["role-before-addon", "adopt-self-managed", "update-keeps-role", "every-addon", "no-cycle"]
)
def test_the_report_and_the_order_match_the_embedded_runners(hub, execute, tmp_path, scenario):
    spec, world = SCENARIOS / scenario / "cluster.yaml", world_of(scenario)
    with hub.member(world) as trace:
        execution, _ = execute(spec.read_text())
    assert execution["status"] == "SUCCEEDED", execution
    report = json.loads(execution["output"])
    expected_report, expected_trace = rehearse(tmp_path, spec, world)
    assert outcome(report) == outcome(expected_report)
    assert order(trace, report) == order(expected_trace, report) != []


def test_a_failure_passes_finish_and_fails_the_execution_with_its_cause(hub, execute):
    with hub.member(world_of("adopt-self-managed", "world-edited")):
        execution, history = execute((SCENARIOS / "adopt-self-managed" / "cluster.yaml").read_text())
    entered = [event["stateEnteredEventDetails"]["name"] for event in history if "stateEnteredEventDetails" in event]
    assert entered[-3:] == ["Finish", "Succeeded?", "Failed"]
    assert (execution["status"], execution["error"]) == ("FAILED", "Fitout.Failed")
    assert "WARM_ENI_TARGET" in execution["cause"] and "resolveConflicts: overwrite" in execution["cause"]


def test_a_transient_error_is_retried_by_the_state_machine(hub, execute):
    # One more failure than the SDK's own attempts.
    world = world_of("update-keeps-role") | {"behaviour": {"faults": [{"operation": "ListAddons", "times": 9}]}}
    with hub.member(world):
        execution, history = execute((SCENARIOS / "update-keeps-role" / "cluster.yaml").read_text())
    errors = [
        event["lambdaFunctionFailedEventDetails"]["error"]
        for event in history
        if event["type"] == "LambdaFunctionFailed"
    ]
    assert (execution["status"], errors) == ("SUCCEEDED", ["Fitout.Transient"])
