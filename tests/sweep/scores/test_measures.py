import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from blur.support.errors import InputError
from blursweep import Detector, score_images, survey_frames
from sweep.export import main as export
from sweep.outputs.comparisons import Comparison
from sweep.outputs.text import unbalanced_cut_warnings
from sweep.plan.grid import parse_grid
from sweep.report.__main__ import main as report
from sweep.report.charts import score_histogram
from sweep.run import main as run
from sweep.scores import Scores, score_frames
from sweep.scores.correlations import confounders, correlate
from sweep.scores.imported import Column, read_scores
from tests.support.commands import tiny_recipe
from tests.support.executor import dry_run, sweep_here
from tests.support.exports import check
from tests.support.images import write
from tests.support.plans import BOX, dataset_scoring, plan_for

pytestmark = pytest.mark.usefixtures("workplace")
_TWO = dataset_scoring([0, 0])
NAMES = ["train/=é,1.jpg", "train/day 2/b.jpg"]
TWO = replace(
    _TWO,
    splits={"train": tuple(f._replace(name=NAMES[f.id]) for f in _TWO.splits["train"])},
)


def scores_in(text, column=""):
    write(Path("mine.csv"), text)
    return read_scores(Column.parse(f"mine.csv{column}"), TWO).by_name


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        ('"1,210.5"', "35", [1210.5, 35]),
        ('"1,210"', "35.25", [1210, 35.25]),
        ("1.210", '"35,25"', [1210, 35.25]),
        ('"1\u00a0210,5"', "\u22123", [1210.5, -3]),
        ("1.210", "35", [1.21, 35]),
        ("12.5%", "100%", [0.125, 1]),
    ],
)
def test_the_whole_column_tells_what_a_spreadsheets_marks_mean(first, second, wanted):
    assert list(scores_in(f'image,score\n"=é,1.jpg",{first}\nb.jpg,{second}').values()) == wanted


@pytest.mark.parametrize(
    "text",
    [
        'index,blur,mean,filename\n0,3.5,9,"/data/train/=é,1.jpg"\n1,-2,8,/data/train/day 2/b.jpg',
        ',mean,is_dark_issue,blur\n"train/=é,1.jpg",9,False,3.5\ntrain/day 2/b.jpg,8,True,-2',
    ],
    ids=["fastdup", "CleanVision"],
)
def test_a_column_of_another_tools_table_in_either_direction(text):
    assert list(scores_in(text, ":blur").values()) == [3.5, -2]
    assert list(scores_in(text, ":-Blur").values()) == [-3.5, 2]
    for column in ("", ":sharp"):
        with pytest.raises(InputError, match=r"mine\.csv:COLUMN.*Its columns are .*blur"):
            scores_in(text, column)


def test_a_score_that_rises_with_blur_is_told_and_never_called_sharper(scenes, capsys):
    rows = (f"{frame.name},{-frame.score}\n" for frame in check(scenes).usable().splits["train"])
    write(Path("quality.csv"), "image,brisque\n" + "".join(rows))
    dry_run(data=scenes, measure=("quality.csv",), sheet="sheet.html")
    printed = capsys.readouterr().out
    assert "rises with blur" in printed and "--measure quality.csv:-brisque." in printed
    assert "sharper" not in printed + Path("sheet.html").read_text()
    dry_run(data=scenes, measure=("quality.csv:-brisque",))
    assert "rises with blur" not in capsys.readouterr().out


def test_brightness_drops_the_darkest_frames(scenes, proven):
    result = sweep_here(scenes, "run", measure=("brightness",), grid="0%,25%")
    assert result["advice"]["headline"].startswith("Drop the darkest 12 of 48")
    assert export(["run", "--to=kept"]) == 0
    light = {file.name: cv2.imread(str(file), 0).mean() for file in scenes.glob("train/*")}
    assert {file.name for file in Path("kept/train").iterdir()} == {
        *sorted(light, key=light.get)[12:]
    }
    assert sum(p.blurry for p in Detector("run").predict_each(scenes.glob("train/*"))) == 12


