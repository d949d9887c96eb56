"""Each quirk must give the boxes, and the AP, of a clean file."""

import json
import shutil
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.data.dataset import count_boxes
from detector.metrics.coco import evaluate
from tests.support.exports import (
    CLEAN,
    REAL_EXPORTS,
    WRITERS,
    Photo,
    assert_reads_as,
    check,
    kinds,
    write_coco,
    write_voc,
    write_yolo,
)
from tests.support.files import rename, rewrite
from tests.support.images import encode, noise, stored_as, write


@pytest.mark.parametrize("name", REAL_EXPORTS)
def test_real_exports_give_their_counts(real_data, name):
    expected = json.loads((real_data / "formats/expected.json").read_text())[name]
    dataset = check(real_data / "formats" / name).usable()
    frames = [frame for frames in dataset.splits.values() for frame in frames]
    assert (len(frames), count_boxes(frames).total()) == (expected["images"], expected["boxes"])
    assert dataset.classes == expected["classes"]
    if expected["splits"]:
        assert {split: len(frames) for split, frames in dataset.splits.items()} == expected[
            "splits"
        ]


@st.composite
def random_splits(draw):
    names = st.text("abcé 食&<'\"#:1", min_size=1, max_size=6).map(str.strip).filter(bool)
    classes = draw(st.lists(names, min_size=1, max_size=4))

    def photo(stem, fewest):
        width, height = draw(st.integers(8, 300)), draw(st.integers(8, 300))
        boxes = []
        for _ in range(draw(st.integers(fewest, 3))):
            x, y = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
            size = draw(st.integers(1, width - x)), draw(st.integers(1, height - y))
            boxes.append((draw(st.sampled_from(classes)), x, y, *size))
        return Photo(stem, sorted(set(boxes)), width, height)

    folder = draw(st.sampled_from(["", "day 1/", "é/v1.2/"]))
    return {
        split: [
            photo(f"{folder}{split[:2]}.{n}", int(n == 0)) for n in range(draw(st.integers(1, 3)))
        ]
        for split in ("train", "val", "test")
    }


@settings(max_examples=30)
@given(random_splits())
def test_random_datasets_read_back_in_every_format(splits):
    with tempfile.TemporaryDirectory() as scratch:
        for name, writer in WRITERS.items():
            assert_reads_as(check(writer(Path(scratch, name), splits)).usable(), splits)


def recode(records, field, change):
    for record in records:
        record[field] = change(record[field])


def class_ids(change):
    def edit(document, split):
        recode(document["categories"], "id", lambda n: change(n, split))
        recode(document["annotations"], "category_id", lambda n: change(n, split))

    return edit


def image_ids(change):
    def edit(document, split):
        recode(document["images"], "id", change)
        recode(document["annotations"], "image_id", change)

    return edit


def file_names(change):
    return lambda document, split: recode(
        document["images"], "file_name", lambda n: change(n, split)
    )


COCO_QUIRKS = {
    "class 0": class_ids(lambda n, split: n - 1),
    "huge class ids": class_ids(lambda n, split: n * 10**20),
    "class ids differ by split": class_ids(lambda n, split: 3 - n if split == "val" else n),
    "parent category": lambda d, split: d["categories"].insert(0, {"id": 0, "name": "food"}),
    "spaces around a name": lambda d, split: recode(
        d["categories"], "name", lambda n: n + " " * len(split)
    ),
    "string ids": image_ids(lambda n: f"image-{n}"),
    "huge image ids": image_ids(lambda n: 2**70 + n),
    "ids as text on one side": lambda d, split: recode(d["annotations"], "image_id", str),
    "annotation ids all 0": lambda d, split: recode(d["annotations"], "id", lambda n: 0),
    "numbers as text": lambda d, split: recode(d["annotations"], "bbox", lambda b: [*map(str, b)]),
    "no declared size": lambda d, split: recode(d["images"], "width", lambda n: None),
    "backslashes": file_names(lambda name, split: f"{split}\\{name}"),
    "another computer's path": file_names(lambda name, split: f"C:\\Users\\x\\shots\\{name}"),
    "upper case": file_names(lambda name, split: name.upper()),
    "Label Studio's links": file_names(lambda name, split: f"/data/local-files/?d=x%2F{name}"),
}


