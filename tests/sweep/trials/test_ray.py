"""What only Ray can show, on a real one with two pretend GPUs."""

import os
import time
from dataclasses import replace

import psutil
import pytest

from blursweep import Compute, Detector, RecipeFlags, Sweep, export_dataset, run_sweep
from detector.data.synthetic import generate
from detector.history import History
from sweep.trials.job import Resources, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.ray.executor import RayExecutor
from sweep.trials.ray.grid import run_grid
from sweep.trials.ray.session import private_ray
from sweep.trials.resources import Node
from tests.support.commands import tiny_recipe
from tests.support.exports import check
from tests.support.footage import write_mislabelled
from tests.support.plans import make_jobs


@pytest.fixture(scope="module", autouse=True)
def _ray(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
        )
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        with private_ray(Node(cpus=2, gpus=2)):
            yield


def sweep(data, out, **options):
    defaults = {
        "grid": "0,20",
        "seeds": 1,
        "recipe": tiny_recipe(),
        "compute": Compute(gpus_per_trial=0, cpus_per_trial=1),
    }
    return run_sweep(Sweep(data=data, out=out, **defaults | options)).result


def seeded_jobs(scenes, storage, count, gpus=0):
    resources = Resources(cpus=1, gpus=gpus, micro_batch=1)
    return [replace(job, resources=resources) for job in make_jobs(scenes, storage, count, steps=9)]


def run_jobs(scenes, storage, work, count, *, gpus=0, stoppable=0):
    """Returns each update, with the seed of its job."""
    jobs = seeded_jobs(scenes, storage, count, gpus)
    heard = []
    run_grid(
        jobs,
        NodeFiles(),
        work=work,
        cpus=1,
        on_update=lambda job, update: heard.append((job.training.seed, update)),
        stoppable=[job.key for job in jobs[:stoppable]],
    )
    return heard


def test_a_private_ray_listens_on_loopback_and_has_no_cause_to_ask_for_metadata(monkeypatch):
    from ray._common.usage import usage_lib

    processes = psutil.Process().children(recursive=True)
    listeners = [c.laddr.ip for p in processes for c in p.net_connections() if c.status == "LISTEN"]
    assert len(listeners) > 3
    assert set(listeners) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    (head,) = [p for p in processes if any(word.endswith("dashboard.py") for word in p.cmdline())]
    assert head.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    asked = []
    monkeypatch.setattr(usage_lib, "get_cloud_from_metadata_requests", lambda: asked.append(1))
    usage_lib.get_cluster_config_to_report(head.environ()["HOME"] + "/ray_bootstrap_config.yaml")
    assert not asked


def test_the_driver_and_the_trials_keep_the_users_home(scenes, tmp_path):
    def tell(job, files, report):
        report(Update("done", cause=os.environ["HOME"]))

    ((_, update),) = run_jobs(scenes, tmp_path, tell, 1)
    assert update.cause == os.environ["HOME"] == psutil.Process().environ()["HOME"]


@pytest.mark.parametrize(("gpus", "devices"), [(1, 2), (0.5, 1)])
def test_concurrent_trials_get_their_own_gpus_or_share_one(scenes, tmp_path, gpus, devices):
    def meet(job, files, report):
        (tmp_path / f"here-{job.key}").touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("here-*"))) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        report(Update(state="done", cause=os.environ["CUDA_VISIBLE_DEVICES"]))

    seen = [update.cause for _, update in run_jobs(scenes, tmp_path, meet, 2, gpus=gpus)]
    assert (len(seen), len(set(seen))) == (2, devices)
    assert set(seen) <= {"0", "1"}


def test_three_trials_share_two_cores_unless_cpus_are_given(scenes, tmp_path, monkeypatch):
    def meet(job, files, report):
        (tmp_path / f"here-{job.key}").touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.glob("here-*"))) < 3 and time.monotonic() < deadline:
            time.sleep(0.05)
        report(Update(state="done", cause=str(len(list(tmp_path.glob("here-*"))))))

    monkeypatch.setattr("sweep.trials.ray.executor.work", meet)
    monkeypatch.setattr("sweep.trials.ray.executor.usable_cores", lambda: 2)
    jobs, met = [replace(job, memory=1) for job in seeded_jobs(scenes, tmp_path, 3)], []
    with RayExecutor(Compute(gpus_per_trial=0)) as machines:
        machines.run(
            jobs, on_update=lambda _, u: met.append(u.cause), on_tick=lambda: None, stoppable=()
        )
    assert met == ["3"] * 3
    assert RayExecutor(Compute(gpus_per_trial=0, cpus_per_trial=1))._cpus_to_reserve(jobs) == 1


