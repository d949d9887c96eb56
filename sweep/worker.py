"""A job's body, as it runs on a node. It knows nothing of Ray, and is safe to enter again."""

import errno
import gc
import socket
import time
from collections.abc import Callable
from statistics import fmean
from typing import Any

import cv2
import torch
from safetensors.torch import save

from blur.support.command import explain
from blur.support.errors import InputError, WorkError
from detector.metrics.coco import evaluate
from detector.model.inference import detect_frames
from detector.model.network import Network
from detector.serve.detector import load_network
from detector.train.batches import training_batches
from detector.train.resized import ResizedImages
from detector.train.trainer import Trainer
from detector.train.weights import parse_weights
from sweep.job import NINTHS, Job, Update
from sweep.node_files import NodeFiles
from sweep.records import History, Records

_LOSS_POINTS = 50
_SECONDS_BETWEEN_UPDATES = 3
# Under five minutes, with room for one slow step.
_SECONDS_BETWEEN_CHECKPOINTS = 240


def work(job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
    """Report a failure that would only happen again. Raise any other, to be retried."""
    torch_threads, cv2_threads = torch.get_num_threads(), cv2.getNumThreads()
    try:
        _Worker(job, files, report).run()
    except Exception as error:
        failure = _lasting_failure(error, job)
        if failure is None:
            raise
        report(failure)
    else:
        report(Update(state="done"))
    finally:  # the process goes on to other work
        torch.set_num_threads(torch_threads)
        cv2.setNumThreads(cv2_threads)
        if job.resources.gpus:
            gc.collect()
            torch.cuda.empty_cache()


def validation_steps(steps: int, *, images_seen: int, val_images: int) -> set[int]:
    """At each third of training, or each ninth where that costs little. The end is scored apart."""
    stride = 1 if images_seen >= 50 * val_images else 3
    return {steps * ninth // NINTHS for ninth in range(stride, NINTHS, stride)} - {0}


def _lasting_failure(error: Exception, job: Job) -> Update | None:
    if isinstance(error, InputError):
        return Update(state="refused", cause=str(error))
    if isinstance(error, WorkError):
        return Update(state="failed", cause=str(error))
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Update(state="failed", cause=explain(error))
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        cause = (
            f"Out of memory. Lower --micro-batch, which is {job.resources.micro_batch} now; "
            "the work done so far is kept."
        )
        return Update(state="failed", cause=cause)
    return None


class _Worker:
    def __init__(self, job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
        self._job, self._files, self._report = job, files, report
        self._records = Records(job.storage, job.key)
        self._device = torch.device("cuda" if job.resources.gpus else "cpu")
        self._frames = job.dataset.splits[job.split]
        root = job.dataset.root
        self._images = ResizedImages(
            lambda frame: files.read(str(root / frame.name), frame.digest), job.training.recipe
        )

    def run(self) -> None:
        job, training = self._job, self._job.training
        self._check_node()
        torch.set_num_threads(job.resources.cpus)
        cv2.setNumThreads(1)  # images are decoded side by side instead
        is_trained = self._records.is_trained()
        self._report(
            Update(state="running", history=self._records.history() if is_trained else None)
        )
        with self._files.one_at_a_time():
            needed = self._frames if is_trained else training.frames + self._frames
            self._images.prepare(needed, job.resources.cpus)
        if not is_trained:
            self._train()
        # From the saved file, so that what is scored is what users get.
        weights = self._records.weights()
        network = load_network(weights, training.recipe, len(training.classes), self._device)
        results = self._detect(network)
        evaluation = evaluate(self._frames, job.dataset.category_ids, results)
        self._records.save_evaluation(job.split_key, results, evaluation)

    def _check_node(self) -> None:
        host = socket.gethostname()
        if not self._job.storage.has(self._job.probe):
            raise InputError(
                f"The node {host} does not share {self._job.storage} with the driver. "
                "Give --storage a folder that all nodes mount, or s3://bucket/prefix."
            )
        if self._device.type == "cuda" and not torch.cuda.is_available():
            raise InputError(
                f"Ray gave this trial a GPU, but torch on {host} sees none. "
                "Install a CUDA build of torch there, or use --gpus-per-trial 0."
            )

    def _train(self) -> None:
        job, training = self._job, self._job.training
        trainer, history = self._resume()
        batches = training_batches(
            training.frames,
            self._images,
            classes=training.classes,
            batch_size=training.recipe.batch_size,
            seed=training.seed,
            steps=range(trainer.step, training.steps),
            threads=job.resources.cpus,
        )
        to_validate = validation_steps(
            training.steps,
            images_seen=training.steps * training.recipe.batch_size,
            val_images=len(self._frames),
        )
        saved_at = reported_at = time.monotonic()
        began = saved_at - history.seconds
        for loss in trainer.train(
            batches, steps=training.steps, micro_batch=job.resources.micro_batch
        ):
            _note_loss(history, loss, training.steps)
            val_ap = self._validate(trainer, history) if history.step in to_validate else None
            now = time.monotonic()
            history.seconds = now - began
            is_tenth = history.step % max(1, training.steps // 10) == 0
            is_due = is_tenth or now - saved_at > _SECONDS_BETWEEN_CHECKPOINTS
            if checkpointed := is_due and history.step < training.steps:
                self._records.save_checkpoint(history, trainer.snapshot())
                saved_at = now
            if is_due or val_ap is not None or now - reported_at > _SECONDS_BETWEEN_UPDATES:
                self._report(
                    Update(
                        state="running", history=history, val_ap=val_ap, checkpointed=checkpointed
                    )
                )
                reported_at = now
        weights = {name: value.contiguous() for name, value in trainer.model.state_dict().items()}
        self._records.save_training(save(weights), history)

    def _resume(self) -> tuple[Trainer, History]:
        training, start = self._job.training, self._job.training.weights
        with self._files.one_at_a_time():
            weights = parse_weights(start.path, self._files.read(*start)) if start else None
        trainer = Trainer(
            training.recipe,
            classes=len(training.classes),
            seed=training.seed,
            weights=weights,
            device=self._device,
        )
        history, snapshot = next(self._records.checkpoints(), (History(), None))
        if snapshot:
            trainer.restore(snapshot)
        history.host = socket.gethostname()
        history.device = torch.cuda.get_device_name() if self._job.resources.gpus else "CPU"
        self._report(Update(state="running", history=history))
        return trainer, history

    def _validate(self, trainer: Trainer, history: History) -> float:
        results = self._detect(trainer.network)
        ap = evaluate(self._frames, self._job.dataset.category_ids, results).metrics["ap"]
        history.val_ap.setdefault(self._job.split_key.fingerprint, []).append([history.step, ap])
        return ap

    def _detect(self, network: Network) -> list[dict[str, Any]]:
        return detect_frames(
            network,
            self._frames,
            self._images,
            classes=self._job.training.classes,
            category_ids=self._job.dataset.category_ids,
            batch_size=self._job.resources.micro_batch,
            threads=self._job.resources.cpus,
        )


def _note_loss(history: History, loss: float, steps: int) -> None:
    history.step += 1
    history.recent_losses.append(loss)
    if history.step % -(-steps // _LOSS_POINTS) == 0 or history.step == steps:
        history.loss.append([history.step, fmean(history.recent_losses)])
        history.recent_losses = []
