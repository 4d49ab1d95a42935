"""Runs the release zips behind a loopback Lambda Runtime API, and takes them through the state machine's definition."""

import contextlib
import http.server
import json
import os
import queue
import re
import subprocess
import threading
import time
import zipfile
from datetime import UTC, datetime
from pathlib import Path

from harness import ROOT

DIST = Path(os.environ.get("FITOUT_DIST", ROOT / "dist"))
ACCOUNT = "111122223333"
MACHINE = f"arn:aws:states:us-east-1:{ACCOUNT}:stateMachine:fitout"
# What the member template creates, for a world's `roles`.
MEMBER_ROLES = [
    {"name": f"fitout-{work}", "path": "/fitout/"}
    for work in [
        "read",
        "access",
        "roles",
        "service-accounts",
        "addons",
        "node-groups",
        "clusters",
        "networks",
        "lock",
        "charts",
    ]
]
SETTINGS = {
    "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "128",
    "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
    "FITOUT_ACCOUNT": ACCOUNT,
    "FITOUT_BUCKET": "fitout",
    "FITOUT_FUNCTION_TIMEOUT": "120",
    "FITOUT_STATE_MACHINE": MACHINE,
}


class RuntimeApi(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        payload = self.server.payloads.get()
        if payload is None:
            self.close_connection = True
            return
        self.send_response_only(200)
        self.send_header("Lambda-Runtime-Aws-Request-Id", "benchmark")
        self.send_header("Lambda-Runtime-Deadline-Ms", str(int(time.time() + 120) * 1000))
        self.send_header("Lambda-Runtime-Invoked-Function-Arn", f"arn:aws:lambda:us-east-1:{ACCOUNT}:function:fitout")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def do_POST(self):
        answer = self.rfile.read(int(self.headers["Content-Length"]))
        answered = time.perf_counter()
        self.send_response_only(202)
        self.send_header("Content-Length", "0")
        self.end_headers()
        self.server.answers.put((answered, self.path, answer))


class Function:
    """One process, started by its first invocation and then kept warm."""

    def __init__(self, bootstrap, endpoint, **variables):
        self.bootstrap, self.endpoint, self.variables, self.process = bootstrap, endpoint, variables, None
        # For each invocation: how long it took, and the CPU time that the process had used by its end.
        self.seconds, self.cpu_seconds = [], []
        self.api = http.server.ThreadingHTTPServer(("127.0.0.1", 0), RuntimeApi)
        self.api.payloads, self.api.answers = queue.Queue(), queue.Queue()
        threading.Thread(target=self.api.serve_forever, args=(0.1,), daemon=True).start()

    def invoke(self, payload):
        environment = {
            **os.environ,
            **SETTINGS,
            **self.variables,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_LAMBDA_FUNCTION_NAME": self.bootstrap.parent.name,
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self.api.server_port}",
        }
        self.api.payloads.put(json.dumps(payload).encode())
        began = time.perf_counter()
        self.process = self.process or subprocess.Popen([self.bootstrap], env=environment, stdout=subprocess.DEVNULL)
        answered, path, answer = self.api.answers.get(timeout=120)
        assert path.endswith("/response"), answer
        self.seconds.append(answered - began)
        self.cpu_seconds.append(int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[0]) / 1e9)
        return json.loads(answer)

    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.api.payloads.put(None)
        self.api.shutdown()
        self.api.server_close()


def unpack(folder):
    """Returns each function's bootstrap, by name."""
    bootstraps = {}
    for path in sorted(DIST.glob("*/bootstrap.zip")):
        with zipfile.ZipFile(path) as archive:
            bootstrap = Path(archive.extract("bootstrap", folder / path.parent.name))
        bootstrap.chmod(0o755)
        bootstraps[path.parent.name.removeprefix("fitout-")] = bootstrap
    assert bootstraps, f"{DIST} has no zips; run infra/build"
    return bootstraps


@contextlib.contextmanager
def hosting(bootstraps, endpoint):
    functions = {name: Function(bootstrap, endpoint) for name, bootstrap in bootstraps.items()}
    try:
        yield functions
    finally:
        for function in functions.values():
            function.stop()


def begin(run):
    """What a state machine's Begin state puts out."""
    started = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"execution": f"{MACHINE.replace(':stateMachine:', ':execution:')}:{run}", "startedAt": started}


def execute(functions, request, speed=1):
    """Follows the cluster's definition to success, with no retries. Returns the number of states entered."""
    states = json.loads((ROOT / "statemachine" / "cluster.asl.json").read_text())["States"]
    data, name, entered = begin(request.get("action", "apply")), states["Begin"]["Next"], 2
    while (state := states[name])["Type"] != "Succeed":
        assert state["Type"] != "Fail", data["cause"]
        name, entered = state.get("Next"), entered + 1
        if state["Type"] == "Wait":
            time.sleep(data["waitSeconds"] / speed)
        elif state["Type"] == "Choice":
            matches = (it["Next"] for it in state["Choices"] if data[it["Variable"][2:]] == it["StringEquals"])
            name = next(matches, state["Default"])
        else:
            paths = {"$": data, "$$.Execution.Input": request}
            payload = {key.removesuffix(".$"): paths.get(it, it) for key, it in state.get("Parameters", {}).items()}
            function = "-".join(re.findall("[A-Z][a-z]+", state["Resource"])[:-1]).lower()
            data = functions[function].invoke(payload or data)
    return entered
