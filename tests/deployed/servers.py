"""Starting and stopping the loopback servers that these suites use."""

import contextlib
import http.client
import http.server
import json
import os
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import boto3

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
FITOUT = TARGET / "debug" / "fitout"
SCENARIOS = ROOT / "tests" / "scenarios"
REGION = "us-east-1"


class Quiet(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def url(port):
    return f"http://127.0.0.1:{port}"


def client(service, port):
    return boto3.client(service, endpoint_url=url(port), region_name=REGION)


def wait_until(check, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)
    return result


@contextlib.contextmanager
def serving(command, port, log, **environment):
    """Runs a server in its own process group, and ends that group afterwards."""
    with open(log, "ab") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            env={**os.environ, **environment},
            stdout=output,
            stderr=output,
            cwd=log.parent,
            start_new_session=True,
        )

    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_listening, command[0])
        yield
    finally:
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def routing(port, ports):
    """Passes each request to the server of the cluster that its path names, or else to the first."""

    class Router(http.server.BaseHTTPRequestHandler):
        def forward(self):
            named = [ports[word] for word in self.path.split("?")[0].split("/") if word in ports]
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", [*named, *ports.values()][0])) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                reply = server.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply.read())

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", port), Router) as router:
        threading.Thread(target=router.serve_forever).start()
        try:
            yield
        finally:
            router.shutdown()


def fitout(*arguments, answer="", **environment):
    command = [FITOUT, *map(str, arguments)]
    return subprocess.run(
        command,
        env={**os.environ, **environment},
        input=answer,
        capture_output=True,
        text=True,
        check=False,
    )
