"""A made-up day with known meals, from stills and from video, with a trained model."""

import json
from datetime import datetime, timedelta
from itertools import cycle, pairwise

import cv2
import pytest

from blursweep import Detector
from detector.predict import main as predict
from tests.support.browser import browser_page
from tests.support.files import read_csv
from tests.support.images import write
from tests.support.videos import write_video

MORNING = datetime(2026, 12, 30, 8)
# In frames, of which there is one in 30 s. The wearer looks away at 14 and 15, and 70 is alone.
IN_VIEW, FRAMES = {*range(10, 14), *range(16, 20), *range(40, 51), 70}, 90
MEALS = [("08:05:00", "08:09:30", "270", "8"), ("08:20:00", "08:25:00", "300", "11")]


@pytest.fixture(scope="module")
def day(swept):
    """Of frames that the small model gets right, so that the episodes are what is tested."""
    labels = json.loads((swept.data / "annotations/instances_train.json").read_text())
    with_food, detector = {box["image_id"] for box in labels["annotations"]}, Detector(swept.folder)
    full, empty = [], []
    for image in labels["images"]:
        pixels = cv2.imread(str(swept.data / "train" / image["file_name"]))
        best = max(
            (d.score for d in detector.predict(pixels, channels="bgr").detections), default=0
        )
        (full if image["id"] in with_food else empty).append((best, pixels))
    full, empty = (sorted(each, key=lambda pair: pair[0]) for each in (full, empty))
    confidence = (full[-3][0] + empty[2][0]) / 2
    choices = {True: cycle(full[-3:]), False: cycle(empty[:3])}
    return [next(choices[n in IN_VIEW])[1] for n in range(FRAMES)], f"--confidence={confidence}"


def write_stills(folder, frames):
    for number, pixels in enumerate(frames):
        name = f"{MORNING + timedelta(seconds=30 * number):%Y%m%d_%H%M%S}.jpg"
        write(folder / name, cv2.imencode(".jpg", pixels)[1].tobytes())


def episodes(swept, folder, *flags):
    out = folder.with_name("out")
    assert predict([str(swept.folder), str(folder), f"--out={out}", *flags]) == 0
    rows = read_csv(out / "episodes.csv")
    assert all(row["classes"] for row in rows)
    times = ((r["source"], r["start"], r["end"], r["duration"], r["frames"]) for r in rows)
    return [tuple(cell.removeprefix("2026-12-30T") for cell in row) for row in times]


def test_stills_give_each_persons_meals(swept, day, tmp_path):
    frames, confidence = day
    for person in ("<b>p1", "p2"):
        write_stills(tmp_path / "day" / person, frames)
    wanted = [(person, *meal) for person in ("<b>p1", "p2") for meal in MEALS]
    assert episodes(swept, tmp_path / "day", confidence) == wanted
    page = (tmp_path / "out/timeline.html").read_text()
    assert page.count("<img") == 12 and "<b>p1" not in page and "Wednesday, 30 December" in page
    assert len(episodes(swept, tmp_path / "day", confidence, "--gap=60", "--shortest=0")) == 8


@pytest.mark.parametrize("width", [390, 1280])
def test_the_timelines_hours_lie_apart_in_one_row(swept, day, tmp_path, width):
    frames, confidence = day
    write_stills(tmp_path / "day", frames)
    episodes(swept, tmp_path / "day", confidence)
    with browser_page(width) as page:
        page.goto((tmp_path / "out/timeline.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == width
        ticks = [tick.bounding_box() for tick in page.locator(".strip span").all()]
    assert len(ticks) > 2 and len({tick["height"] for tick in ticks}) == 1
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(ticks))


def test_a_video_gives_the_same_meals(swept, day, tmp_path):
    frames, confidence = day
    write_video(
        tmp_path / "day/VID_20261230_080000.mp4", frames, 1, stamps=range(0, 2700, 30), qp="8"
    )
    write_video(tmp_path / "day/undated.mp4", frames, 1, stamps=range(0, 2700, 30), qp="8")
    assert episodes(swept, tmp_path / "day", confidence) == [
        *(("VID_20261230_080000.mp4", *meal) for meal in MEALS),
        ("undated.mp4", "300", "570", "270", "8"),
        ("undated.mp4", "1200", "1500", "300", "11"),
    ]
