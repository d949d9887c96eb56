"""Real faults in real sweeps. Each must end with exactly the figures of an unbroken one."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import boto3
import psutil
import pytest
from mlflow import MlflowClient

from blur.support.files import digest_of
from tests.support.commands import (
    background,
    command,
    free_port,
    is_alive,
    mlflow_server,
    moto_server,
    run,
    tiny_flags,
    wait_until,
)
from tests.support.images import write

pytestmark = pytest.mark.slow
STEPS = 200


@pytest.fixture(scope="module")
def flags(scenes):
    return [
        "--data",
        scenes,
        "--grid=0,20",
        "--seeds=1",
        "--out=run",
        "--cpus-per-trial=1",
        *tiny_flags(steps=STEPS),
    ]


def figures(folder):
    result = json.loads((folder / "run/result.json").read_text())
    files = [*(trial["predictions"] for trial in result["trials"]), "model/model.safetensors"]
    digests = [digest_of((folder / "run" / name).read_bytes()) for name in files]
    return [trial["val"] for trial in result["trials"]], result["best"], digests


@pytest.fixture(scope="module")
def unbroken(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run("sweep.run", *flags, cwd=folder)
    assert figures(folder)[1]["val"]["ap"] > 0
    return figures(folder)


def latest_checkpoint(folder):
    return max((int(path.name[:9]) for path in folder.glob("run/trials/*/*/*.ckpt")), default=0)


@contextmanager
def training(flags, folder, **options):
    """Yields the driver once it has got one checkpoint further than the folder was."""
    reached = latest_checkpoint(folder)
    with (folder / "log").open("w") as log:
        options = {"stdout": subprocess.DEVNULL, "stderr": log} | options
        with background(command("sweep.run", *flags), cwd=folder, **options) as driver:
            wait_until(lambda: latest_checkpoint(folder) > reached or driver.poll() is not None)
            assert driver.poll() is None, (folder / "log").read_text()
            yield driver


def undo_nohup():
    """The tests may run under it, and the driver would then rightly ignore a hang-up."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


def family_of(driver):
    return psutil.Process(driver.pid).children(recursive=True)


def trials_of(driver):
    trials = []
    for process in family_of(driver):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::ImplicitFunc"):
                trials.append(process)
    assert trials
    return trials


def assert_all_end(processes):
    assert processes
    wait_until(lambda: not any(map(is_alive, processes)), seconds=20)


def mlflow_runs(uri):
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("blursweep")
    return client.search_runs([experiment.experiment_id]) if experiment else []


def assert_store_is_complete(uri, folder):
    client = MlflowClient(uri)
    assert [run.info.status for run in mlflow_runs(uri)] == ["FINISHED"] * 3
    for trial in json.loads((folder / "run/result.json").read_text())["trials"]:
        losses = client.get_metric_history(trial["mlflow_run_id"], "train/loss")
        assert sorted(point.step for point in losses) == list(range(4, STEPS + 1, 4))
        assert client.get_run(trial["mlflow_run_id"]).data.metrics["val/ap"] == trial["val"]["ap"]


def test_one_sweep_through_ctrl_c_sigterm_a_hang_up_and_two_kills(flags, tmp_path, unbroken):
    store = f"sqlite:///{tmp_path}/mlflow.db"
    # A terminal signals the whole group; `kill` and a scheduler, the driver alone.
    for send, number in (
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.killpg, signal.SIGHUP),
    ):
        with training(flags, tmp_path, preexec_fn=undo_nohup) as driver:
            family = family_of(driver)
            send(driver.pid, number)
            assert driver.wait(60) == 128 + number
            assert_all_end(family)
        assert "Traceback" not in (tmp_path / "log").read_text()
        assert "To go on, run the same command again" in (tmp_path / "log").read_text()
        assert not (tmp_path / "run/result.json").exists()
        assert "RUNNING" not in {run.info.status for run in mlflow_runs(store)}

    with training(flags, tmp_path) as driver:
        family = family_of(driver)
        driver.kill()
        assert_all_end(family)
    with training(flags, tmp_path) as driver:
        wait_until(lambda: any(tmp_path.glob("run/model/.*.partial")), pause=0.001)
        driver.kill()  # in mid-write
    assert "resumed at step" in (tmp_path / "log").read_text()
    assert not (tmp_path / "run/result.json").exists()

    assert "Kept from before: 2 of 2" in run("sweep.run", *flags, cwd=tmp_path).stderr
    assert figures(tmp_path) == unbroken
    assert not any(tmp_path.glob("run/**/*.partial"))
    assert_store_is_complete(store, tmp_path)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_while_the_mlflow_store_is_made(flags, tmp_path, unbroken, number):
    with background(command("sweep.run", *flags), cwd=tmp_path) as driver:
        wait_until((tmp_path / "mlflow.db").exists, pause=0.005)
        time.sleep(0.4)
        family = family_of(driver)
        os.kill(driver.pid, number)
        driver.wait(60)
        wait_until(lambda: not any(map(is_alive, family)), seconds=30)
    assert "warning" not in run("sweep.run", *flags, cwd=tmp_path).stderr
    assert figures(tmp_path) == unbroken
    assert_store_is_complete(f"sqlite:///{tmp_path}/mlflow.db", tmp_path)


