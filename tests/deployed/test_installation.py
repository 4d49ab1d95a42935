"""The CLI against the hub that infra/deploy put on MiniStack."""

import json
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import yaml
from conftest import FUNCTION_TIMEOUT, MEMBER
from servers import FITOUT, ROOT, SCENARIOS, client, fitout, url, wait_until

EXAMPLE = ROOT / "examples" / "cluster.yaml"
EVERY_ADDON = SCENARIOS / "every-addon" / "cluster.yaml"


def report_of(hub, *arguments):
    return json.loads(fitout(*arguments, "--output", "json", **hub.environment).stdout)


def test_a_run_succeeds_with_its_event_logs_and_metrics(hub):
    queues, events = client("sqs", hub.port), client("events", hub.port)
    queue = queues.create_queue(QueueName="finished")["QueueUrl"]
    events.put_rule(
        Name="finished",
        EventPattern=json.dumps({"source": ["fitout"], "detail": {"action": ["apply"], "cluster": ["demo"]}}),
    )
    queue_arn = queues.get_queue_attributes(QueueUrl=queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    events.put_targets(Rule="finished", Targets=[{"Id": "queue", "Arn": queue_arn}])

    with hub.member({"cluster": {"kubernetesApi": "needsAccessEntry"}}):
        unconfirmed = fitout("apply", EXAMPLE, "--account", MEMBER, **hub.environment)
        applied = fitout("apply", EXAMPLE, "--account", MEMBER, "--yes", **hub.environment)
    assert unconfirmed.returncode == 2 and "15 to create" in unconfirmed.stdout, unconfirmed
    assert applied.returncode == 0, applied
    assert "node group general: ready" in applied.stdout and "15 ready." in applied.stdout

    runs = report_of(hub, "status", "demo")["runs"]
    assert [(run["action"], run["status"], run["account"]) for run in runs] == [
        ("apply", "Succeeded", MEMBER),
        ("plan", "Succeeded", MEMBER),
    ]
    message = wait_until(lambda: queues.receive_message(QueueUrl=queue).get("Messages"), "the event")[0]
    detail = json.loads(message["Body"])["detail"]
    assert detail["status"] == "Succeeded" and detail["execution"].endswith(runs[0]["run"])

    logs = client("logs", hub.port)
    groups = [group["logGroupName"] for group in logs.describe_log_groups()["logGroups"]]
    pages = [page for group in groups for page in logs.get_paginator("filter_log_events").paginate(logGroupName=group)]
    text = "\n".join(event["message"] for page in pages for event in page["events"])
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{") and runs[0]["run"] in line]
    spans = [line["span"] for line in lines if "span" in line]
    assert {span["stage"] for span in spans} >= {"Plan", "Access", "Roles", "NodeGroups", "Finish"}
    assert all(span["cluster"] == "demo" for span in spans)
    assert [(line["Runs"], line["RunsFailed"]) for line in lines if "_aws" in line] == [(1, 0)]
    assert not re.search("simulated-secret|simulated-session-token|k8s-aws-v1", text)


def test_a_cluster_config_pasted_into_the_console_runs_in_the_hubs_account(hub):
    machines = client("stepfunctions", hub.port)
    arn = hub.machine["stateMachineArn"]
    with hub.member({"account": arn.split(":")[4]}):
        machines.start_execution(
            stateMachineArn=arn, name="pasted", input=json.dumps(yaml.safe_load(EVERY_ADDON.read_text()))
        )
        report = report_of(hub, "watch", "pasted")
    assert report["status"] == "Succeeded" and len(report["resources"]) == 5, report


def test_a_plan_goes_through_the_state_machine_that_cannot_write(hub):
    with hub.member():
        report = report_of(hub, "plan", EVERY_ADDON, "--account", MEMBER)
    assert report["status"] == "Succeeded" and ":execution:fitout-plan:" in report["execution"], report
    assert report_of(hub, "watch", report["execution"])["resources"] == report["resources"]


def test_a_local_run_and_the_hub_take_turns(hub):
    # As the functions do, it keeps its lock in MiniStack's Parameter Store.
    member = {f"AWS_ENDPOINT_URL_{name}": url(hub.member_port) for name in ("EKS", "IAM", "STS", "EC2")}

    def apply(flags):
        return json.loads(
            fitout(
                "apply",
                EVERY_ADDON,
                "--yes",
                "--output",
                "json",
                *flags,
                **hub.environment,
                **(member if "--local" in flags else {}),
            ).stdout
        )

    with hub.member(), ThreadPoolExecutor() as pool:
        reports = list(pool.map(apply, [["--local"], ["--account", MEMBER]]))
    assert [report["status"] for report in reports] == ["Succeeded"] * 2, reports
    assert sorted(sum(it["action"] != "None" for it in report["resources"]) for report in reports) == [0, 5]


def test_two_runs_started_together_take_turns(hub):
    with hub.member() as trace, ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: report_of(hub, "apply", EVERY_ADDON, "--account", MEMBER, "--yes"), range(2)))
    assert [report["status"] for report in reports] == ["Succeeded"] * 2, reports
    assert sorted(sum(it["action"] != "None" for it in report["resources"]) for report in reports) == [0, 5]
    assert all(line["status"] == 200 for line in trace if line.get("operation") == "CreateRole")


