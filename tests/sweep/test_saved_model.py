import json
import re
import shutil
import subprocess
import sys

import cv2
import pytest
import torch

import blursweep
from blur.score import score_images
from detector.predict import main as predict
from sweep.export import main as export
from tests.support.commands import PROJECT
from tests.support.exports import check
from tests.support.files import contents, read_csv
from tests.support.images import encode, write
from tests.support.scoring import coco_ap
from tests.sweep.conftest import ODD_CLASS


@pytest.fixture
def model(swept, tmp_path):
    """A copy, whose blur threshold is 20 whichever threshold won."""
    folder = shutil.copytree(swept.folder / "model", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    write(folder / "config.json", json.dumps(config | {"blur_threshold": 20}))
    return folder


def test_the_saved_model_gives_the_reported_test_figures(swept, model, tmp_path):
    assert predict([str(model), str(swept.data / "test"), "--out", str(tmp_path)]) == 0
    truth = swept.data / "annotations/instances_test.json"
    document = json.loads(truth.read_text())
    ids = {image["file_name"]: image["id"] for image in document["images"]}
    found = json.loads((tmp_path / "detections.json").read_text())
    found = [detection | {"image_id": ids[detection["file_name"]]} for detection in found]
    assert coco_ap(truth, found) == pytest.approx(swept.result["saved"]["test"]["ap"], abs=0.01)

    said = {
        ids[row["image"]] for row in read_csv(tmp_path / "frames.csv") if row["present"] == "true"
    }
    holding = {annotation["image_id"] for annotation in document["annotations"]}
    figures = swept.result["saved"]["presence"]["test_frames"]
    assert figures["precision"] == len(said & holding) / len(said)
    assert figures["recall"] == len(said & holding) / len(holding)


def test_frames_csv(swept, model, tmp_path):
    frames = shutil.copytree(swept.data / "test", tmp_path / "frames")
    scores = score_images(frames).scores
    sharpest = max(scores, key=scores.get)
    shutil.copy(frames / sharpest, frames / "=cmd.jpg")
    write(frames / "day 2/cut.jpg", (frames / sharpest).read_bytes()[:900])
    out = frames / "out"
    for _ in range(2):  # the second time, its own pictures lie among the frames
        assert predict([str(model), str(frames), "--out", str(out), "--skip-blurry", "--draw"]) == 0
    rows = {row["image"]: row for row in read_csv(out / "frames.csv")}
    assert list(rows) == ["./=cmd.jpg", *scores]
    assert list(rows[sharpest]) == [
        "image",
        "blur_score",
        "blurry",
        "present",
        "seconds",
        "time",
        f"'{ODD_CLASS}",
        "food",
    ]
    for name, score in scores.items():
        assert float(rows[name]["blur_score"]) == score
        assert rows[name]["blurry"] == str(score < 20).lower()
        assert (rows[name]["present"] == "") == (score < 20) != (out / "pictures" / name).exists()
    assert {row["blurry"] for row in rows.values()} == {"true", "false"}
    assert [row["image"] for row in read_csv(out / "unreadable.csv")] == ["day 2/cut.jpg"]


def test_the_blur_threshold_can_be_overridden_and_skipped_frames_are_counted(
    swept, model, tmp_path, capsys
):
    scores = sorted(score_images(swept.data / "test").scores.values())
    flags = [str(model), str(swept.data / "test"), f"--out={tmp_path}/out", "--skip-blurry"]
    for threshold, skipped in ((scores[11], 11), (0, 0)):
        assert predict([*flags, f"--blur-threshold={threshold}"]) == 0
        assert f"{skipped} blurry, {skipped} skipped" in capsys.readouterr().err
    assert predict([*flags, "--blur-threshold=-1"]) == 2


def test_the_cost_of_skipping_is_the_ap_without_those_frames_detections(swept):
    val = check(swept.data).usable().splits["val"]
    (saved,) = [t for t in swept.result["trials"] if t["val"] == swept.result["saved"]["val"]][:1]
    found = json.loads((swept.folder / saved["predictions"]).read_text())
    assert [row["bt"] for row in swept.result["skipping"]] == [0, 1, 20]
    for row in swept.result["skipping"]:
        seen = {frame.id for frame in val if frame.score >= row["bt"]}
        left = [detection for detection in found if detection["image_id"] in seen]
        assert row["frames"] == len(val) - len(seen)
        assert row["ap"] == pytest.approx(coco_ap(swept.folder / "annotations/val.json", left))
    assert row["ap"] < saved["val"]["ap"]


@pytest.mark.parametrize("own", ["pictures/0001.jpg", "frames.csv", "detections.json"])
def test_predict_replaces_no_file_of_the_users(swept, model, tmp_path, monkeypatch, capsys, own):
    monkeypatch.chdir(tmp_path)
    frame = (swept.data / "test/synthetic_test_0001.jpg").read_bytes()
    write(tmp_path / "day2/0001.jpg", frame)
    for had_run in (False, True):
        mine = write(tmp_path / own, frame)
        before = contents(tmp_path)
        assert predict(["model", "day2", "--out=.", "--draw"]) == 2, had_run
        assert contents(tmp_path) == before
        assert f"error: {own} is not blursweep's" in capsys.readouterr().err
        mine.unlink()
        assert predict(["model", "day2", "--out=.", "--draw"]) == 0


def test_drawn_pictures_never_pass_for_frames(swept, model, tmp_path):
    data = shutil.copytree(swept.data, tmp_path / "data")
    frames = score_images(data).scores
    assert predict([str(model), str(data / "test"), f"--out={data}", "--draw"]) == 0
    assert len(list((data / "pictures").iterdir())) == 16
    assert (score_images(data).scores, check(data).problems) == (frames, check(swept.data).problems)


def test_boxes_are_in_the_upright_originals_pixels(swept, model):
    detector = blursweep.Detector(model)
    pixels = cv2.imread(str(swept.data / "test/synthetic_test_0001.jpg"))[:192, :, ::-1]
    small = detector.predict(encode(pixels, "PNG")).detections[0]
    large = detector.predict(
        encode(pixels.repeat(3, 0).repeat(3, 1), "PNG", orientation=6)
    ).detections[0]
    assert large.bbox == pytest.approx([3 * value for value in small.bbox], abs=5)


def run_snippet(code, cwd):
    done = subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_documented_lines_load_the_model_into_stock_torchvision(swept, model, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(), re.DOTALL)
    (lines,) = [block for block in blocks if "FasterRCNN" in block]
    pixels = cv2.resize(cv2.imread(str(swept.data / "test/synthetic_test_0001.jpg")), (96, 96))
    frame = write(tmp_path / "frame.jpg", cv2.imencode(".png", pixels)[1].tobytes())
    ending = "import sys; assert 'detector' not in sys.modules; print(found['scores'][0].item())"
    stock = float(run_snippet(lines + ending, tmp_path).splitlines()[-1])
    assert stock == pytest.approx(
        blursweep.Detector(model).predict(frame).detections[0].score, abs=1e-4
    )
    assert sorted(path.name for path in model.iterdir()) == ["config.json", "model.safetensors"]


def test_a_damaged_model_is_named(model, swept, tmp_path, capsys):
    write(model / "model.safetensors", b"half a download")
    assert predict([str(model), str(swept.data / "test"), "--out", str(tmp_path)]) == 2
    assert "model.safetensors" in capsys.readouterr().err


def test_a_full_gpu_is_not_blamed_on_the_model(model, swept, tmp_path, capsys, monkeypatch):
    def run_out(*args, **kwargs):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(torch.nn.Module, "to", run_out)
    assert predict([str(model), str(swept.data / "test"), "--out", str(tmp_path)]) == 1
    assert "if the GPU is full" in capsys.readouterr().err


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_export_reads_back_as_the_advised_subset(swept, tmp_path, format):
    run = shutil.copytree(
        swept.folder, tmp_path / "run", ignore=shutil.ignore_patterns("trials", "model")
    )
    advice = swept.result["advice"] | {"action": "drop", "bt": 20}
    verdict = swept.result["verdict"] | {"finding": "helps"}
    write(run / "result.json", json.dumps(swept.result | {"advice": advice, "verdict": verdict}))
    flags = [str(run), "--to", str(tmp_path / "out"), "--format", format]
    assert export(flags) == 0
    original, exported = check(swept.data).usable(), check(tmp_path / "out").usable()
    for split, frames in original.splits.items():
        wanted = {f.digest: f.boxes for f in frames if split != "train" or f.score >= 20}
        assert {frame.digest: frame.boxes for frame in exported.splits[split]} == wanted
    dropped = {row["image"]: float(row["score"]) for row in read_csv(tmp_path / "out/dropped.csv")}
    assert dropped == {f.name: f.score for f in original.splits["train"] if f.score < 20} != {}
    assert exported.synthetic
    assert export(flags) == 2


@pytest.mark.parametrize(("flags", "bt"), [([], 0), (["--bt=winner"], 20), (["--bt=12.5"], 12.5)])
def test_an_unproven_winner_is_exported_only_on_request(swept, tmp_path, capsys, flags, bt):
    run = shutil.copytree(swept.folder, tmp_path / "run", ignore=shutil.ignore_patterns("trials"))
    unproven = {
        "advice": swept.result["advice"] | {"action": "keep_all", "bt": 0},
        "best": swept.result["best"] | {"bt": 20},
        "verdict": swept.result["verdict"] | {"finding": "no_clear_effect"},
    }
    write(run / "result.json", json.dumps(swept.result | unproven))
    assert export([str(run), f"--to={tmp_path}/out", *flags]) == 0
    assert (f"at BT={bt}, " if bt else "with no cut, ") in capsys.readouterr().err
    original, exported = (
        check(at).usable().splits["train"] for at in (swept.data, tmp_path / "out")
    )
    assert {f.digest for f in exported} == {f.digest for f in original if f.score >= bt}
