"""All that a user can say about a sweep. The fields are the command's flags."""

import os
import shlex
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import arg

from blur.support.errors import InputError
from detector.data.loading import DataOptions
from detector.recipe import Preset
from sweep.recipe_flags import RecipeFlags

Budget = Literal["steps", "epochs"]
MAX_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class Compute:
    """Where trials run. None of this changes which trainings count as done."""

    address: str | None = None
    """A Ray cluster, such as `auto`. Default: $RAY_ADDRESS, else a private Ray on this machine."""
    storage: Annotated[str | None, arg(metavar="DIR|s3://...")] = None
    """Where every node can keep checkpoints. Default: $SWEEP_STORAGE, else the run folder."""
    gpus_per_trial: float | None = None
    """Default: 1 where there are GPUs. 0.5 puts two trials on each; 0 uses CPUs."""
    cpus_per_trial: int | None = None
    """Default: a GPU's share of the cores, or without GPUs a quarter of them, from 1 to 4."""
    micro_batch: int | None = None
    """Images in memory at once; larger batches are accumulated. Default: 8 on a GPU, else 4."""

    def __post_init__(self) -> None:
        if self.gpus_per_trial and not 0.01 <= self.gpus_per_trial <= 1:
            raise InputError(
                f"--gpus-per-trial {self.gpus_per_trial:g} cannot be used: a trial trains on one "
                "GPU. Give 1, a fraction such as 0.5, or 0 for CPUs."
            )
        for name in ("cpus_per_trial", "micro_batch"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{_flag(name)} {value} is too small. Give 1 or more.")


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Train a detector at each blur threshold, choose by validation AP, and test the winner."""

    data: Annotated[Path | str | None, arg(metavar="PATH")] = None
    """A COCO, YOLO or VOC export. Default: $SWEEP_DATA, else a synthetic demo dataset."""
    grid: str = "0:20:5"
    """Thresholds, as start:stop:step or 0,7.5,30; or shares to drop, as 0%:40%:10%."""
    out: Annotated[Path | str | None, arg(metavar="DIR")] = None
    """The run folder. Default: under runs/, named from the dataset and the recipe."""
    preset: Preset | None = None
    """Default: `paper` (ResNet-50, 150 epochs) for your data on GPUs, else `quick`."""
    budget: Budget = "steps"
    """`steps` gives every subset the full set's updates. `epochs` is the paper's protocol."""
    seeds: int = 1
    """Trainings at each threshold. A verdict needs 2 or more."""
    control: bool = False
    """Beside each threshold, train on a random subset of the same size."""
    vary: Annotated[tuple[str, ...], arg(metavar="NAME=A,B ...")] = ()
    """Cross the grid with values of recipe fields, as in `lr=0.001,0.002`."""
    early_stop: bool = False
    """Give up thresholds that trail a third or two thirds of the way through (ASHA)."""
    dry_run: bool = False
    """Score the images and print the plan. Start no Ray, and train nothing."""
    json: bool = False
    """Print result.json, and nothing else, on stdout."""
    no_pictures: bool = False
    """Keep the frames out of the report."""
    upload_pictures: bool = False
    """Give a remote MLflow store the report with its frames."""
    experiment: str = "blursweep"
    """The MLflow experiment."""
    dataset: DataOptions = field(default_factory=DataOptions)
    recipe: RecipeFlags = field(default_factory=RecipeFlags)
    compute: Compute = field(default_factory=Compute)

    def __post_init__(self) -> None:
        if not 1 <= self.seeds <= MAX_SEEDS:
            raise InputError(f"--seeds {self.seeds} is out of range. Give 1 to {MAX_SEEDS}.")

    @property
    def data_path(self) -> Path | None:
        path = self.data or os.environ.get("SWEEP_DATA")
        return Path(path).expanduser() if path else None

    def command(self) -> str:
        """The command line that asks for this sweep."""
        return shlex.join(["python", "-m", "sweep.run", *_arguments(self, type(self)())])


def _arguments(options: Any, defaults: Any) -> list[str]:
    words = []
    for name in (flag.name for flag in fields(options)):
        value, default = getattr(options, name), getattr(defaults, name)
        if is_dataclass(value):
            words += _arguments(value, default)
        elif value != default or name == "grid":
            values = value if isinstance(value, tuple | list) else [value][: value is not True]
            words += [_flag(name), *(without_secrets(str(value)) for value in values)]
    return words


def without_secrets(uri: str) -> str:
    """A URI without its user and password, fit to print and to store."""
    scheme, separator, rest = uri.partition("://")
    return scheme + separator + rest.rpartition("@")[2] if separator and scheme != "sqlite" else uri


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
