"""What one reference run through an installation costs, from a run of the release zips in real time."""

import math
import re
from collections import Counter

from harness import REFERENCE, ROOT, read_trace, scratch, serving
from lambda_host import MEMBER_ROLES, execute, hosting, unpack

# List prices in us-east-1, in US dollars, with no free tier.
PRICES = {
    "Step Functions transitions": 0.025 / 1000,
    "Lambda requests": 0.20 / 1_000_000,
    "Lambda GB-seconds": 0.0000166667,
    "S3 PUT and LIST requests": 0.005 / 1000,
    "S3 GET requests": 0.0004 / 1000,
    "EventBridge events": 1.00 / 1_000_000,
}


def main():
    gigabytes = int(re.search(r"MemorySize: (\d+)", (ROOT / "infra" / "hub.yaml").read_text())[1]) / 1024
    with scratch() as folder:
        with serving(folder, {"roles": MEMBER_ROLES}) as endpoint, hosting(unpack(folder), endpoint) as functions:
            transitions = execute(functions, {"spec": REFERENCE.read_text()})
        calls = Counter(line.get("operation") for line in read_trace(folder / "trace.jsonl"))
    milliseconds = [math.ceil(seconds * 1000) for function in functions.values() for seconds in function.seconds]
    counts = {
        "Step Functions transitions": transitions,
        "Lambda requests": len(milliseconds),
        "Lambda GB-seconds": sum(milliseconds) / 1000 * gigabytes,
        "S3 PUT and LIST requests": calls["PutObject"] + calls["ListObjectsV2"],
        "S3 GET requests": calls["GetObject"],
        "EventBridge events": calls["PutEvents"],
    }
    for item, count in counts.items():
        print(f"{item:28} {count:6.4g}  ${count * PRICES[item]:.6f}")
    print(f"{'Total':36} ${sum(count * PRICES[item] for item, count in counts.items()):.6f}")


if __name__ == "__main__":
    main()
