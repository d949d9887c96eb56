"""result.json. docs/outputs.md explains each key."""

import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any, NamedTuple

from msgspec import Struct, structs

import blur
from blur.support.values import grouped
from detector.data.loading import Checked
from detector.recipe import Preset
from sweep.choice.advice import Advice, Evidence, advise
from sweep.choice.verdict import Verdict
from sweep.final_test import Best, Skipping
from sweep.folder import FORMAT
from sweep.options import Budget, Sweep
from sweep.outputs.sentences import model_words, setting, verdict_sentence
from sweep.plan import Plan
from sweep.plan.cost import Estimate
from sweep.plan.recipes import Varied
from sweep.trials.results import Cell, TrialResult, cells_of, trial_result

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


class DatasetSummary(Struct, frozen=True, kw_only=True):
    root: str
    format: str
    synthetic: bool
    fingerprint: str
    split_fingerprints: dict[str, str]
    score_size: int | None
    problem_counts: dict[str, int]
    problems: list[dict[str, str]]


class Result(Struct, frozen=True, kw_only=True):
    format: int
    advice: Advice | None
    command: str
    preset: Preset
    budget: Budget
    recipe: dict[str, Any]
    dataset: DatasetSummary
    trials: Sequence[TrialResult]
    best: Best | None
    best_recipe: dict[str, Any]
    verdict: Verdict | None
    skipping: Sequence[Skipping]
    estimate: Estimate | None
    tested_models: int
    pictures: bool
    mlflow_run_id: str | None
    versions: dict[str, str]

    def cells(self, arm: str = "filtered", varied: Varied | None = None) -> list[Cell]:
        """Those of one kind of arm and one recipe: by default the winning one."""
        varied = (self.best or self.trials[0]).varied if varied is None else varied
        return cells_of(t for t in self.trials if t.arm == arm and t.varied == varied)


class Outcome(NamedTuple):
    """What the stages after the plan give."""

    estimate: Estimate
    trials: Sequence[TrialResult]
    best: Best | None = None
    verdict: Verdict | None = None
    skipping: Sequence[Skipping] = ()
    tested_models: int = 0
    mlflow_run_id: str | None = None


def make_result(sweep: Sweep, checked: Checked, plan: Plan, outcome: Outcome) -> Result:
    estimate, trials, best, verdict, skipping, tested_models, mlflow_run_id = outcome
    dataset, preset = plan.dataset, plan.recipes.preset
    problems = grouped(checked.problems, lambda problem: problem.kind.name)
    best_recipe = plan.trial_of(best.training).training.recipe.as_dict() if best else {}
    advice = None
    if best and verdict:
        model = model_words(preset, best_recipe, dataset.synthetic)
        advice = advise(Evidence(verdict, trials, dataset, checked.leaked, model), sweep, preset)
        words = setting(preset, best_recipe, best.varied, dataset.synthetic)
        verdict = structs.replace(verdict, sentence=verdict_sentence(verdict, words))
    return Result(
        format=FORMAT,
        advice=advice,
        command=sweep.command(preset),
        preset=preset,
        budget=sweep.budget,
        recipe=plan.base_recipe.as_dict(),
        dataset=DatasetSummary(
            root=str(dataset.root),
            format=checked.format,
            synthetic=dataset.synthetic,
            fingerprint=dataset.fingerprint,
            split_fingerprints={
                str(split): key for split, key in dataset.split_fingerprints.items()
            },
            score_size=sweep.dataset.score_size,
            problem_counts={kind: len(same) for kind, same in problems.items()},
            problems=[
                p.as_json() for k in sorted(problems) for p in problems[k][:_PROBLEMS_OF_A_KIND]
            ],
        ),
        trials=trials,
        best=best,
        best_recipe=best_recipe,
        verdict=verdict,
        skipping=skipping,
        estimate=estimate,
        tested_models=tested_models,
        pictures=not sweep.no_pictures,
        mlflow_run_id=mlflow_run_id,
        versions={"blursweep": blur.__version__, "python": platform.python_version()}
        | installed(_LIBRARIES),
    )


def planned_result(sweep: Sweep, checked: Checked, plan: Plan, estimate: Estimate) -> Result:
    """What a dry run gives."""
    return make_result(
        sweep, checked, plan, Outcome(estimate, list(map(trial_result, plan.trials)))
    )


def installed(libraries: Iterable[str]) -> dict[str, str]:
    return {name: d.version for name in libraries for d in metadata.distributions(name=name)}
