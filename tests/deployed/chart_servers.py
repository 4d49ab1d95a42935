"""What charts need on loopback: a repository and an OCI registry behind a password, and an admission webhook."""

import base64
import contextlib
import hashlib
import json
import ssl
import subprocess
import threading
from http.server import ThreadingHTTPServer

from servers import ROOT, Quiet

CHART = ROOT / "tests" / "charts" / "shop"
LOGIN = {"username": "reader", "password": "open-sesame"}
BASIC = "Basic " + base64.b64encode("{username}:{password}".format(**LOGIN).encode()).decode()


class Charts(Quiet):
    """Serves `server.package` as version 1.0.0, at /index.yaml and as the OCI repository charts/shop."""

    def do_GET(self):
        package, path, given = self.server.package, self.path.partition("?")[0], self.headers["Authorization"]
        digest = hashlib.sha256(package).hexdigest()
        if path.startswith("/v2/") and given != "Bearer pull":
            challenge = f'Bearer realm="http://{self.headers["Host"]}/token",scope="repository:charts/shop:pull"'
            return self.answer(401, **{"WWW-Authenticate": challenge})
        if not path.startswith("/v2/") and given != BASIC:
            return self.answer(401)
        layer = {"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": f"sha256:{digest}"}
        body = {
            "/token": {"token": "pull"},
            "/index.yaml": {"entries": {"shop": [{"version": "1.0.0", "digest": digest, "urls": ["shop.tgz"]}]}},
            "/shop.tgz": package,
            "/v2/charts/shop/manifests/1.0.0": {"schemaVersion": 2, "layers": [layer]},
            f"/v2/charts/shop/blobs/sha256:{digest}": package,
        }.get(path)
        return self.answer(404) if body is None else self.answer(200, body)


class Webhook(Quiet):
    """Fails its first `server.failures` calls, as one whose pod has only just started."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.failures -= 1
        if self.server.failures >= 0:
            return self.answer(503)
        return self.answer(200, {**review, "response": {"uid": review["request"]["uid"], "allowed": True}})


def packaged(folder, app_version="1"):
    command = ["helm", "package", CHART, "--destination", folder, "--app-version", app_version]
    subprocess.run(command, check=True, capture_output=True)
    return (folder / "shop-1.0.0.tgz").read_bytes()


@contextlib.contextmanager
def listening(handler, certificates=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "apiserver.crt", certificates / "apiserver.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
