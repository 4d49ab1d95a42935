"""The service account code against a real kube-apiserver: its TLS, its server-side apply and its field managers."""

import base64
import contextlib
import json
import os
import select
import socket
import ssl
import subprocess
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlparse

import pytest
from servers import FITOUT, fitout, free_port, serving, url, wait_until

BIN = os.environ.get("KUBERNETES_BIN")
pytestmark = pytest.mark.skipif(not BIN, reason="kube-apiserver is not installed")

SPEC = """
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: demo, region: us-east-1}
addonsConfig: {disableDefaultAddons: true}
iam:
  withOIDC: true
  serviceAccounts:
    - {metadata: {name: cart, namespace: default, labels: {app: cart}}, roleName: cart, wellKnownPolicies: {autoScaler: true}}
    - {metadata: {name: jobs, namespace: brand-new}, roleName: jobs, wellKnownPolicies: {autoScaler: true}}
"""
ROLE = "eks.amazonaws.com/role-arn"


class Authenticator(BaseHTTPRequestHandler):
    """Stands in for EKS's token webhook, and admits a presigned GetCallerIdentity that covers the cluster's name."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        token = review["spec"]["token"]
        query = parse_qs(urlparse(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode()).query)
        is_valid = query["Action"] == ["GetCallerIdentity"] and "x-k8s-aws-id" in query["X-Amz-SignedHeaders"][0]
        review["status"] = {"authenticated": is_valid, "user": {"username": "fitout", "groups": ["system:masters"]}}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def api(tmp_path):
    """Yields the server's URL and the file of its certificate authority."""
    etcd, peers, port = free_port(), free_port(), free_port()
    subprocess.run(["openssl", "genrsa", "-out", tmp_path / "key.pem", "2048"], check=True, capture_output=True)
    (tmp_path / "tokens.csv").write_text("admin-token,admin,1,system:masters\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), Authenticator) as webhook:
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        settings = {
            "clusters": [{"name": "it", "cluster": {"server": url(webhook.server_port)}}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        }
        (tmp_path / "webhook.json").write_text(json.dumps({"apiVersion": "v1", "kind": "Config", **settings}))
        store = [
            f"{BIN}/etcd",
            f"--listen-client-urls={url(etcd)}",
            f"--advertise-client-urls={url(etcd)}",
            f"--listen-peer-urls={url(peers)}",
        ]
        flags = f"""--etcd-servers={url(etcd)} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --endpoint-reconciler-type=none --cert-dir=certs --authorization-mode=RBAC --token-auth-file=tokens.csv
            --authentication-token-webhook-config-file=webhook.json --service-account-issuer=https://127.0.0.1
            --service-account-key-file=key.pem --service-account-signing-key-file=key.pem"""
        with (
            serving(store, etcd, tmp_path / "etcd.log"),
            serving([f"{BIN}/kube-apiserver", *flags.split()], port, tmp_path / "api.log"),
        ):
            yield f"https://127.0.0.1:{port}", tmp_path / "certs" / "apiserver.crt"
        webhook.shutdown()


def test_a_foreign_annotation_survives_and_a_second_apply_changes_nothing(api, tmp_path):
    endpoint, authority = api

    def call(path, body=None):
        headers = {"Authorization": "Bearer admin-token", "Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{endpoint}/api/v1/namespaces/{path}", body and json.dumps(body).encode(), headers
        )
        try:
            with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=authority)) as reply:
                return json.load(reply)["metadata"]
        except urllib.error.URLError:
            return None

    wait_until(lambda: call("default"), "the default namespace")
    theirs = {"example.com/owner": "them", ROLE: "arn:aws:iam::111122223333:role/old"}
    assert call("default/serviceaccounts?fieldManager=someone", {"metadata": {"name": "cart", "annotations": theirs}})

    cluster = {"endpoint": endpoint, "certificateAuthority": base64.b64encode(authority.read_bytes()).decode()}
    (tmp_path / "world.json").write_text(json.dumps({"cluster": cluster}))
    (tmp_path / "cluster.yaml").write_text(SPEC)
    port = free_port()
    with serving(
        [FITOUT, "sim", "serve", "--port", port, "--speed", 50, "--world", "world.json"],
        port,
        tmp_path / "simulator.log",
    ):
        first, second = (
            fitout("apply", tmp_path / "cluster.yaml", "--local", "--yes", AWS_ENDPOINT_URL=url(port)) for _ in range(2)
        )
    assert first.returncode == 0, first
    assert "Nothing to change." in second.stdout, second

    cart = call("default/serviceaccounts/cart")
    assert cart["annotations"] == theirs | {ROLE: "arn:aws:iam::111122223333:role/cart"}
    owned = {entry["manager"]: (entry["operation"], json.dumps(entry["fieldsV1"])) for entry in cart["managedFields"]}
    assert owned["fitout"][0] == "Apply" and ROLE in owned["fitout"][1] and "owner" not in owned["fitout"][1]
    assert call("brand-new/serviceaccounts/jobs")["annotations"] == {ROLE: "arn:aws:iam::111122223333:role/jobs"}


@contextlib.contextmanager
def proxy(port):
    """Yields its URL and the addresses that it was asked for. It tunnels to one loopback port, whatever those are."""
    asked = []

    class Tunnel(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response_only(200)
            self.end_headers()
            with socket.create_connection(("127.0.0.1", port)) as server, contextlib.suppress(ConnectionError):
                ends = {self.connection: server, server: self.connection}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(65536):
                    ends[ready].sendall(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://me:pw@127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_calls_obey_https_proxy_and_still_verify_the_server(api, tmp_path):
    endpoint, authority = api
    # Nothing listens here, so only the proxy can reach the server.
    unreachable = f"127.0.0.1:{free_port()}"
    stranger = tmp_path / "stranger.crt"
    request = f"openssl req -x509 -key {tmp_path / 'key.pem'} -subj /CN=stranger -out {stranger}"
    subprocess.run(request.split(), check=True)
    (tmp_path / "cluster.yaml").write_text(SPEC)

    def plan(certificate, **environment):
        cluster = {"endpoint": f"https://{unreachable}", "certificateAuthority": base64.b64encode(certificate).decode()}
        (tmp_path / "world.json").write_text(json.dumps({"cluster": cluster}))
        port = free_port()
        with serving([FITOUT, "sim", "serve", "--port", port, "--world", "world.json"], port, tmp_path / "sim.log"):
            return fitout("plan", tmp_path / "cluster.yaml", "--local", AWS_ENDPOINT_URL=url(port), **environment)

    with proxy(urlparse(endpoint).port) as (address, asked):
        through = {"HTTPS_PROXY": address, "NO_PROXY": "", "no_proxy": ""}
        wait_until(lambda: plan(authority.read_bytes(), **through).returncode == 0, "a plan through the proxy", 60)
        assert set(asked) == {(unreachable, f"Basic {base64.b64encode(b'me:pw').decode()}")}
        for certificate, environment, says in [
            (authority.read_bytes(), through | {"NO_PROXY": "127.0.0.1"}, "kubernetes-unreachable"),
            (stranger.read_bytes(), through, "certificate"),
            (b"no certificate", through, "holds no certificate"),
        ]:
            result = plan(certificate, **environment)
            assert (result.returncode, says in result.stderr) == (2, True), result
