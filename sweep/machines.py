"""The machines that jobs run on. Ray is imported and started only once there is work for it."""

import math
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, cached_property
from typing import TYPE_CHECKING

from blur.support.command import say
from blur.support.memory import large_import
from blur.support.parallel import usable_cores
from blur.support.table import counted
from sweep.job import Job, Resources, Update
from sweep.node_files import NodeFiles
from sweep.options import Compute
from sweep.resources import Node, choose_resources, memory_bound, trials_at_once

if TYPE_CHECKING:
    from sweep.on_ray.grid import Work

_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


class Machines(ExitStack):
    def __init__(self, compute: Compute) -> None:
        super().__init__()
        self._compute = compute
        self._is_started = False
        self.address = compute.address or os.environ.get("RAY_ADDRESS") or None
        if self.address == "local":  # Ray's own word for no cluster
            self.address = None

    def have_gpus(self, *, may_connect: bool) -> bool:
        if self._compute.gpus_per_trial is not None:
            return self._compute.gpus_per_trial > 0
        return any(node.gpus for node in (self._nodes if may_connect else [self._this_machine]))

    @property
    def can_grow(self) -> bool:
        return not all(node.is_up for node in self._nodes)

    @cached_property
    def resources(self) -> Resources:
        request = choose_resources(self._compute, self._nodes)
        live = [node for node in self._nodes if node.is_up]
        cpus, gpus = sum(node.cpus for node in live), sum(node.gpus for node in live)
        growth = ", and can add more" * self.can_grow
        say(
            f"Ray has {counted(len(live), 'node')} with {cpus:g} CPU and {gpus:g} GPU{growth}. "
            f"Each trial gets {request}."
        )
        return request

    def run(
        self,
        jobs: Sequence[Job],
        *,
        on_update: Callable[[Job, Update], None],
        on_tick: Callable[[], None],
        stoppable: Collection[str],
    ) -> None:
        if not self.address and [job.split for job in jobs] == ["test"]:
            self._test_here(jobs[0], on_update)
            return
        from sweep.on_ray.grid import run_grid
        from sweep.on_ray.nodes import serve_files

        self._start()
        run_grid(
            jobs,
            serve_files(_paths_by_digest(jobs)) if self.address else NodeFiles(),
            work=_work,
            on_update=on_update,
            on_tick=on_tick,
            stoppable=stoppable,
            cpus=self._cpus_to_reserve(jobs),
        )

    def _test_here(self, job: Job, on_update: Callable[[Job, Update], None]) -> None:
        """Sooner done than in a new Ray worker. Ray is no longer needed, and ends meanwhile."""
        with ThreadPoolExecutor(1) as meanwhile:
            ending = meanwhile.submit(self.close)
            _work(job, NodeFiles(), lambda update: on_update(job, update))
            ending.result()

    def _cpus_to_reserve(self, jobs: Sequence[Job]) -> float:
        request = self.resources
        # Threads of one trial wait for each other, so only single threads share cores well.
        if self.address or self._compute.cpus_per_trial or request.gpus or request.cpus > 1:
            return request.cpus
        from sweep.on_ray.nodes import free_memory

        cores = int(self._this_machine.cpus)
        room = free_memory() // max(map(memory_bound, jobs))
        at_once = trials_at_once(len(jobs), cores=cores, room=room)
        if at_once > cores:
            say(f"So that no core idles at the end, {at_once} trials share {cores} cores.")
        return math.floor(1000 * cores / at_once) / 1000

    def _start(self) -> None:
        from sweep.on_ray.session import joined_ray, private_ray

        if not self._is_started:
            self._is_started = True
            self.enter_context(
                joined_ray(self.address) if self.address else private_ray(self._this_machine)
            )

    @cached_property
    def _this_machine(self) -> Node:
        # Asking torch takes seconds, which a machine with no GPU driver can be spared.
        has_driver = shutil.which("nvidia-smi") or any(map(os.path.exists, _GPU_DEVICES))
        if self._compute.gpus_per_trial == 0 or not has_driver:
            return Node(usable_cores(), 0)
        import torch

        return Node(usable_cores(), torch.cuda.device_count())

    @cached_property
    def _nodes(self) -> list[Node]:
        if not self.address:
            return [self._this_machine]
        from sweep.on_ray.nodes import find_nodes

        self._start()
        return find_nodes(needs_gpu=self._compute.gpus_per_trial != 0)


@cache
def _load_worker() -> "Work":
    with large_import():
        from sweep.worker import work  # with torch, which a cluster's driver has no use for
    return work


def _work(job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
    _load_worker()(job, files, report)


def _paths_by_digest(jobs: Sequence[Job]) -> dict[str, str]:
    dataset = jobs[0].dataset
    frames = (frame for split in {"train", jobs[0].split} for frame in dataset.splits[split])
    weights = filter(None, (job.training.weights for job in jobs))
    images = {frame.digest: os.path.join(dataset.root, frame.name) for frame in frames}
    return images | {file.digest: file.path for file in weights}
