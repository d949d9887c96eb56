"""A sweep as MLflow runs: a parent, and a child for each trial. docs/outputs.md has the keys."""

import logging
import re
from collections.abc import Callable, Sequence
from functools import partial
from urllib.parse import urlencode, urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from msgspec import structs

from blur.support.console import echo
from blur.support.files import fingerprint
from detector.data.dataset import count_boxes
from detector.metrics.coco import Metrics
from sweep.final_test import TestedModel
from sweep.folder import DATABASE, RunFolder
from sweep.folder.claims import marker_of, note_copy
from sweep.folder.store import Store
from sweep.options import Sweep
from sweep.outputs.mlflow.artifacts import ModelListing, upload
from sweep.outputs.mlflow.database import part_of
from sweep.outputs.mlflow.mirror import HEADLINE, STATE_TAG, Mirror, Status, Wanted
from sweep.outputs.mlflow.store import TrackingStore
from sweep.outputs.result import Result
from sweep.plan import Plan, Trial
from sweep.trials.job import Update
from sweep.trials.results import TrialResult

_STATUSES: dict[str, Status] = {"done": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}
Report = Callable[[bool], str]
"""With or without pictures."""
_VIEW = {"workflowType": "machine_learning"}


class Tracker:
    """No method waits for MLflow while trials run, and none raises because of it."""

    def __init__(self, sweep: Sweep, plan: Plan, folder: RunFolder) -> None:
        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.ERROR)
        self._store = TrackingStore.from_environment()
        self._sweep, self._plan, self._folder = sweep, plan, folder
        self._mirror = Mirror(self._store, sweep.experiment, marker_of(folder).id)

        dataset, name = plan.dataset, folder.path.name
        self._params = {"preset": plan.trainer.preset or "none", "budget": sweep.budget}
        self._tags = {"data": "synthetic" if dataset.synthetic else str(dataset.root)}
        self._tags |= {f"class/{_safe(n)}": n[:5000] for n in dataset.classes if _safe(n) != n}
        params = self._params | _recipe_params(_shared_recipe(plan))
        # Parameters cannot change, so an edited dataset gets a parent of its own.
        self._parent = fingerprint([dataset.fingerprint, sweep.dataset.score_size, params])
        if dataset.synthetic and "synthetic" not in name:
            name += " (synthetic)"
        tags = self._tags | {"command": sweep.command(plan.trainer.preset)[:5000]}
        self._mirror.wanted[self._parent] = Wanted(name, params, tags)

    def __enter__(self) -> "Tracker":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._mirror.close("KILLED" if kind is KeyboardInterrupt else "FAILED")

    def update(self, trial: Trial, update: Update) -> None:
        self._mirror.wanted[self._key(trial.name, trial.key)] = self._child(trial, update)

    def run_ids(self, trials: Sequence[TrialResult]) -> tuple[str | None, list[TrialResult]]:
        """The parent's id, and the trials with theirs."""
        self._mirror.flush()
        ids = self._mirror.run_ids
        return ids.get(self._parent), [
            structs.replace(t, mlflow_run_id=ids.get(self._key(t.name, t.training))) for t in trials
        ]

    def finish(self, result: Result, storage: RunFolder, report: Report | None) -> None:
        """Once the run folder holds the result. The storage gets a copy of this folder's runs."""
        parent = self._mirror.wanted[self._parent]._replace(status="FAILED")
        best, saved, verdict, advice = result.best, result.saved, result.verdict, result.advice
        if best and saved and verdict and advice:
            metrics = {"best/bt": best.bt, "best/val_ap": best.val["ap"]}
            metrics["best/mean_val_ap"] = best.mean_val_ap
            metrics |= _named("test", best.test) if best.test else {}
            metrics |= {"saved/bt": saved.bt}
            metrics |= {"saved/test_ap": saved.test["ap"]} if saved.test else {}
            tags = {**parent.tags, "verdict": verdict.finding, "best_bt": best.bt}
            tags |= {"best_arm": best.arm, "best_measure": best.measure}
            link = ""
            if won := self._mark(result, best, "winner"):
                tags["winner_run_id"] = won
            if kept := self._mark(result, saved, "saved"):
                tags["saved_run_id"] = kept
                runs = self._store.runs_link(self._mirror.experiment_id)
                page = f"{runs}/{kept}?{urlencode(_VIEW)}"
                # Within the UI, wherever that is served.
                link = f"[The trial that was saved]({page[max(0, page.find('#')) :]})"
            command = f"To sharpen the answer: {_as_code(advice.next)}" if advice.next else ""
            tried = "\n".join(f"- {_as_text(line)}" for line in advice.tried)
            outlook = advice.outlook.sentence if advice.outlook else ""
            sentences = _as_text(advice.sentence), _as_text(verdict.sentence)
            parts = *sentences, tried if len(advice.tried) > 1 else "", link, command, outlook
            note = "\n\n".join(filter(None, parts))
            tags |= {"advice": advice.action, "mlflow.note.content": note[:5000]}
            upload = partial(self._upload, report, result.pictures, self._listing(saved))
            parent = parent._replace(status="FINISHED", metrics=metrics, tags=tags, upload=upload)
        self._mirror.wanted[self._parent] = parent
        database = self._store.database
        if self._mirror.trouble or not self._mirror.flush():
            echo(
                f"warning: MLflow at {self._store} is not up to date: {self._mirror.trouble}. "
                "Once it works, the same command fills it in without training again."
            )
        elif database and storage != self._folder and database.resolve() != storage.path / DATABASE:
            storage.store.write(DATABASE, part_of(database, marker_of(self._folder).id))

    def directions(self) -> str:
        lines = [f"MLflow:  {self._store.ui_command() or self._store}"]
        if parent := self._mirror.run_ids.get(self._parent):
            runs = self._store.runs_link(self._mirror.experiment_id)
            # Sorted by anything but date, the table lists children instead of folding them away.
            view = _VIEW | {"orderByKey": f"metrics.`{HEADLINE}`"}
            trials = f"tags.mlflow.parentRunId='{parent}' and params.subset!='control'"
            measures = dict.fromkeys(trial.arm.measure for trial in self._plan.trials)
            for measure in measures:  # each has a scale of its own, and so its own plot against BT
                only = f" and params.measure={measure!r}" if len(measures) > 1 else ""
                link = f"{runs}?{urlencode(view | {'searchFilter': trials + only})}"
                lines.append(f"  trials{f' by {measure}' if only else ''}:  {link}")
            lines.append(f"  verdict: {runs}/{parent}?{urlencode(_VIEW)}")
        return "\n".join(lines)

    def _mark(self, result: Result, model: TestedModel, tag: str) -> str | None:
        """Tag every trial, since a wider sweep may choose another. Returns the model's run."""
        run_id, wanted = None, self._mirror.wanted
        for trial in result.trials:
            is_it = (trial.identity, trial.seed) == (model.identity, model.seed)
            if child := wanted.get(key := self._key(trial.name, trial.training)):
                tags, metrics = {**child.tags, tag: str(is_it).lower()}, dict(child.metrics)
                if is_it and model.test:
                    tags["tested"], metrics = "true", metrics | _named("test", model.test)
                wanted[key] = child._replace(tags=tags, metrics=metrics)
                run_id = self._mirror.run_ids.get(key) if is_it else run_id
        return run_id

    def _listing(self, saved: TestedModel) -> ModelListing:
        child = self._child(self._plan.trial_of(saved.identity), Update("done"))
        metrics = _named("val", saved.val) | (_named("test", saved.test) if saved.test else {})
        return ModelListing(f"{self._folder.path.name} {child.name}", child.params, metrics)

    def _upload(
        self,
        report: Report | None,
        pictures: bool,
        listing: ModelListing,
        client: MlflowClient,
        run_id: str,
    ) -> None:
        place = urlsplit(str(client.get_run(run_id).info.artifact_uri))
        is_local = bool(self._store.database) and place.scheme in ("file", "")
        if is_local:
            note_copy(self._folder, Store(url2pathname(place.path)))
        page = report(pictures and (is_local or self._sweep.upload_pictures)) if report else None
        upload(client, run_id, self._folder.path, page, listing)

    def _child(self, trial: Trial, update: Update) -> Wanted:
        training, history, final = trial.training, update.history, update.metrics
        # Compare's plots start from the parameter that sorts first, so none may sort before `bt`.
        arm: dict[str, object] = {
            "bt": trial.arm.bt,
            "seed": training.seed,
            "subset": trial.arm.kind,
        }
        if not trial.identity.is_remedy:
            arm["measure"] = trial.arm.measure
        if trial.fold:
            arm["fold"] = trial.fold.number
        if training.shake:
            arm["shake"] = training.shake
        sizes = {"train_images": len(training.frames)} | training.length
        params = arm | sizes | self._params | _recipe_params(training.settings)
        tags = self._tags | {
            "training": trial.key,
            STATE_TAG: update.state,
            "cause": update.cause[:5000],
        }
        metrics: dict[str, float] = {}
        curves = {}
        if history:
            tags |= {"host": history.host, "device": history.device}
            curves = {
                "train/loss": history.loss,
                "val/ap": history.val_curve(trial.arm.dataset, final),
            }
        if final:
            metrics = {
                f"train/boxes/{_safe(n)}": c for n, c in count_boxes(training.frames).items()
            }
            metrics |= _named("val", final)
            metrics[HEADLINE] = metrics.pop("val/ap")
        status = _STATUSES.get(update.state, "RUNNING")
        return Wanted(trial.name, params, tags, status, self._parent, metrics, curves)

    def _key(self, name: str, training: str) -> str:
        return fingerprint([self._parent, name, training])


