"""A program that holds a private Ray until its stdin closes, as it does however the driver ends.

It takes a count of CPUs and one of GPUs, and prints Ray's address.
"""

import logging
import os
import site
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

REAL_HOME = "BLURSWEEP_REAL_HOME"
# Jobs pass only descriptions and single files through Ray's object store.
_OBJECT_STORE_BYTES = 1 << 29
# Ray's sockets lie deep in its folder, and a socket's whole path may have only 107 bytes.
_LONGEST_TMPDIR = 20


def _hold(cpus: int, gpus: int, home: str) -> None:
    # Without this file in its home, Ray asks three metadata addresses which cloud it is on.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    # A worker may open S3 as it loads its job, before it has the real home back.
    Path(home, ".aws").symlink_to(Path.home() / ".aws")
    os.environ |= {REAL_HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase(), "HOME": home}
    import ray

    ray.init(
        "local",
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=home,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.CRITICAL,
    )
    print(ray.get_runtime_context().gcs_address, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    chosen = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    parent = chosen if len(os.fsencode(chosen)) <= _LONGEST_TMPDIR else "/tmp"
    folder = tempfile.TemporaryDirectory(
        prefix="blursweep-", dir=parent, ignore_cleanup_errors=True
    )
    with folder as scratch:
        try:
            _hold(int(sys.argv[1]), int(sys.argv[2]), scratch)
        except Exception as error:
            with suppress(BrokenPipeError):
                print("error:", *str(error).split(), flush=True)
        for process in (family := psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                process.kill()  # left to themselves, Ray's agents linger for a minute
        psutil.wait_procs(family, timeout=1)  # or they would write into the folder as it goes
    os._exit(0)  # Ray's exit handlers would wait for processes that are gone
