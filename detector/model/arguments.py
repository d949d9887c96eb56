"""An architecture in torchvision's own terms. Imports no torch."""

from typing import Any

from detector.recipe import POOLED_SIZE, SAMPLES_PER_BIN, Architecture


def stage_widths(shape: Architecture) -> list[int]:
    first = 64 if shape.backbone in ("resnet18", "resnet34") else 256
    return [first << stage for stage in range(4)]


def torchvision_arguments(shape: Architecture, classes: int) -> dict[str, Any]:
    """What torchvision's constructors take, for `classes` classes and the background."""
    stages = range(shape.finest_level - 1, 5)
    levels = [str(level) for level in range(len(stages))]
    anchor_sizes = [[shape.anchor_scale * stride] for stride in (*shape.strides, 64)]
    return {
        "resnet": shape.backbone,
        "backbone": {
            "return_layers": {f"layer{n}": level for n, level in zip(stages, levels, strict=True)},
            "in_channels_list": stage_widths(shape)[-len(stages) :],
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
