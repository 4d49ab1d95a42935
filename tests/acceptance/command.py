"""Asks first, runs the trial, always cleans up, and writes a result that can be shared."""

import argparse
import json
import os
import re
import secrets
import signal
import sys
from pathlib import Path

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from .installation import Installation
from .trial import Trial

COST = """This installs fitout in the account {account} ({region}), with an IAM boundary and roles named fitout-*. It creates the
EKS cluster {name} with a public endpoint and up to three t3.medium nodes, and then removes all of that.
It should take about 90 minutes and cost under $1 at us-east-1's prices. If the clean-up is interrupted, what is left costs
about $0.25 an hour. Nobody has yet run this against AWS."""
# EKS puts no control plane in these.
REFUSED_ZONES = {"use1-az3", "usw1-az2", "cac1-az3"}


class Refusal(Exception):
    pass


def parse(arguments):
    parser = argparse.ArgumentParser(prog="tests/live", description="Tries fitout on a real AWS account, at a cost.")
    parser.add_argument("--account", required=True, help="the account that your credentials are for, to be sure of it")
    parser.add_argument("--region", help="by default the AWS CLI's")
    parser.add_argument("--subnets", help="two public subnets in different zones, as A,B; by default the default VPC's")
    parser.add_argument("--result", type=Path, default=Path("live-result.json"))
    parser.add_argument("--fitout", type=Path, help="a CLI that is built already, with the zips in dist/")
    parser.add_argument("--poll-seconds", type=float, default=10, help="between two looks at a probe")
    parser.add_argument("--yes", action="store_true", help="accept the cost without being asked")
    return parser.parse_args(arguments)


def default_subnets(session):
    found = session.client("ec2").describe_subnets(Filters=[{"Name": "default-for-az", "Values": ["true"]}])["Subnets"]
    usable = [it for it in found if it["MapPublicIpOnLaunch"] and it.get("AvailabilityZoneId") not in REFUSED_ZONES]
    by_zone = {it["AvailabilityZone"]: it["SubnetId"] for it in usable}
    if len(by_zone) < 2:
        raise Refusal("the region has no default VPC with two zones; pass --subnets")
    return [by_zone[zone] for zone in sorted(by_zone)[:2]]


def prepare(options, name):
    """Only reads."""
    session = boto3.Session(region_name=options.region)
    if not session.region_name:
        raise Refusal("no region is configured; pass --region")
    account = session.client("sts").get_caller_identity()["Account"]
    if account != options.account:
        raise Refusal(f"your credentials are for the account {account}, and not {options.account}")
    installation = Installation(session, account, name, options.fitout)
    if installation.is_in_the_way():
        raise Refusal("this account already has fitout's member roles, which the clean-up would remove; use another")
    subnets = options.subnets.split(",") if options.subnets else default_subnets(session)
    # Fails now rather than after the trial.
    options.result.touch()
    print(COST.format(account=account, region=session.region_name, name=name))
    if not options.yes and input("Go ahead? [y/N] ").strip().lower() not in ("y", "yes"):
        raise Refusal("nothing was created")
    return installation, subnets


def without_ids(text):
    for pattern, stand_in in [
        (r"https?://[^\s\"]+", "URL"),
        (r"arn:aws[\w-]*:[^\s\"]+", "ARN"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "UUID"),
        (r"\b(subnet|vpc|sg|eni|lt|i|cr|key|ami|a)-[0-9a-z][0-9a-z-]{7,}\b", r"\1-ID"),
        (r"\b[0-9A-F]{32}\b|\bA[A-Z]{2}A[A-Z0-9]{16,17}\b", "ID"),
        (r"(?<!\d)\d{12}(?!\d)", "ACCOUNT"),
        (r"\b\d{1,3}([.-]\d{1,3}){3}\b", "ADDRESS"),
        (re.escape(str(Path.home())), "~"),
    ]:
        text = re.sub(pattern, stand_in, text)
    return text


def scrubbed(value):
    if isinstance(value, dict):
        return {key: scrubbed(it) for key, it in value.items()}
    if isinstance(value, list):
        return [scrubbed(it) for it in value]
    return without_ids(value) if isinstance(value, str) else value


def go_on_without_a_terminal(log):
    """Writing to a terminal that has closed would end the clean-up."""
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(descriptor, stream.fileno())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    raise KeyboardInterrupt


def main(arguments):
    options, name = parse(arguments), f"fitout-live-{secrets.token_hex(2)}"
    try:
        installation, subnets = prepare(options, name)
    except (Refusal, BotoCoreError, ClientError, EOFError, OSError) as error:
        print(f"error: {str(error) or 'no answer; pass --yes'}", file=sys.stderr)
        return 2
    # A pipeline's cancellation cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, lambda *_: go_on_without_a_terminal(options.result.with_name(f"{name}.log")))
    trial = Trial(installation, subnets, options.result.resolve().with_name(f"{name}.json"), options.poll_seconds)
    try:
        trial.run()
    finally:
        print("Cleaning up. Do not interrupt this.")
        left = trial.clean_up()
        result = {"format": 1, "steps": trial.steps, "assumptions": trial.answers, "left": left}
        options.result.write_text(json.dumps(scrubbed(result), indent=2) + "\n")
        print(*(f"Left behind: {it}" for it in left), f"The result is in {options.result}.", sep="\n")
    return 0 if all(step["passed"] for step in trial.steps) and not left else 1
