"""Pascal VOC: `Annotations/train/` beside `JPEGImages/train/`, and `ImageSets/Main/train.txt`."""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from blur.support.files import write_bytes
from detector.data.dataset import Dataset, Frame, Split
from detector.data.readers.documents import load_xml
from detector.data.readers.names import class_name
from detector.data.writers.images import copy_images, label_path
from detector.data.writers.originals import Originals

_OF_A_BOX, _UNSET = {"name", "bndbox", "difficult"}, {"", "0", "Unspecified"}


def write_boxes(dataset: Dataset, folder: Path, _declared: Sequence[str]) -> None:
    _write(dataset, folder, lambda split, frame: _from_boxes(frame))


def write_originals(dataset: Dataset, folder: Path, originals: Originals) -> None:
    def annotation_of(split: Split, frame: Frame) -> Element:
        if not (entry := originals.entry_of(split, frame)):
            return _from_boxes(frame)
        annotation = load_xml(originals.file_of(entry))
        for filename in annotation.findall("filename"):
            filename.text = posixpath.basename(frame.name)
        for element in annotation.findall("object") if originals.renames else ():
            label = element.findall("name")[0]
            label.text = originals.new_names[class_name(label.text or "")]
            if not label.text:
                annotation.remove(element)
        return annotation

    _write(dataset, folder, annotation_of)


def beyond_boxes(originals: Originals) -> set[str]:
    parts = (part for file in originals.files for part in load_xml(file).findall("object/*"))
    return {part.tag for part in parts if len(part) or (part.text or "") not in _UNSET} - _OF_A_BOX


def _write(
    dataset: Dataset, folder: Path, annotation_of: Callable[[Split, Frame], Element]
) -> None:
    for split, frames in copy_images(dataset, folder / "JPEGImages"):
        for frame in frames:
            path = label_path(folder / "Annotations" / split, frame, ".xml")
            ElementTree(annotation_of(split, frame)).write(path, "utf-8")
        names = "".join(f"{split}/{posixpath.splitext(frame.name)[0]}\n" for frame in frames)
        write_bytes(folder / f"ImageSets/Main/{split}.txt", names.encode(errors="surrogateescape"))


def _from_boxes(frame: Frame) -> Element:
    def add(parent: Element, tag: str, **children: object) -> Element:
        element = SubElement(parent, tag)
        for name, value in children.items():
            SubElement(element, name).text = f"{value:.10g}" if type(value) is float else str(value)
        return element

    annotation = Element("annotation")
    SubElement(annotation, "filename").text = posixpath.basename(frame.name)
    add(annotation, "size", width=frame.width, height=frame.height, depth=3)
    for name, x, y, width, height, crowd in frame.boxes:
        element = add(annotation, "object", name=name, difficult=int(crowd))
        add(element, "bndbox", xmin=x, ymin=y, xmax=x + width, ymax=y + height)
    return annotation
