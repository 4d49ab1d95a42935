"""One installation on MiniStack, made by infra/deploy from the real zips, with the served simulator as the member."""

import contextlib
import json
import os
import subprocess
import urllib.request

import pytest
from control_plane import BIN, api_server
from servers import FITOUT, ROOT, client, free_port, routing, serving, url

MEMBER = "111122223333"
# Short, so that a test can wait out the lock of a stopped run.
FUNCTION_TIMEOUT = 8


class Hub:
    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.member_port = free_port()
        self.environment = {"AWS_ENDPOINT_URL": url(self.port)}

    def emulator(self):
        settings = {
            "BIND_HOST": "127.0.0.1",
            "MINISTACK_HOST": "127.0.0.1",
            "GATEWAY_PORT": str(self.port),
            "SFTP_ENABLED": "0",
            "IOT_MTLS_ENABLED": "0",
            "SFN_WAIT_SCALE": "0.2",
            **self.environment,
        }
        return serving(["ministack"], self.port, self.folder / "ministack.log", **settings)

    def deploy(self, *parameters):
        command = [ROOT / "infra" / "deploy", *parameters]
        return subprocess.run(
            command, env={**os.environ, **self.environment}, capture_output=True, text=True, check=False
        )

    def point_functions_at_the_simulator(self):
        """MiniStack's own EKS accepts anything at once, so it could not judge a run."""
        functions = client("lambda", self.port)
        for function in functions.list_functions()["Functions"]:
            variables = function["Environment"]["Variables"]
            variables |= {f"AWS_ENDPOINT_URL_{name}": url(self.member_port) for name in ("EKS", "IAM", "STS", "EC2")}
            variables |= {"AWS_EC2_METADATA_DISABLED": "true", "FITOUT_FUNCTION_TIMEOUT": str(FUNCTION_TIMEOUT)}
            functions.update_function_configuration(
                FunctionName=function["FunctionName"], Environment={"Variables": variables}
            )

    @contextlib.contextmanager
    def member(self, world=None, port=None):
        """Serves a world. The list that it yields holds the trace once the block has ended."""
        world, port = world or {}, port or self.member_port
        roles = client("iam", self.port).list_roles()["Roles"]
        members = [{"name": role["RoleName"], "path": role["Path"]} for role in roles if role["Path"] == "/fitout/"]
        (self.folder / f"world-{port}").write_text(json.dumps(world | {"roles": world.get("roles", []) + members}))
        flags = f"--port {port} --speed 100 --world world-{port} --trace trace-{port}"
        trace = []
        with serving([FITOUT, "sim", "serve", *flags.split()], port, self.folder / "simulator.log"):
            yield trace
        trace.extend(json.loads(line) for line in (self.folder / f"trace-{port}").read_text().splitlines())

    @contextlib.contextmanager
    def members(self, worlds):
        """Serves a world for each cluster, behind one address. Yields their traces by name."""
        ports = {name: free_port() for name in worlds}
        with contextlib.ExitStack() as servers:
            traces = {name: servers.enter_context(self.member(worlds[name], port)) for name, port in ports.items()}
            with routing(self.member_port, ports):
                yield traces

    @property
    def machines(self):
        machines = client("stepfunctions", self.port)
        arns = [it["stateMachineArn"] for it in machines.list_state_machines()["stateMachines"]]
        return {arn.split(":")[-1]: machines.describe_state_machine(stateMachineArn=arn) for arn in arns}

    @property
    def machine(self):
        return self.machines["fitout"]

    def executions(self, cluster):
        listed = client("stepfunctions", self.port).list_executions(stateMachineArn=self.machine["stateMachineArn"])
        return [it for it in listed["executions"] if it["name"].startswith(f"{cluster}-")]


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    hub = Hub(tmp_path_factory.mktemp("hub"))
    with hub.emulator():
        deployed = hub.deploy(f"MemberAccounts={MEMBER}")
        assert deployed.returncode == 0, deployed.stdout + deployed.stderr
        hub.point_functions_at_the_simulator()
        yield hub


@pytest.fixture(scope="session")
def moto(hub):
    """moto's port. It sends its Lambda calls to MOTO_PORT, which is MiniStack."""
    port = free_port()
    command = ["moto_server", "-H", "127.0.0.1", "-p", port]
    with serving(command, port, hub.folder / "moto.log", MOTO_PORT=str(hub.port), **hub.environment):
        settings = json.dumps({"stepfunctions": {"execute_state_machine": True}}).encode()
        request = urllib.request.Request(f"{url(port)}/moto-api/config", settings, {"Content-Type": "application/json"})
        urllib.request.urlopen(request).close()
        yield port


@pytest.fixture
def api(tmp_path):
    if not BIN:
        pytest.skip("kube-apiserver is not installed")
    with api_server(tmp_path) as api:
        yield api


@pytest.fixture
def cluster(api):
    """As `api`, with pods that are scheduled and run."""
    with api.with_controllers():
        yield api
