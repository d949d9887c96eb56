import json
from contextlib import ExitStack

import cv2
import numpy as np
import pytest

from blur.support.errors import InputError
from detector.check import main
from tests.support.commands import background, command
from tests.support.exports import check, kinds
from tests.support.footage import photo, video, write_frames

EDITS = {
    "re-encoded": lambda pixels: cv2.imdecode(cv2.imencode(".jpg", pixels, [1, 35])[1], 1),
    "resized": lambda pixels: cv2.resize(pixels, (150, 150), interpolation=cv2.INTER_AREA),
    "enlarged and mirrored": lambda pixels: cv2.resize(pixels[:, ::-1], (640, 480)),
    "brightened": lambda pixels: cv2.convertScaleAbs(pixels, alpha=1.15, beta=10),
    "dimmed": lambda pixels: cv2.convertScaleAbs(pixels, alpha=0.7),
}


def units_of(frames):
    return [frame.unit or frame.name for frame in frames]


def everything(dataset):
    return [frame for frames in dataset.splits.values() for frame in frames]


def test_copies_of_held_out_frames_are_left_out_of_training_and_counted(tmp_path, capsys):
    held = {f"{split}/{n}": photo([n, len(split)]) for split in ("val", "test") for n in range(5)}
    own = {f"train/own{n}": photo(n) for n in range(20)}
    edits = zip(held.values(), [*EDITS.values()] * 2, strict=True)
    copies = {f"train/copy{n}": edit(pixels) for n, (pixels, edit) in enumerate(edits)}
    checked = check(write_frames(tmp_path, held | own | copies))
    assert {frame.name for frame in checked.usable().splits["train"]} == {
        f"images/{n}.jpg" for n in own
    }
    assert main([str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["splits"]["train"]["images"], printed["drawn"]) == (30, [])
    assert [problem["kind"] for problem in printed["problems"]] == ["copy_across_splits"] * 10


def test_nothing_but_copies_is_refused(tmp_path):
    write_frames(tmp_path, {"train/a": photo(0), "val/b": EDITS["dimmed"](photo(0))})
    with pytest.raises(InputError, match=r"all copies.*--resplit"):
        check(tmp_path).usable()


@pytest.mark.parametrize("backdrop", [0, 128, 255])
def test_different_things_on_one_backdrop_are_neither_copies_nor_a_video(tmp_path, backdrop):
    random, frames = np.random.default_rng(backdrop), {}
    for n, colour in enumerate(random.permutation(list(np.ndindex(4, 4, 4)))):
        pixels = np.full((200, 200, 3), backdrop, np.uint8)
        cv2.circle(
            pixels, random.integers(95, 105, 2).tolist(), 30, (30 + 65 * colour).tolist(), -1
        )
        frames[f"{'val' if n % 4 == 0 else 'train'}/{n}"] = pixels
    checked = check(write_frames(tmp_path, frames))
    assert (kinds(checked), len(set(units_of(everything(checked.usable()))))) == ([], 64)


def test_a_small_labelled_thing_that_has_moved_makes_no_copy(tmp_path):
    for n, split in enumerate(("train", "val")):
        pixels = cv2.circle(photo(0), (50 + 100 * n, 128), 1, (0, 0, 0), -1)
        write_frames(tmp_path, {f"{split}/{n}": pixels}, f"0 {0.2 + 0.4 * n} .5 .02 .02")
    assert len(check(tmp_path).usable().splits["train"]) == 1


def test_each_scene_is_one_unit_and_each_unrelated_photo_its_own(tmp_path):
    frames = {f"{20 * v + n}": pixels for v in range(12) for n, pixels in enumerate(video(v, 20))}
    frames["30"] = cv2.blur(photo(99), (60, 60))  # the wearer turned
    frames |= {f"{240 + n}": photo([n, 1]) for n in range(60)}
    checked = check(write_frames(tmp_path, frames))
    dataset = checked.usable()
    sizes = sorted(np.unique(units_of(everything(dataset)), return_counts=True)[1])
    assert (sizes[-12:], kinds(checked), checked.drawn) == ([20] * 12, [], ("val", "test"))
    assert sizes.count(1) >= 56  # amid footage, a pair of photos may look alike by chance
    assert sum(len(set(units_of(frames))) for frames in dataset.splits.values()) == len(sizes)


def test_roboflows_variants_of_a_photo_are_one_unit(tmp_path):
    frames = {
        f"p{n}_jpg.rf.{turn}f": np.rot90(photo(n), turn) for n in range(20) for turn in range(3)
    }
    for side in check(write_frames(tmp_path, frames)).usable().splits.values():
        assert 3 * len(set(units_of(side))) == len(side)


def test_a_video_across_supplied_splits_is_told_and_resplit_mends_it(tmp_path):
    frames = {
        f"{'val' if n % 5 == 2 else 'train'}/v{v}_{n}": pixels
        for v in range(10)
        for n, pixels in enumerate(video(v, 10))
    }
    checked = check(write_frames(tmp_path, frames))
    assert kinds(checked).count("neighbour_across_splits") == 20
    assert "--resplit" in checked.summary()
    mended = check(tmp_path, resplit=True)
    assert (kinds(mended), len(everything(mended.usable()))) == ([], 100)
    videos = [{f.name.split("/")[-1][:2] for f in side} for side in mended.usable().splits.values()]
    assert sum(map(len, videos)) == 10


def test_frames_that_are_numbered_alike_in_each_split_are_no_leak(tmp_path):
    frames = {f"{s}/{n}": p for s in ("train", "val") for n, p in enumerate(video(len(s), 30))}
    checked = check(write_frames(tmp_path, frames))
    assert (kinds(checked), len(set(units_of(everything(checked.usable()))))) == ([], 2)


def test_a_group_is_the_unit_where_it_is_given(tmp_path):
    write_frames(tmp_path, {f"p{n % 10}/{n}": photo(n) for n in range(50)})
    frames = everything(check(tmp_path, group_by="1").usable())
    assert len(set(units_of(frames))) == len({(frame.group, frame.unit) for frame in frames}) == 10


@pytest.mark.parametrize("name", ["food", "food-shaken"])
def test_real_unrelated_photos_stay_single_units(real_data, name):
    checked = check(real_data / name)
    assert (kinds(checked), {frame.unit for frame in everything(checked.usable())}) == ([], {None})


def test_checks_that_run_at_once_share_the_index(real_data, tmp_path):
    words = command("detector.check", real_data / "food")
    with ExitStack() as stack:
        checks = [
            stack.enter_context(background(words, env={"XDG_CACHE_HOME": str(tmp_path)}))
            for _ in range(3)
        ]
        assert [process.wait(100) for process in checks] == [0] * 3
