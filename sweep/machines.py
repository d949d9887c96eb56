"""The machines that jobs run on. Ray is imported and started only once there is work for it."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cached_property

from blur.command import say
from blur.table import counted
from sweep.job import Job, Resources, Update
from sweep.node_files import NodeFiles
from sweep.options import Compute
from sweep.resources import Node, choose_resources


class Machines(ExitStack):
    def __init__(self, compute: Compute) -> None:
        super().__init__()
        self._compute = compute
        self.address = compute.address or os.environ.get("RAY_ADDRESS") or None
        if self.address == "local":  # Ray's own word for no cluster
            self.address = None

    def have_gpus(self, *, may_connect: bool) -> bool:
        if self._compute.gpus_per_trial is not None:
            return self._compute.gpus_per_trial > 0
        if self.address and may_connect:
            return any(node.gpus for node in self._nodes)
        return self._local_gpus > 0

    @cached_property
    def resources(self) -> Resources:
        request = choose_resources(self._compute, self._nodes)
        live = [node for node in self._nodes if node.is_up]
        say(
            f"Ray has {counted(len(live), 'node')} with {sum(node.cpus for node in live):g} CPU and "
            f"{sum(node.gpus for node in live):g} GPU{', and can add more' * (live != self._nodes)}. "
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
        from sweep.on_ray.grid import run_grid
        from sweep.on_ray.nodes import serve_files

        is_alone = not self.address and len(self._nodes) == 1
        files = NodeFiles() if is_alone else serve_files(_paths_by_digest(jobs))
        run_grid(jobs, files, work=_work, on_update=on_update, on_tick=on_tick, stoppable=stoppable)

    @cached_property
    def _local_gpus(self) -> int:
        if self._compute.gpus_per_trial == 0:
            return 0
        import torch

        return torch.cuda.device_count()

    @cached_property
    def _nodes(self) -> list[Node]:
        from sweep.on_ray.nodes import find_nodes
        from sweep.on_ray.session import ray_session

        self.enter_context(
            ray_session(self.address, local_gpus=0 if self.address else self._local_gpus)
        )
        return find_nodes(may_grow=bool(self.address), needs_gpu=self._compute.gpus_per_trial != 0)


def _work(job: Job, files: NodeFiles, report: Callable[[Update], None]) -> None:
    # Imported on the node: the driver has no use for torchvision.
    from sweep.worker import work

    work(job, files, report)


def _paths_by_digest(jobs: Sequence[Job]) -> dict[str, str]:
    dataset = jobs[0].dataset
    frames = (frame for split in {"train", jobs[0].split} for frame in dataset.splits[split])
    weights = (job.training.weights for job in jobs)
    return {frame.digest: os.path.join(dataset.root, frame.name) for frame in frames} | {
        file.digest: file.path for file in weights if file
    }
