"""A Hugging Face detector, such as DETR, RT-DETR or D-FINE, as a blursweep trainer.

    pip install transformers timm
    blursweep run --data my-dataset/ --epochs 20 --trainer \\
        'python examples/huggingface_detector.py {data} {frames} {seed} {epochs} {out}'
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader
from transformers import AutoImageProcessor, AutoModelForObjectDetection, set_seed

parser = argparse.ArgumentParser()
for name, kind in {"data": Path, "frames": Path, "seed": int, "epochs": int, "out": Path}.items():
    parser.add_argument(name, type=kind)
parser.add_argument("--model", default="facebook/detr-resnet-50")
parser.add_argument("--image-size", type=int, default=640)
parser.add_argument("--batch-size", type=int, default=8)
parser.add_argument("--lr", type=float, default=1e-4)
options = parser.parse_args()
set_seed(options.seed)
device = "cuda" if torch.cuda.is_available() else "cpu"

coco = json.loads((options.data / "train.json").read_text())
ids, boxes = [category["id"] for category in coco["categories"]], defaultdict(list)
for box in coco["annotations"]:
    boxes[box["image_id"]].append(box | {"category_id": ids.index(box["category_id"])})

size = {"height": options.image_size, "width": options.image_size}
processor = AutoImageProcessor.from_pretrained(options.model, size=size, do_pad=False)
model = AutoModelForObjectDetection.from_pretrained(
    options.model,
    id2label={n: category["name"] for n, category in enumerate(coco["categories"])},
    ignore_mismatched_sizes=True,  # the class layers start anew
).to(device)


def upright(path: Path) -> Image.Image:
    return ImageOps.exif_transpose(Image.open(path)).convert("RGB")


def batch_of(records: list[dict[str, Any]]) -> Any:
    images = [upright(options.data / record["file_name"]) for record in records]
    labels = [{"image_id": record["id"], "annotations": boxes[record["id"]]} for record in records]
    return processor(images, annotations=labels, return_tensors="pt")


batches = DataLoader(coco["images"], options.batch_size, shuffle=True, collate_fn=batch_of)
backbone = [p for name, p in model.named_parameters() if "backbone" in name]
others = [p for name, p in model.named_parameters() if "backbone" not in name]
groups = [{"params": backbone, "lr": options.lr / 10}, {"params": others}]
optimizer = torch.optim.AdamW(groups, options.lr, weight_decay=1e-4)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs * len(batches))
model.train()
for epoch in range(options.epochs):
    for batch in batches:
        labels = [{key: value.to(device) for key, value in own.items()} for own in batch["labels"]]
        loss = model(pixel_values=batch["pixel_values"].to(device), labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        schedule.step()
    print(f"epoch {epoch + 1}: loss {loss.item():.3f}")
model.eval().save_pretrained(options.out)
processor.save_pretrained(options.out)

detections = []
for path in sorted(options.frames.iterdir()):
    image = upright(path)
    with torch.no_grad():
        outputs = model(**processor(image, return_tensors="pt").to(device))
    (found,) = processor.post_process_object_detection(outputs, 0.001, [image.size[::-1]])
    rows = zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
    for (left, top, right, bottom), score, label in rows:
        bbox = [left, top, right - left, bottom - top]
        detections.append(
            {"file_name": path.name, "category_id": ids[label], "bbox": bbox, "score": score}
        )
(options.out / "detections.json").write_text(json.dumps(detections))
