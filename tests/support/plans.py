"""Plans and jobs, made as the pipeline makes them."""

from pathlib import Path

from detector.data.dataset import Box, Dataset, Frame
from detector.metrics.coco import evaluate
from detector.recipe import PRESETS
from sweep.choice.verdict import judge
from sweep.choice.winner import choose_winner, finalists
from sweep.folder import RunFolder
from sweep.folder.store import Store
from sweep.options import Sweep
from sweep.plan import make_plan
from sweep.plan.arms import make_arms
from sweep.plan.grid import parse_grid
from sweep.plan.recipes import Recipes, Variant
from sweep.scores import score_frames
from sweep.trials.job import Job, Resources
from sweep.trials.results import cells_of, trial_result
from tests.support.commands import TINY
from tests.support.exports import check

BOX = Box("food", 1, 1, 5, 5)


def dataset_scoring(scores):
    frames = tuple(
        Frame(n, f"{n}.jpg", 8, 8, f"{n:03}", score, (BOX,)) for n, score in enumerate(scores)
    )
    return Dataset(root=Path(), splits={"train": frames, "val": frames}, category_ids={"food": 1})


def only(recipe, weights=None):
    return Recipes("quick", recipe, recipe, [Variant({}, recipe, weights)])


def plan_for(dataset, grid, recipe=PRESETS["paper"], weights=None, *, control=False, **design):
    arms = make_arms(dataset, score_frames(dataset), parse_grid(grid), control=control)
    return make_plan(dataset, arms, only(recipe, weights), Sweep(**{"seeds": 1} | design))


def judged(ap_of, plan):
    """The winner, the verdict and the trials. `ap_of` takes an arm and a seed; None is stopped."""
    frames, aps = plan.dataset.splits["val"], {}
    hits = [
        {"image_id": f.id, "category_id": 1, "bbox": list(BOX[1:5]), "score": 1} for f in frames
    ]
    matches = evaluate(frames, {"food": 1}, hits).matches

    def train(trial):
        ap = aps.setdefault(trial.key, ap_of(trial.arm, trial.training.seed))
        return trial_result(trial, training=trial.key, val=None if ap is None else {"ap": ap})

    trials = list(map(train, plan.first_stage))
    trials += map(train, plan.second_stage(finalists(cells_of(trials))))
    cells = cells_of(trials)
    verdict = judge(cells, frames, lambda trial: matches, bool(plan.fresh_seeds))
    return choose_winner(cells).first, verdict, trials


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
