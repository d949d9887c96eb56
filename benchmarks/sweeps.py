"""The five-point sweep on food-shaken: against stock trials, stopped early, and sharing cores."""

import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks.measuring import food_shaken, python, show
from benchmarks.stock import StockTrainer, as_stock_inputs
from detector.data.dataset import Dataset
from detector.data.loading import DataOptions, check_dataset
from detector.metrics.coco import evaluate
from detector.recipe import PRESETS
from detector.train.batches import make_sample, training_batches
from detector.train.resized import ResizedImages
from detector.train.training import Training
from detector.train.weights import find_weights, parse_weights

_STOCK = PRESETS["quick"].changed(
    pyramid_channels=96,
    anchor_scale=4,
    head_width=256,
    trainable_layers=2,
    optimizer="adamw",
    rois=64,
    proposals=100,
    steps=1200,
    lr=3e-4,
    backbone_lr_share=1,
    max_grad_norm=0,
)


def run(folder: Path) -> None:
    data = food_shaken()
    if data is None:
        return
    seconds, result = _sweep(data, folder, "whole")
    aps = [trial["val"]["ap"] for trial in result["trials"]]
    print(f"ours: validation AP {_listed(aps)}; BT={result['best']['bt']} wins", flush=True)

    early_seconds, early = _sweep(data, folder, "early", "--early-stop")
    stopped = [trial["bt"] for trial in early["trials"] if trial["status"] == "stopped"]
    print(f"--early-stop: stopped BT {stopped}; BT={early['best']['bt']} wins")
    show("--early-stop, against the whole sweep", seconds, early_seconds)

    torch.set_num_threads(1)
    dataset = check_dataset(data, DataOptions()).usable()
    began = time.perf_counter()
    stock_aps = []
    for bt in (trial["bt"] for trial in result["trials"]):
        stock_aps.append(_stock_trial(dataset, bt))
        print(
            f"stock, BT={bt}: AP {stock_aps[-1]:.2f} at {time.perf_counter() - began:.0f} s",
            flush=True,
        )
    print(f"stock: validation AP {_listed(stock_aps)}")
    show("the sweep, against five stock trials on one core", time.perf_counter() - began, seconds)


def run_sharing(folder: Path) -> None:
    """Five short trials, sharing the cores and not, in an order that cancels a steady drift."""
    if data := food_shaken():
        apart = "--cpus-per-trial=1"
        first, second, third, fourth = (
            _sweep(data, folder, str(number), "--steps=200", *flags)[0]
            for number, flags in enumerate([[apart], [], [], [apart]])
        )
        show("sharing cores, against one trial on each", (first + fourth) / 2, (second + third) / 2)


def _sweep(data: Path, folder: Path, out: str, *flags: str) -> tuple[float, Any]:
    """Each in a folder of its own, so that it starts with no cache and no MLflow store."""
    (folder / out).mkdir()
    flags = "--grid=0:20:5", "--seeds=1", "--preset=quick", "--out=run", *flags
    cost = python("-msweep.run", "--data", data, *flags, folder=folder / out)
    return cost.seconds, json.loads((folder / out / "run/result.json").read_text())


def _stock_trial(dataset: Dataset, bt: float) -> float:
    """It is spared decoding: it reads our cache of resized frames."""
    cpu, start, steps = torch.device("cpu"), find_weights("imagenet", _STOCK), _STOCK.steps
    assert start and steps
    trainer = StockTrainer(_STOCK, parse_weights(start.path, Path(start.path).read_bytes()), cpu)
    load = ResizedImages(lambda frame: (dataset.root / frame.name).read_bytes(), _STOCK)
    frames = tuple(frame for frame in dataset.splits["train"] if frame.score >= bt)
    load.prepare(frames + dataset.splits["val"])
    training = Training(
        frames=frames, classes=dataset.classes, recipe=_STOCK, weights=start, steps=steps, seed=0
    )
    batches = training_batches(training, load)
    for _ in trainer.train(batches, steps=steps):
        pass

    results = []
    for frame in dataset.splits["val"]:
        sample = make_sample(frame._replace(boxes=()), load(frame), {}, flipped=False)
        with torch.no_grad():
            (found,) = trainer.model.eval()(as_stock_inputs([sample], cpu)[0])
        boxes = found["boxes"] * frame.width / sample.pixels.shape[1]
        boxes[:, 2:] -= boxes[:, :2]
        for bbox, score, label in zip(
            boxes.tolist(), found["scores"].tolist(), found["labels"], strict=True
        ):
            category = dataset.category_ids[dataset.classes[label - 1]]
            results.append(
                {"image_id": frame.id, "category_id": category, "bbox": bbox, "score": score}
            )
    return evaluate(dataset.splits["val"], dataset.category_ids, results).metrics["ap"]


def _listed(aps: list[float]) -> str:
    return f"{', '.join(f'{ap:.2f}' for ap in aps)} (mean {fmean(aps):.2f})"