def test_an_error_is_retried_and_then_reported_with_its_cause(scenes, tmp_path):
    def fail(job, files, report):
        raise ConnectionResetError("the share went away")

    seen = [update for _, update in run_jobs(scenes, tmp_path, fail, 1)]
    assert [update.state for update in seen] == ["retrying"] * 3 + ["failed"]
    assert "the share went away" in seen[-1].cause


def test_asha_stops_those_that_trail_but_never_the_baseline(scenes, tmp_path):
    def train(job, files, report):
        for step in (3, 6):
            report(
                Update(state="running", history=History(step=step), val_ap=10 - job.training.seed)
            )
        report(Update(state="done"))

    ends = dict(run_jobs(scenes, tmp_path, train, 5, stoppable=4))
    assert [ends[seed].state for seed in (0, 3, 4)] == ["done", "stopped", "done"]


@pytest.fixture(scope="module")
def mislabelled(tmp_path_factory):
    return write_mislabelled(tmp_path_factory.mktemp("mislabelled"))


LEARNING = RecipeFlags(
    steps=90, batch_size=4, image_size=96, trainable_layers=0, pyramid_channels=48, lr=0.003
)


def test_dropping_mislabelled_blurry_frames_helps(mislabelled, tmp_path):
    result = sweep(mislabelled, tmp_path / "run", grid="0,6", seeds="auto", recipe=LEARNING)
    assert result["trials"][1]["train_images"] == 60
    assert result["verdict"]["folds"]["overruled"]  # the baseline learns the wrong labels' pattern
    assert (result["best"]["bt"], result["verdict"]["finding"]) == (6, "helps")
    assert (result["advice"]["action"], result["advice"]["bt"]) == ("drop", 6)
    assert Detector(tmp_path / "run").config.blur_threshold == 6
    export_dataset(tmp_path / "run", tmp_path / "kept")
    assert len(check(tmp_path / "kept").usable().splits["train"]) == 60


@pytest.mark.slow
def test_with_no_effect_every_frame_is_kept(tmp_path):
    """The thresholds drop one and two of 160 frames."""
    generate(tmp_path / "data", {"train": 160, "val": 40})
    options = {"grid": "0%,0.6%,1.2%", "seeds": "auto", "recipe": LEARNING}
    result = sweep(tmp_path / "data", tmp_path / "run", **options)
    assert (result["advice"]["action"], len(result["trials"])) == ("keep_all", 9)
    assert Detector(tmp_path / "run").config.blur_threshold == result["saved"]["bt"] == 0
    export_dataset(tmp_path / "run", tmp_path / "kept")
    assert len(check(tmp_path / "kept").usable().splits["train"]) == 160


@pytest.mark.slow
def test_a_stopped_trial_is_marked_and_can_be_finished_later(mislabelled, tmp_path):
    options = {
        "grid": "0,6",
        "seeds": 2,
        "vary": ("lr=0.003,1e-9",),
        "recipe": replace(LEARNING, steps=45),
    }
    result = sweep(mislabelled, tmp_path, early_stop=True, **options)
    stopped = [trial for trial in result["trials"] if trial["status"] == "stopped"]
    assert [(t["bt"], t["seed"], t["varied"]["lr"]) for t in stopped] == [
        (6, 0, 1e-9),
        (6, 1, 1e-9),
    ]
    assert not any("val" in trial for trial in stopped)
    assert result["best"]["varied"] == {"lr": 0.003}
    assert sweep(mislabelled, tmp_path, early_stop=True, **options)["trials"] == result["trials"]
    assert {t["status"] for t in sweep(mislabelled, tmp_path, **options)["trials"]} == {"finished"}
