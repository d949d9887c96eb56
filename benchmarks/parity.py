"""Each tuned part against the torchvision code that it replaces, forward and backward.

The tests run these on the CPU, and `python -m benchmarks.gpu` runs them on a GPU.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.ops import FrozenBatchNorm2d

from benchmarks.stock import as_stock_inputs, random_samples
from detector.model.build import build_model, build_resnet, start_backbone
from detector.model.kernels import convolve_at, patch_table
from detector.model.network import Network
from detector.model.resnet import FoldedResNet
from detector.recipe import PRESETS
from detector.train.trainer import Trainer

_SMALL = PRESETS["quick"].changed(weights="none", image_size=96, pyramid_channels=32, head_width=64)


def assert_same_with_gradients(
    ours: Sequence[Tensor], theirs: Sequence[Tensor], inputs: Sequence[Tensor], within: float = 1e-4
) -> None:
    weights = [torch.randn_like(output) for output in theirs]
    mine, stock = ([*outs, *torch.autograd.grad(outs, inputs, weights)] for outs in (ours, theirs))
    for one, other in zip(mine, stock, strict=True):
        assert (one - other).norm() <= within * other.norm() + 1e-9


def products_over_patches_are_convolutions(device: torch.device) -> None:
    torch.manual_seed(0)
    for size, stride, padding in ((3, 1, 1), (3, 2, 1), (1, 1, 0), (1, 2, 0), (7, 2, 3)):
        x, weight = (
            torch.randn(shape, device=device, dtype=torch.float64, requires_grad=True)
            for shape in ((2, 5, 7, 10), (4, 5, size, size))
        )
        ours = convolve_at(*patch_table(x, size, stride, padding), weight).permute(0, 3, 1, 2)
        assert_same_with_gradients([ours], [conv2d(x, weight, None, stride, padding)], [x, weight])


def folded_resnets_are_torchvisions(device: torch.device) -> None:
    torch.manual_seed(0)
    for name in ("resnet18", "resnet50"):
        stages = {f"layer{n}": str(n) for n in range(1, 5)}
        body = IntermediateLayerGetter(build_resnet(name), stages).to(device, torch.float64)
        for norm in body.modules():
            if isinstance(norm, FrozenBatchNorm2d):
                for statistic in norm.buffers():
                    statistic.uniform_(0.3, 0.8)
        body["layer1"].requires_grad_(False)
        images = torch.randn(2, 3, 64, 96, device=device, dtype=torch.float64)
        trained = [parameter for parameter in body.parameters() if parameter.requires_grad]
        ours = FoldedResNet(body, torch.float64)(images)
        assert_same_with_gradients(ours, list(body(images).values()), trained)


def losses_and_detections_are_torchvisions(device: torch.device) -> None:
    torch.manual_seed(0)
    model = build_model(_SMALL, 2)
    start_backbone(model, None, 2)
    network = Network(model.to(device), _SMALL, torch.float32)
    samples = random_samples([(96, 96), (96, 130), (96, 100)], boxes=[2, 1, 0])
    images, targets = as_stock_inputs(samples, device)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        _reseed()
        ours = network.losses(samples)
        # Only once torchvision has drawn its images' sizes, so that both sample the same regions.
        model.rpn.register_forward_pre_hook(_reseed)
        theirs = model.train()(images, targets)
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
        # Loose, since rounding can tip a ReLU that sits at 0, and so switch its gradient off.
        assert_same_with_gradients([ours[n] for n in theirs], [*theirs.values()], trained, 0.03)

        found = network.detect([sample.pixels for sample in samples])
        for (corners, scores, _), stock in zip(found, model.eval()(images), strict=True):
            assert len(scores) > 5
            torch.testing.assert_close(scores, stock["scores"], atol=1e-4, rtol=0)
            torch.testing.assert_close(corners[:3], stock["boxes"][:3], atol=1e-2, rtol=0)


def mixed_precision_learns_and_restores(device: torch.device) -> None:
    recipe = _SMALL.changed(warmup_steps=3, trainable_layers=1)
    first, second = (Trainer(recipe, classes=2, seed=0, weights=None, device=device) for _ in "ab")
    batch = random_samples([(96, 96)] * 3, boxes=[2, 1, 0])
    losses = list(first.train([batch] * 30, steps=30, micro_batch=2))
    assert np.mean(losses[-5:]) < 0.6 * losses[0]
    second.restore(first.snapshot())
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict(), atol=0, rtol=0)


def _reseed(*_: object) -> None:
    torch.manual_seed(1)


CHECKS = (
    products_over_patches_are_convolutions,
    folded_resnets_are_torchvisions,
    losses_and_detections_are_torchvisions,
    mixed_precision_learns_and_restores,
)
