"""How fast this machine trains a kind of model: timed once, and then remembered."""

import os
import pickle
import platform
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from blur.images import Pixels
from blur.support.console import echo
from blur.support.files import cache_folder, fingerprint, write_bytes
from blur.support.parallel import map_ahead
from blur.support.stored import Damaged, from_json, reading, to_json
from detector.data.dataset import Dataset
from detector.recipe import TRAINING_VERSION
from detector.train.resized import ResizedImages
from detector.train.training import Training
from sweep.trainers.faster_rcnn.cost import Pace
from sweep.trials.job import Resources
from sweep.trials.node_files import NodeFiles

_FRAMES = 16
_MOST_AT_ONCE = 4


class Probe(NamedTuple):
    training: Training
    pixels: dict[str, Pixels]
    """By digest."""
    resources: Resources


class Paces:
    def __init__(self, dataset: Dataset, resources: Resources, at_once: int) -> None:
        self._dataset, self._resources = dataset, resources
        # Trials on one CPU slow each other, so they are timed side by side.
        self._at_once = 1 if resources.gpus else min(at_once, _MOST_AT_ONCE)
        labelled = (frame for frame in dataset.splits["train"] if frame.objects)
        self._frames = tuple(sorted(labelled, key=lambda frame: frame.digest)[:_FRAMES])
        self._known: dict[Path, Pace | None] = {}

    def of(self, training: Training) -> Pace | None:
        """None if the timing fails, as the trial then will, with its cause."""
        if (path := self._path(training)) not in self._known:
            try:
                with reading(path, ""):
                    self._known[path] = from_json(path.read_bytes(), Pace)
            except Damaged:
                self._remember(path, self._measure(training))
        return self._known[path]

    def correct(self, factor: float) -> None:
        """Learn from a sweep that took `factor` times its estimate, within reason."""
        factor = min(max(factor, 0.5), 2)
        for path, pace in self._known.items():
            if pace:
                self._remember(path, structs.replace(pace, train_image=factor * pace.train_image))

    def _remember(self, path: Path, pace: Pace | None) -> None:
        self._known[path] = pace
        if pace:
            with suppress(OSError):
                write_bytes(path, to_json(pace))

    def _path(self, training: Training) -> Path:
        recipe, resources = training.recipe, self._resources
        scales = [(f, recipe.scale_for(f.width, f.height)) for f in self._frames]
        area = sum(f.width * f.height * scale**2 for f, scale in scales) / len(scales)
        model = [
            vars(recipe.architecture),
            recipe.trainable_layers,
            recipe.optimizer,
            training.number_type,
        ]
        load = [
            min(resources.micro_batch, recipe.batch_size),
            round(area / recipe.image_size**2, 1),
        ]
        machine = [platform.node(), str(resources), self._at_once, metadata.version("torch")]
        return (
            cache_folder() / f"pace-v2/{fingerprint([TRAINING_VERSION, model, load, machine])}.json"
        )

    def _measure(self, training: Training) -> Pace | None:
        echo("Timing a few training steps, once for this machine and model.")
        root, files = self._dataset.root, NodeFiles()
        load = ResizedImages(lambda f: files.read(str(root / f.name), f.digest), training.recipe)
        pixels = {frame.digest: load(frame) for frame in self._frames}
        probe = pickle.dumps(Probe(replace(training, frames=self._frames), pixels, self._resources))
        command = [sys.executable, "-P", "-m", "sweep.trainers.faster_rcnn.timing"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}

        def time_one(_: int) -> bytes:
            return subprocess.run(command, input=probe, env=environment, capture_output=True).stdout

        answers = list(map_ahead(time_one, range(self._at_once), threads=self._at_once))
        return from_json(answers[0], Pace) if all(answers) else None
