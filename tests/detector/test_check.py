import json
import os
import re

import pytest

from blur.support.errors import InputError
from detector.check import main
from detector.data.dataset import count_boxes
from tests.support.commands import run
from tests.support.exports import (
    CLEAN,
    WRITERS,
    Photo,
    assert_reads_as,
    check,
    kinds,
    write_coco,
    write_voc,
    write_yolo,
)
from tests.support.files import rewrite
from tests.support.images import encode, noise, write

BOX = [("food", 1, 1, 9, 9)]


def test_boxes_are_clipped_or_left_out_and_counted(tmp_path):
    boxes = [
        ("food", -5, 40, 20, 20),
        ("food", 3, 3, 0, 5),
        ("food", 70, 0, 5, 5),
        ("tea", 1, 1, 2, 2),
    ]
    checked = check(write_coco(tmp_path, CLEAN | {"test": [Photo("f", boxes)]}))
    assert_reads_as(
        checked.usable(), CLEAN | {"test": [Photo("f", [("food", 0, 40, 15, 8), boxes[3]])]}
    )
    assert kinds(checked) == ["clipped_box", "flat_box", "flat_box"]


def test_bad_images_are_listed_at_once_and_one_flag_skips_them(tmp_path):
    names = ["missing", "cut", "junk", "resized", "twice"]
    write_coco(tmp_path, CLEAN | {"train": CLEAN["train"] + [Photo(name, BOX) for name in names]})
    train = tmp_path / "train"
    (train / "missing.jpg").unlink()
    write(train / "cut.jpg", (train / "cut.jpg").read_bytes()[:-400])
    write(train / "junk.jpg", "<html>")
    write(train / "resized.jpg", encode(noise(1, 32, 24)))
    for folder in ("x", "y"):
        write(train / folder / "twice.jpg", (train / "twice.jpg").read_bytes())
    (train / "twice.jpg").unlink()
    with pytest.raises(InputError, match="--skip-bad-images") as error:
        check(tmp_path).usable()
    assert all(f"{name}.jpg" in str(error.value) for name in names)
    assert_reads_as(check(tmp_path, skip_bad_images=True).usable())


@pytest.mark.parametrize("kind", ["coco", "yolo"])
@pytest.mark.parametrize(("lost", "namesake"), [("1", ("val", "1")), ("p1/1", ("train", "p2/1"))])
def test_a_namesake_does_not_stand_in_for_a_missing_image(tmp_path, kind, lost, namesake):
    splits = {split: list(photos) for split, photos in CLEAN.items()}
    splits["train"] += [Photo(lost, BOX), Photo("p1/other", BOX)]
    splits[namesake[0]].append(Photo(namesake[1], BOX))
    next(WRITERS[kind](tmp_path, splits).rglob(f"train/{lost}.jpg")).unlink()
    assert kinds(check(tmp_path)) == ["missing_image"]


def test_two_images_that_fit_one_yolo_label_stop_the_run(tmp_path):
    write(write_yolo(tmp_path) / "images/train/a.png", encode(noise(1), "PNG"))
    with pytest.raises(InputError, match=r"a\.jpg or .*a\.png"):
        check(tmp_path).usable()


@pytest.mark.parametrize(("kind", "folder"), [("coco", "train"), ("voc", "JPEGImages")])
def test_an_unlabelled_image_is_not_an_empty_one(tmp_path, kind, folder):
    write(WRITERS[kind](tmp_path) / folder / "new.jpg", encode(noise(1)))
    assert_reads_as(check(tmp_path).usable())
    assert kinds(check(tmp_path)) == ["unlabelled_image"]
    assert "--unlabelled empty" in check(tmp_path).summary()


def test_a_missing_yolo_label_is_an_empty_frame_unless_most_are(tmp_path):
    (write_yolo(tmp_path) / "labels/train/c.txt").unlink()
    assert_reads_as(check(tmp_path).usable())
    assert kinds(check(tmp_path)) == ["no_label_file"]
    for name in ("train/b", "val/e", "test/f"):
        (tmp_path / f"labels/{name}.txt").unlink()
    with pytest.raises(InputError, match="4 of 6 images have no label file"):
        check(tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 30 20 10 10", "in pixels"),
        ("2 .5 .5 .1 .1", "class 2"),
        ("0 .5 nan .1 .1", "not a number"),
        ("0 .5", "neither"),
    ],
)
def test_a_bad_yolo_line_is_named(tmp_path, line, cause):
    write(write_yolo(tmp_path) / "labels/train/b.txt", line)
    with pytest.raises(InputError, match=f"labels/train/b.txt: .*{cause}"):
        check(tmp_path).usable()


def test_whole_numbers_after_a_yolo_box_are_refused_until_they_are_called_track_ids(tmp_path):
    rewrite(write_yolo(tmp_path), "[a-f].txt", lambda text: text.replace("\n", " 45\n"))
    with pytest.raises(InputError, match=r"may be angles.*--sixth-column track-id"):
        check(tmp_path)
    assert_reads_as(check(tmp_path, sixth_column="track-id").usable())


@pytest.mark.parametrize("shape", [{}, {"bbox": []}])
def test_only_the_class_empty_marks_a_coco_frame_as_empty(tmp_path, shape):
    def mark(category):
        def edit(document, split):
            document["categories"].append({"id": 0, "name": "empty"})
            if split == "train":
                document["annotations"].append({"image_id": 3, "category_id": category} | shape)

        return check(write_coco(tmp_path, edit=edit))

    assert_reads_as(mark(0).usable())
    assert (kinds(mark(0)), mark(0).dataset.classes) == ([], ["food", "tea"])
    with pytest.raises(InputError, match=r"train/c\.jpg: .* a class, but no box"):
        mark(1).usable()


