"""The service account code against a real kube-apiserver: its TLS, its server-side apply and its field managers."""

import base64
import contextlib
import json
import select
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

from servers import FITOUT, fitout, free_port, serving, url, wait_until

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


def test_a_foreign_annotation_survives_and_a_second_apply_changes_nothing(api, tmp_path):
    def call(path, body=None):
        return api.call(f"api/v1/namespaces/{path}", body)["metadata"]

    theirs = {"example.com/owner": "them", ROLE: "arn:aws:iam::111122223333:role/old"}
    assert call("default/serviceaccounts?fieldManager=someone", {"metadata": {"name": "cart", "annotations": theirs}})

    with api.behind_eks() as run:
        first, second = (run("apply --yes", SPEC) for _ in range(2))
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
    endpoint, authority = api.endpoint, api.authority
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
