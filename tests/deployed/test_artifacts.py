"""What gets shipped: templates, the definition, the zips and the installed CLI."""

import json
import re
import shutil
import subprocess
import uuid
import zipfile

import pytest
import yaml
from servers import ROOT, TARGET


def run(*command, **options):
    finished = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def test_cfn_lint_is_clean():
    examples = [ROOT / "examples" / "pipelines" / name for name in ("codepipeline.yaml", "stack.yaml")]
    assert run("cfn-lint", *sorted((ROOT / "infra").glob("*.yaml")), *examples) == ""


@pytest.mark.parametrize("name", ["fitout", "fitout-plan", "fitout-rollout", "fitout-stack"])
def test_statelint_is_clean_on_the_definition_as_deployed(hub, tmp_path, name):
    (tmp_path / "definition.json").write_text(hub.machines[name]["definition"])
    assert run("statelint", tmp_path / "definition.json") == ""


def test_each_zip_is_small_and_starts_on_amazon_linux_2023():
    resources = yaml.safe_load((ROOT / "infra" / "hub.yaml").read_text())["Resources"].values()
    zips = {
        (ROOT / "infra" / it["Properties"]["CodeUri"]).resolve()
        for it in resources
        if it["Type"] == "AWS::Serverless::Function"
    }
    assert zips == set((ROOT / "dist").glob("*/bootstrap.zip")) != set()
    for path in zips:
        binary = zipfile.ZipFile(path).read("bootstrap")
        runs_helm = path.parent.name == "fitout-workloads"
        assert sorted(zipfile.ZipFile(path).namelist()) == ["bootstrap", "helm"][: 1 + runs_helm]
        assert zipfile.ZipFile(path).getinfo("bootstrap").compress_size <= 8_000_000, path
        assert max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", binary)) <= 34, path
        assert b"simulated-caller" not in binary, "no function links the simulator"


@pytest.mark.parametrize("source", ["git", "path"])
def test_cargo_install_gives_a_cli_that_works_outside_the_checkout(tmp_path, source):
    # Cargo would take what an earlier run compiled from the same URL for this commit's.
    checkout = tmp_path / (f"checkout-{uuid.uuid4().hex}" if source == "git" else "checkout")
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test"],
    ):
        run("git", *step, cwd=checkout)
    where = ["--git", checkout.as_uri(), "fitout"] if source == "git" else ["--path", checkout]
    # A debug build in the shared target folder reuses the SDK that is already compiled.
    run("cargo", "install", *where, "--locked", "--debug", "--target-dir", TARGET, "--root", tmp_path)
    shutil.move(checkout / "examples" / "cluster.yaml", tmp_path)
    shutil.rmtree(checkout)
    report = json.loads(
        run(tmp_path / "bin" / "fitout", "apply", "cluster.yaml", "--simulate", "--output", "json", cwd=tmp_path)
    )
    assert report["status"] == "Succeeded"
