"""Each release zip's time from exec to its first answer, and its peak memory."""

import json
import os
from collections import defaultdict
from statistics import median

from harness import REFERENCE, ROOT, scratch, serving
from lambda_host import ACCOUNT, MEMBER_ROLES, begin, execute, hosting, unpack

ROUNDS = 7
SPEED = 300
BEHAVIOUR = {"callSeconds": 0, "iamDelaySeconds": 0, "nodeGroups": {"slow": {"createSeconds": 600}}}
VENDED = {
    "spec": (ROOT / "examples" / "blueprints" / "vended.yaml").read_text(),
    "cluster": "vended",
    "region": "us-east-1",
}


def apply(functions):
    """The reference job, with work added for the stages in which it has none."""
    account = "{metadata: {name: app, namespace: apps}, wellKnownPolicies: {externalDNS: true}}"
    spec = REFERENCE.read_text().replace("withOIDC: true", f"withOIDC: true, serviceAccounts: [{account}]")
    spec = spec.replace("managedNodeGroups:", "managedNodeGroups:\n  - {name: slow, instanceType: m6i.large}")
    spec += "\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}"
    eni_config = "apiVersion: crd.k8s.amazonaws.com/v1alpha1, kind: ENIConfig, metadata: {name: default}"
    execute(functions, {"spec": f"{spec}\n---\n{{{eni_config}, spec: {{subnet: subnet-private-a}}}}"}, SPEED)


def start_runs(functions):
    event = json.loads((ROOT / "examples" / "events" / "run-requested.json").read_text())
    assert functions["trigger"].invoke(event)["started"]
    targets = [{"name": f"cluster-{number}", "account": ACCOUNT} for number in range(10)]
    request = {"run": {"spec": REFERENCE.read_text()}, "targets": targets}
    prepared = functions["rollout"].invoke({"step": "Prepare", "gate": begin("rollout"), "input": request})
    assert prepared["next"] == "Continue"


def create(functions):
    execute(functions, {**VENDED, "options": {"createCluster": True}}, SPEED)


def upgrade(functions):
    spec = VENDED["spec"].replace('"1.33"', '"1.34"')
    execute(functions, {**VENDED, "spec": spec, "options": {"upgrade": True}}, SPEED)


def destroy(functions):
    execute(functions, {**VENDED, "action": "destroy"}, SPEED)


CLUSTERS = [
    ({"kubernetesApi": "needsAccessEntry"}, (apply, start_runs)),
    ({"status": "absent"}, (create, upgrade, destroy)),
]


def main():
    firsts, peaks = defaultdict(lambda: defaultdict(list)), defaultdict(float)
    with scratch() as folder:
        bootstraps = unpack(folder)
        for cluster, jobs in CLUSTERS * ROUNDS:
            world = {"cluster": cluster, "roles": MEMBER_ROLES, "behaviour": BEHAVIOUR}
            with serving(folder, world, speed=SPEED) as endpoint:
                for job in jobs:
                    with hosting(bootstraps, endpoint) as functions:
                        job(functions)
                        for name, function in functions.items():
                            if function.seconds:
                                firsts[name][job.__name__].append((function.seconds[0], function.cpu_seconds[0]))
                                peaks[name] = max(peaks[name], function.peak_mib())
    assert set(peaks) == set(bootstraps), f"never invoked: {set(bootstraps) - set(peaks)}"
    for name in bootstraps:
        job, rounds = max(firsts[name].items(), key=lambda item: median(seconds for seconds, _ in item[1]))
        wall, cpu = ([seconds * 1000 for seconds in column] for column in zip(*rounds))
        print(
            f"{name:20} median {median(wall):3.0f} ms, least {min(wall):3.0f} ms, CPU {median(cpu):3.0f} ms,"
            f" peak {peaks[name]:4.1f} MiB; slowest in {job}"
        )
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
