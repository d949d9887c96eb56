"""AWS is never left billing. The signals are real, and the programs are stand-ins."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.commands import BIN, PROJECT, background, wait_until
from tests.support.images import write

_STAND_IN = """#!/usr/bin/env bash
call="$(basename "$0") $1"
echo "$(basename "$0") $(printf '<%s>' "$@")" >> ~/calls
if [ "$call" = "ray exec" ]; then bash -c "${@: -1}"; fi
if [ "$call" = "${HANGING-}" ]; then exec sleep "${HANGS_FOR:-100}"; fi
[ "$call" != "${FAILING-}" ]
"""
SHUTDOWN = ["aws s3", "ray stop", "ray down", "sudo shutdown"]


@pytest.fixture(autouse=True)
def _stand_ins(monkeypatch, tmp_path):
    for name in ("ray", "aws", "sudo", "blursweep", "shutdown"):
        write(tmp_path / "bin" / name, _STAND_IN).chmod(0o755)
    (tmp_path / "blursweep-code").symlink_to(PROJECT)
    (tmp_path / "calls").touch()
    monkeypatch.chdir(PROJECT)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("SWEEP_STORAGE", "s3://lab/runs")


def calls():
    return Path("~/calls").expanduser().read_text().splitlines()


def verbs():
    return [call.replace("<", "").partition(">")[0] for call in calls()]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("failing", ["", "blursweep run", "ray up", "ray down"])
def test_the_one_command_ends_the_cluster_whatever_fails(failing, monkeypatch):
    """Ray's own parser is shown what its stand-in was given."""
    from ray.scripts.scripts import cli  # which loads all of Ray

    monkeypatch.setenv("FAILING", failing)
    done = subprocess.run(["deploy/sweep-on-aws.sh", "--merge", "food=*", "it's $HOME"])
    if failing == "ray up":
        assert done.returncode and calls()[1:] == ["ray <down><--yes><cluster.yaml>"]
    else:
        assert calls()[2] == "blursweep <run><--merge><food=*><it's $HOME>"
        assert calls()[3].endswith(".log><s3://lab/runs/>") and "<--workers-only>" in calls()[5]
        assert verbs()[3:7] == SHUTDOWN
    for call in (call for call in calls() if call.startswith("ray ")):
        verb, *arguments = call[5:-1].split("><")
        cli.commands[verb].make_context(verb, arguments)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize(
    ("script", "hanging", "then"),
    [("sweep-and-stop.sh", "blursweep run", SHUTDOWN), ("sweep-on-aws.sh", "ray up", ["ray down"])],
)
def test_a_signal_ends_the_cluster_though_the_terminal_is_gone(script, hanging, then, sent, send):
    settings = {"HANGING": hanging, "HANGS_FOR": "1" if hanging == "ray up" else "100"}
    pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    words = ["env", "--default-signal", "bash", f"deploy/{script}"]
    with background(words, env=settings, **pipe) as process:
        wait_until(calls)
        process.stdout.close()
        send(process.pid, sent)
        process.wait(60)
    assert verbs() == [hanging, *then]


@pytest.mark.parametrize(
    ("flag", "status", "printed"),
    [
        ("--help", 0, "--grid"),
        ("--dry-run", 0, "5 machines cost at most $6.06 an hour"),
        ("--gird=0:20:5", 2, "--gird"),
        ("--grid=0:20", 2, "--grid"),
        ("--lr=-1", 2, "--lr"),
    ],
)
def test_help_a_dry_run_and_a_typo_start_nothing(flag, status, printed):
    done = subprocess.run(["deploy/sweep-on-aws.sh", flag], capture_output=True, text=True)
    assert (done.returncode, calls()) == (status, []) and printed in done.stdout + done.stderr


@pytest.mark.parametrize(("ray_runs", "ends"), [(range(0), 40), (range(15, 101), 110)])
def test_a_worker_ends_itself_without_ray_and_the_head_after_a_day(tmp_path, ray_runs, ends):
    programs = {
        "sleep": 'echo "$1" >> ~/slept',
        "pgrep": f"n=$(wc -l < ~/slept); [ $n -ge {ray_runs.start} ] && [ $n -lt {ray_runs.stop} ]",
        "systemd-run": 'exec "$@"',
    }
    for name, body in programs.items():
        write(tmp_path / "bin" / name, f"#!/bin/sh\n{body}\n").chmod(0o755)
    for kind in yaml.safe_load(Path("cluster.yaml").read_text())["available_node_types"].values():
        assert kind["node_config"]["InstanceInitiatedShutdownBehavior"] == "terminate"
        subprocess.run(["sh", "-c", kind["node_config"]["UserData"]], check=True)
    assert calls() == ["shutdown <-h><+1440>", "shutdown <-h><now>"]
    assert (tmp_path / "slept").read_text() == "60\n" * ends
