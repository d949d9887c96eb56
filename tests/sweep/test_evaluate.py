"""`evaluate`: a saved model on any labelled set."""

import json
import shutil
from pathlib import Path

import cv2
import pytest

from blursweep import DataOptions, InputError, evaluate_model
from detector.evaluate import main
from tests.support.executor import sweep_here
from tests.support.images import write


def test_on_its_own_dataset_it_gives_the_reported_figures(swept, capsys):
    best = swept.result["saved"]
    assert main([str(swept.folder), str(swept.data), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["per_class"] == pytest.approx(best["test"]["per_class"], abs=0.01)
    val = evaluate_model(swept.folder / "model", swept.data, split="val")
    assert (figures["ap"], val["ap"]) == pytest.approx(
        (best["test"]["ap"], best["val"]["ap"]), abs=0.01
    )
    assert figures["presence"] == best["presence"]["test_frames"]


def test_frames_that_it_trained_on_are_left_out_also_as_copies(swept, tmp_path, capsys):
    flags = [str(swept.folder), str(swept.data), "--split=train", "--json"]
    trained = swept.result["saved"]["train_images"]
    assert main([*flags, "--keep-trained"]) == 0
    printed = capsys.readouterr()
    assert "flatters its AP" in printed.err and json.loads(printed.out)["trained_on"] == trained
    copies = shutil.copytree(swept.data, tmp_path / "copies")
    for path in copies.glob("*/*.jpg"):
        cv2.imwrite(str(path), cv2.imread(str(path)), [cv2.IMWRITE_JPEG_QUALITY, 60])
    whole = evaluate_model(swept.folder, copies, split="all")
    assert whole["trained_on"] == trained
    assert whole["frames"] == len([*copies.glob("*/*.jpg")]) - trained


def test_after_a_resplit_it_scores_the_sweeps_own_splits(workplace, scenes):
    result = sweep_here(scenes, "run", grid="0", dataset=DataOptions(resplit=True, split_seed=3))
    for split in ("val", "test"):
        scored = evaluate_model("run", scenes, split=split)
        assert scored["ap"] == pytest.approx(result["saved"][split]["ap"], abs=0.01)
        images = json.loads(Path(f"run/annotations/{split}.json").read_text())["images"]
        assert (scored["frames"], scored["trained_on"]) == (len(images), 0)


def test_merging_also_merges_the_models_classes(swept):
    merged = evaluate_model(swept.folder, swept.data, dataset=DataOptions(merge=("dish=*",)))
    assert list(merged["per_class"]) == ["dish"]
    assert merged["ap"] > 0.8 * swept.result["saved"]["test"]["ap"]


@pytest.fixture
def elsewhere(swept, tmp_path):
    """The test frames as a set with no splits, other ids and other class names."""

    def make(food, other):
        shutil.copytree(swept.data / "test", tmp_path / "frames")
        document = json.loads((swept.data / "annotations/instances_test.json").read_text())
        for category in document["categories"]:
            category.update(
                id=9 - category["id"], name=food if category["name"] == "food" else other
            )
        for record in document["annotations"]:
            record["category_id"] = 9 - record["category_id"]
        return write(tmp_path / "labels.json", json.dumps(document))

    return make


def test_a_new_set_is_scored_whole_with_classes_matched_by_name(swept, elsewhere, capsys):
    food = swept.result["saved"]["test"]["per_class"]["food"]
    figures = evaluate_model(swept.folder, elsewhere("Food", "cat"))
    assert food > 0 and figures["per_class"] == pytest.approx({"Food": food, "cat": 0}, abs=0.01)
    assert "does not know cat" in capsys.readouterr().err


def test_a_set_with_no_class_in_common_is_refused_until_it_is_merged(swept, elsewhere):
    labels = elsewhere("rice", "cat")
    with pytest.raises(InputError, match="these frames hold cat, rice"):
        evaluate_model(swept.folder, labels)
    merged = DataOptions(merge=("food=rice",), drop=("cat",))
    food = swept.result["saved"]["test"]["per_class"]["food"]
    assert evaluate_model(swept.folder, labels, dataset=merged)["ap"] == pytest.approx(
        food, abs=0.01
    )
