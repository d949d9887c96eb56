"""A user's command behind the seam."""

from dataclasses import asdict

from blur.support.errors import InputError
from blur.support.values import flag
from sweep.folder.records import Records
from sweep.options import Sweep, without_secrets
from sweep.plan.trainer import Owner, Settings, Task, Varied, Words
from sweep.trainers.command.training import CONTRACT_VERSION, Command, CommandTraining
from sweep.trainers.command.worker import OUT, trained
from sweep.trials.job import Train
from sweep.trials.trainer import Trainer

_ONLY_FOR_FASTER_RCNN = ("augment", "preset", "vary", "early_stop")


class CommandTrainer(Trainer):
    may_be_broken = True

    def __init__(self, sweep: Sweep) -> None:
        given = [name for name in _ONLY_FOR_FASTER_RCNN if getattr(sweep, name)]
        given += [name for name, value in asdict(sweep.recipe).items() if value is not None]
        given += ["micro_batch"] if sweep.compute.micro_batch else []
        if refused := [flag(name) for name in given if name != "epochs"]:
            raise InputError(
                f"--trainer cannot be used with {' or '.join(refused)}, which only blursweep's own "
                "Faster R-CNN takes. Put your detector's settings in its command."
            )
        self._command, self._epochs = Command.parse(sweep.trainer or ""), sweep.recipe.epochs
        if self._command.has("epochs") != (self._epochs is not None):
            raise InputError(
                "--epochs and {epochs} in --trainer go together. Give both or neither."
            )
        if self._epochs is not None and not 1 <= self._epochs <= 1e5:
            raise InputError(f"--epochs {self._epochs:g} is out of range. Give 1 to 100000.")

    def training(self, task: Task) -> CommandTraining:
        dataset, epochs = task.dataset, self._epochs
        return CommandTraining(
            frames=task.frames,
            classes=dataset.trained_classes,
            seed=task.seed,
            steps=1,
            command=self._command,
            category_ids={
                n: i for n, i in dataset.category_ids.items() if n in dataset.trained_classes
            },
            epochs=round(epochs * task.budget / len(task.frames)) if epochs else None,
            scored=task.scored,
        )

    @property
    def owner(self) -> Owner:
        """Any command may follow another, so that a mended one needs no new folder."""
        return Owner({"trainer": "a command"}, CONTRACT_VERSION, [])

    @property
    def settings(self) -> Settings:
        return {"trainer": without_secrets(str(self._command)), "epochs": self._epochs}

    @property
    def folder_name(self) -> tuple[str, Settings]:
        return "trainer", self.settings

    def words(self, varied: Varied) -> Words:
        epochs = f", at {self._epochs:g} epochs" if self._epochs else ""
        return Words(f"your own detector{epochs}", f"your own trainer{epochs}")

    def notes(self) -> list[str]:
        notes = [f"Trainer: {self.settings['trainer']}"]
        if not self._epochs:
            notes.append("It has no {epochs}, so a smaller subset may also get fewer updates.")
        return notes

    @property
    def train(self) -> Train:
        return trained

    def own_model_folder(self, records: Records) -> str:
        return records.name_of(OUT)
