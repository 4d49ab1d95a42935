"""The inventory's page, in a real browser."""

import json
import os
import re
import shutil
import subprocess

import pytest
from servers import fitout

BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
VERSIONS = {"shop": "1.33", "search": "1.30", "billing": "1.32"}

pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inventory")
    targets = [{"name": name, "account": "111122223333", "region": "us-east-1"} for name in VERSIONS]
    worlds = {f"111122223333/us-east-1/{name}": {"cluster": {"version": it}} for name, it in VERSIONS.items()}
    (folder / "targets").write_text(json.dumps({"targets": targets}))
    (folder / "worlds").write_text(json.dumps({"worlds": worlds}))
    files = ["--targets", folder / "targets", "--world", folder / "worlds", "--report", folder / "page.html"]
    result = fitout("inventory", "--simulate", *files)
    assert result.returncode == 0, result
    return folder / "page.html"


@pytest.mark.parametrize(
    ("choices", "shown"),
    [
        ("", ["shop", "search", "billing"]),
        ("sort=Version", ["search", "billing", "shop"]),
        ("sort=-Cluster", ["shop", "search", "billing"]),
        ("filter=BILL+1.32", ["billing"]),
    ],
)
def test_the_page_sorts_and_filters(page, tmp_path, choices, shown):
    # Chromium has no sandbox for root, and will not start as root without the flag.
    flags = ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--headless", f"--user-data-dir={tmp_path}", "--dump-dom"]
    html = subprocess.check_output([BROWSER, *flags, f"{page.as_uri()}#{choices}"], text=True, timeout=120)
    assert re.findall(r"<tr[^>]*><td[^>]*>(\w+)<", html) == shown
    assert f"{len(shown)} of 3 rows" in html
