"""`survey` on 10,000 real photos, against CleanVision. Both are whole processes on all cores."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measuring import food_shaken, python, show

_PHOTOS = 10_000
_CLEANVISION = """
from cleanvision import Imagelab
from blur.support.parallel import usable_cores
Imagelab(data_path="photos").find_issues({"blurry": {}, "dark": {}}, n_jobs=usable_cores())
"""


def run(folder: Path) -> None:
    if not (data := food_shaken()):
        return
    files = sorted([*data.glob("*/*.jpg"), *data.with_name("food").glob("*/*.jpg")])
    for number in range(_PHOTOS):  # an ending of its own, or the index would know it
        (path := folder / f"photos/{number // 1000}/{number}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_bytes(files[number % len(files)].read_bytes() + str(number).encode())
    scoring = python("-mblur.score", "photos", "--measure=motion", folder=folder)
    shutil.rmtree(folder / "cache")
    first, again = (python("-mblur.survey", "photos", folder=folder) for _ in range(2))
    shutil.rmtree(folder / "cache")
    tenth = python("-mblur.survey", "photos/0", folder=folder)
    show("a survey, against score --measure motion", scoring.seconds, first.seconds)
    show("its memory, against that for a tenth of the photos", tenth.peak_mb, first.peak_mb, "MB")
    if not find_spec("cleanvision"):
        print("Skipped the comparison: cleanvision is not installed.")
        return
    theirs = python("-c", _CLEANVISION, folder=folder)
    show("a survey, against CleanVision", theirs.seconds, first.seconds)
    show("again, against CleanVision", theirs.seconds, again.seconds)
