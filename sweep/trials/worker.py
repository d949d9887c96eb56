"""A job's body, as it runs on a node. It knows nothing of Ray, and is safe to enter again."""

import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import torch
from safetensors.torch import save

from blur.images import Pixels
from blur.support.errors import InputError, WorkError, explain, is_disk_full
from blur.support.parallel import Aside
from detector.data.dataset import Frame, Frames
from detector.metrics.coco import evaluate
from detector.metrics.matches import Matches
from detector.metrics.reference import pycocotools_metrics
from detector.model.detection import CocoResult
from detector.model.devices import gpu_trouble
from detector.model.inference import detect_frames
from detector.model.network import Network
from detector.serve.detector import load_network
from detector.train.cache import ArrayCache
from detector.train.fit import Progress, fit
from detector.train.frozen import FrozenStages, room_for_frozen
from detector.train.number_types import gpu_lacks_bfloat16
from detector.train.resized import ResizedImages
from detector.train.weights import lineage, parse_weights
from sweep.trials.job import Job, Update
from sweep.trials.node_files import NodeFiles

_SECONDS_BETWEEN_UPDATES = 3


def work(job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
    """Report a failure that would only happen again. Raise any other, to be retried."""
    torch.set_num_threads(job.resources.cpus)
    cv2.setNumThreads(1)  # images are decoded side by side instead
    try:
        with Aside() as writer:
            end = _Worker(job, files, report, writer).run()
    except InputError as error:
        end = Update("refused", cause=str(error))
    except Exception as error:
        if not (cause := _lasting_cause(error, job)):
            raise
        end = Update("failed", cause=cause)
    finally:
        torch.cuda.empty_cache()  # the process goes on to other work
    report(end)


def _lasting_cause(error: Exception, job: Job) -> str | None:
    if isinstance(error, OSError) and is_disk_full(error):
        return explain(error)
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
        return (
            f"Out of memory. Lower --micro-batch, which is {job.resources.micro_batch} now; "
            "the work done so far is kept."
        )
    return str(error) if isinstance(error, WorkError) else None


class _Worker:
    def __init__(
        self, job: Job, files: NodeFiles, report: Callable[[Update], None], writer: Aside
    ) -> None:
        self._job, self._files, self._report, self._writer = job, files, report, writer
        self._records = job.records_in(job.storage)
        self._device = torch.device("cuda" if job.resources.gpus else "cpu")
        self._images = ResizedImages(
            lambda frame: files.read(str(job.dataset.root / frame.name), frame.digest),
            job.training.recipe,
        )
        self._next_report = 0.0

    def run(self) -> Update:
        job, records, classes = self._job, self._records, self._job.training.classes
        frames, ids = job.dataset.splits[job.split], job.dataset.category_ids
        self._check_node()
        is_trained = records.is_trained()
        self._report(Update("running", records.history() if is_trained else None))
        has_room = self._prepare(frames if is_trained else frames + job.training.frames)
        cache = self._images.cache if has_room else None
        if not is_trained:
            self._train(cache)
        # From the saved file, so that what is scored is what users get.
        weights, recipe = records.weights(), job.training.recipe
        if job.scored:
            matches = self._score_with_mirror_images(job.scored.frames, weights, cache)
            self._save(lambda: records.save_fold(matches))
        network = load_network(weights, recipe, len(classes), self._device)
        found = list(self._detect(network, frames, self._images))
        evaluation = evaluate(frames, ids, found)
        if job.split == "test":
            evaluation = evaluation._replace(metrics=pycocotools_metrics(frames, ids, found))
        self._save(lambda: records.save_evaluation(job.split, found, evaluation))
        return Update("done", records.history(), evaluation.metrics)

    @property
    def _caches_frozen_stages(self) -> bool:
        return self._device.type == "cpu" and self._job.training.repeats_frozen_work

    def _prepare(self, frames: Frames) -> bool:
        """Returns whether the cache also has room for the frozen stages' output."""
        job, more = self._job, 0
        scored = job.scored.frames if job.scored else ()
        if self._caches_frozen_stages and job.split == "val":
            more = room_for_frozen(job.training, scored * 2 or job.dataset.splits["val"])
        return self._images.prepare(scored + frames, more=more)

    def _detect(
        self, network: Network, frames: Frames, load: Callable[[Frame], Pixels]
    ) -> Iterator[CocoResult]:
        job = self._job
        batch, threads, ids = (
            job.resources.micro_batch,
            job.resources.cpus,
            job.dataset.category_ids,
        )
        return detect_frames(network, job.training.classes, frames, ids, load, batch, threads)

    def _score_with_mirror_images(
        self, frames: Frames, weights: bytes, cache: ArrayCache | None
    ) -> Matches:
        """Each frame is scored twice, which evens out some of a model's luck on it.

        No figure of this is reported alone, so it is done in the training's quicker number type.
        """
        training, count = self._job.training, len(frames)
        dtype = getattr(torch, training.number_type or "float32")
        network = load_network(weights, training.recipe, len(training.classes), self._device, dtype)
        if self._caches_frozen_stages:
            network.recall = FrozenStages(network, training.recipe, cache)

        def load(frame: Frame) -> Pixels:
            return self._images(frame)[:, :: 1 if frame.id < count else -1]

        both = (*frames, *(frame.mirrored()._replace(id=count + frame.id) for frame in frames))
        found = self._detect(network, both, load)
        matches = evaluate(both, self._job.dataset.category_ids, found).matches
        return replace(
            matches, frames=matches.frames % count, box_frames=matches.box_frames % count
        )

    def _check_node(self) -> None:
        host, storage = socket.gethostname(), self._job.storage.store
        if not storage.has(self._job.probe):
            raise InputError(
                f"The node {host} does not share {storage} with the driver. "
                "Give --storage a folder that all nodes mount, or s3://bucket/prefix."
            )
        if self._device.type == "cuda" and (trouble := gpu_trouble()):
            raise InputError(
                f"Ray gave this trial a GPU, but torch on {host} cannot use it ({trouble}). "
                "Install a torch that suits its driver and card, or use --gpus-per-trial 0."
            )
        is_bfloat16 = self._job.training.number_type == "bfloat16"
        if self._device.type == "cuda" and is_bfloat16 and gpu_lacks_bfloat16():
            raise InputError(f"The GPU of {host} has no bfloat16. Give --precision half.")

    def _train(self, cache: ArrayCache | None) -> None:
        job, start = self._job, self._job.training.weights
        trainer, history = fit(
            job.training,
            self._images,
            device=self._device,
            micro_batch=job.resources.micro_batch,
            threads=job.resources.cpus,
            start=parse_weights(start.path, self._files.read(start.path, start.digest))
            if start
            else None,
            cache=cache,
            resume=self._records.newest_checkpoint(),
            validate_on=job.dataset if job.validates else None,
            on_progress=self._on_progress,
        )
        self._writer.wait()
        tensors = {name: value.contiguous() for name, value in trainer.model.state_dict().items()}
        weights = save(tensors, lineage((frame.digest for frame in job.training.frames), start))
        self._save(lambda: self._records.save_training(weights, history))

    def _on_progress(self, progress: Progress) -> None:
        history, val_ap, checkpoint = progress
        if checkpoint:
            self._writer.start(self._save, lambda: self._records.save_checkpoint(checkpoint()))
        is_last = history.step == self._job.training.steps
        is_news = checkpoint or is_last or val_ap is not None
        if is_news or time.monotonic() > self._next_report:
            self._report(Update("running", history, val_ap=val_ap, checkpointed=bool(checkpoint)))
            self._next_report = time.monotonic() + _SECONDS_BETWEEN_UPDATES

    def _save(self, write: Callable[[], None]) -> None:
        """Results come before the cache, with which they may share a disk or a quota."""
        try:
            write()
        except OSError as error:
            if not (is_disk_full(error) and self._images.cache.give_back_room()):
                raise
            self._save(write)