def test_a_killed_trial_goes_on_by_itself_and_a_second_sweep_is_refused(flags, tmp_path, unbroken):
    terminal, stderr = pty.openpty()
    with training(
        flags, tmp_path, stderr=stderr, env={"TERM": "xterm", "COLUMNS": "100"}
    ) as driver:
        os.close(stderr)
        family = family_of(driver)
        trials_of(driver)[0].kill()
        assert "Another sweep is running" in run("sweep.run", *flags, cwd=tmp_path, status=2).stderr
        shown = b""
        with suppress(OSError):  # how a terminal ends
            while data := os.read(terminal, 1 << 16):
                shown += data
        assert driver.wait() == 0
        assert_all_end(family)
    os.close(terminal)
    assert "retrying" in shown.decode()
    assert re.search(r"━.*step \d+ of 200.* left", shown.decode())
    assert figures(tmp_path) == unbroken


def test_a_full_disk(flags, tmp_path, unbroken):
    apart = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*apart, "true"]).returncode:
        pytest.skip("a disk to fill needs a mount namespace")
    (tmp_path / "disk").mkdir()
    # Checkpoints fit, but the final weights do not.
    script = """
        mount -t tmpfs -o size=20m tmpfs disk
        "$@" --storage disk; echo "status $?"
        mount -o remount,size=500m disk
        "$@" --storage disk
    """
    inside = [*apart, "sh", "-c", script, "sh", *command("sweep.run", *flags)]
    done = subprocess.run(inside, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "status 1" in done.stdout
    assert "the disk is full" in done.stderr
    assert "resumed at step 180" in done.stderr
    assert figures(tmp_path) == unbroken


def test_an_mlflow_server_that_is_down_at_the_start_and_in_the_middle(
    flags, tmp_path, unbroken, monkeypatch
):
    port = free_port()
    remote = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{port}"}
    with training(flags, tmp_path, env=remote) as driver:
        trials = trials_of(driver)
        for trial in trials:  # or the sweep would be over before the server is up
            trial.suspend()
        with mlflow_server(tmp_path, port) as uri:
            wait_until(lambda: len(mlflow_runs(uri)) >= 2, pause=0.5)
        for trial in trials:
            trial.resume()
        assert driver.wait(200) == 0
    assert "the same command fills it in" in (tmp_path / "log").read_text()
    assert figures(tmp_path) == unbroken

    with mlflow_server(tmp_path, port) as uri:
        for extra in ([], ["--upload-pictures"]):
            assert (
                "Ray has" not in run("sweep.run", *flags, *extra, cwd=tmp_path, env=remote).stderr
            )
            assert_store_is_complete(uri, tmp_path)
            (uploaded,) = tmp_path.glob("mlartifacts/**/artifacts/report.html")
            assert ("data:image" in uploaded.read_text()) == bool(extra)
            assert "data:image" in (tmp_path / "run/report.html").read_text()
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        (logged,) = MlflowClient(uri).search_logged_models([mlflow_runs(uri)[0].info.experiment_id])
        program = f"import mlflow; mlflow.pyfunc.load_model('models:/{logged.model_id}')"
        scratch = os.environ | {"TMPDIR": str(tmp_path)}  # where MLflow leaves its download
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=scratch, check=True)


def test_s3_holds_the_checkpoints_and_outlives_the_head(flags, tmp_path, unbroken, monkeypatch):
    with moto_server() as aws:
        for name, value in aws.items():
            monkeypatch.setenv(name, value)
        bucket = boto3.resource("s3").create_bucket(Bucket="lab")

        # As most people keep them. The long TMPDIR is as Slurm sets it.
        secrets = "[default]\naws_access_key_id = test\naws_secret_access_key = test\n"
        write(tmp_path / "home/.aws/credentials", secrets)
        (scratch := tmp_path / ("job-" + "0" * 60)).mkdir()
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        monkeypatch.setenv("TMPDIR", str(scratch))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")

        def keys():
            return {item.key for item in bucket.objects.all() if not item.key.endswith("/")}

        flags = [*flags, "--storage", "s3://lab/sweeps"]
        (tmp_path / "lost").mkdir()
        with background(
            command("sweep.run", *flags), cwd=tmp_path / "lost", stdout=subprocess.DEVNULL
        ):
            wait_until(lambda: any(key.endswith(".ckpt") for key in keys()), pause=0.3)
        assert "resumed at step" in run("sweep.run", *flags, cwd=tmp_path).stderr
        assert figures(tmp_path) == unbroken
        for key in keys():
            (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
            bucket.download_file(key, tmp_path / key)
    assert figures(tmp_path / "sweeps") == unbroken
    assert_store_is_complete(f"sqlite:///{tmp_path}/sweeps/run/mlflow.db", tmp_path / "sweeps")
    run("sweep.report", tmp_path / "sweeps/run")