def test_the_plan_and_the_advice_open_with_the_survey(scenes, capsys):
    result = sweep_here(scenes, "run")
    survey = result["survey"]
    assert survey["blurry"] == survey_frames(scenes / "train").blurry > 0.05
    assert "At the model's 64 px most of that blur cannot be seen" in survey["sentence"]
    assert result["advice"]["sentence"].startswith(survey["sentence"])
    assert capsys.readouterr().out.count(survey["sentence"]) == 2
    larger = dry_run(data=scenes, recipe=tiny_recipe(image_size=survey["image_size"]))
    assert larger.result["survey"]["image_size"] is None


def test_the_plan_warns_of_a_cut_that_removes_most_of_a_video_or_a_class():
    dataset = dataset_scoring(range(100))
    train = tuple(
        f._replace(
            video="ab"[f.id >= 20], boxes=(BOX._replace(name="tea"),) if f.id < 5 else f.boxes
        )
        for f in dataset.splits["train"]
    )
    plan = plan_for(replace(dataset, splits=dataset.splits | {"train": train}), "0,2,4,15,30")
    of_class, of_video = unbalanced_cut_warnings(plan)
    assert "BT=4 removes 80% of the tea boxes" in of_class
    assert "BT=15 removes 75% of the video that begins with a." in of_video


@pytest.mark.parametrize(
    "text",
    [
        'image,score\n"train/=é,1.jpg",1.5\ntrain/day 2/b.jpg,-2\n',
        '\ufeffImage,Score,\r\n"./=é,1.jpg",1.5,\r\nb.jpg,-2.0E+00,\r\n,,\r\n',
        "sep=;\nimage;score\n=é,1.jpg;1,5\nday 2\\b.jpg;-2\n",
        "note\tscore\timage\n\t1.5\t/home/lab/train/=é,1.jpg\nodd\t-2\tC:\\day 2\\B.JPG\n",
        '"train/=é,1.jpg", "1,5"\ntrain/day 2/b.jpg, -2\nspare/day 2/b.jpg,7\nother.jpg,\n',
    ],
    ids=["plain", "Excel", "German Excel", "tabs and other paths", "no header, and other rows"],
)
def test_scores_are_read_as_people_save_them(text):
    assert scores_in(text) == {NAMES[0]: 1.5, NAMES[1]: -2}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "train/day 2/b.jpg has no row"),
        ("b.jpg,1\nb.jpg,1", "train/day 2/b.jpg has 2 rows"),
        ("b.jpg,#N/A", "b.jpg: '#N/A' is not a number"),
        ("b.jpg,nan", "b.jpg: 'nan' is not a number"),
        ("b.jpg", "b.jpg: '' is not a number"),
        ('b.jpg,"1,234"', "b.jpg: '1,234' is not a number"),
        ("b.jpg,1,234", "b.jpg: '1,234' is not a number"),
    ],
)
def test_a_bad_row_is_refused_by_name(rows, cause):
    with pytest.raises(InputError, match=cause):
        scores_in(f'image,score\n"=é,1.jpg",1\n{rows}')


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--measure", "sharpness"], "is not laplacian, motion, brightness, boxes or a file"),
        (["--measure", "motion", "motion.csv"], "two called motion"),
        (["--measure", "motion", "boxes", "--grid", "0:20:5"], "a --grid of shares"),
        (["--measure", "motion.csv:-blur", "--grid", "0:20:5"], "a --grid of shares"),
    ],
)
def test_bad_measures_are_refused_before_the_dataset_is_read(flags, cause, capsys):
    Path("motion.csv").touch()
    assert run(["--data=nowhere", *flags]) == 2
    assert cause in capsys.readouterr().err


@given(st.lists(st.floats(-1e300, 1e300), min_size=1, unique=True), st.integers(0, 99))
def test_shares_hold_for_scores_of_any_sign_and_size(scores, percent):
    (bt,) = parse_grid(f"{percent}%").thresholds(scores)
    assert abs(sum(score < bt for score in scores) - percent * len(scores) / 100) < 1


@settings(max_examples=15)
@given(st.floats(-1e300, 1e300), st.sampled_from([0, 1e-16, 1e-12, 1, 1e9]))
@example(0.3, 1e-16)
def test_any_scores_can_be_drawn(score, spread):
    scores = [score, score * (1 + min(spread, 1)), score + spread]
    assert "<svg" in score_histogram(scores, Comparison("mine", [], []), is_of_blur=False)


