"""TRAINERS: Faster R-CNN, and a user's own command."""

from collections.abc import Callable, Sequence

from detector.data.dataset import Dataset
from sweep.options import Sweep
from sweep.plan.arms import Arm
from sweep.trainers.command.trainer import CommandTrainer
from sweep.trainers.faster_rcnn.recipes import check_recipe_flags
from sweep.trainers.faster_rcnn.trainer import FasterRcnnTrainer
from sweep.trials.trainer import Trainer


def check_trainer_flags(sweep: Sweep) -> None:
    if sweep.trainer is None:
        check_recipe_flags(sweep)
    else:
        CommandTrainer(sweep)


def make_trainer(
    sweep: Sweep, dataset: Dataset, arms: Sequence[Arm], have_gpus: Callable[[], bool]
) -> Trainer:
    if sweep.trainer is not None:
        return CommandTrainer(sweep)
    return FasterRcnnTrainer.of(sweep, dataset, arms, have_gpus)
