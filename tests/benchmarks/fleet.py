"""What a simulated rollout costs under IAM's throttling. FITOUT_FLEETS lists the sizes, and FITOUT_ACCOUNTS the accounts."""

import json
import os
import subprocess
from collections import Counter

from harness import FITOUT, ROOT, scratch, write

SIZES = [int(size) for size in os.environ.get("FITOUT_FLEETS", "100 1000").split()]
ACCOUNTS = int(os.environ.get("FITOUT_ACCOUNTS", "50"))
# IAM's status for it. A trace has no error codes.
THROTTLED = 400


def roll_out(folder, size, *flags):
    """Returns the report, and what the process used."""
    # An account's clusters are neighbours in the list, and compete for its IAM calls.
    targets = [
        {"name": f"cluster-{number}", "account": str(10**11 + number * ACCOUNTS // size), "region": "us-east-1"}
        for number in range(size)
    ]
    command = [
        *(FITOUT, "rollout", ROOT / "examples" / "blueprints" / "standard.yaml", "--simulate", "--output", "json"),
        *("--targets", write(folder / "targets.json", {"targets": targets}), "--concurrency", "40"),
        *("--world", write(folder / "world.json", {"behaviour": {"iamCallsPerSecond": 10}}), *flags),
    ]
    with open(folder / "report.json", "w") as report, open(folder / "progress", "w") as progress:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=report, stderr=progress)
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in (0, 1), (folder / "progress").read_text() + (folder / "report.json").read_text()
    return json.loads((folder / "report.json").read_text()), usage


def count_calls(path):
    calls = of_iam = throttled = 0
    with open(path) as trace:
        for line in map(json.loads, trace):
            calls += "operation" in line
            of_iam += line.get("service") == "iam"
            throttled += line.get("service") == "iam" and line["status"] == THROTTLED
    return calls, of_iam, throttled


def main():
    for size in SIZES:
        with scratch() as folder:
            report, usage = roll_out(folder, size)
            # Writing a trace takes time and memory, so the calls are counted in a second run with the same seed.
            roll_out(folder, size, "--trace", folder / "trace.jsonl")
            calls, of_iam, throttled = count_calls(folder / "trace.jsonl")
        statuses = Counter(cluster["status"] for cluster in report["clusters"])
        print(
            f"{size} clusters: {usage.ru_utime + usage.ru_stime:.1f} CPU seconds, peak {usage.ru_maxrss / 1024:.0f} MiB,"
            f" {report['seconds']:.0f} simulated seconds, {calls} calls, {throttled} of IAM's {of_iam} throttled,"
            f" {dict(statuses)}"
        )


if __name__ == "__main__":
    main()
