"""Naming what was given in place of annotations that can be read, and the way out."""

import re
from collections.abc import Sequence
from pathlib import Path

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".7z", ".rar")
_FILES_LOOKED_AT, _BYTES_LOOKED_AT = 50, 1 << 16
_EXPORT = "Export it as COCO"
# The file's suffix, something that it holds, the format, and what to do.
_FORMATS = (
    (".json", b'"shapes"', "LabelMe's JSON", "Convert it to COCO, as `labelme2coco` does"),
    (".xml", rb"<annotations[\s>]", "CVAT's XML", "In CVAT, export it as COCO 1.0"),
    (".json", b'"rectanglelabels"|"polygonlabels"', "Label Studio's own JSON", _EXPORT),
    (".json", b'"shape_attributes"|"_via_', "VIA's JSON", _EXPORT),
    (".json", b'"asset".*"regions"', "VoTT's own JSON", "Export it as Pascal VOC"),
    (".json", b'"classTitle"', "Supervisely's JSON", _EXPORT),
    (".json", b'"annotations".*"coordinates"', "CreateML's JSON", _EXPORT),
    (".csv", b"(?i)x_?min|bbox|x1", "a CSV table of boxes", _EXPORT),
    (".tfrecord", b"", "a TFRecord", _EXPORT),
    (".parquet", b"", "a Parquet table", _EXPORT),
)


def what_it_is(root: Path, files: Sequence[str]) -> str | None:
    for suffix, sign, name, remedy in _FORMATS:
        matching = [
            file for file in files if file.lower().endswith(suffix) and (root / file).is_file()
        ]
        for file in matching[:_FILES_LOOKED_AT]:
            with (root / file).open("rb") as stream:
                if re.search(sign, stream.read(_BYTES_LOOKED_AT), re.DOTALL):
                    return f"{file} is {name}, which is not read. {remedy}."
    if archive := next((file for file in files if file.lower().endswith(_ARCHIVES)), None):
        return f"{archive} is an archive: unzip it, and give the folder that comes out."
    return None