@pytest.mark.parametrize("quirk", COCO_QUIRKS)
def test_coco_quirks(tmp_path, quirk):
    checked = check(write_coco(tmp_path, edit=COCO_QUIRKS[quirk]))
    assert_reads_as(checked.usable())
    assert kinds(checked) == []


def as_lists(root):
    for split, photos in CLEAN.items():
        write(root / f"{split}.txt", "\n".join(f"data/images/{split}/{p.stem}.jpg" for p in photos))
        rewrite(root, "data.yaml", lambda text, s=split: text.replace(f"images/{s}", f"{s}.txt"))


def as_polygons(text):
    lines = []
    for name, *values in map(str.split, text.splitlines()):
        x, y, w, h = map(float, values)
        lines.append(f"{name} {x - w / 2} {y} {x} {y - h / 2} {x + w / 2} {y} {x} {y + h / 2}")
    return "\n".join(lines)


def windows_text(text):
    return "\ufeff" + text.replace("\n", "\r\n\r\n")


FILE_QUIRKS = {
    "coco: UTF-16": lambda root: rewrite(root, "*.json", lambda text: text.encode("utf-16")),
    "coco: byte-order mark": lambda root: rewrite(root, "*.json", windows_text),
    "coco: valid": lambda root: rename(root, "val", lambda name: "valid"),
    "coco: a file with no split in its name": lambda root: rename(
        root, "*_train.json", lambda name: "all.json"
    ),
    "coco: a stray JSON file": lambda root: write(root / "stats.json", "[1]"),
    "coco: a run folder inside": lambda root: [
        write(root / "runs/a/run.json", "{}"),
        write(root / "runs/a/trials/x", ""),
        shutil.copytree(root / "annotations", root / "runs/a/annotations"),
    ],
    "yolo: Windows text": lambda root: [
        rewrite(root, p, windows_text) for p in ("*.txt", "*.yaml")
    ],
    "yolo: tabs": lambda root: rewrite(root, "*.txt", lambda text: text.replace(" ", "\t")),
    "yolo: dead path": lambda root: rewrite(root, "*.yaml", lambda text: f"path: /gone/x\n{text}"),
    "yolo: absolute paths": lambda root: rewrite(
        root, "*.yaml", lambda t: t.replace("images/", "D:\\x\\images\\")
    ),
    "yolo: valid": lambda root: rename(root, "val", lambda name: "valid"),
    "yolo: polygons": lambda root: rewrite(root, "*.txt", as_polygons),
    "yolo: lists of images": as_lists,
    "yolo: no YAML": lambda root: [
        (root / "data.yaml").unlink(),
        write(root / "classes.txt", "food\ntea"),
    ],
    "voc: byte-order mark": lambda root: [
        rewrite(root, p, windows_text) for p in ("*.xml", "*.txt")
    ],
    "voc: UTF-16": lambda root: rewrite(root, "*.xml", lambda text: text.encode("utf-16")),
    "voc: stale file names": lambda root: rewrite(
        root, "*.xml", lambda t: t.replace("<filename>", "<filename>old")
    ),
    "voc: size 0": lambda root: rewrite(
        root, "*.xml", lambda text: text.replace("<width>64", "<width>0")
    ),
    "voc: images in a subfolder": lambda root: shutil.move(root / "JPEGImages", root / "x/y"),
    **{f"{kind}: .JPG": lambda root: rename(root, "*.jpg", str.upper) for kind in WRITERS},
    **{
        f"{kind}: macOS's files": lambda root: [
            write(path.with_name(f"._{path.name}"), b"\0\5\x16\7")
            for path in list(root.rglob("*.*"))
        ]
        for kind in WRITERS
    },
}


@pytest.mark.parametrize("quirk", FILE_QUIRKS)
def test_file_quirks(tmp_path, quirk):
    FILE_QUIRKS[quirk](WRITERS[quirk.partition(":")[0]](tmp_path))
    checked = check(tmp_path)
    assert_reads_as(checked.usable())
    assert kinds(checked) == []


@pytest.mark.parametrize("kind", WRITERS)
def test_accents_match_however_they_are_encoded(tmp_path, kind):
    splits = CLEAN | {"test": [CLEAN["test"][0]._replace(stem="café 1")]}
    rename(
        WRITERS[kind](tmp_path, splits), "*.jpg", lambda name: unicodedata.normalize("NFD", name)
    )
    assert_reads_as(check(tmp_path).usable(), splits)