def _shared_recipe(plan: Plan) -> dict[str, object]:
    """The part of the base recipe that every trial really has."""
    return {
        name: value
        for name, value in plan.trainer.settings.items()
        if all(
            name not in t.varied and t.training.settings.get(name, value) == value
            for t in plan.trials
        )
    }


def _recipe_params(recipe: dict[str, object]) -> dict[str, object]:
    return {
        f"recipe/{name}": str(value)[:5000] for name, value in recipe.items() if value is not None
    }


def _named(split: str, metrics: Metrics) -> dict[str, float]:
    by_class = {f"{split}/class_ap/{_safe(name)}": ap for name, ap in metrics["per_class"].items()}
    summaries = {"ap": metrics["ap"], "ap50": metrics["ap50"], "ap75": metrics["ap75"]}
    return {f"{split}/{name}": value for name, value in summaries.items()} | by_class


def _as_text(sentence: str) -> str:
    """MLflow shows a note as Markdown, and a measure's name is the user's."""
    return re.sub(r"[\\`*_~\[\]<>]", r"\\\g<0>", sentence)


def _as_code(command: str) -> str:
    """Inline, since a block would not wrap."""
    fence = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))
    return f"{fence} {' '.join(command.splitlines())} {fence}"


def _safe(name: str) -> str:
    """A class's name as MLflow accepts it. A changed one gets a suffix, to stay distinct."""
    plain = re.sub(r"[^\w -]", "_", name).strip()[:100]
    return name if name and plain == name else f"{plain}-{fingerprint(name)[:6]}"
