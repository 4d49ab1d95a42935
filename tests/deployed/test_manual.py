"""Runs the manual's examples, page by page. CONTRIBUTING.md says how to write each kind of block."""

import json
import os
import re
import shlex
import subprocess
from typing import NamedTuple

import pytest
import yaml
from servers import FITOUT, ROOT

PAGES = sorted(str(page.relative_to(ROOT)) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# By their first lines, the blocks that nothing here can check.
UNCHECKED = {
    "README.md": ["1. Roles, and the add-ons"],
    "docs/deploying.md": ['module "hub"'],
}
# YAML that only CloudFormation could run.
ONLY_PARSED = {"docs/pipelines.md": ["Cluster:"]}
HEADER = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: demo, region: us-east-1}\n"
# A command that forgot --simulate reaches nothing.
NO_AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
}


class Block(NamedTuple):
    language: str
    text: str

    @property
    def file(self):
        """The file that its first line names."""
        named = re.match(r"# ([\w.-]+\.\w+)\n", self.text)
        return named and named[1]

    def is_among(self, beginnings):
        return self.text.startswith(tuple(beginnings))


def blocks_of(page):
    text = (ROOT / page).read_text()
    blocks = [Block(*found) for found in re.findall(r"^```(.*)\n((?:.*\n)*?)```$", text, re.MULTILINE)]
    assert text.count("```") == 2 * len(blocks), "a block is indented, or is not closed"
    return blocks


def shell(command, folder):
    environment = {"PATH": f"{FITOUT.parent}{os.pathsep}{os.environ['PATH']}", "HOME": str(folder), **NO_AWS}
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


def succeed(command, folder):
    finished = shell(command, folder)
    assert finished.returncode == 0, f"{command}\n{finished.stdout}"


def run_transcript(block, folder):
    """The lines shown must be printed, in that order. A command must fail if, and only if, it shows an error."""
    before, *steps = re.split(r"^\$ ", block.text.replace("\\\n", ""), flags=re.MULTILINE)
    assert steps and not before, block.text
    for command, *shown in map(str.splitlines, steps):
        finished = shell(command, folder)
        context = f"{command}\n{finished.stdout}"
        assert (finished.returncode != 0) == any(line.startswith("error[") for line in shown), context
        printed = iter(finished.stdout.splitlines())
        for line in (line for line in shown if line != "…"):
            pattern = re.compile(".*".join(map(re.escape, line.split("…"))))
            assert any(map(pattern.fullmatch, printed)), f"`{line}` is not where the page has it in: {context}"


def parse_commands(block, folder):
    """These need AWS or a build. With --help last, fitout reads their arguments and does nothing."""
    succeed(f"bash -n -c {shlex.quote(block.text)}", folder)
    for line in block.text.replace("\\\n", "").splitlines():
        words = shlex.split(line.split(" > ")[0], comments=True)
        for path in (word for word in words if word.startswith(("examples/", "infra/", "tests/"))):
            assert (ROOT / path).exists(), line
        if words[:1] == ["fitout"]:
            succeed(shlex.join([*words, "--help"]), folder)


def edit(block, folder):
    lines = block.text.splitlines(keepends=True)[1:]
    old, new = ("".join(line[1:] for line in lines if line[0] in kept) for kept in (" -", " +"))
    text = (folder / block.file).read_text()
    assert text.count(old) == 1, block.text
    (folder / block.file).write_text(text.replace(old, new))


def validate(block, folder):
    """An example may be a whole file, some of its sections, or further documents."""
    if "kind: ClusterConfig" in block.text:
        header = ""
    else:
        header = HEADER + ("---\n" if block.text.startswith("apiVersion:") else "")
    (folder / "example.yaml").write_text(header + block.text)
    succeed("fitout validate example.yaml", folder)


@pytest.mark.parametrize("page", PAGES)
def test_every_example_works(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    blocks = blocks_of(page)
    for index, block in enumerate(blocks):
        if block.is_among(UNCHECKED.get(page, [])):
            continue
        if block.is_among(ONLY_PARSED.get(page, [])):
            yaml.safe_load(block.text)
        elif block.file:
            later = (it.text for it in blocks[index:] if it.language == "console")
            assert any(block.file in text for text in later), f"no command reads {block.file}"
            if block.language == "diff":
                edit(block, tmp_path)
            else:
                (tmp_path / block.file).write_text(block.text)
        elif block.language == "console":
            run_transcript(block, tmp_path)
        elif block.language == "sh":
            parse_commands(block, tmp_path)
        elif block.language == "yaml":
            validate(block, tmp_path)
        elif block.language == "json":
            json.loads(block.text)
        elif block.language == "jsonl":
            assert all(map(json.loads, block.text.splitlines()))
        else:
            pytest.fail(f"nothing checks this block:\n{block.text}")


def test_each_exception_is_for_one_block():
    for page, beginnings in [*UNCHECKED.items(), *ONLY_PARSED.items()]:
        for beginning in beginnings:
            assert sum(block.is_among([beginning]) for block in blocks_of(page)) == 1, (page, beginning)
