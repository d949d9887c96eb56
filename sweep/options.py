"""All that a user can say about a sweep. The fields are the command's flags."""

import os
import re
import shlex
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import arg

from blur.measures import LAPLACIAN
from blur.support.errors import InputError
from blur.support.values import check_fields, flag
from detector.data.loading import DataOptions
from detector.recipe import Backbone, Optimizer, Precision, Preset, Resize, Schedule

Budget = Literal["steps", "epochs"]
MAX_SEEDS = 100
SHARES = "0%:40%:10%"


@dataclass(frozen=True, kw_only=True)
class RecipeFlags:
    """Changes to the preset's recipe. Each defaults to the preset's value."""

    epochs: float | None = None
    """Passes over the full training set."""
    steps: int | None = None
    """Updates, in place of --epochs."""
    batch_size: int | None = None
    """Images in each update. With SGD, the preset's learning rate is scaled to it."""
    image_size: int | None = None
    """The shorter side of the model's input; the longer is at most 5/3 of it."""
    resize: Resize | None = None
    """`shrink` never enlarges a frame that is smaller than --image-size."""
    weights: Annotated[str | None, arg(metavar="imagenet|coco|PATH|none")] = None
    """Where to start: a ResNet's or a detector's .safetensors or .pth, or a `model` folder."""
    backbone: Backbone | None = None
    """The ResNet."""
    trainable_layers: int | None = None
    """How many of the ResNet's five stages are trained, from the top."""
    optimizer: Optimizer | None = None
    """SGD has momentum 0.9. `muon` is AdamW, with Muon in the hidden layers above the ResNet."""
    lr: float | None = None
    """The learning rate after warm-up."""
    backbone_lr_share: float | None = None
    """The ResNet's learning rate, as a share of --lr."""
    weight_decay: float | None = None
    """As the optimizer defines it. Like --lr, it follows a change of --optimizer."""
    max_grad_norm: float | None = None
    """Longer gradients are scaled down to this. 0 is no limit."""
    warmup_steps: int | None = None
    """Steps of linear warm-up: at most a third of the full set's steps."""
    schedule: Schedule | None = None
    """`steps` divides the rate by ten at 62% and at 85% of training."""
    precision: Precision | None = None
    """`mixed` is bfloat16 where the device has it. `half` is float16, and `full` is float32."""
    pyramid_channels: int | None = None
    """The width of the feature pyramid."""
    finest_level: int | None = None
    """The pyramid's finest level: 2 has stride 4, and finds the smallest objects."""
    anchor_scale: int | None = None
    """Each level's anchor size, in strides."""
    head_width: int | None = None
    """The width of the box head's two layers."""
    rois: int | None = None
    """Regions sampled from each training image."""
    proposals: int | None = None
    """Regions judged in each image; twice as many are proposed in training."""


@dataclass(frozen=True, kw_only=True)
class Compute:
    """Where trials run. Trainings on a CPU and on a GPU are kept apart."""

    address: str | None = None
    """A Ray cluster, such as `auto`. Default: $RAY_ADDRESS, else a private Ray on this machine."""
    storage: Annotated[str | None, arg(metavar="DIR|s3://...")] = None
    """Where every node can keep checkpoints. Default: $SWEEP_STORAGE, else the run folder."""
    gpus_per_trial: float | None = None
    """Default: 1 where there are GPUs. 0.5 puts two trials on each; 0 uses CPUs."""
    cpus_per_trial: int | None = None
    """Default: a GPU's share of the cores, up to 16. Without GPUs, a quarter of them, up to 4."""
    micro_batch: int | None = None
    """Images in memory at once; larger batches are accumulated. Default: 8 on a GPU, else 4."""

    def __post_init__(self) -> None:
        check_fields(self)
        if self.gpus_per_trial and not 0.01 <= self.gpus_per_trial <= 1:
            raise InputError(
                f"--gpus-per-trial {self.gpus_per_trial:g} cannot be used: a trial trains on one "
                "GPU. Give 1, a fraction such as 0.5, or 0 for CPUs."
            )
        for name in ("cpus_per_trial", "micro_batch"):
            if (value := getattr(self, name)) is not None and value < 1:
                raise InputError(f"{flag(name)} {value} is too small. Give 1 or more.")

    @property
    def storage_place(self) -> str:
        return str(self.storage or os.environ.get("SWEEP_STORAGE", ""))


