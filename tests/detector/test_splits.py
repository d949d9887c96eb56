from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blur.support.errors import InputError
from detector.data.dataset import Frame
from detector.data.splits import draw_splits, grouper
from tests.support.exports import CLEAN, WRITERS, Photo, check, kinds, write_coco, write_yolo
from tests.support.images import write

BOX = [("food", 1, 1, 9, 9)]


def frame(number, digest=None, group=None):
    return Frame(number, f"frame{number}.jpg", 8, 8, str(digest or -number), 1.0, (), group)


@given(st.integers(200, 3000), st.integers(0, 99))
def test_drawn_splits_are_runs_in_the_papers_proportions(count, seed):
    splits = draw_splits([frame(n) for n in range(count)], ["val", "test"], seed)
    shares = [len(frames) / count for frames in splits.values()]
    assert shares == pytest.approx([0.80, 0.11, 0.09], abs=0.03)
    side = {frame.id: split for split, frames in splits.items() for frame in frames}
    assert sorted(side) == list(range(count))
    assert sum(side[a] != side[b] for a, b in pairwise(range(count))) <= 16


@given(st.lists(st.tuples(st.integers(1, 200), st.integers(0, 12)), min_size=3), st.booleans())
def test_copies_and_groups_stay_on_one_side(drawn, grouped):
    frames = [
        frame(n, digest, str(group) if grouped else None) for n, (digest, group) in enumerate(drawn)
    ]
    splits = draw_splits(frames, ["val", "test"], 0)
    assert splits == draw_splits(frames[::-1], ["val", "test"], 0)
    assert sum(map(len, splits.values())) == len(frames)
    for field in ["digest", "group"][: 1 + grouped]:
        sides = [{getattr(frame, field) for frame in side} for side in splits.values()]
        assert sum(map(len, sides)) == len(set().union(*sides))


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
    assert [problem.file for problem in checked.problems] == ["val/p3_a.jpg", "val/p1_b.jpg"]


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
