"""What the user does, on the launcher that nodes.sh builds. The test judges what this leaves."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.commands import BIN, wait_until

TEST = Path("/run/test")


def ray(verb, *arguments, log=None):
    with (TEST / f"{log or verb}.log").open("w") as file:
        words = [BIN / "ray", verb, TEST / "cluster.yaml", *arguments]
        return subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=file, stderr=file)


def worker_has_a_checkpoint():
    assert sweep.poll() is None, "the sweep ended before the worker took part"
    checkpoints = list(TEST.glob("shared/*/trials/*/checkpoints/*.ckpt"))
    try:
        return any(b'"host": "worker"' in path.read_bytes() for path in checkpoints)
    except FileNotFoundError:  # replaced by a newer one
        return False


assert Path("/run/worker.pid").exists(), "`ray down` kills by name: run this through nodes.sh only"
assert ray("up", "-y", "--no-config-cache", "--disable-usage-stats").wait() == 0
two_nodes = "import ray, time\nray.init()\nwhile len(ray.nodes()) < 2: time.sleep(1)"
assert ray("exec", shlex.join(["python", "-c", two_nodes]), log="wait").wait(180) == 0

command = shlex.join(["python", "-m", "sweep.run", *sys.argv[1:]])
sweep = ray("exec", f"{command} 2> {TEST}/sweep.log")
wait_until(worker_has_a_checkpoint, pause=0.2)
os.kill(int(Path("/run/worker.pid").read_text()), signal.SIGKILL)
assert sweep.wait(300) == 0
assert ray("down", "-y").wait(180) == 0