@dataclass(frozen=True, kw_only=True)
class Sweep:
    """Find out whether dropping your blurry frames trains a better detector.

    Most sweeps need only --data. Add --dry-run to see the plan and its cost first, and --trainer to
    test your own detector. All flags after --out are for special cases.
    """

    data: Annotated[Path | str | None, arg(metavar="PATH")] = None
    """A COCO, YOLO or VOC export. Default: $SWEEP_DATA, else a synthetic demo dataset."""
    grid: str = SHARES
    """Shares of the training frames to drop, as start:stop:step; or scores, as 0:20:5 or 0,7.5."""
    trainer: Annotated[str | None, arg(metavar="COMMAND")] = None
    """Your own detector, as in 'python train.py {data} {frames} {seed} {out}'."""
    preset: Preset | None = None
    """Default: `paper` (ResNet-50, 150 epochs) on GPUs, else `quick`. `standard` has 26."""
    dry_run: bool = False
    """Print the plan and what it will cost. Start no Ray, and write no run folder."""
    out: Annotated[Path | str | None, arg(metavar="DIR")] = None
    """The run folder. Default: under runs/, named from the dataset and the recipe."""
    measure: Annotated[tuple[str, ...], arg(metavar="NAME_OR_CSV ...")] = (LAPLACIAN,)
    """`laplacian`, `motion`, `boxes`, `brightness`, or your own FILE.csv, FILE.csv:COLUMN or, to
    drop high scores, FILE.csv:-COLUMN. Each gets the whole grid."""
    augment: bool = False
    """Also try keeping every frame, and training with random motion blur."""
    restored: Annotated[Path | str | None, arg(metavar="DIR")] = None
    """Also try the same frames as a deblurrer or a denoiser has restored them."""
    budget: Budget = "steps"
    """`steps` gives every subset the full set's updates. `epochs` is the paper's protocol."""
    seeds: Annotated[int | Literal["auto"], arg(metavar="N|auto")] = "auto"
    """Trainings at each threshold. `auto` screens each with one, and then tests the leader."""
    fresh_seeds: int = 3
    """The most repeats of the leader and the baseline. They stop once the answer is settled."""
    margin: Annotated[float, arg(metavar="POINTS")] = 2.0
    """The smallest gain in AP that is worth having."""
    folds: Literal["auto", "off"] = "auto"
    """`auto` also scores each fresh seed on a third of the training split, which it holds out."""
    control: bool = False
    """Beside each threshold, train on a random subset of the same size."""
    vary: Annotated[tuple[str, ...], arg(metavar="NAME=A,B ...")] = ()
    """Cross the grid with values of recipe fields, as in `lr=0.001,0.002`."""
    early_stop: bool = False
    """Give up thresholds that trail a third or two thirds of the way through (ASHA)."""
    sheet: Annotated[Path | str | None, arg(metavar="FILE.html")] = None
    """Before any training, write a page of the frames that each threshold would drop."""
    json: bool = False
    """Print result.json, and nothing else, on stdout."""
    no_pictures: bool = False
    """Keep the frames out of this run folder's reports, from now on."""
    upload_pictures: bool = False
    """Give a remote MLflow store the report with its frames."""
    experiment: str = "blursweep"
    """The MLflow experiment."""
    dataset: DataOptions = field(default_factory=DataOptions)
    recipe: RecipeFlags = field(default_factory=RecipeFlags)
    compute: Compute = field(default_factory=Compute)

    def __post_init__(self) -> None:
        check_fields(self)
        for name, least in (("seeds", 1), ("fresh_seeds", 2)):
            if (value := getattr(self, name)) != "auto" and not least <= value <= MAX_SEEDS:
                raise InputError(
                    f"{flag(name)} {value} is out of range. Give {least} to {MAX_SEEDS}."
                )
        if not 0 <= self.margin <= 100:
            raise InputError(f"--margin {self.margin} is out of range. Give 0 to 100 points of AP.")

    @property
    def data_path(self) -> Path | None:
        path = self.data or os.environ.get("SWEEP_DATA")
        return Path(path).expanduser() if path else None

    def command(self, preset: Preset | None, program: str = "python -m sweep.run") -> str:
        """The command line that asks for this sweep, leaning on no default of this machine's."""
        pinned = replace(
            self, data=self.data_path, preset=preset, dry_run=False, sheet=None, json=False
        )
        return f"{program} {shlex.join(_arguments(pinned, Sweep()))}"


def _arguments(options: Any, defaults: Any) -> list[str]:
    words = []
    for name in (option.name for option in fields(options)):
        value, default = getattr(options, name), getattr(defaults, name)
        if is_dataclass(value):
            words += _arguments(value, default)
        elif default is False:
            words += [flag(name)] if value else []
        elif value != default or name == "grid":
            values = value if isinstance(value, tuple | list) else [value]
            words += [flag(name), *(without_secrets(str(value)) for value in values)]
    return words


def without_secrets(text: str) -> str:
    """Without the user and password of any URI in it, fit to print and to store."""
    return re.sub(r"(?<=://)(?<!sqlite://)\S*@", "", text)
