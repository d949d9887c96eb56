"""What one whole sweep leaves behind."""

import json
import re
import shutil
from statistics import fmean

import pytest
from mlflow import MlflowClient

from detector.data.synthetic import generate
from sweep.run import main
from tests.support.commands import free_port, run, tiny_flags
from tests.support.files import contents
from tests.support.scoring import coco_ap
from tests.sweep.conftest import ODD_CLASS


def test_pycocotools_gives_each_reported_ap(swept):
    best = swept.result["best"]
    reports = [("val", t["predictions"], t["val"]["ap"]) for t in swept.result["trials"]]
    for split, predictions, ap in [*reports, ("test", best["predictions"], best["test"]["ap"])]:
        assert ap > 1
        for truth in (
            swept.data / f"annotations/instances_{split}.json",
            swept.folder / f"annotations/{split}.json",
        ):
            assert coco_ap(truth, swept.folder / predictions) == pytest.approx(ap, abs=1e-9)


def test_validation_picks_the_winner_and_only_it_and_the_saved_model_are_tested(swept):
    trials, best = swept.result["trials"], swept.result["best"]
    assert len(trials) == 3 * 2 * 2
    assert len(list(swept.folder.glob("trials/*/model.safetensors"))) == 6
    filtered = [trial for trial in trials if trial["arm"] == "filtered"]
    means = {bt: fmean(t["val"]["ap"] for t in filtered if t["bt"] == bt) for bt in (0, 1, 20)}
    assert (best["bt"], best["seed"]) == (max(means, key=means.get), 0)
    assert best["val"] == next(t["val"] for t in filtered if t["bt"] == best["bt"])
    tested = {best["training"], swept.result["saved"]["training"]}
    assert {path.parent.name for path in swept.folder.glob("trials/*/test-*")} == tested
    assert swept.result["tested_models"] == len(tested)
    assert swept.result["verdict"]["gain"] == pytest.approx(means[20] - means[0])


