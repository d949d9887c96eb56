"""Running jobs on Ray, which is imported and started only once there is work for it."""

import math
import os
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cached_property

from blur.support.console import counted, echo
from blur.support.errors import InputError
from blur.support.parallel import usable_cores
from sweep.options import Compute
from sweep.trials.job import Job, Resources, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.resources import Node, choose_resources, rounds, trials_at_once
from sweep.trials.worker import work

_GPU_DEVICES = ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")


class RayExecutor(ExitStack):
    def __init__(self, compute: Compute, *, is_dry_run: bool = False) -> None:
        super().__init__()
        self._compute, self._is_dry_run, self._is_described = compute, is_dry_run, False
        self.address = compute.address or os.environ.get("RAY_ADDRESS") or None
        if self.address and self.address != "local" and is_dry_run:
            echo("A dry run joins no cluster, so its preset and its time are this machine's.")
        if self.address == "local" or is_dry_run:  # Ray's own word for no cluster
            self.address = None

    def have_gpus(self) -> bool:
        if self._compute.gpus_per_trial is not None:
            return self._compute.gpus_per_trial > 0
        return any(node.gpus for node in self._nodes)

    def local_slots(self) -> int:
        try:
            return self._this_machine.room_for(self.resources)
        except InputError:
            if not self._is_dry_run:
                raise
            return 0

    def rounds(self, trials: int) -> float:
        live, planned = (
            sum(node.room_for(self.resources) for node in self._nodes if node.is_up == is_up)
            for is_up in (True, False)
        )
        # The workers that are up are among those that the cluster may have.
        slots = max(live, self._this_machine.room_for(self.resources) + planned)
        at_once = trials_at_once(trials, cores=slots, room=trials) if self._shares_cores else slots
        return float(rounds(trials, at_once=at_once, cores=slots))

    @property
    def can_grow(self) -> bool:
        return not all(node.is_up for node in self._nodes)

    @cached_property
    def resources(self) -> Resources:
        return choose_resources(self._compute, self._nodes)

    def run(
        self,
        jobs: Sequence[Job],
        on_update: Callable[[Job, Update], None],
        on_tick: Callable[[], None],
        stoppable: Collection[str],
    ) -> None:
        from sweep.trials.ray.grid import run_grid
        from sweep.trials.ray.nodes import serve_files

        self._start()
        if not self._is_described:
            self._describe_cluster()
        run_grid(
            jobs,
            serve_files(jobs) if self.address else NodeFiles(),
            work=work,
            on_update=on_update,
            on_tick=on_tick,
            stoppable=stoppable,
            cpus=self._cpus_to_reserve(jobs),
        )

    def _describe_cluster(self) -> None:
        live = [node for node in self._nodes if node.is_up]
        cpus, gpus = sum(node.cpus for node in live), sum(node.gpus for node in live)
        growth = ", and can add more" if self.can_grow else ""
        echo(
            f"Ray has {counted(len(live), 'node')} with {cpus:g} CPU and {gpus:g} GPU{growth}. "
            f"Each trial gets {self.resources}."
        )
        self._is_described = True

    @property
    def _shares_cores(self) -> bool:
        """Threads of one trial wait for each other, so only single threads share cores well."""
        is_one_thread = self.resources.cpus == 1 and not self.resources.gpus
        return is_one_thread and not self.address and not self._compute.cpus_per_trial

    def _cpus_to_reserve(self, jobs: Sequence[Job]) -> float:
        if not self._shares_cores or not jobs[0].memory:
            return self.resources.cpus
        from sweep.trials.ray.nodes import free_memory

        cores = int(self._this_machine.cpus)
        room = free_memory() // max(job.memory or 0 for job in jobs)
        at_once = trials_at_once(len(jobs), cores=cores, room=room)
        if at_once > cores:
            echo(f"So that no core idles at the end, {at_once} trials share {cores} cores.")
        return math.floor(1000 * cores / at_once) / 1000

    def _start(self) -> None:
        import ray

        from sweep.trials.ray.session import joined_ray, private_ray

        if not ray.is_initialized():  # one that the caller has started is used as it is
            session = joined_ray(self.address) if self.address else private_ray(self._this_machine)
            self.enter_context(session)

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
        from sweep.trials.ray.nodes import find_nodes

        self._start()
        return find_nodes(needs_gpu=self._compute.gpus_per_trial != 0)
