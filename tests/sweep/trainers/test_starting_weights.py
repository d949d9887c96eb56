import json
import re
import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torchvision.models import resnet50
from torchvision.models.detection import FasterRCNN, FasterRCNN_ResNet50_FPN_Weights
from torchvision.models.detection._utils import overwrite_eps
from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor
from torchvision.ops import FrozenBatchNorm2d

from blur.support.errors import InputError
from detector.data.synthetic import generate
from detector.model.build import build_model, start_from
from detector.recipe import PRESETS
from detector.train.weights import find_weights, parse_weights
from tests.support.commands import tiny_recipe
from tests.support.executor import dry_run, sweep_here

pytestmark = pytest.mark.usefixtures("workplace")


def test_an_earlier_model_is_kept_but_for_its_class_layers_unless_it_has_seen_held_out_frames(
    scenes,
):
    sweep_here(scenes, "first", grid="0")
    shutil.copytree("first/model", "alone")
    generate(Path("other"), {"train": 12, "val": 6}, seed=5)
    sweep_here("other", "second", grid="0", recipe=tiny_recipe(weights="alone", lr=1e-12))
    before, after = (load_file(f"{run}/model/model.safetensors") for run in ("first", "second"))
    changed = {name for name in before if not before[name].allclose(after[name])}
    assert changed == {name for name in before if "box_predictor" in name}

    swapped = shutil.copytree(scenes, Path("swapped"))
    for split in ("test", "val"):
        (swapped / f"annotations/instances_{split}.json").unlink()
        shutil.rmtree(swapped / split)
    for start in ("alone", "second"):  # the second has it from the first
        with pytest.raises(InputError, match=r"has trained on \d+ frames of this validation"):
            dry_run(data=swapped, recipe=tiny_recipe(weights=start))
    assert dry_run(data=scenes, recipe=tiny_recipe(weights="alone")).result["trials"]
    with pytest.raises(InputError, match=r"does not fit.*backbone.fpn.*recipe flags"):
        dry_run(data=scenes, recipe=tiny_recipe(weights="alone", pyramid_channels=24))


@pytest.mark.parametrize("key", ["model", "state_dict", "model_state_dict"])
def test_a_checkpoint_is_read_as_its_bare_state_dict_is(key):
    def read(value):
        torch.save(value, "start.pth")
        return parse_weights("start.pth", Path("start.pth").read_bytes()).keys()

    bare = {"conv1.weight": torch.ones(1), "fc.bias": torch.ones(1)}
    wrapped = {f"module.{name}": value for name, value in bare.items()}
    checkpoint = {key: wrapped, "epoch": 3, "args": Namespace(lr=0.1)}
    assert read(checkpoint) == read(bare) == {"backbone.body.conv1.weight"}


def test_a_file_with_the_layout_of_torchvisions_coco_weights(monkeypatch, tmp_path):
    """Its numbers are random: the real file is not downloaded here."""
    torch.manual_seed(0)
    stock = FasterRCNN(_resnet_fpn_extractor(resnet50(norm_layer=FrozenBatchNorm2d), 3), 91)
    overwrite_eps(stock, 0)
    stock.backbone.body.bn1.running_var.fill_(1e-5)
    old = {
        re.sub(r"(_blocks\.\d|head\.conv)(\.0)+", r"\1", name): value
        for name, value in stock.state_dict().items()
    }
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    assert find_weights("coco", PRESETS["standard"], may_download=False) is None
    file = tmp_path / "hub/checkpoints" / Path(FasterRCNN_ResNet50_FPN_Weights.COCO_V1.url).name
    file.parent.mkdir(parents=True)
    torch.save(old, file)

    assert find_weights("coco", PRESETS["standard"]).path == str(file)
    model, image = build_model(PRESETS["standard"], 2), torch.rand(1, 3, 64, 64)
    start_from(model, parse_weights(str(file), file.read_bytes()), 3)
    with torch.no_grad():
        ours, theirs = (m.rpn.head([m.backbone(image)["0"]])[0][0] for m in (model, stock))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert model.roi_heads.box_head.fc6.weight.equal(stock.roi_heads.box_head.fc6.weight)
    with pytest.raises(InputError, match="`coco` needs standard or paper"):
        find_weights("coco", PRESETS["quick"])


def test_another_number_type_trains_anew_and_says_why(scenes, monkeypatch, capsys):
    keys = []
    for number_type in ("float32", "bfloat16"):
        monkeypatch.setattr(
            "sweep.trainers.faster_rcnn.trainer.choose_number_type",
            lambda *_, n=number_type, **__: n,
        )
        keys.append(sweep_here(scenes, "run", grid="0")["best"]["training"])
    assert "were made in float32, and not in bfloat16" in capsys.readouterr().err
    (earlier,) = Path("run/earlier").iterdir()
    assert (
        json.loads((earlier / "result.json").read_text())["best"]["training"] == keys[0] != keys[1]
    )
