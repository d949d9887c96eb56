"""Plans and jobs, made as the pipeline makes them."""

from pathlib import Path

import numpy as np

from blur.support.stored import from_json, to_json
from detector.data.dataset import Box, Dataset, Frame
from detector.metrics.coco import evaluate
from detector.recipe import PRESETS
from sweep.choice.judging import judge
from sweep.choice.rounds import run_rounds
from sweep.choice.verdict import Verdict
from sweep.choice.winner import choose_winner
from sweep.folder import RunFolder
from sweep.folder.store import Store
from sweep.options import Sweep
from sweep.plan import make_plan
from sweep.plan.arms import make_arms
from sweep.plan.grid import parse_grid
from sweep.scores import score_frames
from sweep.trainers.faster_rcnn.recipes import Recipes, Variant
from sweep.trainers.faster_rcnn.trainer import FasterRcnnTrainer
from sweep.trials.job import Job, Resources
from sweep.trials.results import conditions_of, trial_result
from tests.support.commands import TINY
from tests.support.exports import check

BOX = Box("food", 1, 1, 5, 5)


def dataset_scoring(scores):
    """Each frame has one box, and both splits have the same scores."""
    scores = list(scores)
    splits = {
        split: tuple(
            Frame(n, f"{split}/{n}.jpg", 8, 8, f"{n:03}", score, (BOX,))
            for n, score in enumerate(scores)
        )
        for split in ("train", "val")
    }
    return Dataset(root=Path(), splits=splits, category_ids={"food": 1})


def only(dataset, recipe=PRESETS["paper"], weights=None):
    return FasterRcnnTrainer(
        Recipes("quick", recipe, recipe, [Variant({}, recipe, weights)]), dataset
    )


def plan_for(dataset, grid, recipe=PRESETS["paper"], weights=None, *, control=False, **design):
    arms = make_arms(dataset, score_frames(dataset), parse_grid(grid), control=control)
    return make_plan(dataset, arms, only(dataset, recipe, weights), Sweep(**{"seeds": 1} | design))


def judged(ap_of, plan, ap_on_folds=None):
    """The winner, the verdict and the trials, of detectors that each miss other boxes.

    `ap_of` takes an arm and a seed, and gives the percentage that is found. None is stopped.
    """
    val, percents, trained = plan.dataset.splits["val"], {}, {}

    def finds(trial, frames, percent):
        random = np.random.default_rng(int(trial.key, 16))
        labelled = [frame.id for frame in frames if frame.objects]
        hardness = np.linspace(0, 1, len(labelled)) + random.normal(0, 0.03, len(labelled))
        found = [labelled[n] for n in hardness.argsort()[: round(len(labelled) * percent / 100)]]
        return [{"image_id": n, "category_id": 1, "bbox": BOX[1:5], "score": 1} for n in found]

    def train(trial):
        percent = percents.setdefault(trial.key, ap_of(trial.arm, trial.training.seed))
        if percent is None:
            return trial_result(trial, training=trial.key)
        frames = trial.scored.frames if trial.scored else val
        on_val = finds(trial, frames[: len(val)], percent)
        percent = (ap_on_folds or ap_of)(trial.arm, trial.training.seed)
        on_fold = finds(trial, frames[len(val) :], percent)
        trained[trial.key] = evaluate(frames, {"food": 1}, on_val + on_fold).matches
        metrics = evaluate(frames[: len(val)], {"food": 1}, on_val).metrics
        return trial_result(trial, training=trial.key, val=metrics)

    def matches_of(trial):
        return trained[trial.training]

    trials = run_rounds(plan, lambda trials: list(map(train, trials)), matches_of)
    as_stored = from_json(to_json(judge(plan, trials, matches_of)), Verdict)
    return choose_winner(conditions_of(trials)).first, as_stored, trials


def make_jobs(data, storage, seeds, **changes):
    recipe = PRESETS["quick"].changed(**TINY | {"steps": 20} | changes)
    plan = plan_for(check(data).usable(), "0", recipe, seeds=seeds)
    folder = RunFolder.at(Store(str(storage)))
    folder.store.write("probe", b"")
    return [
        Job(
            name="job",
            key=trial.key,
            training=trial.training,
            train=plan.trainer.train,
            dataset=plan.dataset,
            split="val",
            storage=folder,
            probe="probe",
            resources=Resources(cpus=1, gpus=0, micro_batch=2),
        )
        for trial in plan.trials
    ]


def make_job(data, storage, **changes):
    return make_jobs(data, storage, 1, **changes)[0]
