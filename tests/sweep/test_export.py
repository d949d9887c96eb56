"""`export` gives the user's dataset back, less the dropped frames."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from blursweep import DataOptions
from sweep.export import main as export
from tests.support.executor import sweep_here
from tests.support.exports import CLEAN, WRITERS, assert_reads_as, check, write_coco, write_yolo
from tests.support.files import contents, rewrite
from tests.support.images import write

pytestmark = pytest.mark.usefixtures("workplace")
POLYGON = "2 0.1 0.1 0.6 0.15 0.5 0.7 0.123456789 0.5 0.1 0.3\r\n0 .1 .1 .3 .1 .2 .4\r\n"


def exported(data, *flags, **reading):
    sweep_here(data, "run", grid="0", dataset=DataOptions(**reading))
    assert export(["run", "--to=out", *flags]) == 0
    return Path("out")


def rich_yolo():
    root = write_yolo(Path("data").absolute())
    rewrite(root, "[a-f].txt", lambda text: text and POLYGON)
    config = yaml.safe_load((root / "data.yaml").read_text())
    more = {"names": ["cup", "spoon", "plate"], "task": "segment", "path": "/home/lab"}
    write(root / "data.yaml", yaml.safe_dump(config | more))
    return root


def rich_coco():
    def enrich(document, split):
        document["categories"] += [{"id": 7, "name": "spoon", "supercategory": "cutlery"}]
        document["licenses"] = [{"id": 1, "name": "CC BY 4.0"}]
        for image in document["images"]:
            image["license"] = 1
        for record in document["annotations"]:
            record |= {"segmentation": [[1, 1, 9, 1, 5, 9]], "attributes": {"occluded": True}}

    return write_coco(Path("data").absolute(), edit=enrich)


def test_yolo_keeps_its_lines_its_numbers_and_its_task(capsys):
    out = exported(data := rich_yolo(), "--format=yolo")
    assert contents(out / "labels") == contents(data / "labels")
    config = yaml.safe_load((out / "data.yaml").read_text())
    assert (config["names"], config["task"]) == ({0: "cup", 1: "spoon", 2: "plate"}, "segment")
    assert "path" not in config and "lost" not in capsys.readouterr().err


def test_merged_classes_keep_their_polygons():
    out = exported(rich_yolo(), "--format=yolo", merge=("dish=plate",), drop=("cup",))
    assert (out / "labels/train/a.txt").read_text() == f"1{POLYGON.splitlines()[0][1:]}\n"
    assert check(out).dataset.classes == ["dish"]


def test_coco_keeps_every_field_also_once_the_dataset_has_moved():
    out = exported(rich_coco())
    shutil.move("data", "moved")
    assert export(["run", "--to=again", "--images=moved"]) == 0
    for split in CLEAN:
        name = f"annotations/instances_{split}.json"
        before, *after = (json.loads(Path(at, name).read_text()) for at in ("moved", out, "again"))
        assert after == [before, before]


def test_coco_files_that_were_pooled_get_ids_that_do_not_clash():
    out = exported(data := rich_coco(), resplit=True, merge=("drink=tea",))
    records = json.loads((out / "annotations/instances_train.json").read_text())["annotations"]
    assert len({r["id"] for r in records}) == len(records) and all(
        "segmentation" in r for r in records
    )
    before, after = check(data, resplit=True, merge=("drink=tea",)).usable(), check(out).usable()
    for split, frames in before.splits.items():
        assert {f.digest: f.boxes for f in after.splits[split]} == {
            f.digest: f.boxes for f in frames
        }


def test_voc_keeps_its_other_elements():
    data = WRITERS["voc"](Path("data").absolute())
    rewrite(data, "*.xml", lambda text: text.replace("<bndbox>", "<pose>Left</pose><bndbox>"))
    out = exported(data, "--format=voc")
    assert (out / "Annotations/train/a.xml").read_text() == (data / "Annotations/a.xml").read_text()


@pytest.mark.parametrize("read", WRITERS)
def test_boxes_carry_over_between_all_formats(read, capsys):
    sweep_here(WRITERS[read](Path("data").absolute()), "run", grid="0")
    for written in WRITERS:
        assert export(["run", f"--to={written}", f"--format={written}"]) == 0
        assert_reads_as(check(Path(written)).usable())
    assert "lost" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("make", "format", "lost"),
    [(rich_coco, "yolo", "attributes, license, segmentation"), (rich_yolo, "coco", "polygons")],
)
def test_another_format_says_what_is_lost_and_keeps_classes_with_no_box(make, format, lost, capsys):
    out = exported(make(), f"--format={format}")
    assert f"these are lost: {lost}" in capsys.readouterr().err
    assert "spoon" in next(out.glob("data.yaml" if format == "yolo" else "*/*.json")).read_text()


def test_without_the_original_labels_the_boxes_are_written_and_that_is_said(capsys):
    sweep_here(data := rich_coco(), "run", grid="0")
    shutil.rmtree(data / "annotations")
    assert export(["run", "--to=out"]) == 0
    assert "only their boxes" in capsys.readouterr().err
    assert_reads_as(check(Path("out")).usable())


@pytest.mark.parametrize("moved", [0, 2])
def test_an_export_that_was_killed_can_be_repeated(monkeypatch, moved):
    whole, rename, calls = contents(exported(rich_coco())), Path.rename, []

    def rename_until_killed(path, target):
        if len(calls) == moved:
            monkeypatch.setattr(
                "shutil.rmtree", lambda path: None
            )  # a killed process tidies nothing
            raise KeyboardInterrupt
        calls.append(rename(path, target))

    rmtree = shutil.rmtree
    monkeypatch.setattr(Path, "rename", rename_until_killed)
    assert export(["run", "--to=again"]) == 130
    monkeypatch.setattr(Path, "rename", rename)
    monkeypatch.setattr("shutil.rmtree", rmtree)
    notes = write(Path("again/notes.txt"), "mine")
    assert export(["run", "--to=again"]) == 2
    notes.unlink()
    assert export(["run", "--to=again"]) == 0
    assert contents("again") == whole
