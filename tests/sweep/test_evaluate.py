"""`evaluate`: a saved model on any labelled set."""

import json
import shutil

import pytest

from blursweep import DataOptions, InputError, evaluate_model
from detector.evaluate import main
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
    assert main([str(swept.folder), str(swept.data), "--split=train"]) == 0
    assert "flatters its AP" in capsys.readouterr().err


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
