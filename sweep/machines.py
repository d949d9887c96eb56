"""The machines that jobs run on. Ray is imported and started only once there is work for it."""

import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from threading import Thread

from blur.command import say
from blur.parallel import usable_cores
from blur.table import counted
from sweep.job import Job, Resources, Update
from sweep.node_files import NodeFiles
from sweep.options import Compute
from sweep.resources import Node, choose_resources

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
            # The machine is idle by now, and a new Ray worker would take longer than the test.
            _work(jobs[0], NodeFiles(), lambda update: on_update(jobs[0], update))
            return
        from sweep.on_ray.grid import run_grid
        from sweep.on_ray.nodes import serve_files

        self._start()
        files = serve_files(_paths_by_digest(jobs)) if self.address else NodeFiles()
        # In the last round a core is often idle, so that is when we load torch for the test.
        loader = Thread(target=import_module, args=["sweep.worker"])
        will_test_here = not self.address and "test" in jobs[0].dataset.splits

        def heard(job: Job, update: Update) -> None:
            if will_test_here and job is jobs[-1] and update.checkpointed and not loader.ident:
                loader.start()
            on_update(job, update)

        run_grid(jobs, files, work=_work, on_update=heard, on_tick=on_tick, stoppable=stoppable)
        if loader.ident:
            loader.join()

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


def _work(job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
    from sweep.worker import work  # with torch, which a cluster's driver has no use for

    work(job, files, report)


def _paths_by_digest(jobs: Sequence[Job]) -> dict[str, str]:
    dataset = jobs[0].dataset
    frames = (frame for split in {"train", jobs[0].split} for frame in dataset.splits[split])
    weights = filter(None, (job.training.weights for job in jobs))
    images = {frame.digest: os.path.join(dataset.root, frame.name) for frame in frames}
    return images | {file.digest: file.path for file in weights}
