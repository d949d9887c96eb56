"""How well each candidate measure tells shaken frames from sharp ones, and what else it follows."""

import os
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.stats import mannwhitneyu, spearmanr

from blur.images import Pixels, decode, resize
from blur.laplacian import laplacian_score
from blur.motion import motion_score
from blur.shake import shaken

_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1))


def _grey(pixels: Pixels) -> Pixels:
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)


def reblur(pixels: Pixels) -> float:
    """After Crete et al.: the share of the differences that blurring again removes."""
    grey, shares = _grey(pixels), []
    for axis, size in enumerate([(1, 9), (9, 1)]):
        before, after = (abs(np.diff(image, axis=axis)) for image in (grey, cv2.blur(grey, size)))
        shares.append(np.maximum(before - after, 0).sum() / before.sum())
    return min(shares)


def plain_ratio(pixels: Pixels) -> float:
    """`motion` with no care for noise or tiles."""
    grey, ratios = cv2.GaussianBlur(_grey(pixels), (0, 0), 1), []
    for step in _DIRECTIONS:
        first = np.roll(grey, step, (0, 1)) - grey
        second = np.roll(first, step, (0, 1)) - first
        energies = [np.square(difference[4:-4, 4:-4]).mean() for difference in (first, second)]
        ratios.append(energies[1] / energies[0] / np.dot(step, step))
    return min(ratios)


MEASURES: dict[str, Callable[[Pixels], float]] = {
    "laplacian": laplacian_score,
    "re-blur": reblur,
    "plain ratio": plain_ratio,
    "motion": motion_score,
}
CONDITIONS = {
    "shake alone": {},
    "dimmed": {"dim": True},
    "noisy": {"noise": True},
    "dimmed and noisy": {"dim": True, "noise": True},
    "the same, with bars and a time stamp": {"dim": True, "noise": True, "stamp": True},
}


def photographed(
    files: Sequence[Path], *, dim: bool = False, noise: bool = False, stamp: bool = False
) -> list[Pixels]:
    """Every second photo is shaken, so that no scene is seen both ways."""
    frames = []
    for number, file in enumerate(files):
        random, pixels = np.random.default_rng(number), decode(file.read_bytes()).pixels
        if number % 2:
            pixels = shaken(pixels, random.uniform(5, 21), random)
        light = pixels * (random.uniform(0.25, 1) if dim else 1.0)
        if noise:
            light += random.normal(0, random.uniform(0, 8), (*pixels.shape[:2], 1))
        pixels = light.round().clip(0, 255).astype(np.uint8)
        if stamp:
            pixels[:30] = pixels[-30:] = 0
            cv2.putText(pixels, "07-14 12:31:05", (10, 60), 0, 0.6, (255, 255, 255), 2)
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
        frames.append(decode(jpeg.tobytes()).pixels)
    return frames


def auc(scores: Sequence[float]) -> float:
    """How often a sharp photo scores above a shaken one."""
    sharp, blurred = scores[::2], scores[1::2]
    return mannwhitneyu(sharp, blurred).statistic / len(sharp) / len(blurred)


def run(_folder: Path) -> None:
    if data := os.environ.get("SWEEP_TEST_DATA"):
        # `motion` was tuned on the training photos.
        files = sorted(file for s in ("val", "test") for file in Path(data, "food", s).iterdir())
        for name, condition in CONDITIONS.items():
            frames = photographed(files, **condition)
            _show(f"AUC, {name}", (auc(list(map(score, frames))) for score in MEASURES.values()))
    videos = os.environ.get("SWEEP_TEST_VIDEOS")
    for video in sorted(Path(videos).glob("*.mp4")) if videos else ():
        frames, speeds = _with_speeds(video)
        scored = [list(map(score, frames)) for score in MEASURES.values()]
        for name, values in (("speed", speeds), ("brightness", [f.mean() for f in frames])):
            correlations = (spearmanr(scores, values).statistic for scores in scored)
            _show(f"{video.name}, {len(frames)} frames, against {name}", correlations)


def _with_speeds(video: Path) -> tuple[list[Pixels], Sequence[float]]:
    """A frame's speed is the optical flow of its fastest tenth, to and from its neighbours."""
    capture, frames = cv2.VideoCapture(str(video)), list[Any]()
    while (read := capture.read())[0]:
        frames.append(read[1])
    small = (cv2.cvtColor(resize(f, 320 / f.shape[1]), cv2.COLOR_BGR2GRAY) for f in frames)
    flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    moves = (np.linalg.norm(flow.calc(*pair, None), axis=2) for pair in pairwise(small))
    speeds = [np.quantile(move, 0.9) for move in moves]
    return frames[1:-1], [before + after for before, after in pairwise(speeds)]


def _show(what: str, values: Iterable[float]) -> None:
    figures = (f"{name} {value:.3f}" for name, value in zip(MEASURES, values, strict=True))
    print(f"{what}: {', '.join(figures)}", flush=True)
