"""Starting a private Ray, or joining a cluster on purpose."""

import logging
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import ray_constants
from ray._private.services import canonicalize_bootstrap_address
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

import blur
import detector
import sweep
from blur.support.errors import InputError
from sweep.on_ray.reaper import reaped
from sweep.resources import Node

# Jobs pass only descriptions and single files through Ray's object store.
_OBJECT_STORE_BYTES = 1 << 29
_TOKEN = secrets.token_hex(32)
_REAL_HOME = "BLURSWEEP_REAL_HOME"


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Join a cluster, and send it our code. A Ray that the caller has started is used as it is."""
    if ray.is_initialized():
        yield
        return
    if "://" in address:
        raise InputError(
            f"--address {address} cannot be used: the driver must run on a node of the cluster. "
            "Log in there (`ray attach`), and give --address auto."
        )
    folders = [str(Path(package.__path__[0])) for package in (blur, detector, sweep)]
    try:
        try:
            _check_that_it_answers(address)
            _init(address=address, runtime_env={"py_modules": folders, "excludes": ["__pycache__"]})
        except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"The Ray cluster at {address} cannot be joined ({cause}). Start it, or to use "
                "this machine alone, unset RAY_ADDRESS and leave out --address."
            ) from error
        yield
    finally:
        ray.shutdown()


@contextmanager
def private_ray(machine: Node) -> Iterator[None]:
    """On loopback only, behind a token that nobody else has, and asking the network nothing."""
    if ray.is_initialized():
        yield
        return
    private = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "PYTHONUSERBASE": site.getuserbase(),
        _REAL_HOME: str(Path.home()),
    }
    clusters_were_on, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    with ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="blursweep-"))
        stack.enter_context(_environment(private))
        # Without this file in its home, Ray asks three metadata addresses which cloud it is on.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        AuthenticationTokenLoader.instance().reset_cache()
        not_rays = set(psutil.Process().children(recursive=True))
        try:
            with _environment({"HOME": home}):
                _init(
                    address="local",
                    num_cpus=int(machine.cpus),
                    num_gpus=int(machine.gpus),
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                )
            rays = set(psutil.Process().children(recursive=True)) - not_rays
            stack.enter_context(reaped(rays, home))
            yield
        finally:
            ray.shutdown()
            ray_constants.ENABLE_RAY_CLUSTER = clusters_were_on
            AuthenticationTokenLoader.instance().reset_cache()


def restore_home() -> None:
    """In a private Ray's worker. A runtime environment would do too, but restarts every worker."""
    if home := os.environ.get(_REAL_HOME):
        os.environ["HOME"] = home


def _check_that_it_answers(address: str) -> None:
    """Ray itself keeps trying a dead address for many minutes."""
    place = urlsplit(f"//{canonicalize_bootstrap_address(address)}")
    socket.create_connection((place.hostname, place.port or 6379), timeout=10).close()


def _init(**arguments: Any) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **arguments)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_sigterm)  # Ray's own dumps a native stack


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
