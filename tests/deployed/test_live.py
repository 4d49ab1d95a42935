"""tests/live, against a MiniStack of its own and the served simulator. It has not met AWS."""

import json
import os
import re
import subprocess
import sys

import pytest
from conftest import Hub
from servers import FITOUT, ROOT, client, url

sys.path.insert(0, str(ROOT / "tests"))
from acceptance import command, installation

ACCOUNT = "000000000000"
# The other answer to each question that a probe can put to the simulator.
OTHER_ANSWERS = {
    "showsInstanceTypes": False,
    "unknownAddonIsNotFound": True,
    "otherDefaultVersionFirst": True,
    "emptyPolicyClears": False,
    "repairConfigIsMerged": True,
    "preserveOnCreate": True,
    "createAddonChecksRole": False,
    "recreateChangesModifiedAt": False,
    "entryOutlivesCompute": False,
}


@pytest.fixture
def trial(hub, tmp_path, monkeypatch):
    """Runs it in a world with this behaviour. Returns its exit status, its result and the simulator's trace."""
    own, install = Hub(tmp_path), installation.Installation.install
    monkeypatch.setattr(
        installation.Installation, "install", lambda it: (install(it), own.point_functions_at_the_simulator())
    )
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    simulated = {f"AWS_ENDPOINT_URL_{name}": url(own.member_port) for name in ("EKS", "EC2")}
    for name, value in (own.environment | simulated).items():
        monkeypatch.setenv(name, value)

    def run(behaviour):
        world = {"account": ACCOUNT, "cluster": {"status": "absent"}, "behaviour": behaviour}
        flags = f"--account {ACCOUNT} --yes --poll-seconds 0.2 --fitout {FITOUT} --result {tmp_path / 'result'}"
        # The simulator needs the member roles before they are deployed, and the other hub has the same.
        with own.emulator(), hub.member(world, own.member_port) as trace:
            status = command.main(flags.split())
            stacks = client("cloudformation", own.port).describe_stacks()["Stacks"]
            assert [it["StackName"] for it in stacks if it["StackStatus"] != "DELETE_COMPLETE"] == []
            assert client("s3", own.port).list_buckets()["Buckets"] == []
            assert client("iam", own.port).list_policies(Scope="Local")["Policies"] == []
            assert client("eks", own.member_port).list_clusters()["clusters"] == []
            assert not [it for it in client("iam", own.member_port).list_roles()["Roles"] if "live" in it["RoleName"]]
        text = (tmp_path / "result").read_text()
        assert not re.search(r"\d{12}|arn:|subnet-public", text), text
        return status, json.loads(text), trace

    return run


@pytest.mark.parametrize("behaviour", [{}, OTHER_ANSWERS], ids=["as assumed", "otherwise"])
def test_a_cluster_goes_through_its_life_and_the_probes_tell_what_aws_does(trial, behaviour):
    status, result, trace = trial(behaviour)
    assert (status, len(result["steps"]), result["left"]) == (0, 7, []), result
    wanted = {name: behaviour.get(name, not other) for name, other in OTHER_ANSWERS.items()}
    assert {name: result["assumptions"][name].get("answer") for name in wanted} == wanted, result
    assert not [line for line in trace if "harm" in line and "spare" not in line["harm"]]
    named = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs" / "assumptions.md").read_text(), re.MULTILINE))
    assert named == set(result["assumptions"])


def test_a_failure_is_cleaned_up_too(trial):
    message = f"no launch in subnet-0123456789abcdef0 for arn:aws:iam::{ACCOUNT}:user/x"
    fault = {"operation": "CreateNodegroup", "status": 400, "code": "InvalidRequestException", "message": message}
    status, result, _ = trial({"faults": [fault]})
    assert (status, [step["passed"] for step in result["steps"]], result["left"]) == (1, [True, False], []), result
    assert "no launch in subnet-ID for ARN" in result["steps"][1]["error"]


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("", "--account"),
        ("--account 111122223333 --yes", f"are for the account {ACCOUNT}"),
        (f"--account {ACCOUNT} --yes", "already has fitout's member roles"),
    ],
)
def test_it_needs_the_right_account_and_an_unused_one(hub, tmp_path, flags, says):
    result = live(flags, hub, tmp_path)
    assert (result.returncode, says in result.stderr) == (2, True), result


def test_the_clean_up_spares_a_member_stack_of_another_hub(hub, monkeypatch):
    for name, value in hub.environment.items():
        monkeypatch.setenv(name, value)
    latecomer = installation.Installation(
        command.boto3.Session(region_name="us-east-1"), ACCOUNT, "fitout-live-0", None
    )
    latecomer.delete_member_stack()
    assert latecomer.has_stack(installation.MEMBER_STACK)


def test_it_states_the_cost_and_does_nothing_without_a_yes(tmp_path):
    own = Hub(tmp_path)
    with own.emulator():
        result = live(f"--account {ACCOUNT} --subnets subnet-1,subnet-2", own, tmp_path)
        assert client("s3", own.port).list_buckets()["Buckets"] == []
    assert (result.returncode, "cost under $1" in result.stdout) == (2, True), result


def live(flags, hub, folder):
    settings = {"env": {**os.environ, **hub.environment}, "cwd": folder, "input": "no\n", "text": True}
    return subprocess.run([ROOT / "tests" / "live", *flags.split()], capture_output=True, check=False, **settings)
