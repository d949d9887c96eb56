"""Running jobs as a Ray Tune grid.

Tune places, retries and stops them. What counts as done is decided by the records alone, so a
sweep resumes by running a new grid over the jobs that are left.
"""

import os
import pickle
import tempfile
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from ray import tune
from ray.exceptions import RayTaskError
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler

from blur.support.memory import keep_freed_memory
from blur.support.parallel import BackgroundWorker
from detector.history import NINTHS
from sweep.trials.job import Job, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.ray.head import REAL_HOME

RETRIES = 3
Work = Callable[[Job, NodeFiles, Callable[[Update], None]], None]


def run_grid(
    jobs: Sequence[Job],
    files: NodeFiles,
    *,
    work: Work,
    cpus: float,
    on_update: Callable[[Job, Update], None],
    on_tick: Callable[[], None] = lambda: None,
    stoppable: Collection[str] = (),
) -> None:
    """Run `work` on each job, with `cpus` reserved. The `stoppable` are given up if they trail."""
    by_key = {job.key: job for job in jobs}
    trainable = tune.with_parameters(_run_one, jobs=by_key, files=files, work=work)
    with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        tune.Tuner(
            tune.with_resources(trainable, {"CPU": cpus, "GPU": jobs[0].resources.gpus}),
            param_space={"job": tune.grid_search(list(by_key))},
            tune_config=tune.TuneConfig(
                reuse_actors=True, scheduler=_Asha(stoppable) if stoppable else None
            ),
            run_config=tune.RunConfig(
                name="grid",
                storage_path=scratch,
                verbose=0,
                failure_config=tune.FailureConfig(max_failures=RETRIES),
                callbacks=[_Listener(by_key, on_update, on_tick)],
            ),
        ).fit()


def _run_one(
    config: dict[str, str], *, jobs: Mapping[str, Job], files: NodeFiles, work: Work
) -> None:
    # A runtime environment would undo a private Ray's HOME too, but restarts every worker.
    if home := os.environ.get(REAL_HOME):
        os.environ["HOME"] = home
    keep_freed_memory()
    job = jobs[config["job"]]

    def report(update: Update) -> None:
        metrics: dict[str, Any] = {"update": update}
        if update.val_ap is not None and update.history:
            ninths = round(NINTHS * update.history.step / job.training.steps)
            metrics |= {"val_ap": update.val_ap, "ninths": ninths}
        sender.start(tune.report, metrics)  # which waits for the driver
        if "val_ap" in metrics:  # and may end the trial here
            sender.wait()

    with BackgroundWorker() as sender:
        work(job, files, report)
        sender.wait()


class _Asha(ASHAScheduler):
    """Halves the field at one third and at two thirds of training."""

    def __init__(self, stoppable: Collection[str]) -> None:
        super().__init__(
            "ninths", "val_ap", "max", max_t=NINTHS, grace_period=3, reduction_factor=2
        )
        self._stoppable = stoppable

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> str:
        decision = super().on_trial_result(tune_controller, trial, result)
        return decision if trial.config["job"] in self._stoppable else self.CONTINUE


_Callback: Any = tune.Callback  # Tune passes its arguments by name, so ours can take fewer


class _Listener(_Callback):  # type: ignore[misc]
    def __init__(
        self,
        jobs: Mapping[str, Job],
        on_update: Callable[[Job, Update], None],
        on_tick: Callable[[], None],
    ) -> None:
        self._jobs, self._on_update, self._on_tick = jobs, on_update, on_tick

    def __reduce__(self) -> tuple[Any, ...]:
        """Tune pickles its callbacks for a restore that we never make."""
        return tune.Callback, ()

    def on_step_end(self, **_: Any) -> None:
        self._on_tick()

    def on_trial_result(self, *, trial: Trial, result: dict[str, Any], **_: Any) -> None:
        update: Update = result["update"]
        if update.checkpointed:  # days on spot machines bring many losses, but not in a row
            trial.max_failures = trial.num_failures + RETRIES
        self._tell(trial, update)

    def on_trial_complete(self, *, trial: Trial, **_: Any) -> None:
        last: Update = trial.last_result["update"]
        if last.state == "running":
            self._tell(trial, Update("stopped", last.history))

    def on_trial_recover(self, *, trial: Trial, **_: Any) -> None:
        self._tell(trial, Update("retrying", cause=_cause(trial)))

    def on_trial_error(self, *, trial: Trial, **_: Any) -> None:
        self._tell(trial, Update("failed", cause=_cause(trial)))

    def _tell(self, trial: Trial, update: Update) -> None:
        self._on_update(self._jobs[trial.config["job"]], update)


def _cause(trial: Trial) -> str:
    # Tune's own getter looks in a copy that is only made later.
    file = trial.pickled_error_file
    error = pickle.loads(Path(file).read_bytes()) if file else None
    if isinstance(error, RayTaskError):
        return f"{type(error.cause).__name__}: {error.cause}"
    return "Its process or node was lost. If memory ran out, lower --micro-batch."
