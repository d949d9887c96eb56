"""Sweeps with a scripted trainer, whose verdicts are earned in a second or two."""

import json
import sys
from pathlib import Path

from blur.support.files import digest_of
from blursweep import RecipeFlags
from tests.support.executor import sweep_here
from tests.support.exports import check

SCRIPT = Path(__file__).with_name("scripted_trainer.py")


def scripted(data, is_bad=lambda frame: False, fault=None, twins=None):
    """The command. `twins` is a folder with each frame as a PNG file, which is never bad."""
    frames = [frame for side in check(Path(data)).dataset.splits.values() for frame in side]
    boxes = {frame.digest: [box[:5] for box in frame.objects] for frame in frames}
    for frame in frames if twins else ():
        twin = Path(twins, Path(frame.name).with_suffix(".png").name)
        boxes[digest_of(twin.read_bytes())] = boxes[frame.digest]
    (calls := Path("calls").absolute()).mkdir(exist_ok=True)
    bad = [frame.digest for frame in frames if is_bad(frame)]
    script = {"boxes": boxes, "bad": bad, "calls": str(calls), "fault": fault}
    Path("script.json").write_text(json.dumps(script))
    return f"{sys.executable} -S {SCRIPT} script.json {{data}} {{frames}} {{out}} {{seed}}"


def calls():
    return [json.loads(path.read_text()) for path in sorted(Path("calls").glob("*.json"))]


def sweep_with(trainer, data, out="run", **options):
    defaults = {"seeds": "auto", "recipe": RecipeFlags()}
    return sweep_here(data, out, trainer=trainer, **defaults | options)
