"""Taking over a cluster that OpenTofu built, from the import to OpenTofu's letting go of it."""

import json
import shutil
import time
from pathlib import Path

from harness import FITOUT, read_trace, run, scratch, serving

SPEED = 100
# `import --removed` reads only the call, and OpenTofu builds the reference job under that address.
CALL = 'module "eks" {\n  source  = "terraform-aws-modules/eks/aws"\n  version = "~> 21.0"\n}\n'
WORLD = {"cluster": {"name": "reference"}, "behaviour": {"iamDelaySeconds": 0}}


def build(folder, endpoint):
    """Returns the root module's text without the call."""
    source = Path(__file__).with_name("reference.tf").read_text()
    end = source.index('data "aws_eks_cluster"')
    root = source[:end]
    (folder / "eks").mkdir()
    (folder / "eks" / "main.tf").write_text(source[: source.index("variable")] + source[end:])
    (folder / "main.tf").write_text(root + 'module "eks" {\n  source = "./eks"\n}\n')
    run("tofu", "init", cwd=folder)
    run("tofu", "apply", "-auto-approve", cwd=folder, TF_VAR_endpoint=endpoint)
    return root


def main():
    with scratch() as folder:
        with serving(folder, WORLD, speed=SPEED) as endpoint:

            def fitout(*words):
                return run(FITOUT, *words, cwd=folder, AWS_ENDPOINT_URL=endpoint)

            root = build(folder, endpoint)
            began = time.monotonic()
            spec = fitout("import", "--live", "--name", "reference", "--region", "us-east-1", "--local")
            (folder / "cluster.yaml").write_text(spec)
            fitout("plan", "cluster.yaml", "--local", "--exit-code")
            flags = "--local --yes --adopt-all --take-ownership --output json"
            report = json.loads(fitout("apply", "cluster.yaml", *flags.split()))
            seconds = time.monotonic() - began

            (folder / "call.tf").write_text(CALL)
            removed = fitout("import", "call.tf", "--removed")
            (folder / "call.tf").unlink()
            shutil.rmtree(folder / "eks")
            (folder / "main.tf").write_text(root + removed)
            run("tofu", "apply", "-auto-approve", cwd=folder, TF_VAR_endpoint=endpoint)
            assert run("tofu", "state", "list", cwd=folder) == ""
            fitout("plan", "cluster.yaml", "--local", "--exit-code")
        calls = [line for line in read_trace(folder / "trace.jsonl") if line.get("write")]
    writes = [line["operation"] for line in calls]
    writes = writes[next(index for index, line in enumerate(calls) if "fitout:adopted" in json.dumps(line)) :]
    print(spec)
    print(f"{len(spec.splitlines())} lines, an empty plan, and {len(report['resources'])} adopted in {seconds:.0f} s")
    print("Writes from then on:", {name: writes.count(name) for name in sorted(set(writes))})


if __name__ == "__main__":
    main()
