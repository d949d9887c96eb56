"""Faster R-CNN behind the seam."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache, partial

from blur.measures import LAPLACIAN
from detector.data.dataset import Dataset, Frame, most_boxes
from detector.data.seen import held_out_digests
from detector.recipe import PRESETS, TRAINING_VERSION, Precision, Recipe
from detector.serve.model_folder import ModelConfig, model_files
from detector.train.number_types import NumberType, choose_number_type
from detector.train.weights import NAMED, refuse_if_held_out_was_seen
from sweep.folder.records import Records
from sweep.options import Sweep
from sweep.plan.arms import Arm
from sweep.plan.trainer import Owner, Settings, Task, Training, Varied, Words
from sweep.trainers.faster_rcnn.cost import estimate_cost
from sweep.trainers.faster_rcnn.pace import Paces
from sweep.trainers.faster_rcnn.recipes import Recipes, Variant, make_recipes
from sweep.trainers.faster_rcnn.training import RcnnTraining, as_rcnn, named_recipe
from sweep.trials.job import Executor, Job, Report, Resources, Train
from sweep.trials.node_files import NodeFiles
from sweep.trials.trained import Trained
from sweep.trials.trainer import Estimate, Trainer, Usage, Work


class FasterRcnnTrainer(Trainer):
    def __init__(
        self,
        recipes: Recipes,
        dataset: Dataset,
        number_type: Callable[[Precision], NumberType | None] = lambda precision: None,
        on_gpu: bool = False,
    ) -> None:
        self._recipes, self._number_type, self._on_gpu = recipes, number_type, on_gpu
        self._full, self._is_synthetic = len(dataset.splits["train"]), dataset.synthetic
        self._starts = {variant.weights for variant in recipes.variants if variant.weights}
        self.preset, self.variants = recipes.preset, [v.varied for v in recipes.variants]
        self.image_size = max(variant.recipe.image_size for variant in recipes.variants)
        self.usual_steps = PRESETS[recipes.preset].steps_for(self._full, of=self._full)

    @classmethod
    def of(
        cls, sweep: Sweep, dataset: Dataset, arms: Sequence[Arm], have_gpus: Callable[[], bool]
    ) -> "FasterRcnnTrainer":
        recipes = make_recipes(sweep, dataset.splits["train"], have_gpus)
        on_gpu = have_gpus()
        trainer = cls(recipes, dataset, cache(partial(choose_number_type, on_gpu=on_gpu)), on_gpu)
        for start in trainer._starts:
            for seen in {id(arm.dataset): arm.dataset for arm in arms}.values():
                refuse_if_held_out_was_seen(start, seen)
        return trainer

    def training(self, task: Task) -> RcnnTraining:
        _, recipe, weights = self._variant(task.varied)
        return RcnnTraining(
            frames=task.frames,
            classes=task.dataset.trained_classes,
            recipe=recipe.on(self._full),
            weights=weights,
            steps=recipe.steps_for(task.budget, of=self._full),
            seed=task.seed,
            shake=task.shake,
            number_type=self._number_type(recipe.precision),
            on_gpu=self._on_gpu,
        )

    @property
    def owner(self) -> Owner:
        """The base recipe, with a weights file known by its content and not by its path."""
        base, variants = self._recipes.base, self._recipes.variants
        used = {variant.recipe.weights: variant.weights for variant in variants}
        file = None if base.weights in NAMED else used.get(base.weights)
        start = f"the file {file.digest[:12]}" if file else base.weights
        where = " on a GPU" if self._on_gpu else ""
        number_types = {f"{self._number_type(v.recipe.precision)}{where}" for v in variants}
        return Owner(
            named_recipe(base) | {"weights": start}, TRAINING_VERSION, sorted(number_types)
        )

    @property
    def settings(self) -> Settings:
        return self._recipes.usual.on(self._full).as_dict()

    @property
    def folder_name(self) -> tuple[str, Settings]:
        return self.preset, named_recipe(self._recipes.base)

    def words(self, varied: Varied) -> Words:
        return recipe_words(self.preset, self._variant(varied).recipe, varied, self._is_synthetic)

    def notes(self) -> list[str]:
        recipe = self._recipes.usual
        setting = recipe_words(self.preset, recipe, {}, self._is_synthetic).setting
        shorter = "--preset standard trains the same model for 26 epochs, and not for 150."
        model = f"Model: {setting}, {recipe.backbone}, batch {recipe.batch_size}."
        return [model, shorter] if self.preset == "paper" else [model]

    def seen_among(self, frames: Sequence[Frame]) -> set[Frame]:
        return {frame for start in self._starts for frame in start.seen_among(frames)}

    @property
    def train(self) -> Train:
        return train_on_node

    def estimate(
        self, rounds: Sequence[Sequence[Work]], dataset: Dataset, executor: Executor
    ) -> tuple[Estimate, Callable[[float], None]]:
        if not Estimate.untimed(rounds).trainings or not (slots := executor.local_slots()):
            return super().estimate(rounds, dataset, executor)
        paces = Paces(dataset, executor.resources, slots)
        return estimate_cost(rounds, dataset, paces.of, executor.rounds), paces.correct

    def memory_bound(self, training: Training, resources: Resources) -> int:
        recipe = as_rcnn(training).recipe
        images = min(resources.micro_batch, recipe.batch_size)
        return (2 << 30) + 4000 * images * recipe.image_size * recipe.longest_side

    def model_files(
        self, training: Training, dataset: Dataset, records: Records, usage: Usage
    ) -> Mapping[str, bytes]:
        sides = sorted(max(frame.width, frame.height) for frame in dataset.splits["train"])
        config = ModelConfig(
            architecture=as_rcnn(training).recipe.architecture,
            classes=dataset.trained_classes,
            category_ids={name: dataset.category_ids[name] for name in dataset.trained_classes},
            blur_threshold=usage.blur_threshold,
            score_size=usage.score_size,
            confidence=usage.confidence,
            count_confidence=usage.count_confidence,
            empty_frames=usage.empty_frames,
            held_out=held_out_digests(dataset),
            synthetic=dataset.synthetic,
            measure=usage.measure or LAPLACIAN,  # for frames.csv, where there is no threshold
            restored=usage.expects_restored,
            most_boxes=max(map(most_boxes, dataset.splits.values())),
            longer_sides=(sides[len(sides) // 20], sides[-1 - len(sides) // 20]),
        )
        return model_files(config, records.output())

    def _variant(self, varied: Varied) -> Variant:
        return self._recipes.variants[self.variants.index(varied)]


def recipe_words(preset: str, recipe: Recipe, varied: Varied, synthetic: bool) -> Words:
    resnet = recipe.backbone.replace("resnet", "ResNet-")
    model = f"a {resnet} Faster R-CNN that sees frames at {recipe.image_size} px"
    setting = [f"{preset} preset at {recipe.image_size} px"]
    setting += [f"{name}={value}" for name, value in varied.items()]
    return Words(
        f"{model} (the {preset} preset{', on synthetic data' if synthetic else ''})",
        ", ".join([*setting, "synthetic data"] if synthetic else setting),
    )


def train_on_node(job: Job, files: NodeFiles, report: Report) -> AbstractContextManager[Trained]:
    from sweep.trainers.faster_rcnn.worker import trained  # with torch, which a driver does without

    return trained(job, files, report)
