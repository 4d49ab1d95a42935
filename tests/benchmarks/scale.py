"""How CPU time grows with the number of node groups, and with that of service accounts."""

import json
import resource
import statistics

from calls import spec as with_accounts
from harness import FITOUT, REFERENCE, run, scratch


def with_groups(size):
    return REFERENCE.read_text() + "".join(f"  - {{name: group-{number}}}\n" for number in range(size - 1))


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(text):
    with scratch() as folder:
        (folder / "cluster.yaml").write_text(text)
        before = cpu_seconds()
        report = json.loads(run(FITOUT, "apply", folder / "cluster.yaml", "--simulate", "--output", "json"))
        assert report["status"] == "Succeeded"
        return cpu_seconds() - before


def main():
    for what, spec, sizes, rounds in [
        ("node groups", with_groups, (10, 100), 5),
        ("service accounts", with_accounts, (500, 5000), 1),
    ]:
        few, many = (statistics.median(measure(spec(size)) for _ in range(rounds)) for size in sizes)
        print(f"{sizes[0]} {what}: {few:.2f} CPU seconds; {sizes[1]}: {many:.2f}, or {many / few:.1f} times as many")


if __name__ == "__main__":
    main()
