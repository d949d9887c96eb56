"""The whole training of one model: its steps, validation, checkpoints and resuming."""

import socket
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from blur.support.disk_cache import ArrayCache
from blur.support.errors import WorkError
from detector.data.dataset import Dataset, Frame
from detector.history import Checkpoint, History
from detector.metrics.coco import evaluate
from detector.model.batch import Pixels
from detector.model.inference import detect_frames
from detector.train.batches import canvases_to_compile, training_batches
from detector.train.frozen import FrozenStages
from detector.train.trainer import Trainer
from detector.train.training import Training, validation_steps

# Under five minutes, with room for one slow step.
_SECONDS_BETWEEN_CHECKPOINTS = 240
# A GPU waits while one is taken, and a tenth of its training may be only seconds.
_LEAST_SECONDS_ON_A_GPU = 60
# Reading a loss waits for the device, so several are read together.
_MOST_UNREAD, _SECONDS_UNREAD = 16, 2
_OVERFLOWS_IN_A_ROW = 20
# A training whose loss ends so many times higher than it began has diverged.
_MOST_GROWTH = 10


class Progress(NamedTuple):
    history: History
    val_ap: float | None = None
    """Set when a validation has just ended."""
    checkpoint: Callable[[], Checkpoint] | None = None
    """Set when one is due, and packs it. Give that to `fit` to go on from here."""


def fit(
    training: Training,
    load: Callable[[Frame], Pixels],
    *,
    device: torch.device,
    micro_batch: int,
    threads: int = 1,
    start: Mapping[str, torch.Tensor] | None = None,
    cache: ArrayCache | None = None,
    resume: Checkpoint | None = None,
    validate_on: Dataset | None = None,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> tuple[Trainer, History]:
    """Train from the `start` weights, on frames that `load` gives at the model's size.

    A `cache` saves a CPU time, and changes no result.
    """
    recipe, steps, classes = training.recipe, training.steps, training.classes
    trainer = Trainer(
        recipe,
        classes=len(classes),
        seed=training.seed,
        weights=start,
        device=device,
        number_type=training.number_type,
        compiled=canvases_to_compile(training),
    )
    if device.type == "cpu" and training.repeats_frozen_work:
        trainer.network.cached_stages = FrozenStages(trainer.network, recipe, cache)
    if resume:
        trainer.restore(resume.snapshot)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    history = replace(
        resume.history if resume else History(), host=socket.gethostname(), device=name
    )
    on_progress(Progress(history))

    batches = training_batches(training, load, first_step=trainer.step, threads=threads)
    saved_at = read_at = time.monotonic()
    began = saved_at - history.seconds
    least_seconds = _LEAST_SECONDS_ON_A_GPU if device.type == "cuda" else 0
    unread: list[torch.Tensor] = []
    validations = validation_steps(training, validate_on) if validate_on else set()
    for loss in trainer.train(batches, steps=steps, micro_batch=micro_batch):
        unread.append(loss)
        step, now = trainer.step, time.monotonic()
        is_tenth = step % max(1, steps // 10) == 0
        is_due = now - saved_at >= (least_seconds if is_tenth else _SECONDS_BETWEEN_CHECKPOINTS)
        is_quiet = len(unread) < _MOST_UNREAD and now - read_at < _SECONDS_UNREAD
        if is_quiet and not (is_due or step in validations or step == steps):
            continue
        history = _after(history, torch.stack(unread).tolist(), trainer, of=steps)
        unread, ap, checkpoint = [], None, None
        if validate_on and step in validations:
            frames, ids = validate_on.splits["val"], validate_on.category_ids
            found = detect_frames(trainer.network, classes, frames, ids, load, micro_batch, threads)
            metrics = evaluate(frames, ids, found).metrics
            history, ap = history.after_validation(validate_on, metrics), metrics["ap"]
        read_at = time.monotonic()
        history = replace(history, seconds=read_at - began, warnings=trainer.fallbacks)
        if is_due and step < steps:
            checkpoint, saved_at = partial(_packed, history, trainer.snapshot()), read_at
        on_progress(Progress(history, ap, checkpoint))
    return trainer, history


def _packed(history: History, snapshot: Callable[[], bytes]) -> Checkpoint:
    return Checkpoint(history, snapshot())


def _after(history: History, losses: Sequence[float], trainer: Trainer, *, of: int) -> History:
    """In float16 a step that overflows is skipped, so only many in a row mean divergence."""
    patience = _OVERFLOWS_IN_A_ROW if trainer.network.dtype == torch.float16 else 0
    for loss in losses:
        history = history.after_step(loss, of=of)
        curve = [mean for _, mean in history.loss]
        ends_badly = history.step == of and (not curve or curve[-1] > _MOST_GROWTH * curve[0])
        if history.overflows > patience or ends_badly:
            raise WorkError(
                f"The loss diverged, to {loss:.3g} at step {history.step}. "
                "Lower --lr or raise --warmup-steps."
            )
    return history
