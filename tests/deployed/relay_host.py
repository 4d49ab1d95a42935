"""Stands in for Lambda: runs the relay's real zip behind the Runtime API, and keeps to Lambda's payload limit."""

import contextlib
import json
import os
import queue
import subprocess
import threading
import zipfile
from http.server import ThreadingHTTPServer

from servers import ROOT, Quiet

LIMIT = 6 * 1024 * 1024
# Lambda starts an instance for each invocation that finds none free.
INSTANCES = 4


class Lambda(Quiet):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        if not self.path.endswith("/invocation/next"):
            return self.answer(200, self.server.description)
        payload, answers = self.server.invocations.get()
        self.server.waiting[str(id(answers))] = answers
        headers = {"Lambda-Runtime-Aws-Request-Id": id(answers), "Lambda-Runtime-Deadline-Ms": 2**62}
        headers["Lambda-Runtime-Invoked-Function-Arn"] = "arn:aws:lambda:us-east-1:111122223333:function:relay"
        return self.answer(200, payload, **headers)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/invocations"):
            self.server.waiting.pop(self.path.split("/")[-2]).put(body)
            return self.answer(202)
        reply = self.server.invoke(body)
        if max(len(body), len(reply)) > LIMIT:
            return self.answer(413, {"message": "too large"}, **{"x-amzn-errortype": "RequestTooLargeException"})
        return self.answer(200, reply)


class Host(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, variables):
        super().__init__(("127.0.0.1", 0), Lambda)
        self.invocations, self.waiting, self.exchanges = queue.Queue(), {}, []
        self.description = {
            "Configuration": {"State": "Active", "CodeSha256": "any", "Environment": {"Variables": variables}},
            "Tags": {"fitout:cluster": "us-east-1/demo"},
        }

    def invoke(self, payload):
        answers = queue.Queue()
        self.invocations.put((payload, answers))
        reply = answers.get(timeout=60)
        self.exchanges.append((json.loads(payload).get("path"), json.loads(reply)))
        return reply

    def handle_error(self, *_):
        """Helm drops its watches when it ends."""


@contextlib.contextmanager
def relay(folder, endpoint, authority):
    """Yields the host. What the function prints goes to relay.log."""
    with zipfile.ZipFile(ROOT / "dist" / "relay.zip") as archive:
        os.chmod(archive.extract("bootstrap", folder), 0o755)
    variables = {"FITOUT_ENDPOINT": endpoint, "FITOUT_AUTHORITY": authority}
    with Host(variables) as host, open(folder / "relay.log", "ab") as log:
        threading.Thread(target=host.serve_forever, daemon=True).start()
        runtime = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{host.server_port}",
            "AWS_LAMBDA_FUNCTION_NAME": "relay",
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "512",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
        }
        command = [folder / "bootstrap"]
        instances = [
            subprocess.Popen(command, env=variables | runtime, stdout=log, stderr=log) for _ in range(INSTANCES)
        ]
        try:
            yield host
        finally:
            for instance in instances:
                instance.kill()
                instance.wait()
            host.shutdown()
