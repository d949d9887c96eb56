"""Reading JSON, XML, YAML and plain text, within limits."""

import codecs
import io
import json
import math
import re
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from detector.data.problems import DatasetError

MAX_JSON_MIB = 2048
MAX_TEXT_MIB = 256
MAX_XML_MIB = 16
MAX_YAML_MIB = 1
MAX_XML_DEPTH = 100
_NOT_UTF8 = "not UTF-8 text. Save it as UTF-8."
# In `1,234` the comma may just as well mark thousands.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))")
_TOO_DEEP = "it is nested past the limit. Export it again."


def read_within_limit(path: Path) -> bytes:
    """A JSON file's text."""
    return _read(path, MAX_JSON_MIB).removeprefix(codecs.BOM_UTF8)


def load_json(path: Path, *, with_outlines: bool = False) -> Any:
    try:
        hook = None if with_outlines else _without_outline
        return json.loads(_read(path, MAX_JSON_MIB), object_hook=hook)
    except RecursionError as error:
        raise DatasetError(path, _TOO_DEEP) from error
    except DatasetError:
        raise
    except UnicodeDecodeError as error:
        raise DatasetError(path, _NOT_UTF8) from error
    except ValueError as error:
        raise DatasetError(path, f"not valid JSON ({error}). Export it again.") from error


def load_yaml(path: Path) -> Any:
    """Every value stays text, so that a class called `no` or `007` keeps its name."""
    try:
        return yaml.load(_read(path, MAX_YAML_MIB), Loader=yaml.BaseLoader)
    except RecursionError as error:
        raise DatasetError(path, _TOO_DEEP) from error
    except yaml.reader.ReaderError as error:
        raise DatasetError(path, _NOT_UTF8) from error
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise DatasetError(path, f"not valid YAML ({cause}). Correct it.") from error


def load_xml(path: Path) -> Element:
    events = iterparse(io.BytesIO(_read(path, MAX_XML_MIB).lstrip(b" \t\r\n")), ("start", "end"))
    depth = 0
    try:
        for event, _ in events:
            depth += 1 if event == "start" else -1
            if depth > MAX_XML_DEPTH:
                break
        else:
            return events.root
    except DefusedXmlException as error:
        raise DatasetError(path, "it declares XML entities, which are refused.") from error
    except (ParseError, ValueError, LookupError) as error:
        raise DatasetError(
            path, f"not valid XML ({error}). Export it again, or save it as UTF-8."
        ) from error
    raise DatasetError(path, _TOO_DEEP)


def load_text(path: Path, limit_mib: int = MAX_TEXT_MIB) -> str:
    try:
        return _read(path, limit_mib).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DatasetError(path, _NOT_UTF8) from error


def load_lines(path: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line for line in map(str.strip, load_text(path).splitlines()) if line]


def number(value: Any) -> float:
    """A finite number, also when it was saved as text."""
    try:
        if math.isfinite(result := float(value)):
            return result
    except (TypeError, ValueError, OverflowError):
        if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
            return number(value.replace(",", "."))
    raise ValueError(f"{value!r:.40} is not a number")


def _read(path: Path, limit_mib: int) -> bytes:
    if not path.is_file():
        raise DatasetError(path, "not a regular file, or a link to nothing.")
    if path.stat().st_size > limit_mib << 20:
        raise DatasetError(path, f"it is over the limit of {limit_mib:,} MiB for such a file.")
    return path.read_bytes()


def _without_outline(record: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file's memory, and only boxes are needed."""
    if record.get("bbox"):
        record.pop("segmentation", None)
    return record
