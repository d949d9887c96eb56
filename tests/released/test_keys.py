"""The names of released work. If one changes, users train again what they already have."""

from dataclasses import asdict, dataclass
from pathlib import Path

from detector.recipe import PRESETS, Recipe
from detector.train.weights import WeightsFile
from sweep.plan import distinct
from sweep.run import main
from tests.released.make import FLAGS
from tests.support.executor import dry_run
from tests.support.plans import dataset_scoring, plan_for


def keys(recipe, weights=None, **design):
    plan = plan_for(dataset_scoring(range(8)), "0,4", recipe, weights, **design)
    return [trial.key for trial in distinct(plan.trials)]


def test_training_keys():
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


def test_the_default_run_folder(released, monkeypatch):
    monkeypatch.setattr("os.path.realpath", lambda path, **_: str(path))
    folder = dry_run(data="scenes", preset="quick").folder
    assert folder == Path("runs", "scenes-quick-8ae8cc").absolute()


@dataclass(frozen=True, kw_only=True)
class LaterRecipe(Recipe):
    mosaic: float = 0.0


def test_a_new_recipe_field_renames_nothing_until_it_is_used(
    workplace, released, monkeypatch, capsys
):
    quick = PRESETS["quick"]
    later, folder = LaterRecipe(**asdict(quick)), dry_run(data="scenes").folder
    assert keys(quick) == keys(later) != keys(later.changed(mosaic=0.5))
    monkeypatch.setitem(PRESETS, "quick", later)
    assert dry_run(data="scenes").folder == folder
    assert main(["--grid=0,20", *FLAGS]) == 0
    assert "Kept from before: 6 of 6" in capsys.readouterr().err
