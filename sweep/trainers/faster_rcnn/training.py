"""A Faster R-CNN's training, and the names under which its work is stored."""

from dataclasses import dataclass
from typing import Any, ClassVar

from blur.support.files import fingerprint
from blur.support.run_folders import WEIGHTS_FILE
from detector.recipe import TRAINING_VERSION, Recipe
from detector.train.training import Training as DetectorTraining
from sweep.plan.keys import named_fields
from sweep.plan.trainer import Settings, Training

_ALWAYS_NAMED = """
    backbone image_size pyramid_channels finest_level anchor_scale head_width rois proposals weights
    trainable_layers epochs steps batch_size optimizer lr backbone_lr_share weight_decay schedule
    max_grad_norm warmup_steps precision
""".split()  # noqa: SIM905


@dataclass(frozen=True, kw_only=True)
class RcnnTraining(DetectorTraining, Training):
    output_file: ClassVar[str] = WEIGHTS_FILE
    on_gpu: bool = False
    """A GPU rounds otherwise and draws other random numbers, so its trainings are kept apart."""

    @property
    def key(self) -> str:
        weights = self.weights and self.weights.digest
        recipe = named_recipe(self.recipe) | {
            "epochs": None,
            "steps": self.steps,
            "weights": weights,
        }
        added = "shake", "number_type", "on_gpu"
        recipe |= {name: value for name in added if (value := getattr(self, name))}
        frames = [(frame.digest, frame.objects) for frame in self.frames]
        return fingerprint([TRAINING_VERSION, recipe, self.seed, self.classes, frames])

    @property
    def settings(self) -> Settings:
        return self.recipe.as_dict()

    @property
    def length(self) -> dict[str, int]:
        return {"steps": self.steps}

    @property
    def files(self) -> dict[str, str]:
        return {self.weights.digest: self.weights.path} if self.weights else {}


def named_recipe(recipe: Recipe) -> dict[str, Any]:
    return named_fields(recipe, _ALWAYS_NAMED)


def as_rcnn(training: Training) -> RcnnTraining:
    assert isinstance(training, RcnnTraining)
    return training