def test_boxes_never_drops_an_empty_frame(scenes):
    trials = dry_run(data=scenes, measure=("boxes",), grid="0%,50%,90%").result["trials"]
    empty = trials[0]["train_empty_images"]
    assert [trial["train_empty_images"] for trial in trials] == [empty] * 3 != [0] * 3
    kept = [trial["train_images"] - empty for trial in trials]
    assert kept == pytest.approx([(48 - empty) * share for share in (1, 0.5, 0.1)], abs=0.5)


def test_what_a_measure_goes_with_is_told():
    random = np.random.default_rng(0)
    light, counts = random.integers(20, 200, 60), random.integers(0, 4, 60)
    dataset = dataset_scoring(light + random.normal(0, 20, 60))
    train = tuple(
        f._replace(boxes=(BOX,) * counts[f.id], unit=str(f.id % 12))
        for f in dataset.splits["train"]
    )
    others = [Scores("brightness", {frame.name: light[frame.id] for frame in train})] * 2
    found = correlate(score_frames(dataset), train, *others)
    scores = [frame.score for frame in train]
    assert found["laplacian"] == {
        "brightness": pytest.approx(spearmanr(scores, light).statistic, abs=1e-3),
        "boxes": pytest.approx(spearmanr(scores, counts).statistic, abs=1e-3),
        "group": pytest.approx(0, abs=0.4),
    }
    assert (confounders(found), confounders(found | {"motion": {}})) == (["brightness"], [])
    by_score = [f._replace(unit=str(f.score // 30), boxes=()) for f in train]
    found = correlate(score_frames(dataset), by_score, *others)["laplacian"]
    assert (found["group"] > 0.95, found["boxes"]) == (True, None)


def own_scores(scenes, name):
    """Negative, and in the order of the names."""
    train = check(scenes).usable().splits["train"]
    rows = "".join(f"{frame.name},{number - 99}\n" for number, frame in enumerate(train))
    return str(write(Path(name), f"image,score\n{rows}"))


def test_measures_share_one_baseline_and_each_can_be_exported(scenes, capsys):
    measures = ("laplacian", "motion", own_scores(scenes, "<i>dark.csv"))
    result = sweep_here(scenes, "run", measure=measures, grid="0%,25%")
    names = ["laplacian", "motion", "<i>dark"]
    assert [(t["measure"], t["train_images"]) for t in result["trials"]] == [
        (name, count) for name in names for count in (48, 36)
    ]
    assert len({trial["training"] for trial in result["trials"]}) == 4
    assert list(result["measures"]) == names
    page = Path("run/report.html").read_text()
    assert ("by the &lt;i&gt;dark score" in page, "<i>dark" in page) == (True, False)
    Path("<i>dark.csv").unlink()
    assert report(["run"]) == 0
    assert Path("run/report.html").read_text() == page
    assert export(["run", "--to=kept", "--measure=<i>dark", "--bt=-90"]) == 0
    assert len(check(Path("kept")).usable().splits["train"]) == 48 - 9
    assert export(["run", "--to=other", "--measure=boxes", "--bt=1"]) == 2


@pytest.mark.parametrize("is_own", [False, True])
def test_a_model_cuts_only_by_a_measure_that_new_frames_have(scenes, proven, is_own):
    measure = own_scores(scenes, "motion.csv") if is_own else "motion"
    result = sweep_here(scenes, "run", measure=(measure,), grid="0%,50%", recipe=tiny_recipe())
    advice = result["advice"]
    assert (advice["action"], advice["measure"], advice["bt"]) == (
        "drop",
        "motion",
        result["trials"][1]["bt"],
    )
    assert export(["run", "--to=kept"]) == 0
    assert len(check(Path("kept")).usable().splits["train"]) == 24
    scores = score_images(scenes / "train", measure="motion").scores
    found = list(Detector("run").predict_each(scenes / "train" / name for name in scores))
    assert sum(prediction.blurry for prediction in found) == (0 if is_own else 24)
    assert ([p.blur_score for p in found] == list(scores.values())) != is_own
    assert bool(result["skipping"]) != is_own
    assert json.loads(Path("run/model/config.json").read_text())["format"] == 3