@pytest.mark.parametrize(
    ("kind", "mode"), [("PNG", "L"), ("PNG", "RGBA"), ("PNG", "I;16"), ("JPEG", "CMYK")]
)
def test_any_kind_of_image_under_any_suffix(tmp_path, kind, mode):
    pixels = noise(0)[..., 0] * np.uint16(257) if mode == "I;16" else noise(0)
    write(write_coco(tmp_path) / "val/d.jpg", encode(pixels, kind, mode=mode))
    assert_reads_as(check(tmp_path).usable())


@pytest.mark.parametrize("kind", WRITERS)
def test_frames_kept_elsewhere(tmp_path, kind):
    root = WRITERS[kind](tmp_path / "labels-only")
    (tmp_path / "frames").mkdir()
    for path in list(root.rglob("*.jpg")):
        path.rename(tmp_path / "frames" / path.name)
    assert_reads_as(check(root, images=tmp_path / "frames").usable())


def test_the_file_or_the_yaml_will_do(tmp_path):
    assert_reads_as(check(write_yolo(tmp_path / "yolo") / "data.yaml").usable())
    many = {"train": [Photo(f"{n}", [("food", 1, 1, 5, 5)]) for n in range(10)]}
    alone = check(write_coco(tmp_path / "coco", many) / "annotations/instances_train.json").usable()
    assert [len(frames) for frames in alone.splits.values()] == [8, 1, 1]


@pytest.mark.parametrize("tool_applies_exif", [True, False])
def test_boxes_stay_on_their_objects_under_exif(tmp_path, tool_applies_exif):
    upright = np.zeros((48, 64, 3), np.uint8)
    upright[6:16, 4:24] = 255
    photos = []
    for orientation in range(1, 9):
        seen = stored_as(upright, 1 if tool_applies_exif else orientation)
        x1, y1, x2, y2 = seen.getbbox()
        photos.append(Photo(f"o{orientation}", [("food", x1, y1, x2 - x1, y2 - y1)], *seen.size))
    write_coco(tmp_path, CLEAN | {"val": photos})
    for orientation in range(1, 9):
        write(tmp_path / f"val/o{orientation}.jpg", encode(upright, orientation=orientation))
    expected = CLEAN | {"val": [Photo("", [("food", 4, 6, 20, 10)])] * 8}
    assert_reads_as(check(tmp_path).usable(), expected)


def test_a_class_may_be_missing_from_a_split(tmp_path):
    splits = CLEAN | {"val": [Photo("d", [("tea", 1, 1, 5, 5)])]}
    checked = check(write_voc(tmp_path, splits))
    assert_reads_as(checked.usable(), splits)
    assert kinds(checked) == ["class_missing"]


@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_crowd_and_difficult_boxes_are_neither_missed_nor_wrong(tmp_path, kind):
    splits = CLEAN | {"val": [Photo("d", [("food", 0, 0, 20, 20), ("food", 30, 20, 20, 20)])]}
    if kind == "coco":
        write_coco(
            tmp_path, splits, lambda d, split: d["annotations"][0].update(iscrowd=split == "val")
        )
    else:
        rewrite(write_voc(tmp_path, splits), "d.xml", lambda t: t.replace("cult>0", "cult>1", 1))
    dataset = check(tmp_path).usable()
    (frame,) = dataset.splits["val"]
    assert count_boxes([frame]) == {"food": 1}
    found = {"image_id": frame.id, "category_id": dataset.category_ids["food"]}
    plain = found | {"bbox": [30, 20, 20, 20], "score": 0.5}
    on_crowd = found | {"bbox": [0, 0, 20, 20], "score": 0.9}
    for results in ([plain], [plain, on_crowd]):
        assert evaluate([frame], dataset.category_ids, results).metrics["ap"] == pytest.approx(100)


def test_usable_ids_are_kept(tmp_path):
    def edit(document, split):
        image_ids(lambda n: 10 * n)(document, split)
        class_ids(lambda n, split: 7 * (n - 1))(document, split)

    dataset = check(write_coco(tmp_path, edit=edit)).usable()
    assert [frame.id for frame in dataset.splits["train"]] == [10, 20, 30]
    assert dataset.category_ids == {"food": 0, "tea": 7}
