"""How busy a GPU is during one whole trial, from its undecoded 5 MP JPEGs to its scored model."""

import os
import subprocess
import time
from pathlib import Path
from statistics import fmean

from benchmarks.frames import write_jpegs
from blur.support.memory import keep_freed_memory
from blur.support.parallel import usable_cores
from detector.data.dataset import Dataset, Frames, Split
from detector.recipe import PRESETS
from sweep.folder import RunFolder
from sweep.folder.store import Store
from sweep.options import Compute
from sweep.trainers.faster_rcnn.trainer import train_on_node
from sweep.trainers.faster_rcnn.training import RcnnTraining
from sweep.trials.job import Job, Update
from sweep.trials.node_files import NodeFiles
from sweep.trials.resources import Node, choose_resources
from sweep.trials.worker import work

_WATCH = "nvidia-smi --id=0 --query-gpu=utilization.gpu --format=csv,noheader,nounits --loop-ms=100"


def run(folder: Path, train: int = 1400, val: int = 200) -> None:
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    keep_freed_memory()
    frames = write_jpegs(folder / "trial", train + val, 2592, 1944)
    splits: dict[Split, Frames] = {"train": frames[:train], "val": frames[train:]}
    dataset = Dataset(root=folder / "trial", splits=splits, category_ids={"food": 1, "beverage": 2})
    # As costly as with ImageNet's weights, and at a rate that random ones can bear.
    recipe = PRESETS["standard"].changed(lr=0.002).on(train)
    training = RcnnTraining(
        frames=splits["train"],
        classes=dataset.trained_classes,
        recipe=recipe,
        weights=None,
        steps=recipe.steps_for(train, of=train),
        seed=0,
    )
    (storage := RunFolder.at(Store(str(folder / "run")))).store.write("probe", b"")
    job = Job(
        name="trial",
        key="trial",
        training=training,
        train=train_on_node,
        dataset=dataset,
        split="val",
        storage=storage,
        probe="probe",
        resources=choose_resources(Compute(), [Node(usable_cores(), gpus=1)]),
    )
    updates: list[Update] = []
    with subprocess.Popen(_WATCH.split(), stdout=subprocess.PIPE) as watch:
        began = time.perf_counter()
        try:
            work(job, NodeFiles(), updates.append)
        finally:
            seconds = time.perf_counter() - began
            watch.terminate()
        busy = list(map(int, watch.communicate()[0].split()))
    end = updates[-1]
    assert end.metrics and end.history and not end.history.warnings, end
    rate = training.steps * recipe.batch_size / seconds
    print(
        f"a `standard` trial on {train:,} + {val} synthetic 5 MP JPEGs, with {job.resources}: "
        f"{seconds:.0f} s, {rate:.0f} images/s, GPU busy {fmean(busy):.0f}%, "
        f"validation AP {end.metrics['ap']:.1f}"
    )
    print("by the second:", *(round(fmean(busy[n : n + 10])) for n in range(0, len(busy), 10)))
