"""Scoring 2 MP JPEGs, as whole processes."""

import shutil
from pathlib import Path
from statistics import median

from benchmarks.frames import write_jpegs
from benchmarks.measuring import python, show

_FRAMES = 1000
_USUAL_LOOP = """
import cv2, glob
for path in sorted(glob.glob("frames/*.jpg")):
    grey = cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2GRAY)
    print(path, cv2.Laplacian(grey, cv2.CV_64F).var())
"""
_DECODING_ALONE = """
import cv2, glob, os
from concurrent.futures import ThreadPoolExecutor
from blur.support.memory import keep_freed_memory
keep_freed_memory()
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    print(*pool.map(lambda path: cv2.imread(path).shape, glob.glob("frames/*.jpg")))
"""
_LISTING = "import os; print(*(entry.stat() for entry in os.scandir('frames')))"


def run(folder: Path) -> None:
    write_jpegs(folder / "frames", _FRAMES, 1600, 1200)
    size = median(path.stat().st_size for path in (folder / "frames").iterdir())
    print(f"{_FRAMES} synthetic 1600×1200 JPEGs of {size / 1000:.0f} kB; medians of three rounds")

    rounds = []
    for _ in range(3):
        shutil.rmtree(folder / "cache", ignore_errors=True)
        programs = [("-c", code) for code in (_USUAL_LOOP, _DECODING_ALONE, _LISTING)]
        programs += [("-mblur.score", "frames")] * 2
        rounds.append([python(*program, folder=folder).seconds for program in programs])
        shutil.rmtree(folder / "cache")
        rounds[-1].append(
            python("-mblur.score", "frames", "--measure=motion", folder=folder).seconds
        )
    usual, decoding, listing, first, again, motion = map(median, zip(*rounds, strict=True))
    show("scoring, against the usual loop", usual, first)
    show("scoring, against decoding alone on all cores", decoding, first)
    show("scoring with motion, against the Laplacian alone", first, motion)
    show("scoring again, against the usual loop", usual, again)
    show("scoring again, against listing the files", listing, again)
