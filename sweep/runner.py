"""Bringing trainings to an end, and keeping track of how each one ended."""

import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from blur.support.command import say
from blur.support.errors import InputError
from blur.support.table import counted
from detector.data.dataset import Split
from sweep.job import Job, Update, split_key
from sweep.machines import Machines
from sweep.plan import Plan, Trial
from sweep.progress import TrialProgress
from sweep.records import Records
from sweep.run_folder import RunFolder
from sweep.store import Store


class Runner:
    """The run folder is the record of what is done. `storage` is how nodes get their work there."""

    def __init__(
        self,
        plan: Plan,
        folder: RunFolder,
        storage: Store,
        machines: Machines,
        on_update: Callable[[str, Update], None],
    ) -> None:
        self._plan, self._folder, self._storage, self._machines = plan, folder, storage, machines
        self._on_update = on_update
        self.failures: dict[str, str] = {}
        """Causes, by training."""
        self.stopped: set[str] = set()

    def train_all(self, *, early_stop: bool) -> None:
        trials = list(self._plan.trainings.values())
        if not early_stop:
            self._finish(trials, "val")
            return
        # Only the first seed races, so that each threshold that counts has all of its seeds.
        racers = [trial for trial in trials if trial.seed == 0 and trial.arm == "filtered"]
        full_size = len(self._plan.dataset.splits["train"])
        stoppable = {t.training.key for t in racers if len(t.training.frames) < full_size}
        if len(stoppable) == len(racers):  # with no baseline, one must finish all the same
            stoppable.remove(racers[0].training.key)
        self._finish(racers, "val", stoppable)
        lost = [(t.bt, t.varied) for t in racers if t.training.key in self.stopped]
        self.stopped |= {t.training.key for t in trials if (t.bt, t.varied) in lost}
        settled = self.stopped | {trial.training.key for trial in racers}
        self._finish([trial for trial in trials if trial.training.key not in settled], "val")

    def test(self, winner: Trial) -> None:
        self._finish([winner], "test")

    def _finish(
        self, trials: Iterable[Trial], split: Split, stoppable: Collection[str] = ()
    ) -> None:
        wanted = list(trials)
        left = [trial for trial in wanted if not self._is_settled(trial, split, stoppable)]
        if split == "val" and len(left) < len(wanted):
            kept = len(wanted) - len(left)
            say(f"Kept from before: {kept} of {counted(len(wanted), 'training')}.")
        if not left:
            return
        prefix = f"probe-{self._folder.id}-"
        for name in self._storage.names(""):
            if name.startswith(prefix):  # left by a killed driver
                self._storage.delete(name)
        probe = prefix + uuid.uuid4().hex
        self._storage.write(probe, b"")
        try:
            self._run([self._job(trial, split, probe) for trial in left], stoppable)
        finally:
            with suppress(OSError):
                self._storage.delete(probe)

    def _is_settled(self, trial: Trial, split: Split, stoppable: Collection[str]) -> bool:
        key = trial.training.key
        here, there = self._folder.records(key), Records(self._storage, key)
        wanted = split_key(self._plan.dataset, split)
        here.discard_damaged(wanted)
        if not here.is_done(wanted):
            there.discard_damaged(wanted)
            if not here.is_trained():
                there.copy_to(here)
        if here.is_done(wanted):
            if split == "val":
                self._on_update(key, Update(state="done"))
            return True
        if key in stoppable and not here.is_trained() and (history := here.stopped_history()):
            self.stopped.add(key)
            self._on_update(key, Update(state="stopped", history=history))
            return True
        here.copy_to(there)
        return False

    def _job(self, trial: Trial, split: Split, probe: str) -> Job:
        return Job(
            name=trial.name if split == "val" else f"Testing {trial.name}",
            training=trial.training,
            dataset=self._plan.dataset,
            split=split,
            storage=self._storage,
            probe=probe,
            resources=self._machines.resources,
        )

    def _run(self, jobs: list[Job], stoppable: Collection[str]) -> None:
        refusals: list[str] = []
        # Whatever Tune says, a job has failed until it is heard to have ended otherwise.
        self.failures |= {job.key: "Ray ended it with no result." for job in jobs}

        def on_update(job: Job, update: Update) -> None:
            if update.state == "refused":
                refusals.append(update.cause)
            else:
                progress.show(job, update, self._note(job, update))
                if job.split == "val":
                    self._on_update(job.key, update)

        def on_tick() -> None:
            progress.tick()
            if refusals:
                raise InputError(refusals[0])

        with TrialProgress(jobs, can_grow=self._machines.can_grow) as progress:
            self._machines.run(jobs, on_update=on_update, on_tick=on_tick, stoppable=stoppable)
        on_tick()

    def _note(self, job: Job, update: Update) -> str:
        """Record how a job ended, and return its AP in words if it has one."""
        records = self._folder.records(job.key)
        if update.state == "failed":
            self.failures[job.key] = update.cause
        elif update.state == "stopped" and update.history:
            records.save_stopped(update.history)
            self.stopped.add(job.key)
            del self.failures[job.key]
            return f"as it trails at step {update.history.step:,}"
        elif update.state == "done":
            Records(self._storage, job.key).copy_to(records)
            del self.failures[job.key]
            return f"{job.split} AP {records.metrics(job.split_key)['ap']:.2f}"
        return ""
