"""What earlier releases wrote in a run folder, as today's. No other file knows their formats."""

import os
import shlex
from argparse import ArgumentParser
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from blur.measures import LAPLACIAN
from detector.data.dataset import Dataset
from detector.metrics.coco import evaluate
from detector.metrics.matches import Matches
from detector.recipe import Recipe
from sweep.choice.advice import Evidence, advise
from sweep.choice.verdict import Candidate, Verdict
from sweep.folder import RunFolder
from sweep.folder.records import Records
from sweep.folder.store import Store
from sweep.options import Sweep
from sweep.plan.arms import make_arms
from sweep.plan.grid import Grid
from sweep.scores import Scores, score_frames
from sweep.trainers.faster_rcnn.trainer import recipe_words
from sweep.trials.results import TrialResult

Document = dict[str, Any]


class Stored(NamedTuple):
    """How to read the rest of what a trial left."""

    selection: Callable[[TrialResult], set[str]]
    """The names of the frames that it trained on."""
    val_matches: Callable[[Records], Matches]


def scores_of(document: Document, folder: RunFolder, dataset: Dataset) -> list[Scores]:
    return list(score_frames(dataset)) if document["format"] == 1 else folder.scores()


def unlisted_copies(folder: RunFolder) -> list[Store]:
    """Of its report. Format 1 did not note the one in a local MLflow store."""
    if (result := folder.last_result()).get("format") != 1:
        return []
    database = Path(os.environ.get("MLFLOW_TRACKING_URI", "").removeprefix("sqlite:///"))
    return [
        Store(os.path.abspath(database.parent / f"mlruns/{result.get('mlflow_run_id')}/artifacts"))
    ]


def migrate(document: Document, folder: RunFolder, dataset: Dataset) -> tuple[Document, Stored]:
    if document["format"] == 1:
        return _from_format_1(document, dataset)
    if document["format"] == 2:
        document = _from_format_2(document, dataset)
    return document, Stored(lambda t: folder.selection(t.selection), lambda r: r.matches("val"))


def _from_format_2(old: Document, dataset: Dataset) -> Document:
    """It always saved the winner, and judged on the validation split alone."""
    verdict, best = old["verdict"], old["best"]
    trials = [t | {"fresh": bool(verdict.get("screened") and t["seed"])} for t in old["trials"]]
    won = next(trial for trial in trials if trial.get("training") == best["training"])
    best = best | {"train_images": won["train_images"], "model": "model"}
    interval = verdict["interval"]
    settled = bool(interval) and (interval[0] > 0 or interval[1] < Sweep.margin)
    verdict = verdict | {"settled": settled, "frames": len(dataset.splits["val"])}
    new = old | {"trials": trials, "best": best, "saved": best, "verdict": verdict}
    new["remedy_frames"] = {"restored": old["restored"]} if old["restored"] else {}
    if advice := old.get("advice"):
        new["advice"] = advice | {"headline": f"{advice['sentence'].partition('. ')[0]}."}
    flags = ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--merge", "--drop"):
        flags.add_argument(name, nargs="*", default=[])
    reading = vars(flags.parse_known_args(shlex.split(old["command"]))[0])
    return new | {"dataset": old["dataset"] | {"reading": reading}}


def _from_format_1(old: Document, dataset: Dataset) -> tuple[Document, Stored]:
    """It stored no role, selection or advice, and its warm-up as asked for and not as used."""
    grid = Grid(tuple(Decimal(trial["bt"]) for trial in old["trials"]), in_percent=False)
    made = make_arms(dataset, score_frames(dataset), grid, control=True)
    arms = {(arm.kind, arm.bt): arm for arm in made}
    base, full = Recipe(**old["recipe"]), len(dataset.splits["train"])
    won = base.changed(**{"weight_decay": base.weight_decay} | old["best"].get("varied", {}))
    leader, verdict = {"arm": "filtered", "measure": LAPLACIAN}, old["verdict"]
    val = dataset.splits["val"]
    units = {f.group if verdict.get("resampled") == "groups" else f.id for f in val}
    candidates = [Candidate("filtered", LAPLACIAN, *row) for row in verdict.get("by_threshold", [])]
    added = {
        "trials": [
            t | {"role": arms[t["arm"], t["bt"]].role, "measure": LAPLACIAN} for t in old["trials"]
        ],
        "best": old["best"] | leader,
        "verdict": verdict | leader | {"units": len(units), "candidates": candidates},
        "recipe": base.on(full).as_dict(),
        "best_recipe": won.on(full).as_dict(),
        "skipping": [],
        "measures": {},
        "estimate": None,
        "restored": None,
    }
    new = _from_format_2(old | added, dataset)
    evidence = Evidence(
        msgspec.convert(new["verdict"], Verdict),
        msgspec.convert(new["trials"], list[TrialResult]),
        dataset,
        leaked=0,
        model=recipe_words(old["preset"], won, {}, dataset.synthetic).model,
    )
    return new | {"advice": advise(evidence, None, None)}, Stored(
        lambda trial: {frame.name for frame in arms[trial.arm, trial.bt].training_set(trial.seed)},
        lambda records: evaluate(val, dataset.category_ids, records.predictions("val")).matches,
    )