def test_ctrl_c_detaches_and_a_stopped_run_can_be_retried_once_its_lock_has_aged(hub):
    machines = client("stepfunctions", hub.port)
    with hub.member({"behaviour": {"nodeGroups": {"general": {"createSeconds": 1500}}}}):
        command = [FITOUT, "apply", EVERY_ADDON, "--account", MEMBER, "--yes"]
        with subprocess.Popen(
            command, env={**os.environ, **hub.environment}, stdout=subprocess.PIPE, text=True
        ) as following:
            assert any("node group general: CREATING" in line for line in following.stdout)
            following.send_signal(signal.SIGINT)
            run = re.search(r"fitout watch (\S+) --region us-east-1", following.stdout.read())[1]
        assert following.returncode == 130
        assert report_of(hub, "status", "lab")["runs"][0]["status"] == "Running"

        arn = hub.machine["stateMachineArn"].replace("stateMachine", "execution") + f":{run}"
        machines.stop_execution(executionArn=arn)
        assert report_of(hub, "watch", run)["problems"][0]["code"] == "run-stopped"
        retried = fitout("retry", run, "--yes", **hub.environment)
    assert retried.returncode == 0, retried
    assert f"Waiting for the run {run}" in retried.stdout
    newest = (
        hub.machine["stateMachineArn"].replace("stateMachine", "execution")
        + ":"
        + report_of(hub, "status", "lab")["runs"][0]["run"]
    )
    stopped_at, ended_at = (machines.describe_execution(executionArn=which)["stopDate"] for which in (arn, newest))
    assert (ended_at - stopped_at).total_seconds() >= FUNCTION_TIMEOUT


def test_a_profile_supplies_the_region_and_credentials(hub, tmp_path):
    keys = json.dumps({"Version": 1, "AccessKeyId": "test", "SecretAccessKey": "test"})
    (tmp_path / "config").write_text(f"[profile ops]\nregion = us-east-1\ncredential_process = echo '{keys}'\n")
    environment = {**os.environ, **hub.environment, "AWS_CONFIG_FILE": str(tmp_path / "config")}
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        del environment[name]

    def status(*flags):
        return subprocess.run(
            [FITOUT, "status", "none", *flags], env=environment, capture_output=True, text=True, check=False
        )

    assert status("--profile", "ops").stdout == "No runs of none are on record.\n"
    for flags, code in [
        (["--profile", "ops", "--installation", "other"], "no-installation"),
        (["--region", "us-east-1"], "no-credentials"),
    ]:
        refused = status(*flags)
        assert refused.returncode == 2 and all(word in refused.stderr for word in (code, "--local", "--simulate")), (
            refused
        )


def test_deploy_refuses_a_misspelt_parameter(hub):
    refused = hub.deploy("MemberAcounts=111122223333")
    assert refused.returncode == 2 and "MemberAcounts is a parameter of neither" in refused.stderr


def test_deploy_refuses_subnets_without_security_groups(hub):
    refused = hub.deploy("SubnetIds=subnet-1,subnet-2")
    assert refused.returncode == 2 and "SubnetIds needs SecurityGroupIds" in refused.stderr


def test_deploy_leaves_the_member_of_another_hub_alone(hub):
    def trust(account):
        stacks.update_stack(
            StackName="fitout-member",
            TemplateBody=(ROOT / "infra" / "member.yaml").read_text(),
            Parameters=[{"ParameterKey": "HubAccountId", "ParameterValue": account}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        stacks.get_waiter("stack_update_complete").wait(StackName="fitout-member", WaiterConfig={"Delay": 1})

    stacks = client("cloudformation", hub.port)
    trust("999988887777")
    refused = hub.deploy()
    trust(client("sts", hub.port).get_caller_identity()["Account"])
    assert refused.returncode == 2 and "another hub (999988887777)" in refused.stderr
