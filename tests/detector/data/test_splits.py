from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur.support.errors import InputError
from detector.data.dataset import Box, Frame, count_boxes
from detector.data.splits import draw_splits
from detector.data.units import grouper
from tests.support.exports import CLEAN, WRITERS, Photo, check, kinds, write_coco, write_yolo
from tests.support.images import write

BOX = [("food", 1, 1, 9, 9)]
HELD_OUT = ["val", "test"]


def frame(number, unit=None, classes=("food",)):
    boxes = tuple(Box(str(name), 1, 1, 5, 5) for name in classes)
    return Frame(number, f"frame{number}.jpg", 8, 8, str(number), 1.0, boxes, unit=unit)


def sides(frames, seed=0):
    return {
        f.id: split for split, side in draw_splits(frames, HELD_OUT, seed).items() for f in side
    }


@given(st.integers(200, 1000), st.integers(1, 8), st.integers(0, 99))
def test_whole_units_are_dealt_in_the_papers_proportions(count, size, seed):
    frames = [frame(n, str(n // size)) for n in range(count)]
    splits = draw_splits(frames, HELD_OUT, seed)
    assert splits == draw_splits(frames[::-1], HELD_OUT, seed)
    assert [len(side) / count for side in splits.values()] == pytest.approx(
        [0.80, 0.11, 0.09], abs=0.04
    )
    units = [{frame.unit for frame in side} for side in splits.values()]
    assert sum(map(len, units)) == len(set().union(*units))
    assert sum(map(len, splits.values())) == count


@given(st.lists(st.integers(1, 12), min_size=3, max_size=30), st.integers(0, 99))
def test_every_split_gets_every_class_that_has_enough_units(counts, seed):
    names = [name for name, count in enumerate([*counts, 3]) for _ in range(count)]
    splits = draw_splits([frame(n, None, [name]) for n, name in enumerate(names)], HELD_OUT, seed)
    assert len(count_boxes(splits["train"])) == len(counts) + 1
    for split in HELD_OUT:
        assert {str(n) for n, count in enumerate(counts) if count >= 3} <= count_boxes(
            splits[split]
        ).keys()


def test_classes_that_share_frames_reach_every_split():
    rare = [frame(n, None, [f"a{n // 3}", f"b{n % 3}"]) for n in range(9)]
    for seed in range(20):
        splits = draw_splits([*rare, *map(frame, range(9, 100))], HELD_OUT, seed)
        assert min(len(count_boxes(side)) for side in splits.values()) >= 5
        assert len(count_boxes(splits["train"])) == 7


@given(st.integers(100, 400), st.integers(0, 99))
def test_a_new_image_moves_next_to_no_other(count, seed):
    frames = [frame(n, None, [n % 5]) for n in range(1, count)]
    before, after = sides(frames, seed), sides([frame(0, None, [1]), *frames], seed)
    assert sum(after[n] != side for n, side in before.items()) <= 3


def test_three_groups_stay_whole_and_the_longest_is_trained_on():
    frames = [frame(n, "abbccc"[n // 50]) for n in range(300)]
    splits = draw_splits(frames, HELD_OUT, 0)
    assert [{frame.unit for frame in side} for side in splits.values()] == [{"c"}, {"a"}, {"b"}]


@given(st.lists(st.integers(40, 400), min_size=1, max_size=7), st.integers(0, 99))
def test_each_of_a_few_videos_gives_every_split_its_share_with_gaps(lengths, seed):
    """Each class is seen only for a while, which must not inflate the held-out splits."""
    videos = [str(video) for video, length in enumerate(lengths) for _ in range(length)]
    frames = [frame(n, v, [n // 25])._replace(video=v) for n, v in enumerate(videos)]
    splits = draw_splits(frames, HELD_OUT, seed, {frame.name: frame.id for frame in frames})
    for video, length in enumerate(lengths):
        side = {f.id: s for s, own in splits.items() for f in own if f.video == str(video)}
        for split in HELD_OUT:
            assert 0.06 * length - 1 <= list(side.values()).count(split) <= 0.14 * length
        assert all(side.get(n + 1, split) == split for n, split in side.items())
        assert len(side) >= 0.78 * length


@given(st.integers(0, 99))
def test_every_split_gets_its_share_of_the_empty_frames(seed):
    frames = [frame(n, None, ["food"] * (n >= 30)) for n in range(300)]
    splits = draw_splits(frames, HELD_OUT, seed)
    assert [sum(not f.boxes for f in side) for side in splits.values()] == [24, 3, 3]


@given(st.integers(0, 99))
def test_empty_frames_that_come_in_one_run_reach_every_split(seed):
    """They lie in the shortest video, and a stray box keeps each stretch from being all empty."""
    videos = "a" * 600 + "b" * 400 + "c" * 140
    frames = [
        frame(n, video, ["food"] * (n < 1070 or n % 7 == 0))._replace(video=video)
        for n, video in enumerate(videos)
    ]
    splits = draw_splits(frames, HELD_OUT, seed, {frame.name: frame.id for frame in frames})
    assert all(3 <= sum(not f.boxes for f in splits[split]) <= 7 for split in HELD_OUT)


@pytest.mark.parametrize("supplied", HELD_OUT)
def test_frames_beside_a_supplied_split_are_for_training(tmp_path, supplied):
    loose, held = ([Photo(f"{start}{n}", BOX) for n in range(20)] for start in "lh")
    write_yolo(tmp_path, {"train": loose, supplied: held}).joinpath("data.yaml").unlink()
    for path in list(tmp_path.glob("*/train/*")):
        path.rename(path.parents[1] / path.name)
    splits = check(tmp_path).usable().splits
    assert {frame.name for frame in splits[supplied]} == {
        f"images/{supplied}/h{n}.jpg" for n in range(20)
    }
    assert sum(map(len, splits.values())) == 40


def test_group_rules():
    name = "train/images/p07/day2/p07_0001.jpg"
    rules = ["1", "2", "-1", "^(p[0-9]+)_", "day[0-9]"]
    assert [grouper(rule)(name) for rule in rules] == ["p07", "p07/day2", "day2", "p07", "day2"]
    for rule in ("3", "video", "("):
        with pytest.raises(InputError, match="--group-by"):
            grouper(rule)(name)


def test_validation_comes_out_of_train_and_test_stays_whole(tmp_path):
    splits = {"train": [Photo(f"{n}", BOX) for n in range(50)], "test": CLEAN["test"]}
    dataset = check(write_coco(tmp_path, splits)).usable()
    assert [len(frames) for frames in dataset.splits.values()] == [44, 6, 1]


def test_a_test_split_that_is_the_validation_folder_is_no_test(tmp_path):
    write_yolo(tmp_path, {split: CLEAN[split] for split in ("train", "val")})
    write(tmp_path / "data.yaml", (tmp_path / "data.yaml").read_text() + "test: images/val\n")
    assert list(check(tmp_path).usable().splits) == ["train", "val"]


def test_leaks_between_supplied_splits_are_reported(tmp_path):
    splits = {
        "train": [Photo("p1_a", BOX), Photo("p2_a", BOX)],
        "val": [Photo("p1_b", BOX), Photo("p3_a", BOX)],
    }
    write(write_coco(tmp_path, splits) / "val/p3_a.jpg", splits["train"][1].jpeg)
    checked = check(tmp_path, group_by="^(p[0-9])_")
    assert kinds(checked) == ["copy_across_splits", "group_across_splits"]
    assert [problem.file for problem in checked.problems] == ["train/p2_a.jpg", "val/p1_b.jpg"]


def test_a_test_split_with_no_box_is_no_test(tmp_path):
    checked = check(write_coco(tmp_path, CLEAN | {"test": [Photo("f", [])]}))
    assert (list(checked.usable().splits), kinds(checked)) == (["train", "val"], ["unused_split"])


def write_yolo_lists(root, splits):
    config = write_yolo(root, splits) / "data.yaml"
    for split in splits:
        write(root / f"{split}.txt", "\n".join(map(str, root.glob(f"images/{split}/*"))))
        write(config, config.read_text().replace(f"images/{split}", f"{split}.txt"))


@pytest.mark.parametrize("write_dataset", [*WRITERS.values(), write_yolo_lists])
@pytest.mark.parametrize("spoil", [Path.unlink, lambda image: image.write_text("junk")])
def test_a_split_whose_images_are_all_bad_is_not_drawn_anew(tmp_path, write_dataset, spoil):
    train = [Photo(f"t{n}", BOX) for n in range(50)]
    write_dataset(tmp_path, {"train": train, "val": [Photo(f"v{n}", BOX) for n in range(3)]})
    for image in tmp_path.rglob("v?.jpg"):
        spoil(image)
    with pytest.raises(InputError, match="the val split has 0 usable images"):
        check(tmp_path, skip_bad_images=True).usable()
