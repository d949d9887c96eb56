from copy import deepcopy

import pytest
import torch
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import LevelMapper

from benchmarks.parity import CHECKS, assert_same_with_gradients
from benchmarks.stock import as_stock_inputs, random_samples
from detector.model.build import build_model, start_backbone
from detector.model.proposals import rpn_losses
from detector.model.regions import pyramid_roi_align
from detector.model.resnet import FoldedResNet
from detector.recipe import PRESETS
from detector.train.optimizer import Optimizer
from detector.train.trainer import Trainer


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("assert_that", CHECKS)
def test_parity(assert_that, device):
    assert_that(torch.device(device))


@pytest.mark.parametrize("seed", range(5))
def test_roi_align_is_torchvisions(seed):
    torch.manual_seed(seed)
    strides = [4, 8, 16]
    features = [torch.randn(2, 6, 256 // s, 320 // s, requires_grad=True) for s in strides]
    # Some boxes overhang the image, and some are thinner than a cell.
    starts, sizes = torch.rand(2, 60, 2) * 280 - 20, torch.rand(2, 60, 2) ** 2 * 300
    boxes = list(torch.cat([starts, starts + sizes], dim=2))
    names = ["0", "1", "2"]
    theirs = MultiScaleRoIAlign(names, 7, 2)(
        dict(zip(names, features, strict=True)), boxes, [(256, 320)]
    )
    ours = pyramid_roi_align(
        features, boxes, LevelMapper(2, 4)(boxes), strides=strides, size=7, samples=2
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert_same_with_gradients([ours], [theirs], features)


def test_the_gpus_path_through_roi_align_gives_the_same_losses(monkeypatch):
    recipe = PRESETS["quick"].changed(weights="none", precision="full")
    network = Trainer(recipe, classes=2, seed=0, weights=None, device=torch.device("cpu")).network
    samples = random_samples([(192, 250), (200, 192)], boxes=[2, 3])
    losses = []
    for pools_by_gathering in (True, False):
        monkeypatch.setattr(network, "_pools_by_gathering", pools_by_gathering)
        torch.manual_seed(0)
        losses.append(network.losses(samples))
    torch.testing.assert_close(*losses)


@pytest.mark.parametrize("boxes", [[3, 0, 1], [0, 0], [40]])
@pytest.mark.parametrize("finest_level", [2, 4])
def test_rpn_losses_are_torchvisions(boxes, finest_level):
    torch.manual_seed(0)
    shape = PRESETS["quick"].changed(pyramid_channels=8, finest_level=finest_level)
    rpn = build_model(shape, 1).rpn.train()
    for parameter in rpn.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    sizes = [(128, 192)] * len(boxes)
    pixels, targets = as_stock_inputs(random_samples(sizes, boxes=boxes), "cpu")
    images = ImageList(torch.stack(pixels), sizes)
    features = [
        torch.randn(len(boxes), 8, 128 // s, 192 // s, requires_grad=True)
        for s in (*shape.strides, 64)
    ]
    torch.manual_seed(1)
    theirs = list(rpn(images, dict(enumerate(features)), targets)[1].values())
    torch.manual_seed(1)
    ours = rpn_losses(rpn, features, rpn.anchor_generator(images, features), targets)
    assert_same_with_gradients(ours, theirs, [*features, *rpn.parameters()])


def test_the_folded_resnet_in_bfloat16_is_near_torchvisions_in_float32():
    torch.manual_seed(0)
    model = build_model(PRESETS["quick"], 1)
    start_backbone(model, None, 2)
    body, images = model.backbone.body, torch.randn(2, 3, 64, 96)
    ours = FoldedResNet(body, torch.bfloat16)(images)[-1].float()
    trained = [parameter for parameter in body.parameters() if parameter.requires_grad]
    assert_same_with_gradients([ours], [body(images)["2"]], trained, within=0.2)


@pytest.mark.parametrize("kind", ["adamw", "sgd"])
def test_stepping_flat_views_is_stepping_the_parameters(kind):
    torch.manual_seed(0)
    recipe = PRESETS["quick"].changed(optimizer=kind)
    ours = torch.nn.Sequential(torch.nn.Conv2d(3, 5, 3), torch.nn.Linear(4, 2))
    theirs = deepcopy(ours)
    ours.to(memory_format=torch.channels_last)
    optimizer = Optimizer(recipe, dict(ours.named_parameters()), torch.float32)
    make, settings = {
        "adamw": (torch.optim.AdamW, {"betas": (0.9, 0.95)}),
        "sgd": (torch.optim.SGD, {"momentum": 0.9}),
    }[kind]
    stock = make(theirs.parameters(), 0.1, weight_decay=recipe.weight_decay, **settings)
    for x in torch.randn(3, 2, 3, 6, 6):
        optimizer.backward(ours(x).square().sum())
        optimizer.step(0.1)
        stock.zero_grad()
        theirs(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), recipe.max_grad_norm)
        stock.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)
