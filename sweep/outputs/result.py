"""result.json. docs/outputs.md explains each key."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any

from msgspec import Struct

import blur
from blur.support.values import grouped
from detector.data.dataset import Dataset
from detector.data.loading import Checked
from sweep.choice.advice import Advice
from sweep.choice.verdict import Verdict
from sweep.final_test import Skipping, TestedModel
from sweep.folder import FORMAT
from sweep.options import Budget, Sweep
from sweep.plan import Plan
from sweep.scores import SURVEYED, Scores, score_frames
from sweep.scores.correlations import Correlations, correlate
from sweep.scores.survey import Surveyed, survey_training
from sweep.trials.results import TrialResult, trial_result
from sweep.trials.trainer import Estimate

_PROBLEMS_OF_A_KIND = 100
_LIBRARIES = (
    "torch",
    "torchvision",
    "opencv-python-headless",
    "numpy",
    "pycocotools",
    "ray",
    "mlflow",
)


class Reading(Struct, frozen=True):
    """What `export` needs to read the labels again."""

    path: str = ""
    merge: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class DatasetSummary(Struct, frozen=True, kw_only=True):
    root: str
    format: str
    synthetic: bool
    fingerprint: str
    split_fingerprints: dict[str, str]
    score_size: int | None
    leaked: int = 0
    """Validation frames whose video or group is also trained on."""
    reading: Reading = Reading()
    problem_counts: dict[str, int]
    problems: list[dict[str, str]]


class FramesSummary(Struct, frozen=True):
    root: str
    split_fingerprints: dict[str, str]


class Result(Struct, frozen=True, kw_only=True):
    format: int
    advice: Advice | None
    command: str
    preset: str | None
    budget: Budget
    recipe: dict[str, Any]
    dataset: DatasetSummary
    remedy_frames: dict[str, FramesSummary]
    restored: FramesSummary | None
    survey: Surveyed | None = None
    measures: Correlations
    trials: Sequence[TrialResult]
    best: TestedModel | None
    saved: TestedModel | None
    best_recipe: dict[str, Any]
    verdict: Verdict | None
    skipping: Sequence[Skipping]
    estimate: Estimate | None
    warnings: list[str] = []
    tested_models: int
    pictures: bool
    mlflow_run_id: str | None
    versions: dict[str, str]


def planned_result(
    sweep: Sweep, checked: Checked, scored: Sequence[Scores], plan: Plan, estimate: Estimate
) -> Result:
    """What a dry run gives, and what a sweep then fills in."""
    dataset, trainer = plan.dataset, plan.trainer
    remedy_summaries = {
        kind: FramesSummary(str(d.root), _fingerprints(d)) for kind, d in plan.remedy_frames.items()
    }
    motion, brightness = score_frames(dataset, SURVEYED, sweep.dataset.score_size)
    classes = sweep.dataset.merge, sweep.dataset.drop
    problems = grouped(checked.problems, lambda problem: problem.kind.name)
    return Result(
        format=FORMAT,
        advice=None,
        command=sweep.command(trainer.preset),
        preset=trainer.preset,
        budget=sweep.budget,
        recipe=trainer.settings,
        dataset=DatasetSummary(
            root=str(dataset.root),
            format=checked.format,
            synthetic=dataset.synthetic,
            fingerprint=dataset.fingerprint,
            split_fingerprints=_fingerprints(dataset),
            score_size=sweep.dataset.score_size,
            leaked=checked.leaked,
            reading=Reading(os.path.abspath(checked.path), *map(tuple, classes)),
            problem_counts={kind: len(same) for kind, same in problems.items()},
            problems=[
                p.as_json() for k in sorted(problems) for p in problems[k][:_PROBLEMS_OF_A_KIND]
            ],
        ),
        remedy_frames=remedy_summaries,
        restored=remedy_summaries.get("restored"),
        survey=survey_training(dataset, motion, brightness, trainer.image_size),
        measures=correlate(scored, dataset.splits["train"], motion, brightness),
        trials=list(map(trial_result, plan.trials)),
        best=None,
        saved=None,
        best_recipe={},
        verdict=None,
        skipping=[],
        estimate=estimate,
        tested_models=0,
        pictures=not sweep.no_pictures,
        mlflow_run_id=None,
        versions={"blursweep": blur.__version__, "python": platform.python_version()}
        | installed(_LIBRARIES),
    )


def _fingerprints(dataset: Dataset) -> dict[str, str]:
    return {str(split): key for split, key in dataset.split_fingerprints.items()}


def installed(libraries: Iterable[str]) -> dict[str, str]:
    return {name: d.version for name in libraries for d in metadata.distributions(name=name)}
