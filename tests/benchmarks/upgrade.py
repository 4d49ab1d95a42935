"""Two hops of a cluster with three node groups, on the simulator's clock, against their critical path."""

from harness import scratch, simulate, write
from reference import SEEDS, spread


def spec(folder, version):
    metadata = {"name": "demo", "region": "us-east-1", "version": version}
    groups = [{"name": name} for name in ("a", "b", "c")]
    document = {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": metadata,
        "managedNodeGroups": groups,
    }
    return write(folder / f"{version}.json", document)


def critical_path(trace):
    """The time in which EKS was updating something. The wait for its insights does not count."""
    updating, since, total = set(), 0, 0
    for line in (it for it in trace if "became" in it):
        total += line["at"] - since if updating else 0
        since = line["at"]
        (updating.add if line["became"] == "UPDATING" else updating.discard)((line["kind"], line["name"]))
    return total


def main():
    with scratch() as folder:
        _, _, world = simulate(spec(folder, "1.32"), {})
        runs = [simulate(spec(folder, "1.34"), world, seed, "--upgrade") for seed in SEEDS]
    print("  seconds:", spread((report["seconds"] for report, _, _ in runs), 0))
    print("  x critical path:", spread((report["seconds"] / critical_path(trace) for report, trace, _ in runs), 3))
    print("  transitions:", spread((report["transitions"] for report, _, _ in runs), 0))


if __name__ == "__main__":
    main()
