"""The sweep from end to end: dataset, scores, plan, trials, choice, test, outputs."""

import os
import sys
from dataclasses import asdict, dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from blur.support.command import printable, say
from blur.support.errors import WorkError
from blur.support.files import write_json
from blur.support.memory import large_import
from detector.data.coco_form import write_annotations
from detector.data.loading import check_dataset
from detector.data.synthetic import demo_dataset
from detector.recipe import PRESETS, Preset, Recipe
from detector.train.weights import WeightsFile, find_weights
from sweep.conclusion import conclude, save_model, trial_results
from sweep.grid import parse_grid
from sweep.machines import Machines
from sweep.options import Sweep
from sweep.plan import Plan, Variant, make_plan, thresholds_for
from sweep.publishing import open_storage, publish
from sweep.recipe_flags import Varied, parse_vary
from sweep.report.page import write_report
from sweep.result import REPORT_FILE, RESULT_FILE, Result, planned_result
from sweep.run_folder import RunFolder, default_folder
from sweep.runner import Runner
from sweep.tracking.tracker import Tracker
from sweep.wording import describe_outcome, describe_plan

_DEMO_STEPS = 400


@dataclass(frozen=True)
class Run:
    folder: Path
    result: Result
    """The content of result.json."""

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def report(self) -> Path:
        return self.folder / REPORT_FILE


class TrialsFailed(WorkError):
    """Some trials failed for good. `result` holds their causes, and the others' figures."""

    def __init__(self, result: Result, causes: dict[str, str]) -> None:
        listed = "".join(f"\n  {name}: {cause}" for name, cause in causes.items())
        super().__init__(
            f"No winner is named, since trials failed. Finished ones are kept.{listed}"
        )
        self.result = result


def run_sweep(sweep: Sweep) -> Run:
    """Run a sweep, or the part of it that its run folder does not hold yet."""
    grid = parse_grid(sweep.grid)
    for varied in parse_vary(sweep.vary):  # bad flags stop us before scoring
        _recipe(sweep, sweep.preset or "quick", varied)
    data = sweep.data_path or _demo()
    checked = check_dataset(data, sweep.dataset)
    dataset = checked.usable()
    _show(sweep, checked.summary())
    thresholds = thresholds_for(dataset, grid)

    with Machines(sweep.compute) as machines:
        preset = sweep.preset or _default_preset(sweep, machines)
        recipe = _recipe(sweep, preset, {})
        variants = _variants(sweep, preset)
        plan = make_plan(
            dataset,
            thresholds,
            variants,
            budget=sweep.budget,
            seeds=sweep.seeds,
            control=sweep.control,
        )
        result = planned_result(_pinned(sweep, preset), checked, plan, preset, recipe)
        _show(sweep, describe_plan(plan, result))
        out = sweep.out or default_folder(data, preset, _settings(sweep, recipe))
        folder = RunFolder(Path(out).expanduser().absolute())
        if sweep.dry_run:
            return Run(folder.path, result)
        with folder.claim(data, dataset, _identity(recipe, variants)):
            return Run(folder.path, _execute(sweep, plan, result, folder, machines))


def _execute(
    sweep: Sweep, plan: Plan, result: Result, folder: RunFolder, machines: Machines
) -> Result:
    storage = open_storage(sweep.compute, folder)
    if not all(folder.records(key).is_trained() for key in plan.trainings):
        with large_import():  # now, and not beside the imports on the tracker's thread
            import_module("sweep.on_ray.grid")
    with Tracker(sweep, plan, result, folder) as tracker:
        runner = Runner(plan, folder, storage, machines, tracker.update)
        runner.train_all(early_stop=sweep.early_stop)
        result = result | {"trials": trial_results(plan, folder, runner)}
        if not runner.failures:
            result = conclude(result, plan, folder, runner)
        machines.close()
        result = tracker.with_run_ids(result)
        _write_outputs(result, plan, folder)
        tracker.finish(result)
    publish(folder, storage, tracker.store)
    if runner.failures:
        causes = {plan.trainings[key].name: cause for key, cause in runner.failures.items()}
        raise TrialsFailed(result, causes)
    _show(sweep, describe_outcome(result))
    _show(sweep, f"Report:  {folder.path / REPORT_FILE}\nModel:   {folder.path / 'model'}\n"
          f"Result:  {folder.path / RESULT_FILE}\n{tracker.directions()}")  # fmt: skip
    return result


def _write_outputs(result: Result, plan: Plan, folder: RunFolder) -> None:
    # Gone until the rest is written, so that neither is ever found beside another sweep's files.
    for name in (RESULT_FILE, REPORT_FILE):
        (folder.path / name).unlink(missing_ok=True)
    write_annotations(plan.dataset, folder.path / "annotations")
    if result["best"]:
        save_model(result, plan, folder)
    write_json(folder.path / RESULT_FILE, result, indent=2)
    if result["best"]:
        write_report(folder, result, plan.dataset, pictures=result["pictures"])


def _demo() -> Path:
    say("No --data was given, so this sweep runs on the synthetic demo dataset.")
    return demo_dataset()


def _default_preset(sweep: Sweep, machines: Machines) -> Preset:
    if sweep.dry_run and machines.address:
        say("A dry run does not join the cluster, so the preset follows this machine's GPUs.")
    return (
        "paper"
        if sweep.data_path and machines.have_gpus(may_connect=not sweep.dry_run)
        else "quick"
    )


def _recipe(sweep: Sweep, preset: Preset, varied: Varied) -> Recipe:
    base = PRESETS[preset]
    if preset == "quick" and sweep.data_path is None:
        base = base.changed(steps=_DEMO_STEPS)
    return base.changed(**sweep.recipe.changes | varied)


def _variants(sweep: Sweep, preset: Preset) -> list[Variant]:
    @cache
    def find(weights: str, backbone: str) -> WeightsFile | None:
        is_needless_download = sweep.dry_run and weights == "imagenet"
        return None if is_needless_download else find_weights(weights, backbone)

    recipes = ((varied, _recipe(sweep, preset, varied)) for varied in parse_vary(sweep.vary))
    return [Variant(varied, r, find(r.weights, r.backbone)) for varied, r in recipes]


def _pinned(sweep: Sweep, preset: Preset) -> Sweep:
    """The same sweep, asked for in a way that leans on no default of this machine's."""
    return replace(sweep, data=sweep.data_path, preset=preset, dry_run=False, json=False)


def _settings(sweep: Sweep, recipe: Recipe) -> object:
    """What makes it another experiment, and not just more of the same one."""
    reading = asdict(replace(sweep.dataset, images=None, skip_bad_images=False))
    return [recipe.as_dict(), sweep.budget, reading]


def _identity(recipe: Recipe, variants: list[Variant]) -> dict[str, Any]:
    """The base recipe, with a weights file known by its content and not by its path."""
    used = {variant.recipe.weights: variant.weights for variant in variants}
    file = used.get(recipe.weights) if os.path.isfile(recipe.weights) else None
    return recipe.as_dict() | {
        "weights": f"the file {file.digest[:12]}" if file else recipe.weights
    }


def _show(sweep: Sweep, text: str) -> None:
    print(printable(text), end="\n\n", file=sys.stderr if sweep.json else sys.stdout, flush=True)
