"""The files of `predict`. They are whole after each frame, so an interruption loses none."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from blur.support.console import say
from blur.support.ledger import Ledger
from blur.support.spreadsheet import csv_rows, path_cell, text_cell
from detector.serve.model_folder import ModelConfig

if TYPE_CHECKING:
    from detector.serve.detector import Prediction

_COLUMNS = ["image", "blur_score", "blurry", "present"]
BEGINNINGS = {
    "frames.csv": ",".join(_COLUMNS).encode(),
    "unreadable.csv": b"image,cause",
    "detections.json": b"[",
}
_FLAG = {True: "true", False: "false", None: ""}
_END_OF_LIST = b"\n]\n"


class Tables:
    def __init__(self, out: Ledger, config: ModelConfig, stack: ExitStack) -> None:
        self.tally, self._config = Counter[str](), config
        self._files = [stack.enter_context(out.growing_file(name)) for name in BEGINNINGS]
        frames, unreadable, self._detections = self._files
        classes = [f"{c} (count)" if c in _COLUMNS else text_cell(c) for c in config.classes]
        self._add_frame = stack.enter_context(csv_rows(frames, _COLUMNS + classes))
        self._add_unreadable = stack.enter_context(csv_rows(unreadable, ["image", "cause"]))
        self._detections.write(b"[" + _END_OF_LIST)
        self._flush()

    def add(self, name: str, prediction: "Prediction") -> None:
        number, ids = self.tally["frames"] + 1, self._config.category_ids
        if found := [
            d.as_coco(number, ids) | {"file_name": name} for d in prediction.detections or ()
        ]:
            lines = ",\n".join(map(json.dumps, found))
            self._detections.seek(-len(_END_OF_LIST), 1)
            comma = b"," if self._detections.tell() > 1 else b""
            self._detections.write(comma + b"\n" + lines.encode() + _END_OF_LIST)
        is_skipped, counts = prediction.present is None, prediction.counts
        flags = _FLAG[prediction.blurry], _FLAG[prediction.present]
        cells = ("" if is_skipped else counts[name] for name in self._config.classes)
        self._add_frame([path_cell(name), prediction.blur_score, *flags, *cells])
        self.tally.update(
            frames=1,
            present=bool(prediction.present),
            blurry=prediction.blurry,
            skipped=is_skipped,
            enlarged=prediction.score_scale > 1,
            shrunk=prediction.score_scale < 1,
        )
        self._flush()

    def add_unreadable(self, name: str, cause: Exception) -> None:
        say(f"{name}: {cause}")
        self._add_unreadable([path_cell(name), cause])
        self.tally.update(frames=1, unreadable=1)
        self._flush()

    def _flush(self) -> None:
        for file in reversed(self._files):  # a frame's row comes after its detections
            file.flush()


@contextmanager
def open_tables(out: Ledger, config: ModelConfig) -> Iterator[Tables]:
    with ExitStack() as stack:
        yield Tables(out, config, stack)
