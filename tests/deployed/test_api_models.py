"""Every request that fitout sends and every answer of the simulator's, against AWS's API models.

tests/run taps the simulator while the Rust suite and its fault simulation run. The scenarios are run here too, so that
this suite has calls to judge by itself. S3 is left out: its requests are the SDK's, and its bodies are fitout's own.
"""

import json
import os
import re
from pathlib import Path

import pytest
from api_models import faults_in
from servers import SCENARIOS, fitout


@pytest.fixture(scope="module")
def tap(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wiretap")
    for spec in SCENARIOS.glob("*/cluster.yaml"):
        world = ["--world", spec.with_name("world.yaml")] if spec.with_name("world.yaml").exists() else []
        result = fitout("apply", spec, "--simulate", *world, FITOUT_SIM_WIRETAP=str(folder))
        assert result.returncode == 0, result
    return folder


def calls_in(*folders):
    seen = set()
    for path in sorted(path for folder in folders for path in Path(folder).glob("*.jsonl")):
        with path.open() as lines:
            for line in lines:
                if hash(line) not in seen:
                    seen.add(hash(line))
                    yield json.loads(line)


def is_as_aws_answers(fault, call):
    """Where AWS's recorded answers depart from its own models, the simulator follows the recordings."""
    has_no_tags = re.fullmatch(r"answer\.\w+\.tags is outside 1 to 50", fault) and '"tags":{}' in call["reply"]
    has_no_targets = fault == "answer.Targets is outside 1 to 100" and '"Targets":[]' in call["reply"]
    is_a_boundary = fault.startswith("answer.Role.PermissionsBoundary.PermissionsBoundaryType is Policy,")
    return has_no_tags or has_no_targets or is_a_boundary


def is_a_readable_id(fault):
    """A world's subnets have ids such as subnet-private-a, and only Lambda's model says what an id looks like."""
    return fault.endswith("VpcConfig.SubnetIds[] does not match subnet-[0-9a-z]*")


def test_every_call_fits_its_model(tap):
    faults, operations, count = {}, set(), 0
    for call in calls_in(tap, *filter(None, [os.environ.get("SUITE_WIRETAP")])):
        count += 1
        operations.add(f"{call['service']}:{call['operation']}")
        for fault in (it for it in faults_in(call) if not is_as_aws_answers(it, call) and not is_a_readable_id(it)):
            faults.setdefault(f"{call['operation']}: {fault}", call)
    print(f"{count} distinct calls of {len(operations)} operations")
    assert {"ec2:CreateLaunchTemplate", "eks:CreateNodegroup", "iam:CreateRole", "ssm:PutParameter"} <= operations
    assert not faults, "\n".join(f"{fault}\n    {json.dumps(call)[:600]}" for fault, call in sorted(faults.items()))


@pytest.mark.parametrize(
    ("operation", "part", "old", "new", "fault"),
    [
        ("CreateLaunchTemplate", "body", "Ebs.VolumeSize", "Ebs.Size", "is no member"),
        ("CreateLaunchTemplate", "body", "gp3", "gp9", "none of its values"),
        ("DescribeLaunchTemplateVersions", "body", "Name=fitout", "Name=fit+out", "does not match"),
        ("CreateRole", "body", "RoleName=", "RoleName=" + "x" * 64, "is outside"),
        ("CreateNodegroup", "body", '"subnets"', '"subnet"', "subnets is missing"),
        ("CreateNodegroup", "path", "node-groups", "groups", "is no structure"),
        ("DescribeSubnets", "reply", "cidrBlock", "cidr", "is no member"),
        ("DescribeSubnets", "reply", "item>", "member>", "is no list"),
        ("DescribeCluster", "reply", '"ACTIVE"', '"READY"', "none of its values"),
        ("GetRole", "reply", "NoSuchEntity", "NotThere", "none of its errors"),
    ],
)
def test_a_mistake_would_be_found(tap, operation, part, old, new, fault):
    call = next(it for it in calls_in(tap) if it["operation"] == operation and old in it[part])
    assert any(fault in it for it in faults_in(call | {part: call[part].replace(old, new)}))
