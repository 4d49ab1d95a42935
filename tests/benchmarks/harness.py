"""Running the CLI and the simulator, and reading their traces."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FITOUT = os.environ["FITOUT"]
REFERENCE = ROOT / "tests" / "scenarios" / "reference" / "cluster.yaml"
# The reference job's critical path goes through the slowest of each.
STAGES = {
    "early add-ons": ("vpc-cni", "kube-proxy", "eks-pod-identity-agent"),
    "node group": ("general",),
    "late add-ons": ("coredns", "aws-ebs-csi-driver"),
}


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="fitout-benchmark-") as folder:
        yield Path(folder)


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def read_trace(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def run(*command, cwd=None, **environment):
    finished = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def simulate(spec, world, seed=0, *options):
    """Returns the report, the trace and the world afterwards of an apply that succeeds."""
    with scratch() as folder:
        before, after, trace = write(folder / "before.json", world), folder / "after.json", folder / "trace.jsonl"
        flags = ["--world", before, "--save-world", after, "--trace", trace, "--seed", seed]
        report = run(FITOUT, "apply", spec, "--simulate", "--output", "json", *flags, *options)
        return json.loads(report), read_trace(trace), json.loads(after.read_text())


@contextlib.contextmanager
def serving(folder, world, seed=0, speed=1):
    """Yields the endpoint of a simulator. Its trace, folder/trace.jsonl, is complete once the block has ended."""
    files = ["--world", write(folder / "world.json", world), "--trace", folder / "trace.jsonl"]
    flags = ["--port", 0, "--speed", speed, "--seed", seed, *files]
    with subprocess.Popen([FITOUT, "sim", "serve", *map(str, flags)], stdout=subprocess.PIPE, text=True) as server:
        try:
            name, _, endpoint = server.stdout.readline().strip().partition("=")
            assert name == "AWS_ENDPOINT_URL", "the simulator did not start"
            yield endpoint
        finally:
            server.terminate()


def became(trace, status):
    """When each resource reached the status, by name."""
    return {line["name"]: line["at"] for line in trace if line.get("became") == status}


def stage_seconds(trace):
    created, active = became(trace, "CREATING"), became(trace, "ACTIVE")
    return {stage: max(active[name] - created[name] for name in names) for stage, names in STAGES.items()}


def critical_path(trace):
    return sum(stage_seconds(trace).values())


def polls(trace, name):
    """When the add-on or node group was described."""
    return [
        line["at"]
        for line in trace
        if line.get("operation") in ("DescribeAddon", "DescribeNodegroup") and name in line["request"].values()
    ]
