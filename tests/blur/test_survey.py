import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from blur.score import score_images
from blur.shake import shaken
from blur.survey.__main__ import main
from blursweep import survey_frames
from tests.support.browser import browser_page
from tests.support.footage import photo
from tests.support.images import write


def frame(number, *, blurry=False, light=1.0):
    pixels = cv2.resize(photo(number), (512, 512), interpolation=cv2.INTER_NEAREST)
    pixels = shaken(pixels, 30, np.random.default_rng(number)) if blurry else pixels
    return cv2.convertScaleAbs(pixels, alpha=light)


def save(path, pixels):
    return write(path, cv2.imencode(".png", pixels)[1].tobytes())


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Of 20 frames, 6 are blurry, 3 dim and 1 black."""
    folder = tmp_path_factory.mktemp("footage")
    for n in range(10):
        save(folder / f"steady/{n}.png", frame(n, light=0.12 if n < 3 else 0 if n == 3 else 1))
    for n in range(5):
        save(folder / f"<b>shaky/{n}.png", frame(n, blurry=n < 4))
    writer = cv2.VideoWriter(str(folder / "v.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 2, (512, 512))
    for n in range(10):
        writer.write(frame(n, blurry=n < 4))
    writer.release()
    return folder


def test_the_shares_of_folders_and_videos(footage, capsys):
    assert main([str(footage), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {"frames": 20, "blurry": 0.3, "dark": 0.2}
    shares = {name: tally.blurry for name, tally in survey_frames(footage).by_source.items()}
    assert shares == {"<b>shaky/": 0.8, "steady/": 0, "v.avi": 0.4}


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (".", "Of 20 frames, 30% are blurry and 20% are dark, so a sweep is worth running."),
        ("steady", "only with --measure brightness"),
        ("steady/9.png", "is not worth it"),
    ],
)
def test_it_says_whether_a_sweep_is_worth_running(footage, capsys, part, words):
    assert main([str(footage / part)]) == 0
    assert words in capsys.readouterr().out


def test_it_shares_the_index_with_score_and_needs_no_torch(footage, monkeypatch):
    score_images(footage / "steady", measure="motion")
    monkeypatch.setattr("blur.images.decode", lambda *_: pytest.fail("an image was decoded"))
    assert survey_frames(footage / "steady").frames == 10
    program = f"import blursweep, sys; blursweep.survey_frames({str(footage)!r}); "
    subprocess.run(
        [sys.executable, "-c", f"{program}assert 'torch' not in sys.modules"], check=True
    )


def test_unreadable_files_are_named_and_stop_it_only_if_nothing_is_left(tmp_path, capsys):
    write(tmp_path / "cut.jpg", "half")
    write(tmp_path / "cut.mp4", "half")
    assert main([str(tmp_path)]) == 2
    save(tmp_path / "good.png", frame(0))
    save(tmp_path / "@eaDir/good.png/SYNOPHOTO_THUMB_M.jpg", frame(0, blurry=True))
    assert main([str(tmp_path)]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("Of 1 frame, 0% are blurry")
    assert printed.err.count("cut.jpg") == printed.err.count("cut.mp4") == 2


def test_the_sheet_shows_the_worst_frames_unscaled_and_replaces_only_its_own(footage, tmp_path):
    assert main([str(footage), f"--sheet={write(tmp_path / 'mine.html', 'notes')}"]) == 2
    for _ in range(2):
        assert main([str(footage), f"--sheet={tmp_path}/sheet.html"]) == 0
    with browser_page() as page:
        page.goto((tmp_path / "sheet.html").as_uri())
        sources = page.locator("#sources tbody th").all_text_contents()
        assert sources == ["<b>shaky/", "v.avi", "steady/"]
        captions = page.locator(".unscaled figcaption").all_text_contents()
        assert ["(blurry)" in caption for caption in captions[:8]] == [True] * 6 + [False] * 2
        assert page.locator("img").first.bounding_box()["width"] == 512
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(("name", "low", "high"), [("food", 0, 0.01), ("food-shaken", 0.25, 0.4)])
def test_real_photos(real_data, name, low, high):
    survey = survey_frames(real_data / name / "val")
    assert low <= survey.blurry <= high and survey.dark < 0.02
