"""A sweep as MLflow runs: a parent, and a child for each trial. docs/outputs.md has the keys."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import urlencode, urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from msgspec import structs

from blur.support.console import say
from blur.support.files import fingerprint
from blur.support.values import grouped
from detector.data.dataset import count_boxes
from detector.metrics.coco import Metrics
from sweep.folder import DATABASE, RunFolder
from sweep.folder.claims import marker_of, note_copy
from sweep.folder.store import Store
from sweep.options import Sweep
from sweep.outputs.mlflow.artifacts import upload
from sweep.outputs.mlflow.database import part_of
from sweep.outputs.mlflow.mirror import Mirror, Status, Wanted
from sweep.outputs.mlflow.store import TrackingStore
from sweep.outputs.result import Result
from sweep.plan import Plan, Trial
from sweep.trials.job import Update
from sweep.trials.results import TrialResult

_STATUSES: dict[str, Status] = {"done": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
_SECONDS_TO_CLOSE_RUNS = 4
_HEADLINE = "AP"


class Tracker:
    """No method waits for MLflow while trials run, and none raises because of it."""

    def __init__(self, sweep: Sweep, plan: Plan, planned: Result, folder: RunFolder) -> None:
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._store = TrackingStore.from_environment()
        self._sweep, self._plan, self._folder = sweep, plan, folder
        self._mirror = Mirror(self._store, sweep.experiment, marker_of(folder).id)
        self._wanted: dict[str, Wanted] = {}
        self._trials = grouped(plan.trials, lambda trial: trial.key)

        dataset, name = planned.dataset, folder.path.name
        self._params = {"preset": planned.preset, "budget": planned.budget}
        self._tags = {"data": "synthetic" if dataset.synthetic else dataset.root}
        params = self._params | _recipe_params(_shared_recipe(plan))
        # Parameters cannot change, so an edited dataset gets a parent of its own.
        self._parent = fingerprint([dataset.fingerprint, dataset.score_size, params])
        if dataset.synthetic and "synthetic" not in name:
            name += " (synthetic)"
        tags = self._tags | {"command": planned.command[:5000]}
        self._want(self._parent, Wanted(name=name, params=params, tags=tags))

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            status: Status = "KILLED" if issubclass(kind, KeyboardInterrupt) else "FAILED"
            if unfinished := {
                key: run for key, run in self._wanted.items() if run.status == "RUNNING"
            }:
                for key, run in unfinished.items():
                    self._want(key, replace(run, status=status))
                self._mirror.flush(_SECONDS_TO_CLOSE_RUNS)
        self._mirror.close()

    def update(self, training: str, update: Update) -> None:
        history, final = update.history, update.metrics
        for trial in self._trials[training]:
            run = self._wanted.get(self._key(trial)) or self._new_child(trial)
            tags = {**run.tags, "state": update.state, "cause": update.cause[:5000]}
            metrics, curves = dict(run.metrics), dict(run.curves)
            if history:
                tags |= {"host": history.host, "device": history.device}
                val_ap = history.val_curve(self._plan.dataset, final)
                curves = {"train/loss": history.loss, "val/ap": val_ap}
            if final:
                metrics |= _named("val", final)
                metrics[_HEADLINE] = metrics.pop("val/ap")
            status = _STATUSES.get(update.state, "RUNNING")
            self._want(
                self._key(trial),
                replace(run, status=status, tags=tags, metrics=metrics, curves=curves),
            )

    def run_ids(self, results: Sequence[TrialResult]) -> tuple[str | None, list[TrialResult]]:
        """The parent's id, and the trials with theirs."""
        self._mirror.flush()
        return self._mirror.run_id(self._parent), [
            structs.replace(result, mlflow_run_id=self._mirror.run_id(self._key(trial)))
            for trial, result in zip(self._plan.trials, results, strict=True)
        ]

    def finish(self, result: Result, storage: RunFolder) -> None:
        """Once the run folder holds the result. The storage gets a copy of this folder's runs."""
        parent, best, verdict = self._wanted[self._parent], result.best, result.verdict
        parent = replace(parent, status="FINISHED" if best else "FAILED")
        if best and verdict:
            metrics = {"best/bt": best.bt, "best/val_ap": best.val["ap"]}
            tags = {"verdict": verdict.finding, "mlflow.note.content": verdict.sentence}
            parent = replace(
                parent,
                metrics=metrics | (_named("test", best.test) if best.test else {}),
                tags={**parent.tags, **tags, "best_bt": best.bt},
                upload=self._upload,
            )
        self._want(self._parent, parent)
        if self._mirror.trouble or not self._mirror.flush():
            say(
                f"warning: MLflow at {self._store} is not up to date: {self._mirror.trouble}. "
                "Once it works, the same command fills it in without training again."
            )
            return
        database = self._store.database
        if database and storage != self._folder and database.resolve() != storage.path / DATABASE:
            storage.store.write(DATABASE, part_of(database, marker_of(self._folder).id))

    def directions(self) -> str:
        command, address = self._store.ui()
        lines = [f"MLflow:  {command or address}"]
        if parent := self._mirror.run_id(self._parent):
            runs = f"{address}/#/experiments/{self._mirror.experiment_id}/runs"
            # Sorted by anything but date, the table lists children instead of folding them away.
            view = {
                "workflowType": "machine_learning",
                "orderByKey": f"metrics.`{_HEADLINE}`",
                "searchFilter": f"tags.mlflow.parentRunId='{parent}'",
            }
            lines += [f"  trials:  {runs}?{urlencode(view)}", f"  verdict: {runs}/{parent}"]
        return "\n".join(lines)

    def _upload(self, client: MlflowClient, run_id: str) -> None:
        place = urlsplit(str(client.get_run(run_id).info.artifact_uri))
        is_local = bool(self._store.database) and place.scheme in ("file", "")
        if is_local:
            note_copy(self._folder, Store(url2pathname(place.path)))
        upload(client, run_id, self._folder.path, pictures=is_local or self._sweep.upload_pictures)

    def _new_child(self, trial: Trial) -> Wanted:
        training = trial.training
        # Compare's plots start from the parameter that sorts first, so none may sort before `bt`.
        params = {"bt": trial.arm.bt, "seed": training.seed, "subset": trial.arm.kind}
        sizes = {"train_images": len(training.frames), "steps": training.steps}
        return Wanted(
            name=trial.name,
            parent=self._parent,
            params=params | self._params | sizes | _recipe_params(training.recipe.as_dict()),
            tags=self._tags | {"training": trial.key},
            first_metric=_HEADLINE,
            metrics={f"train/boxes/{_safe(n)}": c for n, c in count_boxes(training.frames).items()},
        )

    def _key(self, trial: Trial) -> str:
        return fingerprint([self._parent, trial.name, trial.key])

    def _want(self, key: str, run: Wanted) -> None:
        self._wanted[key] = run
        self._mirror.want(key, run)


def _shared_recipe(plan: Plan) -> dict[str, object]:
    """The part of the base recipe that every trial really has."""
    return {
        name: value
        for name, value in plan.base_recipe.as_dict().items()
        if all(
            name not in t.varied and getattr(t.training.recipe, name) == value for t in plan.trials
        )
    }


def _recipe_params(recipe: dict[str, object]) -> dict[str, object]:
    return {f"recipe/{name}": value for name, value in recipe.items() if value is not None}


def _named(split: str, metrics: Metrics) -> dict[str, float]:
    by_class = {f"{split}/class_ap/{_safe(name)}": ap for name, ap in metrics["per_class"].items()}
    summaries = {"ap": metrics["ap"], "ap50": metrics["ap50"], "ap75": metrics["ap75"]}
    return {f"{split}/{name}": value for name, value in summaries.items()} | by_class


def _safe(name: str) -> str:
    """A class's name as MLflow accepts it. A changed one gets a suffix, to stay distinct."""
    plain = re.sub(r"[^\w -]", "_", name).strip()[:100]
    return name if name and plain == name else f"{plain}-{fingerprint(name)[:6]}"
