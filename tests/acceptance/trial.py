"""One small cluster, from nothing to nothing."""

import json
import time
from contextlib import suppress
from functools import partial

from .installation import MEMBER_STACK, exists
from .probes import CANNOT_BE_PROVOKED, Probes

POLICY = {"Statement": [{"Effect": "Allow", "Action": "sts:GetCallerIdentity", "Resource": "*"}]}


class Trial:
    def __init__(self, installation, subnets, spec_path, poll_seconds):
        self.installation, self.name, self.spec_path = installation, installation.name, spec_path
        self.probes = Probes(installation.session, self.name, poll_seconds)
        self.spec = spec_of(self.name, installation.session.region_name, subnets)
        self.steps, self.answers = [], {}

    def fitout(self, verb, *flags):
        self.spec_path.write_text(json.dumps(self.spec))
        return self.installation.fitout(verb, self.spec_path, *flags)

    def succeed(self, verb, *flags):
        status, report = self.fitout(verb, *flags)
        if status != 0:
            raise RuntimeError(f"exit {status}: {json.dumps(report['problems'] or report.get('differences'))}")
        return report

    def run(self):
        steps = [
            ("install", self.installation.install),
            ("create", partial(self.succeed, "apply", "--yes", "--create-cluster", "--allow", "no-admin")),
            ("plan again, and find nothing", partial(self.succeed, "plan", "--exit-code")),
            ("change, by a saved plan", self.change),
            ("replace the node group's role, by a prune and an apply", self.join_again),
            ("check the assumptions", self.check_assumptions),
            ("destroy", partial(self.succeed, "destroy", "--yes", "--delete-cluster")),
        ]
        for name, step in steps:
            print(f"== {name}", flush=True)
            began, record = time.monotonic(), {"step": name, "passed": False}
            self.steps.append(record)
            try:
                step()
                record["passed"] = True
            except Exception as error:  # noqa: BLE001 - whatever it is belongs in the result
                record["error"] = str(error)
                return print(f"error: {error}")
            finally:
                record["seconds"] = round(time.monotonic() - began)

    def change(self):
        self.spec["managedNodeGroups"][0] |= {"labels": {"tier": "web"}, "volumeSize": 25}
        self.spec["addons"] = [{"name": "vpc-cni", "configurationValues": {"env": {"WARM_IP_TARGET": "3"}}}]
        status, report = self.installation.fitout("apply", self.succeed("plan")["plan"])
        if status != 0:
            raise RuntimeError(f"exit {status}: {json.dumps(report['problems'])}")
        self.succeed("plan", "--exit-code")

    def join_again(self):
        """A new role of the old name, which the access entry that EKS leaves behind would keep out."""
        spare = {"name": "spare", "instanceType": "t3.medium", "desiredCapacity": 1, "volumeSize": 20}
        groups = self.spec["managedNodeGroups"]
        for wanted in ([*groups, spare], groups, [*groups, spare]):
            self.spec["managedNodeGroups"] = wanted
            self.succeed("apply", "--yes", "--prune")

    def check_assumptions(self):
        self.answers = self.probes.answers() | {name: {"notChecked": why} for name, why in CANNOT_BE_PROVOKED.items()}

    def remove_cluster(self):
        # No run has begun, or the last has removed it all.
        if len(self.steps) < 2 or (self.steps[-1]["step"] == "destroy" and self.steps[-1]["passed"]):
            return self.spec_path.unlink(missing_ok=True)
        # The installation itself may be what is broken.
        with suppress(Exception):
            self.installation.stop_runs()
            self.succeed("destroy", "--yes", "--delete-cluster")
        try:
            self.succeed("destroy", "--yes", "--delete-cluster", "--local")
            if exists(lambda: self.probes.eks.describe_cluster(name=self.name), "ResourceNotFoundException"):
                raise RuntimeError("it still exists")
        except Exception as error:
            raise RuntimeError(f"{error}. Run: fitout destroy {self.spec_path} --delete-cluster --local") from error
        self.spec_path.unlink()

    def clean_up(self):
        """Returns what could not be removed. One failure does not stop the rest."""
        left = []
        for what, remove in [
            (f"the cluster {self.name}, or its roles", self.remove_cluster),
            (f"the stack {MEMBER_STACK}", self.installation.delete_member_stack),
            (f"the stack {self.name}", partial(self.installation.delete_stack, self.name)),
            ("the installation's buckets", self.installation.delete_buckets),
        ]:
            try:
                remove()
            except Exception as error:  # noqa: BLE001 - whatever it is belongs in the result
                left.append(f"{what}: {error}")
        return left


def spec_of(name, region, subnets):
    association = {"namespace": "default", "serviceAccountName": "probe", "permissionPolicy": POLICY}
    group = {"name": "general", "instanceType": "t3.medium", "desiredCapacity": 2, "volumeSize": 20}
    return {
        "apiVersion": "eksctl.io/v1alpha5",
        "kind": "ClusterConfig",
        "metadata": {"name": name, "region": region},
        "vpc": {"controlPlaneSubnetIDs": subnets},
        "iam": {
            "withOIDC": True,
            "serviceAccounts": [{"metadata": {"name": "app", "namespace": "live"}, "attachPolicy": POLICY}],
            "podIdentityAssociations": [association | {"disableSessionTags": True, "policy": POLICY}],
        },
        "managedNodeGroups": [group | {"nodeRepairConfig": {"enabled": True, "maxParallelNodesRepairedCount": 1}}],
    }
