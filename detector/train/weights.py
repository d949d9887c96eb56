"""The weights that training starts from: a ResNet's, or a whole detector's."""

import io
import json
import os
import re
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from blur.support.console import counted, echo
from blur.support.errors import InputError
from blur.support.files import digest_of
from blur.support.run_folders import WEIGHTS_FILE, model_in
from detector.data.dataset import Dataset, Frame
from detector.data.seen import marks_of, seen_among
from detector.recipe import Architecture
from detector.train.downloads import coco_weights, imagenet_weights

if TYPE_CHECKING:
    from torch import Tensor

NAMED = ("imagenet", "coco", "none")
_RESNET, _CLASS_LAYERS = "backbone.body.", "roi_heads.box_predictor."
_TRAINED_ON = "trained_on"
# Where a training's checkpoint keeps the weights, and what wrappers put before their names.
_CHECKPOINT_KEYS = ("model", "state_dict", "model_state_dict")
_WRAPPERS = re.compile(r"^((module|model|_orig_mod)\.)+")
# The names that torchvision had before 0.13, which its COCO weights still have.
_OLD_NAMES = (
    (r"(backbone\.fpn\.\w+\.\d)\.(weight|bias)", r"\1.0.\2"),
    (r"(rpn\.head\.conv)\.(weight|bias)", r"\1.0.0.\2"),
)


class WeightsFile(NamedTuple):
    path: str
    digest: str
    trained_on: frozenset[str] = frozenset()
    """The marks of its training frames, as far as they are known."""

    def seen_among(self, frames: Sequence[Frame]) -> list[Frame]:
        return seen_among(frames, self.trained_on) if self.trained_on else []


def find_weights(
    weights: str, shape: Architecture, *, may_download: bool = True
) -> WeightsFile | None:
    """Resolve `--weights`, downloading named ones once. None is a random start, or no download."""
    if weights == "none":
        return None
    if weights == "imagenet":
        found = imagenet_weights(shape.backbone, may_download)
        return WeightsFile(found, digest_of(Path(found).read_bytes())) if found else None
    if not (path := coco_weights(may_download) if weights == "coco" else _file_of(weights)):
        return None
    data = path.read_bytes()
    parsed = parse_weights(str(path), data)
    _check_fit(path, parsed, shape)
    is_detector = weights != "coco" and not all(name.startswith(_RESNET) for name in parsed)
    trained_on = _trained_on(path, data) if is_detector else ()
    return WeightsFile(str(path), digest_of(data), frozenset(trained_on))


def parse_weights(path: str, data: bytes) -> dict[str, "Tensor"]:
    """By a Faster R-CNN's names, and without the layers that are particular to its classes."""
    import torch
    from safetensors.torch import load

    found: Any
    try:
        if path.endswith(".safetensors"):
            found = load(data)
        else:
            with torch.serialization.safe_globals([Namespace]):  # torchvision's scripts save one
                found = dict(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
        for key in _CHECKPOINT_KEYS:
            found = found.get(key, found)
        found = {_WRAPPERS.sub("", name): value for name, value in found.items()}
        if not any(name.startswith(_RESNET) for name in found):
            found = {_RESNET + name: value for name, value in found.items()}
        unwanted = re.compile(f"{_RESNET}fc\\.|{_CLASS_LAYERS}|num_batches_tracked")
        return _modernised({name: v for name, v in found.items() if not unwanted.search(name)})
    except MemoryError:
        raise
    except Exception as error:  # unpickling another kind of file can raise anything
        raise InputError(
            f"{path} is not a state dict in .safetensors or .pth form. Save the model's again."
        ) from error


def lineage(frames: Sequence[Frame], start: WeightsFile | None) -> dict[str, str]:
    """The metadata by which a weights file tells, wherever it goes, what it has trained on."""
    seen = marks_of(frames) | (start.trained_on if start else set())
    return {_TRAINED_ON: " ".join(sorted(seen))}


def read_lineage(path: Path) -> WeightsFile:
    data = path.read_bytes()
    return WeightsFile(str(path), digest_of(data), frozenset(_trained_on(path, data)))


def refuse_if_held_out_was_seen(start: WeightsFile, dataset: Dataset) -> None:
    held_out = (*dataset.splits["val"], *dataset.splits.get("test", ()))
    if seen := [frame.name for frame in start.seen_among(held_out)]:
        raise InputError(
            f"{start.path} has trained on {counted(len(seen), 'frame')} of this validation or test "
            f"split, such as {seen[0]}, which would flatter every score. Give other --weights."
        )


def _file_of(weights: str) -> Path:
    path = Path(os.path.abspath(os.path.expanduser(weights)))
    for file in (path, model_in(path) / WEIGHTS_FILE):
        if file.is_file():
            return file
    raise InputError(
        f"--weights {weights}: no such file. Give a file, a model's folder, or {', '.join(NAMED)}."
    )


def _modernised(found: dict[str, "Tensor"]) -> dict[str, "Tensor"]:
    if "rpn.head.conv.weight" not in found:
        return found
    # Those weights were trained with no epsilon in their BatchNorm. This makes up for ours.
    for name in (name.removesuffix("running_var") for name in found if "running_var" in name):
        variance = found[f"{name}running_var"].double().clamp(min=1e-30)
        found[f"{name}weight"] = (found[f"{name}weight"] * (1 + 1e-5 / variance).sqrt()).float()
    for old, new in _OLD_NAMES:
        found = {re.sub(old, new, name): value for name, value in found.items()}
    return found


def _trained_on(path: Path, data: bytes) -> list[str]:
    with suppress(ValueError, KeyError):
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        return header["__metadata__"][_TRAINED_ON].split()
    echo(f"{path} does not tell what it has trained on. Be sure that it is no held-out frame.")
    return []


def _check_fit(path: Path, found: dict[str, "Tensor"], shape: Architecture) -> None:
    import torch

    from detector.model.build import build_model

    with torch.device("meta"):
        whole = build_model(shape, 1).state_dict()
    is_resnet = all(name.startswith(_RESNET) for name in found)
    wanted = {
        name: value.shape
        for name, value in whole.items()
        if name.startswith(_RESNET) or not (is_resnet or name.startswith(_CLASS_LAYERS))
    }
    # Both ways, since a deeper ResNet holds all of a shallower one's names.
    for name in (*wanted, *(name for name in found if name.startswith(f"{_RESNET}layer"))):
        if getattr(found.get(name), "shape", None) != wanted.get(name):
            remedy = (
                f"Give torchvision's or timm's {shape.backbone}, or change --backbone."
                if is_resnet
                else "Give the recipe flags that built it. `coco` needs standard or paper."
            )
            raise InputError(f"{path} does not fit this model (first at {name}). {remedy}")
