"""A sweep as MLflow runs: a parent, and a child for each trial. docs/outputs.md has the keys."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from blur.support.command import say
from blur.support.files import fingerprint
from detector.data.dataset import count_boxes
from detector.metrics.coco import Metrics
from sweep.job import Update, split_key
from sweep.options import Sweep
from sweep.plan import Plan, Trial
from sweep.report.page import render_report
from sweep.result import REPORT_FILE, Result
from sweep.run_folder import RunFolder
from sweep.tracking.artifacts import upload
from sweep.tracking.mirror import Mirror, Status, Wanted
from sweep.tracking.store import TrackingStore, import_mlflow

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STATUSES: dict[str, Status] = {"done": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
_SECONDS_TO_CLOSE_RUNS = 4
_HEADLINE = "AP"


class Tracker:
    """No method waits for MLflow while trials run, and none raises because of it."""

    def __init__(self, sweep: Sweep, plan: Plan, result: Result, folder: RunFolder) -> None:
        import_mlflow()
        self.store = TrackingStore.from_environment()
        self._sweep, self._plan, self._folder = sweep, plan, folder
        self._val = split_key(plan.dataset, "val")
        self._mirror = Mirror(self.store, sweep.experiment, folder.id)
        self._wanted: dict[str, Wanted] = {}
        self._trials: dict[str, list[Trial]] = defaultdict(list)
        for trial in plan.trials:
            self._trials[trial.training.key].append(trial)

        dataset = result["dataset"]
        self._shared = {"preset": result["preset"], "budget": result["budget"]}
        self._shared_tags = {"data": "synthetic" if dataset["synthetic"] else dataset["root"]}
        # Parameters cannot change, so an edited dataset gets a parent of its own.
        self._parent = fingerprint([dataset["fingerprint"], dataset["score_size"], self._shared])
        label = " (synthetic)" * (dataset["synthetic"] and "synthetic" not in folder.path.name)
        parent = Wanted(
            name=folder.path.name + label,
            status="RUNNING",
            params=self._shared | _recipe_params(result["recipe"]),
            tags=self._shared_tags | {"command": result["command"][:5000]},
        )
        self._want(self._parent, parent)

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            status: Status = "KILLED" if issubclass(kind, KeyboardInterrupt) else "FAILED"
            for key, run in list(self._wanted.items()):
                if run.status == "RUNNING":
                    self._want(key, replace(run, status=status))
            self._mirror.flush(_SECONDS_TO_CLOSE_RUNS)
        self._mirror.close()

    def update(self, training_key: str, update: Update) -> None:
        records = self._folder.records(training_key)
        is_done = update.state == "done"
        history = records.history() if is_done else update.history
        for trial in self._trials[training_key]:
            run = self._wanted.get(self._key(trial)) or self._new_child(trial)
            tags = {**run.tags, "state": update.state, "cause": update.cause[:5000]}
            metrics, curves = dict(run.metrics), dict(run.curves)
            if history:
                tags |= {"host": history.host, "device": history.device}
                curves = {
                    "train/loss": history.loss,
                    "val/ap": history.val_ap.get(self._val.fingerprint, []),
                }
            if history and is_done:
                final = records.metrics(self._val)
                metrics |= {_HEADLINE: final["ap"]} | _named("val", final)
                curves["val/ap"] = [*curves["val/ap"], [history.step, metrics.pop("val/ap")]]
            status = _STATUSES.get(update.state, "RUNNING")
            self._want(
                self._key(trial),
                replace(run, status=status, tags=tags, metrics=metrics, curves=curves),
            )

    def with_run_ids(self, result: Result) -> Result:
        for trial, record in zip(self._plan.trials, result["trials"], strict=True):
            if self._key(trial) not in self._wanted:  # never started, as its first seed trailed
                self.update(
                    trial.training.key, Update(state="failed" if "error" in record else "stopped")
                )
        self._mirror.flush()
        trials = [
            record | {"mlflow_run_id": self._mirror.run_id(self._key(trial))}
            for trial, record in zip(self._plan.trials, result["trials"], strict=True)
        ]
        return result | {"trials": trials, "mlflow_run_id": self._mirror.run_id(self._parent)}

    def finish(self, result: Result) -> None:
        parent, best, verdict = self._wanted[self._parent], result["best"], result["verdict"]
        parent = replace(parent, status="FINISHED" if best else "FAILED")
        if best and verdict:
            metrics = {"best/bt": best["bt"], "best/val_ap": best["val"]["ap"]}
            tags = {"verdict": verdict["finding"], "mlflow.note.content": verdict["sentence"]}
            parent = replace(
                parent,
                metrics=metrics | (_named("test", best["test"]) if best["test"] else {}),
                tags={**parent.tags, **tags, "best_bt": best["bt"]},
                upload=lambda client, run_id: upload(
                    client, run_id, self._folder, result, self._report_for(client, run_id, result)
                ),
            )
        self._want(self._parent, parent)
        if self._mirror.trouble or not self._mirror.flush():
            say(
                f"warning: MLflow at {self.store} is not up to date: {self._mirror.trouble}. "
                "Once it works, the same command fills it in without training again."
            )

    def directions(self) -> str:
        command, address = self.store.ui()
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

    def _report_for(self, client: "MlflowClient", run_id: str, result: Result) -> str:
        artifacts = client.get_run(run_id).info.artifact_uri
        is_local = self.store.database and artifacts.startswith(("file:", "/"))
        if is_local or self._sweep.upload_pictures:
            return (self._folder.path / REPORT_FILE).read_text("utf-8")
        return render_report(self._folder, result, self._plan.dataset, pictures=False)

    def _new_child(self, trial: Trial) -> Wanted:
        training = trial.training
        # Compare's plots start from the parameter that sorts first, so none may sort before `bt`.
        params = {"bt": trial.bt, "seed": trial.seed, "subset": trial.arm, **self._shared}
        sizes = {"train_images": len(training.frames), "steps": training.steps}
        return Wanted(
            name=trial.name,
            status="RUNNING",
            parent=self._parent,
            params=params | sizes | _recipe_params(training.recipe.as_dict()),
            tags=self._shared_tags | {"training": training.key},
            first_metric=_HEADLINE,
            metrics={f"train/boxes/{_safe(n)}": c for n, c in count_boxes(training.frames).items()},
        )

    def _key(self, trial: Trial) -> str:
        return fingerprint([self._parent, trial.name, trial.training.key])

    def _want(self, key: str, run: Wanted) -> None:
        self._wanted[key] = run
        self._mirror.want(key, run)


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
