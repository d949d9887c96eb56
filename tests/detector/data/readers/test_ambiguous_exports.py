"""Kinds of dataset that other readers get wrong: each gives the right boxes, or names its fault."""

import shutil

import cv2
import numpy as np
import pytest

from blur.support.errors import InputError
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
from tests.support.files import rename, rewrite
from tests.support.images import encode, noise, write

STEMS = {split: [photo.stem for photo in photos] for split, photos in CLEAN.items()}
PHOTOS = [photo for photos in CLEAN.values() for photo in photos]


def move(root, pattern, place):
    """`place` gives each file's new path from the parts of its old one."""
    for path in list(root.glob(pattern)):
        target = root / place(*path.relative_to(root).parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


def plain_yolo(root, splits=CLEAN):
    (write_yolo(root, splits) / "data.yaml").unlink()
    write(root / "classes.txt", "food\ntea\n")
    return root


def flat_yolo(root):
    move(plain_yolo(root), "*/*/*.*", lambda kind, split, name: f"obj/{name}")


def flat_voc(root):
    shutil.rmtree(write_voc(root) / "ImageSets")


def write_lists(root, file, line):
    for split, stems in STEMS.items():
        write(root / file.format(split), "".join(f"{line.format(stem)}\n" for stem in stems))


def darknet(root):
    flat_yolo(root)
    write_lists(root, "{}.txt", "data/obj/{}.jpg")
    (root / "val.txt").rename(root / "held.txt")
    (root / "classes.txt").rename(root / "meals.names")
    write(root / "cfg/coco.names", "person\nbicycle\n")
    lines = "train = x/train.txt", "valid=held.txt", "test = test.txt", "names = x/meals.names"
    write(root / "meals.data", "\n".join(["classes = 2", *lines]))


def one_coco_file(root):
    write_coco(root, {"all": [p._replace(stem=f"{s}/{p.stem}") for s in CLEAN for p in CLEAN[s]]})


def coco_named(pattern):
    def make(root):
        move(write_coco(root), "*/*.jpg", lambda split, name: f"images/{name}")
        move(root, "*/*.json", lambda _, name: pattern(name[10:-5]))

    return make


def yolo_moved(place):
    return lambda root: move(plain_yolo(root), "*/*/*.*", place)


EVIDENCE_OF_SPLITS = {
    "Darknet's .data file": darknet,
    "Darknet's lists alone": lambda r: [flat_yolo(r), write_lists(r, "2024_{}.txt", "/x/{}.jpg")],
    "Paddle's lists": lambda r: [
        flat_voc(r),
        write_lists(r, "{}_list.txt", "./JPEGImages/{0}.jpg ./Annotations/{0}.xml"),
    ],
    "VoTT's lists": lambda r: [
        flat_voc(r),
        write_lists(r, "ImageSets/Main/food_{}.txt", "{}.jpg 1"),
        write_lists(r, "ImageSets/Main/tea_{}.txt", "{} -1"),
    ],
    "ImageSets with a column": lambda r: write_lists(
        write_voc(r), "ImageSets/Main/{}.txt", "{}.jpg  1"
    ),
    "lists beside one COCO file": lambda r: [
        write_coco(r, {"all": PHOTOS}),
        write_lists(r, "splits/{}.txt", "{}"),
    ],
    "folders under one COCO file": one_coco_file,
    "the same, in training_data": lambda r: one_coco_file(r / "training_data"),
    "mealsTrain.json": coco_named(lambda split: f"meals{split.title()}.json"),
    "mealstrain.json": coco_named(lambda split: f"meals{split}.json"),
    "Meals2024-train": yolo_moved(lambda kind, split, name: f"Meals2024-{split}/{kind}/{name}"),
    "dev.json": coco_named(lambda split: f"{split.replace('val', 'dev')}.json"),
    "eval": yolo_moved(lambda kind, split, name: f"{split.replace('val', 'eval')}/{kind}/{name}"),
    "trainset": yolo_moved(lambda kind, split, name: f"{split}set/{name}"),
    "train_meals": yolo_moved(lambda kind, split, name: f"{kind}/{split}_meals/{name}"),
    "training_data/images/val": lambda r: plain_yolo(r / "training_data"),
    "test_data/images/train": lambda r: plain_yolo(r / "test_data"),
}


@pytest.mark.parametrize("kind", EVIDENCE_OF_SPLITS)
def test_evidence_of_a_split_is_kept(tmp_path, kind):
    EVIDENCE_OF_SPLITS[kind](tmp_path)
    checked = check(tmp_path)
    assert_reads_as(checked.usable())
    assert (checked.drawn, kinds(checked)) == ((), [])


def test_a_word_is_no_split_without_its_rival(tmp_path):
    photos = [
        p._replace(stem=f"{f}/{f}{p.stem}") for f in ("test tubes", "train stop") for p in PHOTOS
    ]
    assert check(write_coco(tmp_path, {"all": photos})).drawn == ("val", "test")


def test_dead_paths_are_told_before_splits_are_drawn(tmp_path):
    flat_yolo(tmp_path)
    write(tmp_path / "data.yaml", "train: a.txt\nval: gone.txt\nnc: 2")
    checked = check(tmp_path)
    assert checked.drawn and "`val: gone.txt` leads to no image" in checked.summary()
    assert checked.dataset.classes == ["food", "tea"]


def test_a_test_file_with_no_labels_is_no_split(tmp_path):
    write_coco(tmp_path, edit=lambda d, split: split == "test" and d.pop("annotations"))
    for unlabelled in (None, "empty"):
        dataset = check(tmp_path, unlabelled=unlabelled).usable()
        assert_reads_as(dataset, {split: CLEAN[split] for split in ("train", "val")})


def each_line(change):
    def edit(root):
        rewrite(write_yolo(root), "*.txt", lambda t: "\n".join(map(change, t.splitlines())))

    return edit


def with_keypoints(ending):
    return each_line(lambda line: line + f" {line.split()[1]} {line.split()[2]}{ending}" * 2)


def turned(document, split):
    for record in document["annotations"]:
        x, y, width, height = record["bbox"]
        record["bbox"] = [x + (width - height) / 2, y + (height - width) / 2, height, width]
        record["attributes"] = {"rotation": 270.0}


def undrawn(document, split):
    document["annotations"].append(
        {"image_id": 1, "category_id": 1, "bbox": [], "segmentation": []}
    )


LINES = {
    "decimal commas": (each_line(lambda line: line.replace(".", ",")), set()),
    "a confidence": (each_line(lambda line: f"{line} 0.87"), set()),
    "a track id beyond any angle": (each_line(lambda line: f"{line} 412"), {"unused_columns"}),
    "both": (each_line(lambda line: f"{line} 0.87 1"), {"unused_columns"}),
    "both, the other way round": (each_line(lambda line: f"{line} 2 0.87"), {"unused_columns"}),
    "commas between": (each_line(lambda line: line.replace(" ", ",")), set()),
    "keypoints": (with_keypoints(" 2"), {"unused_columns"}),
    "every line twice": (each_line(lambda line: f"{line}\n{line}"), {"repeated_box"}),
    "every COCO box twice": (
        lambda r: write_coco(r, edit=lambda d, _: d["annotations"].extend(d["annotations"])),
        {"repeated_box"},
    ),
    "CVAT's rotation": (lambda root: write_coco(root, edit=turned), set()),
    "an undrawn shape": (lambda root: write_coco(root, edit=undrawn), {"flat_box"}),
    "decimal commas in VOC": (
        lambda r: rewrite(write_voc(r), "*.xml", lambda t: t.replace("</xmin", ",0</xmin")),
        set(),
    ),
    "blank lines between names": (
        lambda root: write(plain_yolo(root) / "classes.txt", "food\n\ntea\n\n"),
        set(),
    ),
    "two suffixes": (
        lambda r: rename(write_yolo(r), "a.*", lambda name: name.replace(".", ".webp.")),
        set(),
    ),
    "two suffixes in VOC": (
        lambda r: [
            rename(write_voc(r), "a.*", lambda name: name.replace(".", ".png.")),
            rewrite(r, "train.txt", lambda text: text.replace("a", "a.png")),
        ],
        set(),
    ),
}


@pytest.mark.parametrize("kind", LINES)
def test_a_label_is_understood(tmp_path, kind):
    make, told = LINES[kind]
    make(tmp_path)
    checked = check(tmp_path)
    assert_reads_as(checked.usable())
    assert set(kinds(checked)) == told


def test_a_box_turned_by_any_angle_gives_the_box_around_it(tmp_path):
    angle = "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
    rewrite(write_voc(tmp_path), "f.xml", lambda text: text.replace("</object", f"{angle}</object"))
    _, tea = check(tmp_path).usable().splits["test"][0].boxes
    corners = cv2.boxPoints(((25, 25), (10, 10), 30))
    assert tea[1:5] == pytest.approx([*corners.min(0), *np.ptp(corners, axis=0)], abs=0.01)


def in_shares(document, split):
    for record in document["annotations"]:
        record["bbox"] = (np.array(record["bbox"]) / [64, 48, 64, 48]).tolist()


def images_as(suffix, pixels):
    data = cv2.imencode(suffix, pixels)[1].tobytes()
    return lambda root: write(write_yolo(root) / "images/val/d.jpg", data)


def one_file(name, text):
    return lambda root: [write(root / name, text), write(root / "a.jpg", PHOTOS[0].jpeg)]


def in_cp1252(writer, pattern):
    return lambda root: rewrite(
        writer(root), pattern, lambda text: text.replace("tea", "thé").encode("cp1252")
    )


REFUSED = {
    "an angle": (each_line(lambda line: f"{line} -0.3"), "may be an angle"),
    "keypoints or polygons": (with_keypoints(""), "`task: segment` or with `kpt_shape`"),
    "predicted keypoints": (with_keypoints(" 0.93"), "kpt_shape"),
    "KITTI": (each_line(lambda line: f"Car {line}"), "where YOLO has `class x y"),
    "shares in COCO": (lambda root: write_coco(root, edit=in_shares), "Give them in pixels"),
    "an empty name": (
        lambda root: write_coco(root, edit=lambda d, _: d["categories"][0].update(name=" ")),
        "empty name",
    ),
    "a blank line that may count": (
        lambda root: [
            each_line(lambda line: f"{2 * int(line[0])}{line[1:]}")(root),
            write(root / "data.yaml", "train: images/train\nval: images/val"),
            write(root / "classes.txt", "food\n\ntea\nfork"),
        ],
        "a blank line",
    ),
    "12 bits in 16": (images_as(".png", noise(0).astype(np.uint16) * 16), "16-bit image"),
    "floats": (images_as(".tif", noise(0).astype(np.float32)), "32-bit"),
    "HEIC": (
        lambda root: write(write_yolo(root) / "images/val/p.heic", b"\0\0\0\x18ftypheic"),
        "p.heic: HEIC",
    ),
    "a zip": (lambda root: write(root / "export.ZIP", "PK"), "unzip"),
    "LabelMe": (one_file("a.json", '{"shapes": [], "imagePath": "a.jpg"}'), "LabelMe"),
    "CVAT's XML": (one_file("annotations.xml", "<annotations><image/></annotations>"), "CVAT"),
    "a code page in YAML": (
        lambda root: write(write_yolo(root) / "data.yaml", "names: [é, b]".encode("cp1252")),
        "as UTF-8",
    ),
    "a code page in JSON": (in_cp1252(write_coco, "*.json"), "as UTF-8"),
    "a code page in XML": (in_cp1252(write_voc, "*.xml"), "as UTF-8"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_refusal_names_the_cause(tmp_path, kind):
    make, words = REFUSED[kind]
    make(tmp_path)
    with pytest.raises(InputError) as refusal:
        check(tmp_path).usable()
    assert words in str(refusal.value)


def test_a_yaml_file_settles_what_long_lines_are(tmp_path):
    with_keypoints("")(tmp_path)
    rewrite(tmp_path, "data.yaml", lambda text: f"{text}kpt_shape: [2, 2]")
    assert_reads_as(check(tmp_path).usable())


@pytest.mark.parametrize("make", [write_yolo, plain_yolo])
@pytest.mark.parametrize("folder", ["runs/detect/val/labels", "labels_old/val", "auto"])
def test_predictions_and_old_labels_are_not_the_truth(tmp_path, make, folder):
    (make(tmp_path) / "labels/val/e.txt").unlink()
    for stem in "de":
        write(tmp_path / folder / f"{stem}.txt", "1 .5 .5 .2 .2")
    checked = check(tmp_path)
    assert_reads_as(checked.usable())
    assert kinds(checked) == ["no_label_file", "unused_file"]


@pytest.mark.parametrize("unlabelled", [None, "empty"])
@pytest.mark.parametrize("folder", ["masks", "images/train/masks", "runs/detect/predict"])
def test_masks_and_drawn_pictures_are_no_frames(tmp_path, folder, unlabelled):
    write(plain_yolo(tmp_path) / folder / "a.png", encode(noise(1), "PNG"))
    assert_reads_as(check(tmp_path, unlabelled=unlabelled).usable())


def test_predictions_beside_their_drawn_pictures_are_no_part_of_the_dataset(tmp_path):
    write(plain_yolo(tmp_path) / "runs/detect/train/labels/z.txt", "1 .5 .5 .2 .2")
    write(tmp_path / "runs/detect/train/z.jpg", encode(noise(5)))
    assert_reads_as(check(tmp_path).usable())


@pytest.mark.parametrize("name", ["run 1", "masks"])
def test_a_recording_may_have_a_name_that_outputs_have(tmp_path, name):
    plain_yolo(tmp_path, dict(zip([name, "walk"], people(2).values(), strict=True)))
    kind_of = {"images": "frames", "labels": "boxes"}
    move(tmp_path, "*/*/*.*", lambda kind, place, file: f"{place}/{kind_of[kind]}/{file}")
    assert boxes_by_name(check(tmp_path))[f"{name}/frames/f1.jpg"] == [(0, 1)]


def test_frames_in_a_folder_called_masks_are_frames(tmp_path):
    (plain_yolo(tmp_path / "face masks") / "labels/val/e.txt").unlink()
    assert_reads_as(check(tmp_path).usable())


def people(count):
    """Their frames share their names, and each person's box lies elsewhere."""
    return {f"p{n}": [Photo(f"f{k}", [("food", n, k, 9, 9)]) for k in (1, 2)] for n in range(count)}


def boxes_by_name(checked):
    frames = (frame for frames in checked.dataset.splits.values() for frame in frames)
    return {frame.name: [box[1:3] for box in frame.boxes] for frame in frames}


@pytest.mark.parametrize("layout", ["{person}/{kind}/{name}", "{kind}/{person}/{name}"])
@pytest.mark.parametrize("labels", ["boxes", "labels"])
def test_labels_pair_with_the_frames_in_their_place(tmp_path, layout, labels):
    kind_of = {"images": "frames", "labels": labels}
    plain_yolo(tmp_path, people(20))
    move(tmp_path, "*/*/*.*", lambda k, p, n: layout.format(person=p, kind=kind_of[k], name=n))
    assert boxes_by_name(check(tmp_path)) == {
        layout.format(person=f"p{n}", kind="frames", name=f"f{k}.jpg"): [(n, k)]
        for n in range(20)
        for k in (1, 2)
    }


def test_one_persons_labels_never_go_to_anothers_frame(tmp_path):
    plain_yolo(tmp_path, people(2))
    move(tmp_path, "*/*/*.*", lambda kind, person, name: f"{person}/my-{kind}/{name}")
    (tmp_path / "p0/my-images/f1.jpg").unlink()
    (tmp_path / "p1/my-labels/f1.txt").unlink()
    assert boxes_by_name(check(tmp_path))["p1/my-images/f1.jpg"] == []


def test_names_that_cannot_be_paired_are_told_once_each(tmp_path):
    plain_yolo(tmp_path, people(30))
    move(tmp_path, "labels/*/*", lambda kind, person, name: f"labels/x{person}/y/{name}")
    assert kinds(check(tmp_path)).count("ambiguous_image") == 60


def test_cvat_tasks_may_number_their_frames_alike(tmp_path):
    move(write_coco(tmp_path, people(3)), "p*/*", lambda task, name: f"images/{task}/{name}")
    assert boxes_by_name(check(tmp_path)) == {
        f"images/p{n}/f{k}.jpg": [(n, k)] for n in range(3) for k in (1, 2)
    }


@pytest.mark.parametrize("kind", ["AVIF", "GIF"])
def test_newer_kinds_of_image_are_read_and_a_converted_ones_original_is_not(tmp_path, kind):
    (write_yolo(tmp_path) / "images/val/d.jpg").unlink()
    write(tmp_path / f"images/val/d.{kind.lower()}", encode(noise(9), kind))
    write(tmp_path / "images/train/a.HEIC", "never opened")
    assert_reads_as(check(tmp_path).usable())


@pytest.mark.parametrize("kind", WRITERS)
def test_unlabelled_images_are_skipped_or_taken_as_empty(tmp_path, kind):
    WRITERS[kind](tmp_path, {split: [p for p in CLEAN[split] if p.boxes] for split in CLEAN})
    folder = next(tmp_path.rglob("d.jpg")).parent
    for number in range(30):
        write(folder / f"table{number}.jpg", encode(noise(number)))

    def empty_frames(choice):
        splits = check(tmp_path, unlabelled=choice).usable().splits
        return {split: sum(not frame.boxes for frame in splits[split]) for split in splits}

    assert empty_frames("skip") == {"train": 0, "val": 0, "test": 0}
    # VOC keeps all splits in one folder, so there they are dealt.
    wanted = (
        {"train": 24, "val": 3, "test": 3} if kind == "voc" else {"train": 0, "val": 30, "test": 0}
    )
    assert empty_frames("empty") == wanted


def test_a_frame_with_a_bad_label_file_is_never_taken_as_empty(tmp_path):
    write(write_voc(tmp_path) / "Annotations/a.xml", "<annotation>")
    checked = check(tmp_path, unlabelled="empty", skip_bad_images=True)
    assert "JPEGImages/a.jpg" not in boxes_by_name(checked)


def test_a_crowded_frame_is_told(tmp_path):
    crowded = Photo("d", [("food", x, y, 2, 2) for x in range(15) for y in range(10)])
    summary = check(write_coco(tmp_path, CLEAN | {"val": [crowded]})).summary()
    assert "one has 150 boxes, so the model reports and AP counts up to 300" in summary
