"""Finding out what is left to do, having it done, and collecting it in the run folder."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from blur.support.console import counted, echo
from blur.support.errors import InputError, explain
from blur.support.values import grouped
from detector.data.dataset import Split
from detector.metrics.matches import Matches
from sweep.folder.claims import Folders
from sweep.folder.records import Records
from sweep.plan import Plan, Trial, distinct
from sweep.trials.clock import Clock
from sweep.trials.job import Executor, Job, Update
from sweep.trials.progress import TrialProgress
from sweep.trials.results import TrialResult, trial_result
from sweep.trials.trainer import Trainer

Endings = dict[str, Update]
Tell = Callable[[str, Update], None]


@dataclass(frozen=True)
class Runner:
    plan: Plan
    trainer: Trainer
    folders: Folders
    """The run folder records what is done. The storage is how nodes get their work there."""
    executor: Executor
    clock: Clock
    on_update: Callable[[Trial, Update], None]
    _warned: set[str] = field(default_factory=set)

    def train(self, trials: Sequence[Trial], *, early_stop: bool = False) -> list[TrialResult]:
        sharing = grouped(trials, lambda trial: trial.key)

        def tell(key: str, update: Update) -> None:
            for trial in sharing[key]:
                self.on_update(trial, update)

        stops_early = early_stop and not any(trial.is_fresh for trial in trials)
        ends = self._train_with_early_stopping(distinct(trials), tell) if stops_early else {}
        if self.trainer.may_be_broken and not self._has_worked(trials[0]):
            ends = self._finish(trials[:1], "val", tell)
            if (end := ends[trials[0].key]).state != "done":
                return [self._result(trials[0], end), *map(trial_result, trials[1:])]
        ends |= self._finish([t for t in distinct(trials) if t.key not in ends], "val", tell)
        return [self._result(trial, ends[trial.key]) for trial in trials]

    def test(self, trials: Sequence[Trial]) -> Endings:
        return self._finish(distinct(trials), "test", lambda key, update: None)

    def records_of(self, result: TrialResult) -> Records:
        return self.folders.run.records_of(self.plan.trial_of(result.identity, result.seed))

    def matches_of(self, result: TrialResult) -> Matches:
        return self.records_of(result).held_out_matches()

    def _has_worked(self, first: Trial) -> bool:
        return first.is_fresh or any(
            self.folders.run.records_of(t).is_done("val") for t in self.plan.trials
        )

    def _finish(
        self, trials: Sequence[Trial], split: Split, tell: Tell, stoppable: Collection[str] = ()
    ) -> Endings:
        """Train and evaluate whatever is not done yet."""
        known = {trial.key: self._known_end(trial, split, stoppable) for trial in trials}
        ends = {key: end for key, end in known.items() if end}
        if ends and split == "val":
            echo(f"Kept from before: {len(ends)} of {counted(len(trials), 'training')}.")
            for key, end in ends.items():
                tell(key, end)
        if left := [trial for trial in trials if trial.key not in ends]:
            with self.folders.storage.probe() as probe:
                ends |= self._run(
                    [self._job(trial, split, probe) for trial in left], tell, stoppable
                )
        return ends

    def _train_with_early_stopping(self, trials: Sequence[Trial], tell: Tell) -> Endings:
        """Only the first seed races, so that each arm that counts has all of its seeds."""
        stoppable_trials = [t for t in trials if t.training.seed == 0 and t.arm.role != "control"]
        candidates = [trial.key for trial in stoppable_trials if trial.arm.role == "candidate"]
        has_baseline = len(candidates) < len(stoppable_trials)
        ends = self._finish(
            stoppable_trials, "val", tell, candidates if has_baseline else candidates[1:]
        )
        lost = {trial.identity for trial in stoppable_trials if ends[trial.key].state == "stopped"}
        for trial in trials:
            if trial.key not in ends and trial.identity.controlled in lost:
                ends[trial.key] = Update("stopped")
                tell(trial.key, ends[trial.key])
        return ends

    def _known_end(self, trial: Trial, split: Split, stoppable: Collection[str]) -> Update | None:
        key = trial.key
        here, there = (folder.records_of(trial) for folder in self.folders)
        here.discard_damaged(split)
        if not here.is_done(split) and self.folders.storage != self.folders.run:
            there.discard_damaged(split)
            if not here.is_trained():
                there.copy_to(here)
        here.copy_to(there)
        if here.is_done(split):
            return Update("done", here.history(), here.metrics(split))
        if key in stoppable and not here.is_trained() and (history := here.stopped_history()):
            return Update("stopped", history)
        return None

    def _run(self, jobs: list[Job], tell: Tell, stoppable: Collection[str]) -> Endings:
        # A job counts as failed unless it reports another ending.
        ends = {job.key: Update("failed", cause="It ended with no result.") for job in jobs}
        refusals: list[str] = []

        def on_update(job: Job, update: Update) -> None:
            if update.state == "refused":
                refusals.append(update.cause)
                return
            if update.state in ("done", "stopped", "failed"):
                ends[job.key] = update
                # Copying here would hold up other trials' updates. A failure is retried below.
                collector.submit(self._collect, job, update)
            if update.history:
                self.clock.note(job.key, update.history.step)
            progress.show(job, update)
            tell(job.key, update)

        def on_tick() -> None:
            progress.tick()
            if refusals:
                raise InputError(refusals[0])

        progress = TrialProgress(jobs, self.clock.seconds_left, self.executor, self._warned)
        with progress, ThreadPoolExecutor(1) as collector:
            self.executor.run(jobs, on_update, on_tick, stoppable)
            on_tick()
            collector.submit(lambda: None).result()
            for job in jobs:
                try:
                    self._collect(job, ends[job.key])
                except OSError as error:
                    on_update(
                        job, Update("failed", cause=f"It was not collected: {explain(error)}")
                    )
        return ends

    def _collect(self, job: Job, end: Update) -> None:
        here, there = map(job.records_in, self.folders)
        if end.state == "done":
            there.copy_to(here)
        elif end.state == "stopped" and end.history:
            here.save_stopped(end.history)

    def _job(self, trial: Trial, split: Split, probe: str) -> Job:
        return Job(
            name=trial.name if split == "val" else f"Testing {trial.name}",
            key=trial.key,
            training=trial.training,
            train=self.trainer.train,
            dataset=trial.arm.dataset,
            split=split,
            storage=self.folders.storage,
            probe=probe,
            resources=self.executor.resources,
            memory=self.trainer.memory_bound(trial.training, self.executor.resources),
            scored=trial.scored,
            validates=not trial.is_fresh,
        )

    def _result(self, trial: Trial, end: Update) -> TrialResult:
        records = self.folders.run.records_of(trial)
        return trial_result(
            trial,
            status="finished" if end.state == "done" else end.state,
            error=end.cause,
            training=trial.key,
            selection=self.folders.run.save_selection(trial.training.frames),
            val=end.metrics,
            predictions=records.predictions_file("val") if end.metrics else "",
            predictions_digest=records.predictions_digest("val") if end.metrics else "",
        )
