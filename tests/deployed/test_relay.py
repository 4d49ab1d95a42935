"""The relay's real zip, between the real Helm and a real API server."""

import base64
import contextlib
import json
import os
import shutil
import ssl
import subprocess
import threading
import zlib
from http.server import ThreadingHTTPServer

import pytest
from relay_host import relay
from servers import Quiet, url
from test_workloads import DEPLOYMENT, document, file, history, ok, release


@pytest.mark.skipif(not shutil.which("helm"), reason="there is no helm on the PATH")
def test_objects_and_a_chart_with_a_hook_go_through_it_and_so_does_a_list_over_the_limit(cluster, monkeypatch):
    cluster.add_node("one", "general")
    settings = document("v1", "ConfigMap", "settings", data={"a": "b"})
    private = cluster.as_a_cluster() | {"kubernetesApi": "private"}
    with (
        relay(cluster.folder, private["endpoint"], private["certificateAuthority"]) as host,
        cluster.behind_eks(cluster=private) as run,
    ):
        monkeypatch.setenv("AWS_ENDPOINT_URL_LAMBDA", url(host.server_port))
        ok(run("apply --yes", file(settings, release())))
        assert history(cluster) == ["deployed"] and cluster.get(DEPLOYMENT)
        paths = [path for path, _ in host.exchanges]
        for part in ("configmaps/settings", "deployments/shop", "/jobs", "watch=true", "/secrets"):
            assert any(part in path for path in paths), part
        ok(run("plan --exit-code", file(settings, release())))

        # Helm lists all of a release's revisions at once. It passes over those that it cannot read.
        for number in range(8):
            metadata = {
                "name": f"filler-{number}",
                "labels": {"owner": "helm", "name": "shop", "version": "0", "status": "failed"},
            }
            data = {"release": base64.b64encode(os.urandom(900_000)).decode()}
            cluster.call("api/v1/namespaces/shop/secrets", {"metadata": metadata, "data": data})
        ok(run("apply --yes", file(settings, release(values={"replicas": 2}))))
        assert "tooLarge" in [reply for _, reply in host.exchanges]
        assert history(cluster)[-2:] == ["superseded", "deployed"]

        ok(run("apply --yes --prune", file(settings)))
        assert not cluster.get(DEPLOYMENT)
    assert (cluster.folder / "relay.log").read_text() == ""


class Redirecting(Quiet):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Host"]))
        self.answer(302, Location="/elsewhere")


def certify(folder, name):
    """Returns a certificate for 127.0.0.1 that signs itself, and its key."""
    paths = folder / f"{name}.crt", folder / f"{name}.key"
    options = "-x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run(
        ["openssl", "req", *options.split(), "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True
    )
    return paths


@contextlib.contextmanager
def behind_a_relay(folder, trusted):
    """Yields a function that invokes the relay, and what the server behind it has been asked."""
    certificates = {name: certify(folder, name) for name in ("own", "other")}
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*certificates["own"])
    with ThreadingHTTPServer(("127.0.0.1", 0), Redirecting) as server:
        server.socket, server.seen = context.wrap_socket(server.socket, server_side=True), []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        authority = base64.b64encode(certificates[trusted][0].read_bytes()).decode()
        with relay(folder, f"https://127.0.0.1:{server.server_port}", authority) as host:
            body = base64.b64encode(zlib.compress(b"", wbits=-15)).decode()
            headers = [["authorization", "Bearer hunter2"], ["host", "localhost"]]
            message = {"method": "GET", "headers": headers, "body": body}
            yield (lambda path: json.loads(host.invoke(json.dumps(message | {"path": path}).encode()))), server.seen
        server.shutdown()
    assert (folder / "relay.log").read_text() == ""


def test_it_sends_only_to_its_endpoint_and_follows_no_redirect(tmp_path):
    with behind_a_relay(tmp_path, "own") as (ask, seen):
        reply = ask("/version")["answered"]
        assert reply["status"] == 302 and "location" not in dict(reply["headers"])
        for path in ("@127.0.0.1:1/", "0/", None):
            assert "no valid request" in ask(path)["unreachable"]
        assert [(path, host.split(":")[0]) for path, host in seen] == [("/version", "127.0.0.1")]


def test_it_trusts_no_other_authority(tmp_path):
    with behind_a_relay(tmp_path, "other") as (ask, seen):
        assert "certificate" in ask("/version")["unreachable"].lower()
        assert seen == []
