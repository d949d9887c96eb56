import json
import os
import re
import shutil
import subprocess
import sys

import pytest
import torch
import yaml
from safetensors.torch import load_file

from detector.model.build import build_resnet
from tests.support.commands import BIN, PROJECT, run, tiny_flags

pytestmark = pytest.mark.cluster


def lab_config():
    """cluster-local.yaml, edited as its user would, and for nodes that reach no package index."""
    config = yaml.safe_load((PROJECT / "cluster-local.yaml").read_text())
    config["provider"] |= {"head_ip": "10.88.0.2", "worker_ips": ["10.88.0.3"]}
    config["auth"] = {"ssh_user": "root", "ssh_private_key": "/run/test/key"}
    profile = config["setup_commands"][1].replace("/data/frames", "/tmp/dataset")
    config["setup_commands"] = [
        f"ln -sfn {BIN.parent} ~/blursweep-code/.venv",
        profile.replace("/shared/blursweep", "/run/test/shared"),
    ]
    for commands in (config["head_start_ray_commands"], config["worker_start_ray_commands"]):
        commands[-1] += " --num-cpus=1 --num-gpus=0 --object-store-memory=200000000"
        commands[-1] += " --node-ip-address=$(hostname -i)"
    return config


def test_ray_up_a_sweep_that_loses_its_worker_and_ray_down(scenes, tmp_path):
    if os.geteuid() != 0 or not all(map(shutil.which, ["ip", "rsync", "ssh", "/usr/sbin/sshd"])):
        pytest.fail("this test needs root, iproute2, rsync and OpenSSH's client and server")
    for key in ("key", "host_key"):
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True
        )
    data = shutil.copytree(scenes, tmp_path / "dataset")  # only the head gets it, weights and all
    torch.manual_seed(0)
    torch.save(
        {k: v / 2 for k, v in build_resnet("resnet18").state_dict().items()}, data / "start.pth"
    )
    (tmp_path / "cluster.yaml").write_text(yaml.safe_dump(lab_config()))
    flags = ["--grid", "0,20", "--seeds=1", "--out", "run", *tiny_flags(steps=400)]

    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts"]
    launcher = [
        sys.executable,
        "-m",
        "tests.cluster.launcher",
        *flags,
        "--weights=/tmp/dataset/start.pth",
    ]
    nodes = ["bash", PROJECT / "tests/cluster/nodes.sh", tmp_path, PROJECT]
    done = subprocess.run([*apart, *nodes, *launcher], capture_output=True, text=True, timeout=900)
    logs = {path.stem: path.read_text() for path in tmp_path.glob("*.log")}
    assert done.returncode == 0, done.stderr + "\n".join(log[-3000:] for log in logs.values())

    assert "Ray has 2 nodes" in logs["sweep"]
    assert "retrying" in logs["sweep"]
    assert re.search("resumed at step [1-9].*, on head", logs["sweep"])
    kept = tmp_path / "shared/run"
    assert {"result.json", "report.html", "mlflow.db", "model"} <= set(os.listdir(kept))

    run(
        "sweep.run",
        "--data",
        data,
        *flags,
        "--cpus-per-trial=1",
        f"--weights={data}/start.pth",
        cwd=tmp_path,
    )
    broken, unbroken = (
        json.loads((folder / "result.json").read_text()) for folder in (kept, tmp_path / "run")
    )
    assert broken["best"] == unbroken["best"]
    for ours, theirs in zip(broken["trials"], unbroken["trials"], strict=True):
        assert ours["val"] == theirs["val"]
        weights = f"trials/{ours['training']}/model.safetensors"
        torch.testing.assert_close(
            load_file(kept / weights), load_file(tmp_path / "run" / weights), atol=0, rtol=0
        )