LAUGHS = '<!DOCTYPE a [<!ENTITY a "ha"><!ENTITY b "&a;&a;">]><annotation>&b;</annotation>'
OUTSIDE = '<!DOCTYPE a [<!ENTITY a SYSTEM "secret.txt">]><annotation>&a;</annotation>'


@pytest.mark.parametrize(
    ("kind", "file", "text", "cause"),
    [
        ("coco", "annotations/instances_val.json", '{"images": [', "not valid JSON"),
        ("coco", "annotations/instances_val.json", "[]", "not COCO"),
        ("coco", "annotations/instances_val.json", "[" * 200_000, "nested"),
        (
            "coco",
            "annotations/instances_val.json",
            '{"images":[1],"annotations":[],"categories":[]}',
            "not valid COCO",
        ),
        ("yolo", "data.yaml", "names: [a", "not valid YAML"),
        ("yolo", "data.yaml", "names: " + "[" * 5000, "nested"),
        ("yolo", "data.yaml", "#" * 2**21, "limit of 1 MiB"),
        ("voc", "Annotations/a.xml", "<annotation>", "not valid XML"),
        ("voc", "Annotations/a.xml", "<a>" * 200, "nested"),
        ("voc", "Annotations/a.xml", LAUGHS, "entities"),
        ("voc", "Annotations/a.xml", OUTSIDE, "entities"),
    ],
    ids=lambda value: value[:20],
)
def test_damaged_annotations_exit_2_with_file_and_cause(tmp_path, capsys, kind, file, text, cause):
    write(WRITERS[kind](tmp_path) / file, text)
    assert main([str(tmp_path), "--json"]) == 2
    printed = capsys.readouterr()
    assert re.search(f"{file}: .*{cause}", printed.err)
    assert any(problem["file"].endswith(file) for problem in json.loads(printed.out)["problems"])


@pytest.mark.parametrize("name", ["../../outside.jpg", "{tmp}/outside.jpg"])
def test_annotations_cannot_read_outside_the_dataset(tmp_path, name):
    write(tmp_path / "outside.jpg", CLEAN["train"][0].jpeg)
    pointer = {"file_name": name.format(tmp=tmp_path)}
    write_coco(
        tmp_path / "data", edit=lambda document, split: document["images"][-1].update(pointer)
    )
    assert kinds(check(tmp_path / "data")).count("missing_image") == 3


def test_the_users_links_are_followed_but_not_in_circles(tmp_path):
    root = write_coco(tmp_path / "data")
    os.symlink((root / "train").rename(tmp_path / "elsewhere"), root / "train")
    os.symlink(root, root / "val/loop")
    assert_reads_as(check(root).usable())


def test_json_and_to_coco(tmp_path, capsys):
    assert (
        main([str(write_voc(tmp_path / "voc")), "--json", "--to-coco", str(tmp_path / "out")]) == 0
    )
    printed = json.loads(capsys.readouterr().out)
    assert printed["splits"]["train"] == {"images": 3, "boxes": 3}
    assert (printed["classes"], printed["problems"]) == (["food", "tea"], [])
    assert_reads_as(check(tmp_path / "out", images=tmp_path / "voc").usable())


def test_to_coco_overwrites_no_labels(tmp_path):
    labels = write(tmp_path / "out/train.json", '{"precious": 1}')
    assert main([str(write_voc(tmp_path / "voc")), "--to-coco", str(labels.parent)]) == 2
    assert labels.read_text() == '{"precious": 1}'


def test_to_coco_replaces_its_own_files_until_they_are_edited(tmp_path):
    flags = [str(write_voc(tmp_path / "voc")), "--to-coco", str(tmp_path / "out")]
    assert main(flags) == main(flags) == 0
    labels = tmp_path / "out/val.json"
    labels.write_text(edited := labels.read_text().replace("food", "meal"))
    assert (main(flags), labels.read_text()) == (2, edited)


def test_classes_merge_and_drop(tmp_path):
    meal = Photo("a", [(name, x, 1, 5, 5) for x, name in enumerate(["egg", "rice", "tea", "cat"])])
    write_coco(
        tmp_path,
        {"train": [meal, Photo("b", [("cat", 1, 1, 5, 5)])], "val": [meal._replace(stem="c")]},
    )

    def counts(**options):
        train = check(tmp_path, **options).usable().splits["train"]
        assert len(train) == 2
        return count_boxes(train)

    wanted = {"food": 2, "beverage": 1}
    assert counts(merge=("beverage=tea", "food=*"), drop=("cat",)) == wanted
    assert counts(merge=("beverage=tea", "food=egg,rice"), drop=("*",)) == wanted
    with pytest.raises(InputError, match="no class `eg`"):
        counts(merge=("food=eg",))


def test_any_class_name_can_be_printed(tmp_path):
    photos = [Photo("a", [("食\x1b[2J", 1, 1, 5, 5)])]
    write_coco(tmp_path, {"train": photos, "val": [photos[0]._replace(stem="b")]})
    printed = run("detector.check", tmp_path, env={"PYTHONIOENCODING": "ascii"}).stdout
    assert "\\u98df\\x1b[2J boxes" in printed
