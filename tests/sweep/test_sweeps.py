"""Whole sweeps from Python, with their trials in this process."""

import json
import shutil

import pytest

from sweep.pipeline import TrialsFailed
from tests.support.executor import sweep_here
from tests.support.exports import REAL_EXPORTS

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
    with pytest.raises(
        TrialsFailed, match=r"lr=1000000000000.0: The loss is not finite"
    ) as failure:
        sweep_here(scenes, tmp_path, grid="0", vary=("lr=1e12,0.001",))
    result = json.loads((tmp_path / "result.json").read_text())
    assert result == failure.value.result
    assert [trial["status"] for trial in result["trials"]] == ["failed", "finished"]
    assert result["best"] is None
    assert not list(tmp_path.glob("trials/*/test-*"))
    mended = sweep_here(scenes, tmp_path, grid="0", vary=("lr=0.001",))
    assert mended["best"]["varied"] == {"lr": 0.001}
    assert mended["trials"] == result["trials"][1:]
