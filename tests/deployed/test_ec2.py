"""The thin EC2 client against moto's EC2, which knows nothing of the simulator."""

import base64
import json

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from servers import FITOUT, client, fitout, free_port, serving, url

SPEC = """
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: demo, region: us-east-1}
managedNodeGroups:
  - name: general
    instanceType: g5g.xlarge
    desiredCapacity: 0
    privateNetworking: true
    volumeSize: 120
    volumeEncrypted: true
    additionalVolumes: [{volumeName: /dev/sdb, volumeType: gp2, volumeSize: 10}]
    disablePodIMDS: true
    ebsOptimized: true
    enableDetailedMonitoring: true
    preBootstrapCommands: ["echo 'a & b'"]
    ssh: {publicKeyPath: KEY}
    tags: {team: data platform}
"""


def test_ec2_accepts_the_requests_and_reads_them_back_as_meant(moto, tmp_path):
    ec2 = client("ec2", moto)
    vpc = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
    # moto would choose a zone at random, and not all offer the instance type.
    public, private, closed = (
        ec2.create_subnet(VpcId=vpc, CidrBlock=f"10.9.{n}.0/24", AvailabilityZone="us-east-1a")["Subnet"]["SubnetId"]
        for n in range(3)
    )
    gateway = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    nat = ec2.create_nat_gateway(SubnetId=public)["NatGateway"]["NatGatewayId"]
    for subnet, target in [(public, {"GatewayId": gateway}), (private, {"NatGatewayId": nat})]:
        table = ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
        ec2.create_route(RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", **target)
        ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)

    key = rsa.generate_private_key(65537, 2048).public_key()
    (tmp_path / "key.pub").write_bytes(
        key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    )
    spec = SPEC.replace("KEY", str(tmp_path / "key.pub"))
    (tmp_path / "cluster.yaml").write_text(spec)
    (tmp_path / "closed.yaml").write_text(spec.replace("privateNetworking: true", f"subnets: [{closed}]"))
    world = {"cluster": {"vpcId": vpc, "subnetIds": [public, private]}, "behaviour": {"checkLaunchTemplates": False}}
    (tmp_path / "world.json").write_text(json.dumps(world))

    port = free_port()
    command = [
        FITOUT,
        "sim",
        "serve",
        "--port",
        port,
        "--speed",
        200,
        "--world",
        "world.json",
        "--save-world",
        "after.json",
    ]

    def apply(name):
        endpoints = {"AWS_ENDPOINT_URL": url(port), "AWS_ENDPOINT_URL_EC2": url(moto)}
        return json.loads(fitout("apply", tmp_path / name, "--local", "--yes", "--output", "json", **endpoints).stdout)

    with serving(command, port, tmp_path / "simulator.log"):
        refused, first, second = apply("closed.yaml"), apply("cluster.yaml"), apply("cluster.yaml")
        tags = [{"ResourceType": "instance", "Tags": [{"Key": "kubernetes.io/cluster/demo", "Value": "owned"}]}]
        ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1, TagSpecifications=tags)
        (tmp_path / "more.yaml").write_text(spec + "addons: [{name: kube-state-metrics}]")
        beside_a_foreign_node = json.loads(
            fitout(
                "plan",
                tmp_path / "more.yaml",
                "--local",
                "--output",
                "json",
                AWS_ENDPOINT_URL=url(port),
                AWS_ENDPOINT_URL_EC2=url(moto),
            ).stdout
        )
    # The cluster has no private endpoint, and the VPC none for AWS's services.
    assert [problem["code"] for problem in refused["problems"]] == ["no-way-out", "no-way-out", "ssh-open-to-the-world"]
    assert first["status"] == "Succeeded", first
    assert {resource["action"] for resource in second["resources"]} == {"None"}, second
    assert "waiting-for-nodes" in json.dumps(second) and "waiting-for-nodes" not in json.dumps(beside_a_foreign_node)

    group = json.loads((tmp_path / "after.json").read_text())["nodeGroups"][0]
    assert (group["subnets"], group["amiType"]) == ([private], "AL2023_ARM_64_NVIDIA")
    versions = ec2.describe_launch_template_versions(LaunchTemplateName=group["launchTemplate"]["name"])
    data = versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]
    assert data["BlockDeviceMappings"] == [
        {
            "DeviceName": "/dev/xvda",
            "Ebs": {"VolumeSize": 120, "VolumeType": "gp3", "Iops": 3000, "Throughput": 125, "Encrypted": True},
        },
        {"DeviceName": "/dev/sdb", "Ebs": {"VolumeSize": 10, "VolumeType": "gp2"}},
    ]
    assert data["MetadataOptions"] == {"HttpTokens": "required", "HttpPutResponseHopLimit": 1}
    assert data["EbsOptimized"] and data["Monitoring"]["Enabled"]
    assert b"echo 'a & b'" in base64.b64decode(data["UserData"])
    assert {"Key": "team", "Value": "data platform"} in data["TagSpecifications"][0]["Tags"]
    assert ec2.describe_key_pairs(KeyNames=[data["KeyName"]])["KeyPairs"]
    [rule] = ec2.describe_security_groups(GroupIds=data["SecurityGroupIds"][1:])["SecurityGroups"][0]["IpPermissions"]
    assert (rule["FromPort"], rule["ToPort"], [it["CidrIp"] for it in rule["IpRanges"]]) == (22, 22, ["10.9.0.0/16"])