def test_what_is_printed(swept):
    for words in (
        "Table 1",
        "Table 2",
        "Table 3",
        "Table 4",
        "percentile",
        "synthetic",
        "mlflow ui",
    ):
        assert words in swept.done.stdout
    advice, verdict = (swept.result[key]["sentence"] for key in ("advice", "verdict"))
    assert 0 < swept.done.stdout.index(verdict) < swept.done.stdout.index(advice)
    ending = swept.done.stdout.partition("What to do")[2].strip().splitlines()
    assert (
        sum(len(line) // 100 + 1 for line in ending) <= 24 and "AP, food" not in swept.done.stdout
    )
    assert re.search(r"Left to do: 6 trainings, on CPU in b?float\d\d.* GB", swept.done.stdout)
    assert "The whole sweep: about" in swept.done.stderr
    ours = ("Ray has", "BT=", "Testing", "Timing", "Waiting", "Downloading")
    assert [line for line in swept.done.stderr.splitlines() if not line.startswith(ours)] == []


def test_mlflow_has_a_parent_and_a_child_for_each_trial(swept):
    client = MlflowClient(f"sqlite:///{swept.home}/mlflow.db")
    parent = client.get_run(swept.result["mlflow_run_id"])
    runs = client.search_runs([parent.info.experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 13
    assert parent.data.metrics["test/ap"] == swept.result["best"]["test"]["ap"]
    assert parent.data.tags["mlflow.note.content"].startswith(swept.result["advice"]["sentence"])
    assert parent.data.tags["advice"] == swept.result["advice"]["action"]
    files = {file.path for file in client.list_artifacts(parent.info.run_id)}
    assert files == {"model", "report.html", "result.json"}
    best, (winner,) = swept.result["best"], [r for r in runs if r.data.tags.get("winner") == "true"]
    tested = {run.info.run_id for run in runs if "tested" in run.data.tags}
    assert tested == {winner.info.run_id, parent.data.tags["saved_run_id"]}
    assert winner.data.metrics["test/ap"] == best["test"]["ap"]
    assert winner.data.tags["training"] == best["training"]
    assert parent.data.tags["winner_run_id"] == winner.info.run_id
    assert parent.data.metrics["best/mean_val_ap"] == best["mean_val_ap"]
    (simplified,) = (n for n, name in parent.data.tags.items() if name == ODD_CLASS)
    assert simplified.replace("class/", "test/class_ap/") in parent.data.metrics
    (model,) = client.search_logged_models([parent.info.experiment_id])
    assert (model.source_run_id, str(model.status)) == (parent.info.run_id, "READY")
    saved = swept.result["saved"]
    assert f"BT={saved['bt']} seed 0" in model.name and model.params["bt"] == str(saved["bt"])
    assert {m.key: m.value for m in model.metrics}["saved/test/ap"] == saved["test"]["ap"]
    for trial in swept.result["trials"]:
        child = client.get_run(trial["mlflow_run_id"]).data
        assert child.tags["mlflow.parentRunId"] == parent.info.run_id
        assert all(
            child.params[name] == str(trial[name]) for name in ("bt", "seed", "train_images")
        )
        assert child.metrics["val/ap"] == trial["val"]["ap"]
        by_class = [ap for name, ap in child.metrics.items() if name.startswith("val/class_ap/")]
        assert sorted(by_class) == sorted(trial["val"]["per_class"].values())
        for name, steps in {"val/ap": [20, 40, 60], "train/loss": list(range(2, 61, 2))}.items():
            curve = client.get_metric_history(trial["mlflow_run_id"], name)
            assert sorted(point.step for point in curve) == steps


def test_the_same_command_again_trains_nothing(swept):
    written = {path: path.stat().st_mtime_ns for path in swept.folder.glob("trials/*/*")}
    again = run("sweep.run", *swept.flags, "--json", cwd=swept.home)
    result = json.loads(again.stdout)
    assert result["estimate"]["trainings"] == 0
    assert result | {"estimate": None} == swept.result | {"estimate": None}
    assert "Ray has" not in again.stderr
    assert {path: path.stat().st_mtime_ns for path in swept.folder.glob("trials/*/*")} == written


def test_a_folder_of_another_recipe_or_dataset_is_refused(swept, tmp_path, capsys):
    flags = [*map(str, swept.flags), "--out", str(swept.folder)]
    before = (swept.folder / "result.json").read_bytes()
    assert main([*flags, "--lr", "0.5", "--dry-run"]) == 2
    assert main([*flags, "--lr", "0.5"]) == 2
    assert "lr 0.003 there, 0.5 here" in capsys.readouterr().err
    generate(tmp_path, {"train": 20, "val": 6}, seed=1)
    assert main([*flags, "--data", str(tmp_path)]) == 2
    assert f"belongs to the dataset {swept.data}" in capsys.readouterr().err
    assert main([*flags, "--out", str(tmp_path)]) == 2
    assert "would overwrite" in capsys.readouterr().err
    assert (swept.folder / "result.json").read_bytes() == before


def test_a_dry_run_knows_what_is_left_and_times_nothing_twice(swept, capsys):
    def estimate(*flags):
        flags = [*map(str, swept.flags), f"--out={swept.folder}", "--dry-run", "--json", *flags]
        assert main(flags) == 0
        printed = capsys.readouterr()
        assert "Timing" not in printed.err
        return json.loads(printed.out)["estimate"]

    before, first = contents(swept.folder), swept.result["estimate"]
    done, one_more = estimate(), estimate("--seeds=3")
    assert [e["trainings"] for e in (done, one_more, first)] == [0, 3, 6]
    assert done["seconds"] < one_more["seconds"] < estimate("--seeds=9")["seconds"]
    assert contents(swept.folder) == before
    assert sum(path.stat().st_size for path in swept.folder.rglob("*")) < first["disk_bytes"]


@pytest.mark.parametrize(
    "fault", ["missing folder", "damaged file", "too many cores", "dead cluster"]
)
def test_bad_input_gets_one_message_before_any_training(scenes, tmp_path, fault):
    data = shutil.copytree(scenes, tmp_path / "data")
    if fault == "damaged file":
        (data / "annotations/instances_val.json").write_text('{"images": [')
    flags, named = {
        "missing folder": (["--data", "nowhere"], "nowhere"),
        "damaged file": ([], "instances_val.json"),
        "too many cores": (["--cpus-per-trial", "9999"], "9999 CPU"),
        "dead cluster": (["--address", f"127.0.0.1:{free_port()}"], "cannot be joined"),
    }[fault]
    done = run("sweep.run", "--data", data, *tiny_flags(), *flags, cwd=tmp_path, status=2)
    assert done.stderr.count("error:") == 1
    assert named in done.stderr.splitlines()[-1]
    assert not list(tmp_path.glob("runs/*/trials/*"))
