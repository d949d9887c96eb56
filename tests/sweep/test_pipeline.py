"""Whole sweeps from Python, with their trials in this process."""

import json
import shutil

import pytest

from blursweep import Compute, RecipeFlags
from sweep.pipeline import TrialsFailed
from tests.support.commands import tiny_recipe
from tests.support.executor import InProcess, dry_run, sweep_here
from tests.support.exports import REAL_EXPORTS
from tests.support.files import contents

pytestmark = pytest.mark.usefixtures("workplace")


@pytest.mark.parametrize("name", REAL_EXPORTS)
def test_each_real_export_goes_through_a_sweep(real_data, tmp_path, capsys, name):
    result = sweep_here(real_data / "formats" / name, tmp_path, grid="0%,30%")
    assert [trial["status"] for trial in result["trials"]] == ["finished"] * 2
    assert (result["best"]["test"] is None) == (name == "coco2017")
    assert ("no test split" in capsys.readouterr().out) == (name == "coco2017")
    assert (tmp_path / "report.html").exists()


def test_only_what_is_new_or_edited_is_done(scenes, tmp_path):
    data, out = shutil.copytree(scenes, tmp_path / "data"), tmp_path / "run"

    def models():
        return {path: path.stat().st_mtime_ns for path in out.glob("trials/*/model.safetensors")}

    first = sweep_here(data, out)
    assert first["verdict"]["finding"] == "untested"
    before = models()
    wider = sweep_here(data, out, grid="0,20,30")
    assert wider["trials"][:2] == first["trials"]
    assert len(models()) == 3
    assert models().items() > before.items()

    before, labels = models(), data / "annotations/instances_val.json"
    document = json.loads(labels.read_text())
    labels.write_text(json.dumps(document | {"annotations": document["annotations"][1:]}))
    corrected = sweep_here(data, out, grid="0,20,30")
    assert models() == before
    assert not {t["predictions"] for t in corrected["trials"]} & {
        t["predictions"] for t in wider["trials"]
    }
    assert corrected["tested_models"] == len(
        {r["best"]["training"] for r in (first, wider, corrected)}
    )


def test_a_failed_trial_is_reported_and_the_others_are_kept(scenes, tmp_path):
    with pytest.raises(TrialsFailed, match=r"lr=1000000000000.0: The loss diverged") as failure:
        sweep_here(scenes, tmp_path, grid="0", vary=("lr=1e12,0.001",))
    result = json.loads((tmp_path / "result.json").read_text())
    assert result == failure.value.result
    assert [trial["status"] for trial in result["trials"]] == ["failed", "finished"]
    assert result["best"] is None
    assert not list(tmp_path.glob("trials/*/test-*"))
    mended = sweep_here(scenes, tmp_path, grid="0", vary=("lr=0.001",))
    assert mended["best"]["varied"] == {"lr": 0.001}
    assert mended["trials"] == result["trials"][1:]


def test_a_cache_that_cannot_be_written_to_stops_nothing(workplace, scenes, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert sweep_here(scenes, "run", grid="0")["best"]
    (cache,) = tmp_path.glob("blursweep-cache-*")
    assert any(cache.iterdir()) and cache.stat().st_mode & 0o777 == 0o700


def test_a_dry_run_counts_what_the_storage_holds(workplace, scenes, tmp_path):
    shared = {"compute": Compute(storage=str(tmp_path)), "grid": "0,20", "recipe": tiny_recipe()}
    sweep_here(scenes, "run", **shared)
    shutil.rmtree("run")
    before = contents(tmp_path)
    assert dry_run(data=scenes, out="run", seeds=1, **shared).result["estimate"]["trainings"] == 0
    assert contents(tmp_path) == before


def test_a_cpus_and_a_gpus_trainings_are_never_pooled(workplace, scenes, monkeypatch, capsys):
    recipe = tiny_recipe(precision="full")
    sweep_here(scenes, "run", grid="0", recipe=recipe, preset="quick")
    monkeypatch.setattr(InProcess, "have_gpus", lambda self: True)
    sweep_here(scenes, "run", executor := InProcess(), grid="0", recipe=recipe, preset="quick")
    assert len(executor.trained) == 1 and "not in float32 on a GPU" in capsys.readouterr().err


def test_a_loss_that_explodes_fails_though_it_is_finite(workplace, scenes):
    with pytest.raises(TrialsFailed, match=r"diverged, to \d.*--lr"):
        sweep_here(scenes, "run", grid="0", recipe=tiny_recipe(optimizer="sgd", lr=1000, steps=12))


def test_a_short_warm_up_lowers_sgds_rate_unless_it_is_given(workplace, scenes):
    def rate(**flags):
        recipe = RecipeFlags(weights="none", **flags)
        return dry_run(data=scenes, preset="paper", recipe=recipe).result["recipe"]["lr"]

    assert (rate(), rate(lr=0.08), rate(steps=3000)) == (0.0095, 0.08, 0.08)
