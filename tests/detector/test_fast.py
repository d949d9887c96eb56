import pytest
import torch
from torchvision.ops import MultiScaleRoIAlign
from torchvision.ops.poolers import LevelMapper

from benchmarks.parity import CHECKS, assert_same_with_gradients
from benchmarks.stock import random_samples
from detector.fast.roi_align import pyramid_roi_align
from detector.recipe import PRESETS
from detector.training import Trainer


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
