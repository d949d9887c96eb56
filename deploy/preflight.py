"""Before any machine starts: check a sweep's flags, and say what the cluster can cost.

Usage: preflight.py CLUSTER.yaml [FLAG of `blursweep run` ...]
"""

import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from blur.support.command import Command
from blur.support.errors import InputError
from sweep.options import Sweep
from sweep.pipeline import check_flags

NOTHING_TO_START = 3


def describe_cost(config: dict[str, Any]) -> str:
    """A spot instance never costs more than one on demand."""
    prices, machines, hourly = config["provider"].get("dollars_an_hour", {}), 0, 0.0
    for name, kind in config["available_node_types"].items():
        count = kind["max_workers"] + (name == config["head_node_type"])
        if (instance := kind["node_config"]["InstanceType"]) not in prices:
            raise InputError(f"Add the on-demand price of {instance} to provider.dollars_an_hour.")
        machines, hourly = machines + count, hourly + count * prices[instance]
    head = config["available_node_types"][config["head_node_type"]]["node_config"]
    cost = f"Up to {machines} machines cost at most ${hourly:.2f} an hour, apart from their disks."
    if not (minutes := re.search(r"shutdown -h \+(\d+)", head.get("UserData", ""))):
        return f"{cost} The cluster has no longest life."
    hours = int(minutes[1]) / 60
    return f"{cost} The cluster ends itself after {hours:g} hours, or about ${hours * hourly:,.0f}."


def _check(sweep: Sweep) -> None:
    # A trainer's program and a table of scores are files on the head, and cannot be checked here.
    measures = tuple(name for name in sweep.measure if ".csv" not in name.lower())
    check_flags(replace(sweep, trainer=None, measure=measures or Sweep.measure))
    print(describe_cost(yaml.safe_load(Path(sys.argv[1]).read_bytes())))
    if sweep.dry_run:
        print("Nothing is started. For the plan, run `blursweep run --dry-run --data PATH`.")
        raise SystemExit


if __name__ == "__main__":
    try:
        status = Command(Sweep, _check, "deploy/sweep-on-aws.sh")(sys.argv[2:])
    except SystemExit as stop:
        status = 2 if stop.code else NOTHING_TO_START
    raise SystemExit(status)
