"""Starting a private Ray, or joining a cluster on purpose."""

import logging
import os
import secrets
import signal
import site
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants
from ray._raylet import AuthenticationTokenLoader

import blur
import detector
import sweep
from blur.errors import InputError
from blur.parallel import usable_cores

# Jobs pass only descriptions and single files through Ray's object store.
_OBJECT_STORE_BYTES = 1 << 29
_TOKEN = secrets.token_hex(32)


@contextmanager
def ray_session(address: str | None, *, local_gpus: int = 0) -> Iterator[None]:
    """A Ray that the caller has already started is used as it is, and left running."""
    if ray.is_initialized():
        yield
        return
    try:
        with _join(address) if address else _start_private(local_gpus):
            yield
    finally:
        ray.shutdown()


@contextmanager
def _join(address: str) -> Iterator[None]:
    if "://" in address:
        raise InputError(
            f"--address {address} cannot be used: the driver must run on a node of the cluster. "
            "Log in there (`ray attach`), and give --address auto."
        )
    folders = [str(Path(package.__path__[0])) for package in (blur, detector, sweep)]
    try:
        _init(address=address, runtime_env={"py_modules": folders, "excludes": ["__pycache__"]})
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"The Ray cluster at {address} cannot be joined ({cause}). Start it, or to use this "
            "machine alone, unset RAY_ADDRESS and leave out --address."
        ) from error
    yield


@contextmanager
def _start_private(gpus: int) -> Iterator[None]:
    """On loopback only, behind a token that nobody else has, and asking the network nothing."""
    real_home = {"HOME": str(Path.home())}
    private = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "PYTHONUSERBASE": site.getuserbase(),
    }
    clusters_were_on, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    try:
        with tempfile.TemporaryDirectory(prefix="blursweep-") as home, _environment(private):
            # Without this file in its home, Ray asks three metadata addresses which cloud it is on.
            Path(home, "ray_bootstrap_config.yaml").write_text("{}")
            AuthenticationTokenLoader.instance().reset_cache()
            with _environment({"HOME": home}):
                _init(
                    address="local",
                    # Ray heeds a container's quota, but not the cores that a process is tied to.
                    num_cpus=usable_cores() if usable_cores() < (os.cpu_count() or 1) else None,
                    num_gpus=gpus,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    include_dashboard=False,
                    runtime_env={"env_vars": real_home},
                )
            try:
                yield
            finally:
                ray.shutdown()
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clusters_were_on
        AuthenticationTokenLoader.instance().reset_cache()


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
