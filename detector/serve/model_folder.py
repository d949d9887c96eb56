"""The saved model's config.json. Imports no torch."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from blur.support.errors import InputError
from blur.support.files import write_bytes, write_json
from detector.recipe import POOLED_SIZE, SAMPLES_PER_BIN, Architecture

FORMAT = 1
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    architecture: Architecture
    classes: list[str]
    """In the order of the model's labels, which start at 1."""
    category_ids: dict[str, int]
    blur_threshold: float
    score_size: int | None
    confidence: float
    """The score from which a detection makes a frame `present`."""
    synthetic: bool
    """Whether it was trained on synthetic data."""


def write_model(folder: Path, config: ModelConfig, weights: bytes) -> None:
    arguments = torchvision_arguments(config.architecture, len(config.classes))
    # Without a config the folder is no model, so a kill in between cannot leave a mixed pair.
    (folder / CONFIG_FILE).unlink(missing_ok=True)
    write_bytes(folder / WEIGHTS_FILE, weights)
    document = {"format": FORMAT, **asdict(config), "torchvision": arguments}
    write_json(folder / CONFIG_FILE, document, indent=2)


def read_config(folder: Path) -> ModelConfig:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise InputError(
            f"{folder} has no {CONFIG_FILE}. Give the `model` folder of a finished run."
        )
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != FORMAT:
            raise InputError(
                f"{path} has format {document['format']}. Upgrade blursweep to read it."
            )
        values = {field.name: document[field.name] for field in fields(ModelConfig)}
        values["architecture"] = Architecture(**values["architecture"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not blursweep's. Copy the model again.") from error
    return ModelConfig(**values)


def torchvision_arguments(shape: Architecture, classes: int) -> dict[str, Any]:
    """What torchvision's constructors take, for `classes` classes and the background."""
    stages = range(shape.finest_level - 1, 5)
    levels = [str(level) for level in range(len(stages))]
    first_width = 64 if shape.backbone in ("resnet18", "resnet34") else 256
    anchor_sizes = [[shape.anchor_scale * stride] for stride in (*shape.strides, 64)]
    return {
        "resnet": shape.backbone,
        "backbone": {
            "return_layers": {f"layer{n}": level for n, level in zip(stages, levels, strict=True)},
            "in_channels_list": [first_width * 2 ** (stage - 1) for stage in stages],
            "out_channels": shape.pyramid_channels,
        },
        "anchors": {"sizes": anchor_sizes, "aspect_ratios": [[0.5, 1.0, 2.0]] * len(anchor_sizes)},
        "roi_pool": {
            "featmap_names": levels,
            "output_size": POOLED_SIZE,
            "sampling_ratio": SAMPLES_PER_BIN,
            "canonical_scale": 28 * shape.anchor_scale,
        },
        "box_head": [shape.pyramid_channels * POOLED_SIZE**2, shape.head_width],
        "box_predictor": [shape.head_width, classes + 1],
        "options": {
            "min_size": shape.image_size,
            "max_size": shape.longest_side,
            "rpn_pre_nms_top_n_train": 2 * shape.proposals,
            "rpn_post_nms_top_n_train": 2 * shape.proposals,
            "rpn_pre_nms_top_n_test": shape.proposals,
            "rpn_post_nms_top_n_test": shape.proposals,
            "box_batch_size_per_image": shape.rois,
        },
    }
