"""The demo's synthetic dataset: table scenes with food and beverages, shaken as in the paper.

The shake is drawn apart from the scene and the labels are exact. As on real frames, a bare table
scores low even when it is sharp.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import cast

import cv2
import numpy as np
from filelock import FileLock
from numpy.random import Generator
from numpy.typing import NDArray

from blur.images import Pixels
from blur.support.console import echo
from blur.support.files import cache_folder, write_bytes
from blur.support.parallel import map_ahead
from detector.data.dataset import SPLITS, Box, Split

SIZE = 256
DEMO_COUNTS: Mapping[Split, int] = {"train": 600, "val": 100, "test": 100}
_CLASS_IDS = {"food": 1, "beverage": 2}
# BGR.
_FOODS = [(40, 70, 200), (60, 160, 70), (70, 190, 235), (50, 90, 140), (60, 130, 235)]
_DRINKS = [(25, 45, 75), (40, 160, 250), (225, 235, 240), (60, 40, 160), (225, 200, 150)]
# A log-normal trail length and the noise, fitted so that scores spread like the paper's Table 2.
_TRAIL_MEDIAN, _TRAIL_SPREAD, _NOISE = 10.5, 0.5, 1.4


def demo_dataset() -> Path:
    """Generate the dataset in the cache, unless it is there already."""
    echo("No --data was given, so this sweep runs on the synthetic demo dataset.")
    folder = cache_folder() / "demo-v1" / "synthetic"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "annotations" / "instances_test.json").exists():
            generate(folder, DEMO_COUNTS)
    return folder


def generate(folder: Path, counts: Mapping[Split, int], *, seed: int = 0) -> None:
    for split, count in counts.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        images, labels = [], []
        seeds = ([seed, SPLITS.index(split), number] for number in range(1, count + 1))
        for number, (jpeg, boxes) in enumerate(map_ahead(_photograph, seeds), 1):
            name = f"synthetic_{split}_{number:04}.jpg"
            (folder / split / name).write_bytes(jpeg)
            images.append({"id": number, "file_name": name, "width": SIZE, "height": SIZE})
            labels += [
                {"image_id": number, "category_id": _CLASS_IDS[box.name], "bbox": box[1:5]}
                | {"area": box.width * box.height, "iscrowd": 0}
                for box in boxes
            ]
        document = {
            "info": {"description": "Synthetic table scenes", "synthetic": True},
            "images": images,
            "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
            "categories": [{"id": number, "name": name} for name, number in _CLASS_IDS.items()],
        }
        write_bytes(folder / f"annotations/instances_{split}.json", json.dumps(document).encode())


def scene(random: Generator) -> tuple[Pixels, list[Box]]:
    """A table with some clutter. About one in six has nothing to eat or drink on it."""
    pixels = _table(random)
    boxes = []
    is_meal = random.random() > 1 / 6
    for place, (x, y) in enumerate(_places(random)):
        if is_meal and (place == 0 or random.random() < 0.5):
            boxes.append((_food if random.random() < 0.6 else _beverage)(pixels, x, y, random))
        elif random.random() < 0.6:
            _clutter(pixels, x, y, random)
    return pixels, boxes


def shake(pixels: Pixels, trail: float, random: Generator) -> Pixels:
    """The paper's B = b * I + W: a curved trail about `trail` pixels long, then sensor noise."""
    trail = min(trail, 40)
    heading = random.uniform(0, 2 * math.pi) + np.linspace(0, random.uniform(-4, 4), 128)
    path = np.cumsum([np.cos(heading), np.sin(heading)], axis=1) * trail / 128
    path -= path.mean(axis=1, keepdims=True)
    edges = np.arange(-math.ceil(trail / 2) - 0.5, math.ceil(trail / 2) + 1)
    kernel = np.histogram2d(path[0], path[1], bins=[edges, edges])[0]
    # Cropped and in float32, most kernels are spared OpenCV's much slower Fourier path.
    x, y, width, height = cv2.boundingRect((kernel > 0).astype(np.uint8))
    anchor = len(kernel) // 2 - x, len(kernel) // 2 - y
    cropped = kernel[y : y + height, x : x + width] / kernel.sum()
    blurred = cv2.filter2D(pixels.astype(np.float32), -1, cropped, anchor=anchor)
    noisy = blurred + _NOISE * random.standard_normal((SIZE, SIZE, 1), np.float32)
    return cast(Pixels, noisy.round().clip(0, 255).astype(np.uint8))


