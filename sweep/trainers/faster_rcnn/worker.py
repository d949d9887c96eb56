"""Training a Faster R-CNN on a node, or loading one that is trained, and detecting with it."""

import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import cv2
import torch
from safetensors.torch import save

from blur.images import Pixels
from blur.support.disk_cache import ArrayCache
from blur.support.errors import InputError, WorkError, is_disk_full
from blur.support.parallel import BackgroundWorker
from detector.data.dataset import Frame, Frames
from detector.detection import CocoResult
from detector.metrics.coco import evaluate
from detector.metrics.matches import Matches
from detector.model.devices import gpu_error, is_out_of_memory
from detector.model.inference import detect_frames
from detector.model.network import Network
from detector.serve.detector import load_network
from detector.train.fit import Progress, fit
from detector.train.frozen import FrozenStages, room_for_frozen
from detector.train.number_types import gpu_lacks_bfloat16
from detector.train.resized import ResizedImages
from detector.train.weights import lineage, parse_weights
from sweep.trainers.faster_rcnn.training import as_rcnn
from sweep.trials.job import Job, Report, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.trained import Trained

_SECONDS_BETWEEN_UPDATES = 3


@contextmanager
def trained(job: Job, files: NodeFiles, report: Report) -> Iterator[Trained]:
    torch.set_num_threads(job.resources.cpus)
    cv2.setNumThreads(1)  # images are decoded side by side instead
    try:
        with BackgroundWorker() as writer:
            (model := _Model(job, files, report, writer)).finish_training()
            yield model
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise WorkError(
            f"Out of memory. Lower --micro-batch, which is {job.resources.micro_batch} now; "
            "the work done so far is kept."
        ) from error
    finally:
        torch.cuda.empty_cache()  # the process goes on to other work


class _Model(Trained):
    def __init__(
        self, job: Job, files: NodeFiles, report: Report, writer: BackgroundWorker
    ) -> None:
        self._job, self._files, self._report, self._writer = job, files, report, writer
        self._training, self._records = as_rcnn(job.training), job.records_in(job.storage)
        self._device = torch.device("cuda" if job.resources.gpus else "cpu")
        self._images = ResizedImages(
            lambda frame: files.read(str(job.dataset.root / frame.name), frame.digest),
            self._training.recipe,
        )
        self._frozen_cache: ArrayCache | None = None
        self._next_report = 0.0

    def finish_training(self) -> None:
        self._check_gpu()
        frames, is_trained = self._job.dataset.splits[self._job.split], self._records.is_trained()
        self._report(Update("running", self._records.history() if is_trained else None))
        if self._prepare(frames if is_trained else frames + self._training.frames):
            self._frozen_cache = self._images.cache
        if not is_trained:
            self._train()

    def detect(self, frames: Frames) -> Iterator[CocoResult]:
        return self._detect(self._load(torch.float32), frames, self._images)

    def held_out_matches(self, frames: Frames, category_ids: Mapping[str, int]) -> Matches:
        """Each frame is also scored as its mirror image, which evens out some luck.

        No figure of this is reported alone, so it is done in the training's quicker number type.
        """
        network = self._load(getattr(torch, self._training.number_type or "float32"))
        if self._caches_frozen_stages:
            network.cached_stages = FrozenStages(network, self._training.recipe, self._frozen_cache)
        count = len(frames)

        def load(frame: Frame) -> Pixels:
            return self._images(frame)[:, :: 1 if frame.id < count else -1]

        both = (*frames, *(frame.mirrored()._replace(id=count + frame.id) for frame in frames))
        matches = evaluate(both, category_ids, self._detect(network, both, load)).matches
        return replace(
            matches, frames=matches.frames % count, box_frames=matches.box_frames % count
        )

    def save(self, write: Callable[[], None]) -> None:
        """Results come before the cache, with which they may share a disk or a quota."""
        try:
            write()
        except OSError as error:
            if not (is_disk_full(error) and self._images.cache.shrink()):
                raise
            self.save(write)

    def _load(self, dtype: torch.dtype) -> Network:
        """From the saved file, so that what is scored is what users get."""
        recipe, classes = self._training.recipe, len(self._training.classes)
        return load_network(self._records.output(), recipe, classes, self._device, dtype)

    @property
    def _caches_frozen_stages(self) -> bool:
        return self._device.type == "cpu" and self._training.repeats_frozen_work

    def _prepare(self, frames: Frames) -> bool:
        """Returns whether the cache also has room for the frozen stages' output."""
        job, more = self._job, 0
        scored = job.scored.frames if job.scored else ()
        if self._caches_frozen_stages and job.split == "val":
            more = room_for_frozen(self._training, scored * 2 or job.dataset.splits["val"])
        return self._images.prepare(scored + frames, more=more)

    def _detect(
        self, network: Network, frames: Frames, load: Callable[[Frame], Pixels]
    ) -> Iterator[CocoResult]:
        job = self._job
        batch = job.resources.micro_batch
        threads = job.resources.cpus
        ids = job.dataset.category_ids
        return detect_frames(network, self._training.classes, frames, ids, load, batch, threads)

    def _check_gpu(self) -> None:
        host = socket.gethostname()
        if self._device.type == "cuda" and (trouble := gpu_error()):
            raise InputError(
                f"Ray gave this trial a GPU, but torch on {host} cannot use it ({trouble}). "
                "Install a torch that suits its driver and card, or use --gpus-per-trial 0."
            )
        is_bfloat16 = self._training.number_type == "bfloat16"
        if self._device.type == "cuda" and is_bfloat16 and gpu_lacks_bfloat16():
            raise InputError(f"The GPU of {host} has no bfloat16. Give --precision half.")

    def _train(self) -> None:
        job, start = self._job, self._training.weights
        trainer, history = fit(
            self._training,
            self._images,
            device=self._device,
            micro_batch=job.resources.micro_batch,
            threads=job.resources.cpus,
            start=parse_weights(start.path, self._files.read(start.path, start.digest))
            if start
            else None,
            cache=self._frozen_cache,
            resume=self._records.newest_checkpoint(),
            validate_on=job.dataset if job.validates else None,
            on_progress=self._on_progress,
        )
        self._writer.wait()
        tensors = {name: value.contiguous() for name, value in trainer.model.state_dict().items()}
        weights = save(tensors, lineage(self._training.frames, start))
        self.save(lambda: self._records.save_training(weights, history))

    def _on_progress(self, progress: Progress) -> None:
        history, val_ap, checkpoint = progress
        if checkpoint:
            self._writer.start(self.save, lambda: self._records.save_checkpoint(checkpoint()))
        is_last = history.step == self._training.steps
        is_news = checkpoint or is_last or val_ap is not None
        if is_news or time.monotonic() > self._next_report:
            self._report(Update("running", history, val_ap=val_ap, checkpointed=bool(checkpoint)))
            self._next_report = time.monotonic() + _SECONDS_BETWEEN_UPDATES
