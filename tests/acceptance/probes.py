"""Asks AWS itself what no source says. Each answer has the name of the simulator's switch, or of a row of the manual."""

import time

from botocore.exceptions import BotoCoreError, ClientError

from .installation import exists

CANNOT_BE_PROVOKED = {
    "creatingGroupRecovers": "it needs EC2 to be short of capacity for some minutes",
    "degradedGroupTakesUpdates": "it needs a group that is DEGRADED",
    "updateAcceptedIn": "it needs an add-on that is DEGRADED, and one whose update has failed",
    "unscheduledStatus": "it needs a cluster with no nodes for a quarter of an hour",
    "oneMinorAtATime": "it would take the nodes' networking back by two versions",
    "refuseWhileClusterUpdating": "it needs an update of the control plane",
    "insightsBlockUpgrades": "it needs a cluster that is not ready for its next version",
    "groupsMustMatchCluster": "it needs two upgrades of the control plane",
    "serviceLinkedRoleRace": "it needs an account that has never had a node group",
    "nodeGroupChecksRole": "a group that was accepted would take half an hour to fail",
    "capabilityRoleGetsAnEntry": "capabilities are billed apart",
    "roleTagDelaySeconds": "the step `create` passes only if it is under 30",
}
LONGEST_WAIT = 30 * 60


class Probes:
    def __init__(self, session, cluster, poll_seconds):
        self.session, self.eks, self.cluster, self.poll_seconds = session, session.client("eks"), cluster, poll_seconds
        self.of_cluster = {"clusterName": cluster}

    def answers(self):
        """In an order in which none spoils a later one."""
        probes = {
            "showsInstanceTypes": lambda: bool(self.group("general").get("instanceTypes")),
            "unknownAddonIsNotFound": self.unknown_addon_is_not_found,
            "otherDefaultVersionFirst": self.other_default_version_first,
            "policiesPerRole": self.policies_per_role,
            "parameterNameIsFreeAtOnce": self.parameter_name_is_free_at_once,
            "emptyPolicyClears": self.empty_policy_clears,
            "repairConfigIsMerged": self.repair_config_is_merged,
            "preserveOnCreate": lambda: self.takes_addon("snapshot-controller", resolveConflicts="PRESERVE"),
            "createAddonChecksRole": self.create_addon_checks_role,
            "recreateInPlace": self.recreate_in_place,
            "recreateChangesModifiedAt": self.recreate_changes_modified_at,
            "entryOutlivesCompute": self.entry_outlives_compute,
        }
        return {name: answer_of(probe) for name, probe in probes.items()}

    def wait_for(self, look):
        deadline = time.monotonic() + LONGEST_WAIT
        while not (seen := look()):
            if time.monotonic() > deadline:
                raise TimeoutError("EKS took over half an hour")
            time.sleep(self.poll_seconds)
        return seen

    def group(self, name):
        return self.eks.describe_nodegroup(**self.of_cluster, nodegroupName=name)["nodegroup"]

    def takes_addon(self, name, **members):
        create = lambda: self.eks.create_addon(**self.of_cluster, addonName=name, **members)
        return exists(create, "InvalidParameterException", "InvalidRequestException", "ResourceInUseException")

    def unknown_addon_is_not_found(self):
        return not exists(lambda: self.eks.describe_addon_versions(addonName="no-such"), "ResourceNotFoundException")

    def other_default_version_first(self):
        return self.eks.describe_cluster_versions(defaultOnly=True)["clusterVersions"][0]["clusterType"] != "eks"

    def policies_per_role(self):
        return self.session.client("iam").get_account_summary()["SummaryMap"]["AttachedPoliciesPerRoleQuota"]

    def parameter_name_is_free_at_once(self):
        ssm, name = self.session.client("ssm"), f"/fitout/clusters/{self.cluster}/probe"
        for _ in range(2):
            if not exists(lambda: ssm.put_parameter(Name=name, Value="1", Type="String"), "ParameterAlreadyExists"):
                return False
            ssm.delete_parameter(Name=name)
        return True

    def empty_policy_clears(self):
        listed = self.eks.list_pod_identity_associations(**self.of_cluster, namespace="default")["associations"]
        which = self.of_cluster | {"associationId": listed[0]["associationId"]}
        self.eks.update_pod_identity_association(**which, policy="", disableSessionTags=True)
        return not self.eks.describe_pod_identity_association(**which)["association"].get("policy")

    def repair_config_is_merged(self):
        which = {"nodegroupName": "general"}
        update = self.eks.update_nodegroup_config(**self.of_cluster, **which, nodeRepairConfig={"enabled": True})
        which |= {"name": self.cluster, "updateId": update["update"]["id"]}
        self.wait_for(lambda: self.eks.describe_update(**which)["update"]["status"] != "InProgress")
        return "maxParallelNodesRepairedCount" in self.group("general")["nodeRepairConfig"]

    def create_addon_checks_role(self):
        role = self.group("general")["nodeRole"].rsplit("/", 1)[0] + f"/{self.cluster}-absent"
        return not self.takes_addon("prometheus-node-exporter", serviceAccountRoleArn=role)

    def failed_addon(self):
        """adot cannot be created without cert-manager."""
        addon = self.eks.describe_addon(**self.of_cluster, addonName="adot")["addon"]
        if addon["status"] not in ("CREATING", "CREATE_FAILED"):
            raise LookupError(f"adot is {addon['status']}, so there is no failure to create again")
        return addon if addon["status"] == "CREATE_FAILED" else None

    def recreate_in_place(self):
        self.eks.create_addon(**self.of_cluster, addonName="adot")
        self.wait_for(self.failed_addon)
        return self.takes_addon("adot")

    def recreate_changes_modified_at(self):
        before = self.wait_for(self.failed_addon)["modifiedAt"]
        self.eks.create_addon(**self.of_cluster, addonName="adot")
        time.sleep(self.poll_seconds)
        return self.wait_for(self.failed_addon)["modifiedAt"] != before

    def entry_outlives_compute(self):
        role, absent = self.group("spare")["nodeRole"], "ResourceNotFoundException"
        self.eks.delete_nodegroup(**self.of_cluster, nodegroupName="spare")
        self.wait_for(lambda: not exists(lambda: self.group("spare"), absent))
        return exists(lambda: self.eks.describe_access_entry(**self.of_cluster, principalArn=role), absent)


def answer_of(probe):
    try:
        return {"answer": probe()}
    except (BotoCoreError, ClientError, LookupError, TimeoutError) as error:
        return {"notChecked": str(error)}
