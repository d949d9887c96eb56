"""Each tuned part against the torchvision code that it replaces, forward and backward.

The tests run these on a CPU, and `python -m benchmarks.gpu` runs them on a GPU.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.models._utils import IntermediateLayerGetter
from torchvision.ops import FrozenBatchNorm2d

from benchmarks.stock import as_stock_inputs, random_samples
from detector.model import gpu_kernels
from detector.model.batch import collate
from detector.model.build import build_model, build_resnet, start_from
from detector.model.kernels import Kernels
from detector.model.layout import lay_out
from detector.model.network import Network
from detector.model.pooling import taps_of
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
        ours = FoldedResNet(body, torch.float64)(images, Kernels())
        assert_same_with_gradients(ours, list(body(images).values()), trained)


def losses_and_detections_are_torchvisions(device: torch.device) -> None:
    """With room for every anchor and region, so that no chance is left in the sampling."""
    torch.manual_seed(0)
    shape = _SMALL.changed(rois=512, proposals=20)
    model = build_model(shape, 2)
    start_from(model, None, 2)
    model.rpn.fg_bg_sampler.batch_size_per_image = 10_000
    network = Network(model.to(device), shape, torch.float32)
    samples = random_samples([(96, 96), (96, 130), (96, 100), (128, 96)], boxes=[2, 1, 0, 40])
    batch, (images, targets) = collate(samples).to(device), as_stock_inputs(samples, device)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        ours = network.losses(batch, network.draw_priorities(batch))
        stock = model.train()(images, targets)
        names = ("loss_objectness", "loss_rpn_box_reg", "loss_classifier", "loss_box_reg")
        theirs = torch.stack([stock[name] for name in names])
        trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
        # Loose, since rounding can tip a ReLU that sits at 0, and so switch its gradient off.
        assert_same_with_gradients([ours], [theirs], trained, 0.03)

        for *found, stock in zip(*network.detect(batch), model.eval()(images), strict=True):
            corners, scores, labels = (values[found[1] > 0] for values in found)
            assert len(scores) > 5
            torch.testing.assert_close(scores, stock["scores"], atol=1e-4, rtol=0)
            torch.testing.assert_close(corners[:3], stock["boxes"][:3], atol=1e-2, rtol=0)
            assert labels[:3].equal(stock["labels"][:3])


def mixed_precision_learns_and_restores(device: torch.device) -> None:
    recipe = _SMALL.changed(warmup_steps=3, trainable_layers=1)
    first, second = (Trainer(recipe, classes=2, seed=0, weights=None, device=device) for _ in "ab")
    batch = random_samples([(96, 96)] * 3, boxes=[2, 1, 0])
    losses = [float(loss) for loss in first.train([batch] * 30, steps=30, micro_batch=2)]
    assert np.mean(losses[-5:]) < 0.6 * losses[0]
    assert not first.fallbacks, first.fallbacks
    second.restore(first.snapshot()())
    torch.testing.assert_close(second.model.state_dict(), first.model.state_dict(), atol=0, rtol=0)


def the_nms_kernel_is_torchvisions(device: torch.device) -> None:
    """On a CPU, this needs Triton's interpreter."""
    torch.manual_seed(0)
    for count in (1, 32, 75, *[2000] * (device.type == "cuda")):
        starts = torch.rand(3, count, 2, device=device) * 40
        boxes = torch.cat([starts, starts + 10 + torch.rand_like(starts) * 30], 2)
        usable = torch.rand(3, count, device=device) < 0.9
        for threshold in (0.3, 0.7):
            plain = Kernels().suppress(boxes, usable, threshold)
            assert gpu_kernels.suppress(boxes, usable, threshold).equal(plain)


def the_pooling_kernel_is_the_plain_one(device: torch.device) -> None:
    """On a CPU, this needs Triton's interpreter."""
    torch.manual_seed(0)
    shape = _SMALL.changed(finest_level=2, anchor_scale=2)
    layout = lay_out(build_model(shape, 1), (64, 96), shape.strides, device)
    for channels, count in ((8, 9), *[(200, 700)] * (device.type == "cuda")):
        table = torch.randn(2 * len(layout.anchors) // 3, channels, device=device).requires_grad_()
        # Some overhang the image, and some are thinner than a cell.
        starts, sizes = torch.rand(2, 2, count, 2, device=device)
        starts = starts * 80 - 10
        taps = taps_of(torch.cat([starts, starts + sizes**2 * 100], 2), layout, 56)
        ours, plain = (kernels.pool(table, layout, taps) for kernels in (gpu_kernels, Kernels()))
        assert_same_with_gradients([ours], [plain], [table])


CHECKS = (
    folded_resnets_are_torchvisions,
    losses_and_detections_are_torchvisions,
    mixed_precision_learns_and_restores,
)
TRITON_CHECKS = the_nms_kernel_is_torchvisions, the_pooling_kernel_is_the_plain_one
