"""Starting a private Ray, or joining a cluster on purpose."""

import logging
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, Popen
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private import ray_constants
from ray._private.services import canonicalize_bootstrap_address
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

import blur
import detector
import sweep
from blur.support.environment import variables_set
from blur.support.errors import InputError, WorkError
from sweep.trials.ray import head
from sweep.trials.resources import Node

_TOKEN = secrets.token_hex(32)


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Join a cluster, and send it our code."""
    if "://" in address:
        raise InputError(
            f"--address {address} cannot be used: the driver must run on a node of the cluster. "
            "Log in there (`ray attach`), and give --address auto."
        )
    code = [package.__path__[0] for package in (blur, detector, sweep)]
    with ExitStack() as stack:
        try:
            # Ray itself keeps trying a dead address for many minutes.
            place = urlsplit(f"//{canonicalize_bootstrap_address(address)}")
            socket.create_connection((place.hostname, place.port or 6379), timeout=10).close()
            _connect(stack, address, runtime_env={"py_modules": code, "excludes": ["__pycache__"]})
        except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"The Ray cluster at {address} cannot be joined ({cause}). Start it, or to use "
                "this machine alone, unset RAY_ADDRESS and leave out --address."
            ) from error
        yield


@contextmanager
def private_ray(machine: Node) -> Iterator[None]:
    """On loopback only, behind a token that nobody else has, and asking the network nothing."""
    on_loopback = {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    command = [sys.executable, "-P", head.__file__, str(int(machine.cpus)), str(int(machine.gpus))]
    with ExitStack() as stack:
        stack.callback(
            setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER
        )
        ray_constants.ENABLE_RAY_CLUSTER = False
        with_token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
        stack.enter_context(variables_set(on_loopback | with_token))
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        process = Popen(command, stdin=PIPE, stdout=PIPE, text=True, start_new_session=True)
        assert stack.enter_context(process) and process.stdout
        answer = process.stdout.readline().strip()
        if not answer or answer.startswith("error:"):
            raise WorkError(f"Ray did not start.{answer.removeprefix('error:')}")
        _connect(stack, answer)
        yield


def _connect(stack: ExitStack, address: str, **options: Any) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    stack.callback(ray.shutdown)
    ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **options)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own dumps a native stack
