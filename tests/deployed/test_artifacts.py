"""What gets shipped: templates, the definition, the zips and the installed CLI."""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import zipfile

import pytest
import yaml
from servers import FITOUT, ROOT, TARGET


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
        beside = {"fitout-workloads": ["helm"], "fitout-plan": ["relay.sha256"], "fitout-control-plane": ["relay.zip"]}
        assert sorted(zipfile.ZipFile(path).namelist()) == ["bootstrap", *beside.get(path.parent.name, [])]
        assert zipfile.ZipFile(path).getinfo("bootstrap").compress_size <= 9_000_000, path
        assert max(int(minor) for minor in re.findall(rb"GLIBC_2\.(\d+)", binary)) <= 34, path
        assert b"simulated-caller" not in binary, "no function links the simulator"


def test_plan_knows_the_digest_of_the_relay_that_a_run_creates():
    plan, creator = (
        zipfile.ZipFile(ROOT / "dist" / it / "bootstrap.zip") for it in ("fitout-plan", "fitout-control-plane")
    )
    assert plan.read("relay.sha256") == base64.b64encode(hashlib.sha256(creator.read("relay.zip")).digest())


@pytest.mark.parametrize(
    "settings",
    [
        {"vpc": {"nat": {"gateway": "HighlyAvailable"}, "hostnameType": "resource-name"}},
        {"kubernetesNetworkConfig": {"ipFamily": "IPv6"}},
        {"privateCluster": {"enabled": True, "additionalEndpointServices": ["logs"]}},
    ],
)
def test_cfn_lint_accepts_the_template_of_a_vpc(tmp_path, settings):
    heading = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig"}
    spec = heading | {"metadata": {"name": "demo", "region": "eu-west-1"}} | settings
    (tmp_path / "cluster.yaml").write_text(json.dumps(spec))
    flags = "--create-cluster --allow no-admin --simulate --save-world world.json"
    run(FITOUT, "apply", "cluster.yaml", *flags.split(), cwd=tmp_path)
    template = json.loads((tmp_path / "world.json").read_text())["vpcStack"]["template"]
    (tmp_path / "template.json").write_text(json.dumps(template))
    # The zones are named on purpose: the template is made for one account and region.
    assert run("cfn-lint", "-r", "eu-west-1", "-i", "W3010", "-t", tmp_path / "template.json") == ""


def test_cargo_install_gives_a_cli_that_works_outside_the_checkout(tmp_path):
    checkout = tmp_path / "checkout"
    for name in run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, checkout / name)
    # A debug build in the shared target folder reuses the SDK that is already compiled.
    run("cargo", "install", "--path", checkout, "--locked", "--debug", "--target-dir", TARGET, "--root", tmp_path)
    shutil.move(checkout / "examples" / "cluster.yaml", tmp_path)
    shutil.rmtree(checkout)
    report = json.loads(
        run(tmp_path / "bin" / "fitout", "apply", "cluster.yaml", "--simulate", "--output", "json", cwd=tmp_path)
    )
    assert report["status"] == "Succeeded"
