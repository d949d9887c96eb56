"""`python -m detector.evaluate MODEL DATASET`"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tyro.conf import Positional

from blur.support.command import Command
from blur.support.console import counted, printable, say
from blur.support.errors import InputError
from blur.support.run_folders import WEIGHTS_FILE, model_in
from blur.support.values import check_value
from detector.data.dataset import Frames, count_boxes, most_boxes
from detector.data.detections import as_results, cut_off_note, read_detections_file
from detector.data.loading import Checked, DataOptions, check_dataset, crowding
from detector.data.readers.names import fold
from detector.metrics.coco import Metrics, evaluate
from detector.recipe import USUAL_DETECTIONS, Device
from detector.serve.model_folder import read_config
from detector.train.weights import WeightsFile, read_lineage

Part = Literal["train", "val", "test", "all"]


def evaluate_model(
    model: str | Path,
    data: str | Path,
    *,
    split: Part | None = None,
    dataset: DataOptions | None = None,
    device: Device = "auto",
) -> Metrics:
    """The COCO AP of a saved model, or of a detections file, on a labelled set."""
    check_value("split", split, Part | None)
    if Path(model).is_file():
        return _evaluate_file(
            Path(model), check_dataset(Path(data), dataset or DataOptions()), split
        )
    folder = model_in(Path(model))
    config = read_config(folder)
    checked = check_dataset(Path(data), dataset or DataOptions())
    checked.refuse_bad_images()
    from detector.serve.detector import Detector
    from detector.serve.inputs import pixels_of

    detector, weights = Detector(folder, device=device), read_lineage(folder / WEIGHTS_FILE)
    frames, root = _choose(checked, split, weights), checked.dataset.root
    ids = checked.dataset.category_ids
    own_ids = _match_classes(config.classes, ids, frames)
    if seen := sum(map(weights.has_trained_on, frames)):
        say(f"The model has trained on {seen:,} of these frames, which flatters its AP.")
    if (most := most_boxes(frames)) > USUAL_DETECTIONS:
        say(f"Of these frames, {crowding(most)}.")
    found = detector.coco_results(frames, own_ids, lambda f: pixels_of(root / f.name, "bgr"))
    return evaluate(frames, ids, [r for r in found if r["category_id"] >= 0]).metrics


def _evaluate_file(file: Path, checked: Checked, split: Part | None) -> Metrics:
    checked.refuse_bad_images()
    frames, ids = _choose(checked, split, WeightsFile("", "")), checked.dataset.category_ids
    found = read_detections_file(file, checked.dataset, frames)
    for note in cut_off_note(found):
        say(f"warning: {note}")
    return evaluate(frames, ids, as_results(found, frames, ids)).metrics


def _choose(checked: Checked, split: Part | None, weights: WeightsFile) -> Frames:
    """Splits that were only drawn matter only to a model that was trained on one of them."""
    splits = checked.dataset.splits
    every = tuple({f.name: f for frames in splits.values() for f in frames}.values())
    is_whole = len(checked.supplied) <= 1 and not any(map(weights.has_trained_on, every))
    if is_whole and split in (None, *checked.supplied):
        split = "all"
    split = split or ("test" if "test" in splits else "val")
    if split == "all":
        frames = tuple(frame._replace(id=number) for number, frame in enumerate(every))
    else:
        frames = splits.get(split, ())
    words = "the whole set" if split == "all" else f"the {split} split"
    if not count_boxes(frames):
        raise InputError(f"{checked.path} has no box in {words}. Give another --split.")
    drawn = ", which was drawn" if split in checked.drawn else ""
    say(f"Scoring {words}{drawn}: {counted(len(frames), 'frame')}.")
    return frames


def _match_classes(known: list[str], ids: Mapping[str, int], frames: Frames) -> dict[str, int]:
    """The set's id for each class of the model, or -1."""
    spare = {fold(name): number for name, number in ids.items() if name not in known}
    own = {name: ids.get(name, spare.get(fold(name), -1)) for name in known}
    labelled = sorted(count_boxes(frames))
    unknown = [name for name in labelled if ids[name] not in own.values()]
    if unknown == labelled:
        raise InputError(
            f"The model knows {', '.join(known)}, and these frames hold {', '.join(labelled)}. "
            f"Rename theirs, as in --merge '{known[0]}={labelled[0]}'."
        )
    if unknown:
        say(f"The model does not know {', '.join(unknown)}: AP 0. --merge or --drop changes that.")
    return own


@dataclass(frozen=True, kw_only=True)
class Options:
    """Score a saved model on any labelled set, with classes matched by name."""

    model: Positional[Path]
    """A run's `model` folder, or a JSON file of detections."""
    path: Positional[Path]
    """The folder, COCO file or YOLO YAML file that a labelling tool exported."""
    split: Part | None = None
    """Default: test, or else val. All of a set that has no splits and is new to the model."""
    json: bool = False
    """Print JSON in place of the table."""
    device: Device = "auto"
    """`auto` uses a GPU if there is one."""
    dataset: DataOptions = field(default_factory=DataOptions)


def _evaluate(options: Options) -> None:
    metrics = evaluate_model(
        options.model,
        options.path,
        split=options.split,
        dataset=options.dataset,
        device=options.device,
    )
    if options.json:
        print(json.dumps(metrics, indent=2))
        return
    print(f"AP {metrics['ap']:.2f}, AP50 {metrics['ap50']:.2f}, AP75 {metrics['ap75']:.2f}")
    for name, ap in metrics["per_class"].items():
        print(printable(f"{ap:8.2f}  {name}"))


main = Command(Options, _evaluate, "python -m detector.evaluate")
if __name__ == "__main__":
    raise SystemExit(main())
