"""Running the commands as users do, and the servers that they talk to."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from sweep.options import RecipeFlags

BIN = Path(sys.executable).parent
PROJECT = Path(__file__).parents[2]
# Learns next to nothing, at almost no cost.
TINY = {
    "weights": "none",
    "trainable_layers": 0,
    "image_size": 64,
    "pyramid_channels": 16,
    "head_width": 32,
    "proposals": 10,
    "rois": 8,
    "batch_size": 2,
    "steps": 4,
}


def tiny_recipe(**changes):
    return RecipeFlags(**TINY | changes)


def tiny_flags(**changes):
    return [f"--{name.replace('_', '-')}={value}" for name, value in (TINY | changes).items()]


def command(module, *arguments):
    return [sys.executable, "-m", module, *map(str, arguments)]


def run(module, *arguments, cwd=None, env=None, status=0, timeout=400):
    done = subprocess.run(
        command(module, *arguments),
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def wait_until(condition, seconds=180, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return outcome


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def background(arguments, *, env=None, **options):
    """A process in a group of its own, which is ended on the way out."""
    environment = os.environ | (env or {})
    process = subprocess.Popen(arguments, env=environment, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def server(arguments, port, **options):
    def is_listening():
        assert process.poll() is None, "the server ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with background(arguments, **quiet, **options) as process:
        wait_until(is_listening, pause=0.2)
        yield f"http://127.0.0.1:{port}"


LEAN_MLFLOW = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def mlflow_server(folder, port):
    store = f"--backend-store-uri=sqlite:///{folder}/server.db"
    arguments = [BIN / "mlflow", "server", store, f"--port={port}", "--workers=1"]
    return server(arguments, port, cwd=folder, env=LEAN_MLFLOW)


@contextmanager
def moto_server():
    """Yields the variables that point AWS clients at it."""
    port = free_port()
    arguments = [BIN / "moto_server", "-H", "127.0.0.1", "-p", str(port)]
    with server(arguments, port, env={"MOTO_IAM_LOAD_MANAGED_POLICIES": "true"}) as url:
        yield {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
