"""The whole training of one model: its steps, validation, checkpoints and resuming."""

import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import torch

from detector.data.dataset import Dataset, Frame
from detector.metrics.coco import evaluate
from detector.model.inference import detect_frames
from detector.model.network import Pixels
from detector.train.batches import training_batches
from detector.train.trainer import Trainer
from detector.train.training import Checkpoint, History, Training, validation_steps

# Under five minutes, with room for one slow step.
_SECONDS_BETWEEN_CHECKPOINTS = 240


class Progress(NamedTuple):
    history: History
    val_ap: float | None = None
    """Set when a validation has just ended."""
    checkpoint: Checkpoint | None = None
    """Set when one is due. Give it to `fit` to go on from here."""


def fit(
    training: Training,
    load: Callable[[Frame], Pixels],
    *,
    device: torch.device,
    micro_batch: int,
    threads: int = 1,
    start: Mapping[str, torch.Tensor] | None = None,
    resume: Checkpoint | None = None,
    validate_on: Dataset | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> tuple[Trainer, History]:
    """Train from a ResNet's `start` weights, on frames that `load` gives at the model's size."""
    recipe, steps, classes = training.recipe, training.steps, training.classes
    trainer = Trainer(
        recipe, classes=len(classes), seed=training.seed, weights=start, device=device
    )
    if resume:
        trainer.restore(resume.snapshot)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    history = replace(
        resume.history if resume else History(), host=socket.gethostname(), device=name
    )
    on_progress(Progress(history))

    batches = training_batches(training, load, first_step=trainer.step, threads=threads)
    saved_at = time.monotonic()
    began = saved_at - history.seconds
    for loss in trainer.train(batches, steps=steps, micro_batch=micro_batch):
        history = history.after_step(loss, of=steps)
        ap = checkpoint = None
        if validate_on and history.step in validation_steps(training, validate_on):
            frames, ids = validate_on.splits["val"], validate_on.category_ids
            found = detect_frames(trainer.network, classes, frames, ids, load, micro_batch, threads)
            metrics = evaluate(frames, ids, found).metrics
            history, ap = history.after_validation(validate_on, metrics), metrics["ap"]
        now = time.monotonic()
        history = replace(history, seconds=now - began)
        is_tenth = history.step % max(1, steps // 10) == 0
        if history.step < steps and (is_tenth or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS):
            checkpoint, saved_at = Checkpoint(history, trainer.snapshot()), now
        on_progress(Progress(history, ap, checkpoint))
    return trainer, history
