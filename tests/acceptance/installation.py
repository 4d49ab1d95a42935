"""An installation of fitout that lasts for one trial."""

import json
import os
import subprocess
from pathlib import Path

from botocore.exceptions import ClientError

ROOT = Path(__file__).resolve().parents[2]
MEMBER_STACK = "fitout-member"


def exists(look, *codes):
    try:
        look()
    except ClientError as error:
        if error.response["Error"]["Code"] not in codes:
            raise
        return False
    return True


class Installation:
    def __init__(self, session, account, name, cli):
        self.session, self.account, self.name, self.cli = session, account, name, cli
        self.environment = {**os.environ, "FITOUT_INSTALLATION": name, "AWS_REGION": session.region_name}
        self.stacks = session.client("cloudformation")
        self.own_buckets = []

    def has_stack(self, name):
        return exists(lambda: self.stacks.describe_stacks(StackName=name), "ValidationError")

    def has_bucket(self, name):
        return exists(lambda: self.session.client("s3").head_bucket(Bucket=name), "404", "NoSuchBucket")

    def is_in_the_way(self):
        has_roles = exists(lambda: self.session.client("iam").get_role(RoleName="fitout-read"), "NoSuchEntity")
        return has_roles or self.has_stack(MEMBER_STACK)

    def install(self):
        if not self.cli:
            subprocess.run(["cargo", "build", "--locked"], cwd=ROOT, check=True)
            subprocess.run([ROOT / "infra" / "build"], check=True)
            self.cli = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "fitout"
        artifacts = f"fitout-artifacts-{self.account}-{self.session.region_name}"
        self.own_buckets += [] if self.has_bucket(artifacts) else [artifacts]
        subprocess.run([ROOT / "infra" / "deploy"], env=self.environment, check=True)

    def fitout(self, *arguments):
        """Returns the exit status and the report. Progress goes to the terminal."""
        command = [self.cli, *arguments, "--output", "json"]
        result = subprocess.run(command, env=self.environment, stdout=subprocess.PIPE, check=False)
        return result.returncode, json.loads(result.stdout)

    def stop_runs(self):
        """Ctrl-C leaves a run going, and it would go on creating."""
        machines = self.session.client("stepfunctions")
        for page in machines.get_paginator("list_state_machines").paginate():
            for arn in (it["stateMachineArn"] for it in page["stateMachines"] if it["name"] == self.name):
                for run in machines.list_executions(stateMachineArn=arn, statusFilter="RUNNING")["executions"]:
                    machines.stop_execution(executionArn=run["executionArn"])

    def delete_member_stack(self):
        """Its name is the same in every installation, and someone else may have made it since the trial began."""
        if self.has_stack(MEMBER_STACK):
            parameters = self.stacks.describe_stacks(StackName=MEMBER_STACK)["Stacks"][0].get("Parameters", [])
            if any(it["ParameterKey"] == "HubName" and it["ParameterValue"] == self.name for it in parameters):
                self.delete_stack(MEMBER_STACK)

    def delete_stack(self, name):
        """With the bucket and the boundary, which a stack leaves behind on purpose."""
        if not self.has_stack(name):
            return
        pages = self.stacks.get_paginator("list_stack_resources").paginate(StackName=name)
        resources = [it for page in pages for it in page["StackResourceSummaries"] if it.get("PhysicalResourceId")]
        self.own_buckets += [it["PhysicalResourceId"] for it in resources if it["ResourceType"] == "AWS::S3::Bucket"]
        self.stacks.delete_stack(StackName=name)
        self.stacks.get_waiter("stack_delete_complete").wait(
            StackName=name, WaiterConfig={"Delay": 5, "MaxAttempts": 360}
        )
        iam = self.session.client("iam")
        for arn in (it["PhysicalResourceId"] for it in resources if it["ResourceType"] == "AWS::IAM::ManagedPolicy"):
            exists(lambda arn=arn: iam.delete_policy(PolicyArn=arn), "NoSuchEntity")

    def delete_buckets(self):
        for name in filter(self.has_bucket, self.own_buckets):
            bucket = self.session.resource("s3").Bucket(name)
            bucket.object_versions.delete()
            bucket.delete()
