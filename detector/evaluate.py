"""`python -m detector.evaluate MODEL DATASET`"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import counted, echo, printable
from blur.support.errors import InputError
from blur.support.run_folders import WEIGHTS_FILE, model_in
from blur.support.values import check_value
from detector.data.dataset import Frame, Frames, count_boxes, most_boxes
from detector.data.detections import as_results, cut_off_note, read_detections_file
from detector.data.loading import DataOptions, crowding
from detector.data.readers.names import fold
from detector.data.selection import Part, Selection, select
from detector.detection import CocoResult
from detector.metrics.coco import Metrics, evaluate
from detector.metrics.presence import Figures, count_empty, figures_at, in_words
from detector.recipe import USUAL_DETECTIONS, Device
from detector.serve.model_folder import read_config
from detector.train.weights import read_lineage


class Scored(Metrics):
    frames: int
    trained_on: int
    """Frames that the model has trained on. By default they are not among `frames`."""
    presence: Figures | None
    """By frame, at the model's confidence. None for a file, or with no empty frame."""


def evaluate_model(
    model: str | Path,
    data: str | Path,
    *,
    split: Part | None = None,
    dataset: DataOptions | None = None,
    device: Device = "auto",
    keep_trained: bool = False,
) -> Scored:
    """The COCO AP of a saved model, or of a detections file, on a labelled set."""
    check_value("split", split, Part | None)
    if Path(model).is_file():
        return _evaluate_file(Path(model), select(Path(data), dataset or DataOptions(), split))
    config = read_config(folder := model_in(Path(model)))
    chosen = select(Path(data), dataset or DataOptions(), split, config.held_out, config.classes)
    seen = set(read_lineage(folder / WEIGHTS_FILE).seen_among(chosen.frames))
    frames = chosen.frames if keep_trained else _without(seen, chosen)
    echo(f"Scoring {chosen.words}: {counted(len(frames), 'frame')}.")
    if seen:
        effect = "which flatters its AP" if keep_trained else "which are left out"
        echo(f"The model has trained on {len(seen):,} of its {len(chosen.frames):,}, {effect}.")
    if (most := most_boxes(frames)) > USUAL_DETECTIONS:
        echo(f"Of these frames, {crowding(most)}.")
    ids = _match_classes({name: chosen.new_names[name] for name in config.classes}, chosen, frames)
    metrics, matches = evaluate(
        frames, chosen.category_ids, _detect(folder, device, chosen, frames, ids)
    )
    by_frame = figures_at(frames, matches, "frame", config.confidence)
    presence = by_frame if count_empty(frames) else None
    return Scored(**metrics, frames=len(frames), trained_on=len(seen), presence=presence)


def _evaluate_file(file: Path, chosen: Selection) -> Scored:
    frames, ids = chosen.frames, chosen.category_ids
    echo(f"Scoring {chosen.words}: {counted(len(frames), 'frame')}.")
    found = read_detections_file(file, chosen.root, chosen.names, frames, ids)
    for note in cut_off_note(found):
        echo(f"warning: {note}")
    metrics = evaluate(frames, ids, as_results(found, frames, ids)).metrics
    return Scored(**metrics, frames=len(frames), trained_on=0, presence=None)


def _without(seen: set[Frame], chosen: Selection) -> Frames:
    frames = tuple(frame for frame in chosen.frames if frame not in seen)
    if not count_boxes(frames):
        which = f"all {len(seen):,} frames" if not frames else "every labelled frame"
        raise InputError(
            f"The model has trained on {which} of {chosen.words}, or on copies of them. Give other "
            "frames, or --keep-trained for an AP that flatters it."
        )
    return frames


def _match_classes(
    new_names: Mapping[str, str | None], chosen: Selection, frames: Frames
) -> dict[str, int]:
    """The set's id for each class of the model, or -1."""
    ids, known = chosen.category_ids, sorted(set(filter(None, new_names.values())))
    spare = {fold(name): number for name, number in ids.items() if name not in known}
    matched = {
        old: ids.get(new or "", spare.get(fold(new or ""), -1)) for old, new in new_names.items()
    }
    labelled = sorted(count_boxes(frames))
    unknown = [name for name in labelled if ids[name] not in matched.values()]
    if unknown == labelled:
        coarse, fine = sorted([known or labelled, labelled], key=len)
        raise InputError(
            f"The model knows {', '.join(known)}, and these frames hold {', '.join(labelled)}. "
            f"Say which are the same with --merge, which takes the names of both, as in "
            f"--merge '{coarse[0]}={','.join(fine if len(coarse) == 1 else fine[:1])}'."
        )
    if unknown:
        echo(f"The model does not know {', '.join(unknown)}: AP 0. --merge or --drop changes that.")
    return matched


def _detect(
    folder: Path, device: Device, chosen: Selection, frames: Frames, ids: Mapping[str, int]
) -> Iterable[CocoResult]:
    from detector.serve.detector import Detector, without_overlaps  # with torch
    from detector.serve.inputs import pixels_of

    detector = Detector(folder, device=device)
    found = detector.coco_results(frames, ids, lambda f: pixels_of(chosen.root / f.name, "bgr"))
    known = (result for result in found if result["category_id"] >= 0)
    used = [number for number in ids.values() if number >= 0]
    return known if len(set(used)) == len(used) else without_overlaps(known)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Score a saved model on any labelled set, with classes matched by name."""

    model: Positional[Path]
    """A run's `model` folder, or a JSON file of detections."""
    path: Positional[Path]
    """The folder, COCO file or YOLO YAML file that a labelling tool exported."""
    split: Part | None = None
    """Default: test, or else val, as the model's sweep had them. All of a set with no splits."""
    keep_trained: bool = False
    """Also score the frames that the model has trained on, which flatters it."""
    json: bool = False
    """Print JSON in place of the table."""
    device: Device = "auto"
    """`auto` uses a GPU if there is one."""
    dataset: DataOptions = field(default_factory=DataOptions)


def _evaluate(options: Options) -> None:
    scored = evaluate_model(
        options.model,
        options.path,
        split=options.split,
        dataset=options.dataset,
        device=options.device,
        keep_trained=options.keep_trained,
    )
    if options.json:
        print(json.dumps(scored, indent=2))
        return
    print(f"AP {scored['ap']:.2f}, AP50 {scored['ap50']:.2f}, AP75 {scored['ap75']:.2f}")
    for name, ap in scored["per_class"].items():
        print(printable(f"{ap:8.2f}  {name}"))
    if scored["presence"]:
        print(f"Present or not, per frame: {in_words(scored['presence'])}.")


main = Command(Options, _evaluate, "python -m detector.evaluate")
if __name__ == "__main__":
    raise SystemExit(main())
