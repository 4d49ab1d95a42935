"""A real Kubernetes control plane on loopback, with a thread that plays the kubelets. No container runs."""

import base64
import contextlib
import json
import os
import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

from servers import FITOUT, Quiet, fitout, free_port, serving, url, wait_until

BIN = os.environ.get("KUBERNETES_BIN")
READY = [{"type": "Ready", "status": "True"}]


class Authenticator(Quiet):
    """Stands in for EKS's token webhook, and admits a presigned GetCallerIdentity that covers the cluster's name."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        token = review["spec"]["token"]
        query = parse_qs(urlparse(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode()).query)
        is_valid = query["Action"] == ["GetCallerIdentity"] and "x-k8s-aws-id" in query["X-Amz-SignedHeaders"][0]
        review["status"] = {"authenticated": is_valid, "user": {"username": "fitout", "groups": ["system:masters"]}}
        self.answer(200, review)


class Api:
    def __init__(self, folder, port):
        self.folder = folder
        self.endpoint = f"https://127.0.0.1:{port}"
        self.authority = folder / "certs" / "apiserver.crt"

    def call(self, path, body=None, method=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": "Bearer admin-token", "Content-Type": kind}
        request = urllib.request.Request(
            f"{self.endpoint}/{path}", body and json.dumps(body).encode(), headers, method=method
        )
        with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=self.authority)) as reply:
            return json.load(reply)

    def get(self, path):
        """None if there is no such object, or no server yet."""
        with contextlib.suppress(urllib.error.URLError):
            return self.call(path)

    def add_node(self, name, group):
        self.call("api/v1/nodes", {"metadata": {"name": name, "labels": {"eks.amazonaws.com/nodegroup": group}}})
        room = {"cpu": "8", "memory": "32Gi", "pods": "110"}
        self.call(
            f"api/v1/nodes/{name}/status",
            {"status": {"capacity": room, "allocatable": room, "conditions": READY}},
            "PATCH",
        )
        self.call(f"api/v1/nodes/{name}", {"spec": {"taints": None}}, "PATCH")

    def play_kubelets(self):
        for pod in self.call("api/v1/pods")["items"]:
            metadata = pod["metadata"]
            path = f"api/v1/namespaces/{metadata['namespace']}/pods/{metadata['name']}"
            # The pod may have gone since it was listed.
            with contextlib.suppress(urllib.error.HTTPError):
                if "deletionTimestamp" in metadata:
                    self.call(f"{path}?gracePeriodSeconds=0", method="DELETE")
                elif "nodeName" in pod["spec"] and pod["status"]["phase"] == "Pending":
                    phase = "Running" if pod["spec"]["restartPolicy"] == "Always" else "Succeeded"
                    self.call(f"{path}/status", {"status": {"phase": phase, "conditions": READY}}, "PATCH")

    @contextlib.contextmanager
    def with_controllers(self):
        settings = {
            "clusters": [
                {"name": "it", "cluster": {"server": self.endpoint, "certificate-authority": str(self.authority)}}
            ],
            "users": [{"name": "it", "user": {"token": "admin-token"}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        (self.folder / "kubeconfig").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **settings}))
        common = ["--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
        manager = [f"{BIN}/kube-controller-manager", *common, "--controllers=*,-node-lifecycle-controller"]
        done = threading.Event()

        def kubelets():
            while not done.wait(0.2):
                self.play_kubelets()

        # Neither of the two listens, so the port that shows them to be up is the API server's.
        port, thread = urlparse(self.endpoint).port, threading.Thread(target=kubelets)
        with (
            serving(manager, port, self.folder / "manager.log"),
            serving([f"{BIN}/kube-scheduler", *common], port, self.folder / "scheduler.log"),
        ):
            wait_until(lambda: self.get("api/v1/namespaces/default/serviceaccounts/default"), "the controllers")
            thread.start()
            try:
                yield self
            finally:
                done.set()
                thread.join()

    def helm(self, *arguments):
        """As someone else would run it. It needs `with_controllers`."""
        subprocess.run(["helm", "--kubeconfig=kubeconfig", *arguments], cwd=self.folder, check=True)

    def as_a_cluster(self):
        return {
            "endpoint": self.endpoint,
            "certificateAuthority": base64.b64encode(self.authority.read_bytes()).decode(),
        }

    @contextlib.contextmanager
    def behind_eks(self, **world):
        """Serves a simulated EKS whose cluster this is. Yields a function that runs the CLI on a file, with --local."""
        (self.folder / "world.json").write_text(json.dumps({"cluster": self.as_a_cluster(), **world}))
        port = free_port()

        def run(command, spec):
            """`spec` may be a saved plan."""
            (self.folder / "cluster.yaml").write_text(spec)
            return fitout(*command.split(), self.folder / "cluster.yaml", "--local", AWS_ENDPOINT_URL=url(port))

        with serving(
            [FITOUT, "sim", "serve", "--port", port, "--speed", 50, "--world", "world.json"],
            port,
            self.folder / "simulator.log",
        ):
            yield run


@contextlib.contextmanager
def api_server(folder):
    etcd, peers, port = free_port(), free_port(), free_port()
    subprocess.run(["openssl", "genrsa", "-out", folder / "key.pem", "2048"], check=True, capture_output=True)
    (folder / "tokens.csv").write_text("admin-token,admin,1,system:masters\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Authenticator) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        settings = {
            "clusters": [{"name": "it", "cluster": {"server": url(webhook.server_port)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        }
        (folder / "webhook.json").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **settings}))
        store = [
            f"{BIN}/etcd",
            f"--listen-client-urls={url(etcd)}",
            f"--advertise-client-urls={url(etcd)}",
            f"--listen-peer-urls={url(peers)}",
        ]
        flags = f"""--etcd-servers={url(etcd)} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --endpoint-reconciler-type=none --cert-dir=certs --authorization-mode=RBAC --token-auth-file=tokens.csv
            --authentication-token-webhook-config-file=webhook.json --service-account-issuer=https://127.0.0.1
            --service-account-key-file=key.pem --service-account-signing-key-file=key.pem
            --enable-aggregator-routing"""
        with (
            serving(store, etcd, folder / "etcd.log"),
            serving([f"{BIN}/kube-apiserver", *flags.split()], port, folder / "api.log"),
        ):
            api = Api(folder, port)
            wait_until(lambda: api.get("api/v1/namespaces/default"), "the default namespace")
            yield api
        webhook.shutdown()
