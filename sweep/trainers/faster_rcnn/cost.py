"""What the work that is left will cost, given the pace of a few timed steps."""

from collections.abc import Callable, Sequence
from statistics import fmean

from msgspec import Struct

from detector.data.dataset import Dataset
from detector.train.training import Training, validation_steps
from sweep.trainers.faster_rcnn.training import as_rcnn
from sweep.trials.trainer import Estimate, Work

# Measured on two cores: starting Ray and MLflow and writing the outputs; handing a stage to Tune.
_SECONDS_FOR_A_SWEEP, _SECONDS_FOR_A_STAGE = 12, 3
_CHECKPOINTS, _CHECKPOINTS_AT_ONCE = 9, 3
# In `model/` and perhaps `winner/`, and in MLflow as a run's artifact and as a logged model.
_COPIES_OF_A_MODEL = 4


class Pace(Struct, frozen=True, kw_only=True):
    """Of one kind of model on one machine. Times are in seconds."""

    device: str
    number_type: str
    start: float
    """For a new process to load torch."""
    build: float
    train_image: float
    detect_image: float
    frozen_image: float
    """The part of either that is done once for each frame, and then remembered."""
    checkpoint: float
    weights_bytes: int
    checkpoint_bytes: int


def estimate_cost(
    stages: Sequence[Sequence[Work]],
    dataset: Dataset,
    pace_of: Callable[[Training], Pace | None],
    rounds: Callable[[int], float],
) -> Estimate:
    """`rounds` says how many times as long so many trials take as one alone."""
    works = [work for stage in stages for work in stage]
    trainings, steps = (untimed := Estimate.untimed(stages)).trainings, untimed.steps
    seconds, disk, val = float(_SECONDS_FOR_A_SWEEP), 0, len(dataset.splits["val"])
    for stage in filter(None, stages):
        times = []
        for trial, left in stage:
            if (pace := pace_of(training := as_rcnn(trial.training))) is None:
                return untimed
            checked = 0 if trial.is_fresh else len(validation_steps(training, dataset)) * val
            checked += 2 * len(trial.scored.frames) if trial.scored else 0
            seen = training.steps * training.recipe.batch_size
            whole = seen * pace.train_image + checked * pace.detect_image
            whole += _CHECKPOINTS * pace.checkpoint
            if training.repeats_frozen_work:  # a frame is run in full only once, for all trainings
                firsts = min(seen + checked, (2 * len(training.frames) + val) / trainings)
                whole -= (seen + checked - firsts) * pace.frozen_image
            times.append(pace.build + whole * left / training.steps + val * pace.detect_image)
            disk += pace.weights_bytes
        assert pace
        seconds += (
            _SECONDS_FOR_A_STAGE + pace.start + max(*times, fmean(times) * rounds(len(stage)))
        )
    assert pace
    if test := len(dataset.splits.get("test", ())):
        seconds += _SECONDS_FOR_A_STAGE + pace.start + pace.build + test * pace.detect_image
    at_once = len(works) / rounds(len(works))
    disk += round(at_once * _CHECKPOINTS_AT_ONCE * pace.checkpoint_bytes)
    disk += _COPIES_OF_A_MODEL * pace.weights_bytes
    return Estimate(trainings, steps, round(seconds), disk, pace.device, pace.number_type)
