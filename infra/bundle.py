"""Adds to the functions' zips what they need beside their programs. Usage: bundle.py DIST HELM"""

import base64
import hashlib
import shutil
import sys
import zipfile
from pathlib import Path


def add(path: Path, name: str, content: bytes) -> None:
    # An entry with no date, so that the same content makes the same zip.
    entry = zipfile.ZipInfo(name)
    entry.external_attr = 0o100755 << 16
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def bundle(dist: Path, helm: Path) -> None:
    relay = dist / "relay.zip"
    with zipfile.ZipFile(dist / "fitout-relay" / "bootstrap.zip") as built:
        add(relay, "bootstrap", built.read("bootstrap"))
    shutil.rmtree(dist / "fitout-relay")
    digest = base64.b64encode(hashlib.sha256(relay.read_bytes()).digest())
    add(dist / "fitout-plan" / "bootstrap.zip", "relay.sha256", digest)
    add(dist / "fitout-control-plane" / "bootstrap.zip", "relay.zip", relay.read_bytes())
    add(dist / "fitout-workloads" / "bootstrap.zip", "helm", helm.read_bytes())


if __name__ == "__main__":
    bundle(Path(sys.argv[1]), Path(sys.argv[2]))