def _photograph(seed: list[int]) -> tuple[bytes, list[Box]]:
    random = np.random.default_rng(seed)
    pixels, boxes = scene(random)
    shaken = shake(pixels, random.lognormal(math.log(_TRAIL_MEDIAN), _TRAIL_SPREAD), random)
    return cv2.imencode(".jpg", shaken, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(), boxes


def _places(random: Generator) -> Iterator[tuple[int, int]]:
    for corner in random.permutation(4):
        x, y = (np.array(divmod(corner, 2)) * 116 + 70 + random.integers(-14, 15, 2)).tolist()
        yield x, y


def _table(random: Generator) -> Pixels:
    colour = random.uniform(50, 170) + random.uniform(0, 1) * np.array([-35, 0, 40])
    grain = random.standard_normal((random.integers(8, 40), 3), np.float32)
    texture: NDArray[np.float32] = np.asarray(cv2.resize(grain, (SIZE, SIZE)), np.float32)
    return cast(Pixels, (colour + 8 * texture[..., None]).clip(0, 255).astype(np.uint8))


def _vary(colour: tuple[int, int, int], random: Generator) -> list[float]:
    return (np.array(colour) + random.normal(0, 14, 3)).clip(0, 255).tolist()


def _food(pixels: Pixels, x: int, y: int, random: Generator) -> Box:
    across = int(random.integers(28, 55))
    down = int(across * random.uniform(0.65, 1))
    cv2.ellipse(
        pixels, (x, y), (across, down), 0, 0, 360, _vary((225, 228, 230), random), -1, cv2.LINE_AA
    )
    colours = random.choice(len(_FOODS), 2)
    for _ in range(14):
        angle, reach = random.uniform(0, 2 * math.pi), random.uniform(0, 0.55)
        centre = (
            round(x + reach * across * math.cos(angle)),
            round(y + reach * down * math.sin(angle)),
        )
        colour = _vary(_FOODS[random.choice(colours)], random)
        cv2.circle(pixels, centre, int(down * random.uniform(0.12, 0.3)), colour, -1, cv2.LINE_AA)
    return Box("food", x - across, y - down, 2 * across, 2 * down)


def _beverage(pixels: Pixels, x: int, y: int, random: Generator) -> Box:
    across, down = int(random.integers(14, 26)), int(random.integers(28, 48))
    rim, foot = across // 3, int(0.75 * across)
    top, bottom = y - down + rim, y + down
    body = np.array([(x - across, top), (x + across, top), (x + foot, bottom), (x - foot, bottom)])
    drink, glass = _vary(_DRINKS[random.integers(len(_DRINKS))], random), (235, 230, 225)
    cv2.fillPoly(pixels, [body], drink, cv2.LINE_AA)
    cv2.polylines(pixels, [body], True, glass, 1, cv2.LINE_AA)
    for colour, thickness in ((drink, -1), (glass, 2)):
        cv2.ellipse(pixels, (x, top), (across, rim), 0, 0, 360, colour, thickness, cv2.LINE_AA)
    return Box("beverage", x - across, y - down, 2 * across, 2 * down)


def _clutter(pixels: Pixels, x: int, y: int, random: Generator) -> None:
    """A book, a phone or a napkin."""
    size = random.uniform(20, 70, 2).tolist()
    corners = cv2.boxPoints(((x, y), size, random.uniform(0, 180))).astype(np.int32)
    cv2.fillPoly(pixels, [corners], random.uniform(20, 235, 3).tolist(), cv2.LINE_AA)
