"""What users stored with a release opens whole. These tests stay for good."""

import csv
import json
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import blursweep
from detector.predict import main as predict
from sweep.export import main as export
from sweep.report.__main__ import main as report
from sweep.run import main as sweep
from tests.released.make import FLAGS
from tests.support.exports import check
from tests.support.files import contents

FRAME = "scenes/test/synthetic_test_0001.jpg"
FIGURE = r"<td>([^<]*)</td>"


def read_json(path):
    return json.loads(Path(path).read_text())


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def test_the_report_has_the_same_figures(released):
    def content():
        page = Path("run/report.html").read_text()
        figures = re.findall(FIGURE, page)
        return Counter(figures), set(re.findall(r'(?:alt|aria-label)="([^"]*\.jpg)"', page))

    figures, frames = content()
    Path("run/report.html").unlink()
    assert report(["run"]) == 0
    assert content()[0] >= figures and figures.total() > 50
    assert len(content()[1] & frames) >= 8  # those beside the threshold, and at either end
    assert (
        read_json("run/result.json")["verdict"]["sentence"] in Path("run/report.html").read_text()
    )


def test_export_gives_the_winners_frames(released):
    assert export(["run", "--to=kept", "--bt=winner"]) == 0
    train = check(released / "scenes").usable().splits["train"]
    kept = check(released / "kept").usable().splits["train"]
    assert {f.digest for f in kept} == {f.digest for f in train if f.score >= 20}
    assert (len(kept), len(read_csv("kept/dropped.csv"))) == (10, 10)


def test_the_model_predicts_what_it_did(released, release):
    rows, found = read_csv("found/frames.csv"), read_json("found/detections.json")
    if release == "9f54c61":  # which did not note what it wrote, so edits cannot be told
        assert predict(["run/model", "scenes/test", "--out=found"]) == 2
        Path("found").rename("found before")
    assert predict(["run/model", "scenes/test", "--out=found"]) == 0
    assert read_csv("found/frames.csv") == [row | {"seconds": "", "time": ""} for row in rows]
    assert len(found) > 20
    for new, old in zip(read_json("found/detections.json"), found, strict=True):
        assert new["score"] == pytest.approx(old["score"], abs=1e-3)
        assert new["bbox"] == pytest.approx(old["bbox"], abs=0.1)


@pytest.mark.parametrize("release", ["a957f1b"], indirect=True)
def test_a_screened_run_keeps_its_advice_and_its_restored_frames(released):
    assert report(["screened"]) == 0
    page, result = Path("screened/report.html").read_text(), read_json("screened/result.json")
    assert result["verdict"]["sentence"] in page
    stored = {
        f"{trial['val']['ap']:.2f}" for trial in result["trials"] if trial["role"] != "control"
    }
    assert stored <= set(re.findall(FIGURE, page))
    assert export(["screened", "--to=kept", "--measure=motion", "--bt=25"]) == 0
    assert len(check(released / "kept").usable().splits["train"]) == 14


@pytest.mark.parametrize("first", ["", "import detector.pyfunc"], ids=["its code", "today's code"])
def test_the_model_in_mlflow_predicts(released, first):
    program = f"""{first}
import mlflow, pathlib
mlflow.set_tracking_uri("sqlite:///mlflow.db")
uri = "runs:/{read_json("run/result.json")["mlflow_run_id"]}/model"
model = mlflow.pyfunc.load_model(uri, dst_path=".")
print(model.predict([pathlib.Path("{FRAME}")]).detections[0][0]["score"])"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    wanted = read_json("found/detections.json")[0]["score"]
    assert float(printed.stdout) == pytest.approx(wanted, abs=1e-3)


def test_the_blur_index_answers_without_decoding(released, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(released / "cache"))
    monkeypatch.setattr("blur.images.decode", lambda *_: pytest.fail("an image was decoded"))
    images = read_json("run/annotations/train.json")["images"]
    wanted = {Path(image["file_name"]).name: image["blur_score"] for image in images}
    assert blursweep.score_images("scenes/train").scores == wanted


@pytest.mark.parametrize("release", ["9f54c61"], indirect=True)
def test_a_sweep_into_it_says_why_it_trains_anew_and_loses_nothing(workplace, released, capsys):
    before = contents("run")
    assert sweep(["--grid=0", *FLAGS, "--seeds=1", "--rois=8"]) == 0
    assert "another version of the training code" in capsys.readouterr().err
    (kept,) = Path("run/earlier").iterdir()
    after = contents("run") | contents(kept)
    assert {name for name in before if after.get(name) != before[name]} == {"run.json"}
    assert report([str(kept)]) == export([str(kept), "--to=kept", "--bt=winner"]) == 0
    assert blursweep.Detector(kept).config.blur_threshold == 20


@pytest.mark.parametrize("release", ["a957f1b"], indirect=True)
def test_a_sweep_goes_on_in_it_and_leaves_a_folder_of_the_users_alone(workplace, released, capsys):
    before, flags = contents("run"), ["--grid=0", *FLAGS, "--seeds=1"]
    Path("run/winner").mkdir()
    assert sweep(flags) == 2
    Path("run/winner").rmdir()
    assert sweep(flags) == 0
    assert "So this sweep trains anew" in capsys.readouterr().err  # `quick` has changed
    (kept,) = Path("run/earlier").iterdir()
    after = contents("run") | contents(kept)
    assert {name for name in before if after.get(name) != before[name]} == {"run.json"}
    assert (read_json("run/result.json")["format"], report([str(kept)])) == (3, 0)


def test_pictures_can_be_taken_out_of_its_reports(released):
    logged = f"mlruns/{read_json('run/result.json')['mlflow_run_id']}/artifacts"
    reports = [Path("run/report.html"), Path(logged, "report.html")]
    assert [b"<img" in path.read_bytes() for path in reports] == [True, True]
    assert report(["run", "--no-pictures"]) == report(["run"]) == 0
    assert [b"<img" in path.read_bytes() for path in reports] == [False, False]
    assert "warmup_steps 33," in Path("run/report.html").read_text()
