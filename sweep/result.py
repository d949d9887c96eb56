"""result.json: its shape, and how it is filled in. docs/outputs.md explains each key."""

import platform
from collections import Counter
from collections.abc import Iterable
from importlib import metadata
from itertools import groupby, islice
from typing import Any, Literal, NotRequired, TypedDict

import blur
from detector.data.dataset import count_boxes
from detector.data.loading import Checked
from detector.metrics.coco import Metrics
from detector.metrics.presence import Figures, Level
from detector.recipe import Preset, Recipe
from sweep.choice import Verdict
from sweep.options import Budget, Sweep
from sweep.plan import Arm, Plan, Trial
from sweep.recipe_flags import Varied
from sweep.run_folder import FORMAT

RESULT_FILE = "result.json"
REPORT_FILE = "report.html"
_PROBLEMS_OF_A_KIND = 100
_LIBRARIES = (
    "torch",
    "torchvision",
    "opencv-python-headless",
    "pycocotools",
    "numpy",
    "ray",
    "mlflow",
)


class TrialResult(TypedDict):
    bt: float
    seed: int
    arm: Arm
    varied: NotRequired[Varied]
    train_images: int
    train_empty_images: int
    train_boxes: dict[str, int]
    steps: int
    status: NotRequired[Literal["finished", "stopped", "failed"]]
    error: NotRequired[str]
    training: NotRequired[str]
    val: NotRequired[Metrics]
    predictions: NotRequired[str]
    mlflow_run_id: NotRequired[str | None]


class Presence(TypedDict):
    confidence: float
    chosen_by: Level
    test_frames: Figures | None
    test_boxes: Figures | None


class Best(TypedDict):
    bt: float
    seed: int
    varied: NotRequired[Varied]
    training: str
    mean_val_ap: float
    val: Metrics
    test: Metrics | None
    predictions: str | None
    presence: Presence


class DatasetSummary(TypedDict):
    root: str
    format: str
    synthetic: bool
    fingerprint: str
    split_fingerprints: dict[str, str]
    score_size: int | None
    problem_counts: dict[str, int]
    problems: list[dict[str, str]]


class Result(TypedDict):
    format: int
    command: str
    preset: Preset
    budget: Budget
    recipe: dict[str, Any]
    dataset: DatasetSummary
    trials: list[TrialResult]
    best: Best | None
    verdict: Verdict | None
    tested_models: int
    pictures: bool
    mlflow_run_id: str | None
    versions: dict[str, str]


def planned_result(
    sweep: Sweep, checked: Checked, plan: Plan, preset: Preset, recipe: Recipe
) -> Result:
    """All that is known before training, which is what a dry run prints."""
    dataset = plan.dataset
    by_kind = groupby(sorted(checked.problems, key=lambda p: p.kind.name), lambda p: p.kind)
    return Result(
        format=FORMAT,
        command=sweep.command(),
        preset=preset,
        budget=sweep.budget,
        recipe=recipe.as_dict(),
        dataset=DatasetSummary(
            root=str(dataset.root),
            format=checked.format,
            synthetic=dataset.synthetic,
            fingerprint=dataset.fingerprint,
            split_fingerprints={
                str(split): key for split, key in dataset.split_fingerprints.items()
            },
            score_size=sweep.dataset.score_size,
            problem_counts=dict(Counter(problem.kind.name for problem in checked.problems)),
            problems=[
                p.as_json() for _, same in by_kind for p in islice(same, _PROBLEMS_OF_A_KIND)
            ],
        ),
        trials=[planned_trial(trial) for trial in plan.trials],
        best=None,
        verdict=None,
        tested_models=0,
        pictures=not sweep.no_pictures,
        mlflow_run_id=None,
        versions=_versions(_LIBRARIES),
    )


def planned_trial(trial: Trial) -> TrialResult:
    training = trial.training
    boxes = count_boxes(training.frames)
    result = TrialResult(
        bt=trial.bt,
        seed=trial.seed,
        arm=trial.arm,
        train_images=len(training.frames),
        train_empty_images=sum(not frame.objects for frame in training.frames),
        train_boxes={name: boxes[name] for name in training.classes},
        steps=training.steps,
    )
    if trial.varied:
        result["varied"] = trial.varied
    return result


def _versions(libraries: Iterable[str]) -> dict[str, str]:
    found = {name: d.version for name in libraries for d in metadata.distributions(name=name)}
    return {"blursweep": blur.__version__, "python": platform.python_version(), **found}
