"""A program that times a few training steps. It reads a pickled `Probe`, and prints a `Pace`."""

import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import psutil
import torch
from safetensors.torch import save

from blur.support.memory import keep_freed_memory
from blur.support.stored import to_json
from detector.metrics.coco import evaluate
from detector.model.batch import collate
from detector.model.inference import detect_frames
from detector.serve.detector import load_network
from detector.train.batches import training_batches
from detector.train.trainer import Trainer
from sweep.trainers.faster_rcnn.cost import Pace
from sweep.trainers.faster_rcnn.pace import Probe

_SECONDS_OF_STEPS, _SECONDS_OF_DETECTING = 1.0, 0.1


def measure_pace(probe: Probe) -> Pace:
    """With random weights, which take as long as any."""
    start = time.time() - psutil.Process().create_time()
    training, pixels, resources = probe
    classes, batch = list(training.classes), min(resources.micro_batch, training.recipe.batch_size)
    device = torch.device("cuda" if resources.gpus else "cpu")
    torch.set_num_threads(resources.cpus)
    recipe = replace(training.recipe, batch_size=batch, lr=1e-9)
    began = time.perf_counter()
    trainer = Trainer(
        recipe,
        classes=len(classes),
        seed=0,
        weights=None,
        device=device,
        number_type=training.number_type,
    )
    weights = save({name: value.contiguous() for name, value in trainer.model.state_dict().items()})

    endless = replace(training, recipe=recipe, steps=10**9)
    batches = training_batches(endless, lambda frame: pixels[frame.digest])
    losses = trainer.train(batches, steps=endless.steps, micro_batch=batch)
    float(next(losses))  # on a GPU, this tries its paths and captures a graph
    build = time.perf_counter() - began
    step = _mean_seconds(lambda: float(next(losses)), _SECONDS_OF_STEPS)
    network = load_network(weights, recipe, len(classes), device)
    frames = training.frames[: 4 * batch]
    names = {*classes, *(box.name for frame in frames for box in frame.boxes)}
    ids = {name: number for number, name in enumerate(names)}

    def detect() -> None:
        found = detect_frames(network, classes, frames, ids, lambda f: pixels[f.digest], batch)
        evaluate(frames, ids, found)

    frozen = 0.0
    if device.type == "cpu" and replace(training, shake=0).repeats_frozen_work:
        work = partial(trainer.network.stages, collate(next(batches)), 4 - recipe.trainable_layers)
        frozen = _mean_seconds(work, _SECONDS_OF_DETECTING) / batch
    began = time.perf_counter()
    snapshot = trainer.snapshot()()
    snapshot_seconds = time.perf_counter() - began
    return Pace(
        device=torch.cuda.get_device_name() if resources.gpus else "CPU",
        number_type=str(trainer.network.dtype).removeprefix("torch."),
        start=start,
        build=build,
        train_image=step / batch,
        detect_image=_mean_seconds(detect, _SECONDS_OF_DETECTING) / len(frames),
        frozen_image=frozen,
        # Writing one takes about as long again.
        checkpoint=2 * snapshot_seconds,
        weights_bytes=len(weights),
        checkpoint_bytes=len(snapshot),
    )


def _mean_seconds(work: Callable[[], object], seconds: float) -> float:
    work()  # the first call also prepares kernels and memory
    began, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - began < seconds:
        work()
        calls += 1
    return (time.perf_counter() - began) / calls


if __name__ == "__main__":
    keep_freed_memory()
    sys.stdout.buffer.write(to_json(measure_pace(pickle.load(sys.stdin.buffer))))
