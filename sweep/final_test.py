"""TEST: the one run on the test split of the winner and the saved model, and their files."""

from itertools import compress

import numpy as np
from msgspec import Struct

from blur.support.errors import WorkError
from blur.support.run_folders import MODEL
from detector.data.dataset import Dataset, Frames
from detector.metrics.coco import Metrics
from detector.metrics.matches import Matches
from detector.metrics.presence import (
    Figures,
    Level,
    choose_confidence,
    count_empty,
    figures_at,
    level_for,
)
from sweep.choice.advice import Advice
from sweep.folder import WINNER, Files, RunFolder
from sweep.folder.records import Records
from sweep.plan import Identity, Plan
from sweep.plan.trainer import Varied
from sweep.scores import Scores
from sweep.trials.results import Condition, Threshold
from sweep.trials.runner import Runner
from sweep.trials.trainer import Trainer, Usage


class Presence(Struct, frozen=True):
    confidence: float
    chosen_by: Level
    test_frames: Figures | None
    test_boxes: Figures | None
    count_confidence: float | None = None
    empty_frames: int | None = None
    """Of the validation split. Formats 1 and 2 have neither."""


class TestedModel(Struct, frozen=True, kw_only=True, omit_defaults=True):
    bt: Threshold
    seed: int
    arm: str
    measure: str
    varied: Varied = {}
    training: str
    train_images: int
    model: str
    """Its folder, within the run's."""
    mean_val_ap: float
    val: Metrics
    test: Metrics | None
    predictions: str | None
    presence: Presence

    @property
    def identity(self) -> Identity:
        return Identity(self.arm, self.measure, self.bt, tuple(self.varied.items()))


class Skipping(Struct, frozen=True):
    """What not looking at the frames below a threshold costs the saved model, on validation."""

    bt: Threshold
    frames: int
    frames_with_boxes: int
    ap: float


def run_final_test(
    winner: Condition, saved: Condition, runner: Runner
) -> tuple[TestedModel, TestedModel]:
    """Each one's first seed is tested, if there is a test split."""
    trials = [runner.plan.trial_of(condition.first.identity) for condition in (winner, saved)]
    ends = runner.test(trials) if "test" in runner.plan.dataset.splits else {}
    for trial in trials:
        if (end := ends.get(trial.key)) and not end.metrics:
            raise WorkError(f"{trial.name} could not be tested. {end.cause}")
    is_saved = winner.first.training == saved.first.training
    return _tested(winner, MODEL if is_saved else WINNER, runner), _tested(saved, MODEL, runner)


def _tested(condition: Condition, folder: str, runner: Runner) -> TestedModel:
    first, records = condition.first, runner.records_of(condition.first)
    dataset = runner.plan.trial_of(first.identity).arm.dataset
    has_test = "test" in dataset.splits
    if kept_by_trainer := runner.trainer.own_model_folder(records):
        runner.folders.storage.copy_to(runner.folders.run, folder := kept_by_trainer)
    return TestedModel(
        bt=first.bt,
        seed=first.seed,
        arm=first.arm,
        measure=first.measure,
        varied=first.varied,
        training=first.training,
        train_images=first.train_images,
        model=folder,
        mean_val_ap=condition.mean,
        val=records.metrics("val"),
        test=records.metrics("test") if has_test else None,
        predictions=records.predictions_file("test") if has_test else None,
        presence=_presence(dataset, records),
    )


def costs_of_skipping(
    saved: TestedModel, scores: Scores, plan: Plan, folder: RunFolder
) -> list[Skipping]:
    """Empty unless the model will meet new frames that have such scores."""
    if saved.arm in plan.remedy_frames or not scores.of_new_frames:
        return []
    matches = folder.records(saved.training, plan.dataset).matches("val")
    thresholds = {0, *(t.arm.bt for t in plan.trials if t.arm.measure == scores.measure)}
    return [_skipping(plan.dataset.splits["val"], scores, matches, bt) for bt in sorted(thresholds)]


def _skipping(val: Frames, scores: Scores, matches: Matches, bt: Threshold) -> Skipping:
    skipped = np.array([not scores.keeps(frame, bt) for frame in val])
    with_boxes = sum(bool(frame.objects) for frame in compress(val, skipped))
    ap = matches.only_in(~skipped).ap(np.ones((1, len(val)), np.int32))[0]
    return Skipping(bt, int(skipped.sum()), with_boxes, float(ap))


def model_of(
    tested: TestedModel,
    advice: Advice,
    scores: Scores,
    plan: Plan,
    trainer: Trainer,
    folder: RunFolder,
    score_size: int | None,
) -> Files:
    """`scores` are those of the advice's measure."""
    trial = plan.trial_of(tested.identity)
    usage = Usage(
        confidence=tested.presence.confidence,
        count_confidence=tested.presence.count_confidence,
        empty_frames=tested.presence.empty_frames,
        measure=scores.of_new_frames,
        blur_threshold=advice.bt if scores.of_new_frames else 0,
        score_size=score_size,
        expects_restored=tested.arm in plan.remedy_frames,
    )
    files = trainer.model_files(trial.training, trial.arm.dataset, folder.records_of(trial), usage)
    return {f"{tested.model}/{name}": data for name, data in files.items()}


def _presence(dataset: Dataset, records: Records) -> Presence:
    val, test = dataset.splits["val"], dataset.splits.get("test")
    level, matches = level_for(empty := count_empty(val)), records.matches("val")
    present, counted = (choose_confidence(val, matches, each) for each in (level, "box"))
    by_frame = by_box = None
    if test:
        matches = records.matches("test")
        by_frame = figures_at(test, matches, "frame", present) if count_empty(test) else None
        by_box = figures_at(test, matches, "box", counted)
    return Presence(present, level, by_frame, by_box, counted, empty)
