"""How calls grow with the number of service accounts, and whether anything is read again once it is ready."""

from harness import REFERENCE, scratch, simulate

SIZES = (20, 100, 200)
# A report rounds its times to a tenth of a second.
ROUNDING_SECONDS = 0.1


def spec(size):
    policy = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
    accounts = ", ".join(
        f"{{metadata: {{name: app-{number}, namespace: apps}}, attachPolicyARNs: [{policy}]}}" for number in range(size)
    )
    return REFERENCE.read_text().replace("withOIDC: true", f"withOIDC: true, serviceAccounts: [{accounts}]")


def subject(call):
    """The kind and name, as a report has them, of what a read is about."""
    request = call["request"]
    if call["operation"] == "GetServiceAccount":
        return "ServiceAccount", f"{request['namespace']}/{request['name']}"
    kinds = {"RoleName": "Role", "addonName": "Addon", "nodegroupName": "NodeGroup"}
    return next(((kind, request[key]) for key, kind in kinds.items() if key in request), None)


def reads_after_ready(report, calls):
    ready = {(it["kind"], it["name"]): it["during"][1] for it in report["resources"] if "during" in it}
    reads = [(subject(call), call["at"]) for call in calls if not call["write"] and subject(call) in ready]
    assert {kind for (kind, _), _ in reads} == {"Role", "ServiceAccount", "Addon", "NodeGroup"}
    return sum(at > ready[resource] + ROUNDING_SECONDS for resource, at in reads)


def main():
    for size in SIZES:
        with scratch() as folder:
            (folder / "cluster.yaml").write_text(spec(size))
            report, trace, _ = simulate(folder / "cluster.yaml", {})
        calls = [line for line in trace if "operation" in line]
        kubernetes = sum(call["service"] == "kubernetes" for call in calls)
        print(
            f"{size} service accounts: {len(calls) - kubernetes} AWS calls, {kubernetes} Kubernetes calls,"
            f" {reads_after_ready(report, calls)} reads of what was ready;"
            f" {report['seconds']} s, {report['transitions']} transitions"
        )


if __name__ == "__main__":
    main()
