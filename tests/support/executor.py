"""Sweeps with no Ray: the real worker, called here, one job after another."""

from functools import partial

from blursweep import Sweep, run_sweep
from sweep.trials.job import Resources
from sweep.trials.node_files import NodeFiles
from sweep.trials.worker import work
from tests.support.commands import tiny_recipe


class InProcess:
    resources = Resources(cpus=1, gpus=0, micro_batch=4)
    can_grow = False

    def __init__(self, compute=None, *, is_dry_run=False):
        self.trained = []

    def have_gpus(self):
        return False

    def local_slots(self):
        return 0

    def rounds(self, trials):
        return trials

    def run(self, jobs, on_update, on_tick, stoppable):
        for job in jobs:
            if not job.records_in(job.storage).is_trained():
                self.trained.append(job.name)
            work(job, NodeFiles(), partial(on_update, job))
            on_tick()

    def close(self):
        pass


def dry_run(**options):
    return run_sweep(Sweep(dry_run=True, **options), InProcess())


def sweep_here(data, out, executor=None, **options):
    """The result of a sweep of tiny models."""
    options = {"grid": "0,20", "seeds": 1, "recipe": tiny_recipe()} | options
    return run_sweep(Sweep(data=data, out=out, **options), executor or InProcess()).result
