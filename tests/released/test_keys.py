"""The names of released work. If one changes, users train again what they already have."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pytest

from detector.recipe import PRESETS, Recipe
from detector.train.weights import WeightsFile
from sweep.plan import distinct
from tests.support.executor import InProcess, dry_run, sweep_here
from tests.support.plans import dataset_scoring, plan_for

QUICK_OF_A957F1B = PRESETS["quick"].changed(
    proposals=50,
    steps=620,
    batch_size=4,
    warmup_steps=50,
    lr=1e-3,
    backbone_lr_share=0.4,
    weight_decay=0.05,
)


def keys(recipe, weights=None, **design):
    plan = plan_for(dataset_scoring(range(8)), "0,4", recipe, weights, **design)
    return [trial.key for trial in distinct(plan.trials)]


@pytest.fixture
def as_released(monkeypatch):
    """The training version and the `quick` of 0.1.0. All else that goes into a name is today's."""
    monkeypatch.setattr("sweep.trainers.faster_rcnn.training.TRAINING_VERSION", 2)
    quick = QUICK_OF_A957F1B.changed(
        pyramid_channels=128,
        anchor_scale=4,
        head_width=256,
        trainable_layers=2,
        steps=700,
        lr=1e-3,
        weight_decay=0.05,
        optimizer="adamw",
        backbone_lr_share=0.1,
    )
    monkeypatch.setitem(PRESETS, "quick", quick)


def test_a_training_key_of_a957f1b():
    (trial,) = plan_for(dataset_scoring(range(8)), "0", QUICK_OF_A957F1B).trials
    assert replace(trial.training, number_type="bfloat16", shake=0.02).key == "aa30a7ad719082b3"


def test_training_keys(as_released):
    start = WeightsFile("anywhere", "0" * 32)
    assert keys(PRESETS["paper"], start, budget="epochs") == [
        "a0192ed595f6b868",
        "698ca02ef6c31e8e",
    ]
    assert keys(PRESETS["quick"].changed(weights="none"), seeds=2, control=True) == [
        "2f0093d0083aa2cc",
        "55e8000dee7203bc",
        "db2e997fd8320718",
        "95949cc7e9041720",
        "daeea121f3ddcdcd",
        "60e770bd05526316",
    ]


def test_a_splits_fingerprint():
    assert dataset_scoring(range(8)).split_fingerprints["val"] == "ae909be53811b15c"


def test_the_default_run_folder(released, as_released, monkeypatch):
    monkeypatch.setattr("os.path.realpath", lambda path, **_: str(path))
    folder = dry_run(data="scenes", preset="quick").folder
    assert folder == Path("runs", "scenes-quick-8ae8cc").absolute()


@dataclass(frozen=True, kw_only=True)
class LaterRecipe(Recipe):
    mosaic: float = 0.0


def test_a_new_recipe_field_renames_nothing_until_it_is_used(workplace, scenes, monkeypatch):
    quick, later = PRESETS["quick"], LaterRecipe(**asdict(PRESETS["quick"]))
    assert keys(quick) == keys(later) != keys(later.changed(mosaic=0.5))
    first = sweep_here(scenes, None, grid="0")
    monkeypatch.setitem(PRESETS, "quick", later)
    assert sweep_here(scenes, None, executor := InProcess(), grid="0")["best"] == first["best"]
    assert executor.trained == []
