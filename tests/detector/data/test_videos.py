"""What the data say of videos and bursts, and the splits that follow."""

import io
from collections import Counter
from zlib import crc32

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from sweep.choice.held_out import HeldOut
from sweep.choice.judging import lack_of
from tests.support.exports import Photo, check, kinds, write_coco
from tests.support.footage import photo, video, write_frames
from tests.support.images import write
from tests.support.plans import plan_for

BOX = [("food", 1, 1, 9, 9)]


def everything(checked):
    return [frame for frames in checked.dataset.splits.values() for frame in frames]


def video_sizes(checked):
    return sorted(Counter(frame.video for frame in everything(checked) if frame.video).values())


def shaky(seed, count):
    """Every fourth second, the camera swings away for longer than looks can bridge."""
    frames = video(seed, count)
    return [photo([seed, n]) if n % 20 >= 14 else frames[n] for n in range(count)]


@pytest.mark.parametrize("pattern", ["clip{}_{:04}", "clip{}/{}", "c{}_mp4-{}_jpg.rf.0a{}"])
def test_frames_that_are_numbered_alike_are_one_video_however_it_shakes(tmp_path, pattern):
    frames = {pattern.format(v, n, n): p for v in range(9) for n, p in enumerate(shaky(v, 24))}
    checked = check(write_frames(tmp_path, frames))
    assert (video_sizes(checked), kinds(checked), checked.dataset.cut_videos) == ([24] * 9, [], 0)


def test_unrelated_photos_that_are_numbered_alike_are_no_video(tmp_path):
    write_frames(tmp_path, {f"{'ab'[n % 2]}_{n:04}": photo(n) for n in range(40)})
    assert video_sizes(check(tmp_path)) == []


@pytest.mark.parametrize("source", ["name", "EXIF"])
def test_frames_taken_within_a_minute_of_each_other_are_a_burst(tmp_path, source):
    times = [f"2026:12:30 {8 + n // 3:02}:00:{20 * (n % 3):02}" for n in range(30)]
    names = [
        time.replace(":", "") if source == "name" else f"IMG_{crc32(time.encode()):010}"
        for time in times
    ]
    write_frames(tmp_path, {name: photo(n) for n, name in enumerate(names)})
    for n, name in enumerate(names if source == "EXIF" else ()):
        (exif := Image.Exif()).get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = times[n]
        Image.fromarray(photo(n)).save(buffer := io.BytesIO(), "JPEG", exif=exif)
        write(tmp_path / f"images/{name}.jpg", buffer.getvalue())
    assert video_sizes(check(tmp_path)) == [3] * 10


@pytest.mark.parametrize("key", ["seq_id", "video_id"])
def test_cocos_own_sequences_are_dealt_whole(tmp_path, key):
    def number(document, split):
        for image in document["images"]:
            image[key] = image["id"] % 20

    checked = check(write_coco(tmp_path, {"all": [Photo(str(n), BOX) for n in range(60)]}, number))
    assert video_sizes(checked) == [3] * 20
    assert all(
        len(side) == 3 * len({f.id % 20 for f in side}) for side in checked.usable().splits.values()
    )


@pytest.fixture(scope="module")
def three_videos(tmp_path_factory):
    """Dealt frame by frame, as a labelling tool would."""
    frames = {
        f"{'val' if n % 5 == 2 else 'train'}/{name}_{n:04}": pixels
        for seed, (name, count) in enumerate({"a": 240, "b": 120, "c": 80}.items())
        for n, pixels in enumerate(shaky(seed, count))
    }
    return write_frames(tmp_path_factory.mktemp("three"), frames)


def test_every_held_out_frame_of_a_video_that_is_trained_on_is_a_leak(three_videos):
    checked = check(three_videos)
    assert checked.leaked == kinds(checked).count("neighbour_across_splits") == 88


@pytest.mark.parametrize("seed", range(4))
def test_three_videos_give_even_splits_with_gaps_and_allow_a_verdict(three_videos, seed):
    checked = check(three_videos, resplit=True, split_seed=seed)
    dataset = checked.usable()
    assert (checked.leaked, dataset.cut_videos) == (0, 3)
    assert set(kinds(checked)) <= {"gap_frame", "copy_across_splits"}  # it sways back to a view
    assert "holds for this footage alone" in checked.summary()
    for name in "abc":
        side = {
            int(frame.name[-8:-4]): split
            for split, frames in dataset.splits.items()
            for frame in frames
            if f"/{name}_" in frame.name
        }
        shares = [np.mean([s == split for s in side.values()]) for split in dataset.splits]
        assert shares == pytest.approx([0.8, 0.11, 0.09], abs=0.05)
        assert all(side.get(n + 1, split) == split for n, split in side.items())
    for folds in ("auto", "off"):
        assert not lack_of(HeldOut(plan_for(dataset, "0%,20%", seeds="auto", folds=folds)).frames)


def test_mirrored_variants_across_splits_are_reported(tmp_path):
    frames = {f"train/p{n}_jpg.rf.0": photo(n) for n in range(20)}
    frames |= {"val/p0_jpg.rf.1": photo(0)[::-1], "val/other": photo(99)}
    checked = check(write_frames(tmp_path, frames))
    assert (kinds(checked), checked.leaked) == (["neighbour_across_splits"], 1)


def fixed_camera(count, light):
    """Every third frame is empty, and the others show a small thing somewhere."""
    random, table = np.random.default_rng(0), photo(0)
    for n in range(count):
        pixels, (x, y) = table.copy(), random.integers(30, 226, 2).tolist()
        if n % 3:
            cv2.circle(pixels, (x, y), 14, (table[y, x] * 0.7).tolist(), -1)
        noisy = (pixels * light + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
        yield noisy, f"0 {x / 256} {y / 256} .11 .11" if n % 3 else ""


@pytest.mark.parametrize("light", [1, 0.12])
@pytest.mark.parametrize("resplit", [False, True])
def test_a_fixed_cameras_frames_are_no_copies(tmp_path, light, resplit):
    for n, (pixels, label) in enumerate(fixed_camera(120, light)):
        write_frames(
            tmp_path, {f"{'val' if n % 5 == 0 else 'train'}/{n * 7919 % 1000}": pixels}, label
        )
    checked = check(tmp_path, resplit=resplit)
    assert "copy_across_splits" not in kinds(checked)
    for frames in checked.usable().splits.values():
        assert np.mean([not frame.boxes for frame in frames]) == pytest.approx(1 / 3, abs=0.08)


def test_two_like_things_in_one_place_are_no_copies(tmp_path):
    for seed, split in enumerate(("train", "val")):
        pixels = cv2.circle(photo(0), (128, 128), 22, (90, 140, 190), -1)
        for place in np.random.default_rng(seed).integers(114, 142, (8, 2)).tolist():
            cv2.circle(pixels, place, 2, (200, 200, 250), -1)
        write_frames(tmp_path, {f"{split}/{seed}": pixels})
    assert kinds(check(tmp_path)) == []


def test_black_frames_join_nothing(tmp_path):
    write_frames(
        tmp_path, {f"{s}/{n}": photo([n, len(s)]) for s in ("train", "val") for n in (1, 2)}
    )
    black = np.zeros((64, 64, 3), np.uint8)
    write_frames(tmp_path, {f"{split}/black": black for split in ("train", "val")}, "")
    assert kinds(check(tmp_path)) == []
