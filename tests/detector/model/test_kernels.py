"""Our operations against torchvision's, and each device's against the plain ones."""

import os
import re
import subprocess
import sys
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import MultiScaleRoIAlign

from benchmarks.parity import CHECKS, assert_same_with_gradients
from benchmarks.stock import random_samples
from detector.model import boxes, cpu_kernels, gpu_kernels
from detector.model.batch import collate
from detector.model.build import build_model, start_from
from detector.model.kernel_checks import adopt_kernels
from detector.model.kernels import Conv, Kernels
from detector.model.layout import lay_out
from detector.model.pooling import pool, taps_of
from detector.model.resnet import FoldedResNet
from detector.recipe import PRESETS
from tests.support.commands import PROJECT
from tests.support.networks import CPU, SOUND, Watch, inputs_for, no_compiler, trainer_of


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("assert_that", CHECKS)
def test_parity(assert_that, device):
    assert_that(torch.device(device))


def test_matching_a_thousand_boxes_takes_no_more_memory_than_ten():
    anchors, largest = torch.rand(1, 5000, 4), []
    for count in (10, 1000):
        batch = collate(random_samples([(64, 64)], boxes=[count]))
        with Watch() as watch:
            boxes.match(batch, anchors)
        largest.append(watch.largest)
    assert largest[0] == largest[1]


@given(st.integers(0, 40), st.integers(0, 40), st.integers(4, 64))
def test_as_many_are_drawn_as_torchvision_draws(positives, negatives, count):
    kinds = torch.tensor([[1] * positives + [0] * negatives + [-1] * 5])
    drawn = boxes.sample(kinds == 1, kinds == 0, torch.rand(kinds.shape), count, 0.25)
    wanted = min(positives, count // 4)
    assert sorted(kinds.gather(1, drawn.places)[drawn.is_used].tolist()) == (
        [0] * min(negatives, count - wanted) + [1] * wanted
    )
    assert drawn.is_positive.equal((kinds.gather(1, drawn.places) == 1) & drawn.is_used)


def test_each_has_the_same_chance_to_be_drawn():
    torch.manual_seed(0)
    positive = (torch.arange(30) < 10).expand(4000, -1)
    drawn = boxes.sample(positive, ~positive, torch.rand(4000, 30), 8, 0.25)
    shares = drawn.places.flatten().bincount() / 4000
    assert shares.tolist() == pytest.approx([2 / 10] * 10 + [6 / 20] * 20, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_roi_align_is_torchvisions(seed):
    torch.manual_seed(seed)
    shape = PRESETS["quick"].changed(finest_level=2)
    layout = lay_out(build_model(shape, 1), (256, 320), shape.strides, CPU)
    levels = [torch.randn(2, 6, 256 // s, 320 // s, requires_grad=True) for s in (4, 8, 16, 32, 64)]
    # Some boxes overhang the image, and some are thinner than a cell.
    starts, sizes = torch.rand(2, 60, 2) * 280 - 20, torch.rand(2, 60, 2) ** 2 * 300
    regions, names = torch.cat([starts, starts + sizes], dim=2), list("0123")
    theirs = MultiScaleRoIAlign(names, 7, 2, canonical_scale=112)(
        dict(zip(names, levels, strict=False)), list(regions), [(256, 320)]
    )
    table = torch.cat([level.permute(0, 2, 3, 1).flatten(0, 2) for level in levels])
    ours = pool(table, layout, taps_of(regions, layout, 112)).view(-1, 7, 7, 6).permute(0, 3, 1, 2)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    assert_same_with_gradients([ours], [theirs], levels[:4])


_COMPILING = """
import triton
from triton.backends.compiler import GPUTarget
from detector.model.triton_nms import mark_overlaps, walk
from detector.model.triton_pooling import gather, spread

constants = {"WORDS": 64, "REGIONS": 512, "C": 256, "BLOCK": 128}
types = {
    **dict.fromkeys(constants, "constexpr"),
    **dict.fromkeys(["table", "pooled"], "*bf16"),
    **dict.fromkeys(["boxes", "y_weights", "x_weights"], "*fp32"),
    **{"count": "i32", "words": "i32", "threshold": "fp32"},
}
for kernel in (mark_overlaps, walk, gather, spread):
    signature = {name: types.get(name, "*i32") for name in kernel.arg_names}
    fixed = {name: constants[name] for name in signature if name in constants}
    for version in (80, 90):
        source = triton.compiler.ASTSource(kernel, signature, fixed)
        assert triton.compile(source, GPUTarget("cuda", version, 32)).asm["cubin"]
"""
_INTERPRETING = """
import torch, benchmarks.parity as parity
for check in parity.TRITON_CHECKS:
    check(torch.device("cpu"))
"""


@pytest.mark.parametrize(
    ("program", "interpret"), [(_COMPILING, "0"), (_INTERPRETING, "1")], ids="ci"
)
def test_the_triton_kernels_compile_and_are_right(program, interpret, tmp_path):
    pytest.importorskip("triton")
    settings = {"TRITON_INTERPRET": interpret, "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", program], cwd=PROJECT, env=os.environ | settings, check=True
    )


@pytest.mark.parametrize("device", [cpu_kernels, gpu_kernels])
@pytest.mark.parametrize(("has_skip", "stride"), [(False, 1), (True, 2)])
def test_each_devices_convolution_is_the_plain_one(cudnn_stand_in, device, has_skip, stride):
    shapes = (2, 16, 5, 8), (4, 16, 3, 3), (2, 4, 3, 4)
    x, weight, skip = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    arguments = (
        x,
        Conv(weight, torch.randn(4), stride, torch.rand(4, 1, 1, 1)),
        skip if has_skip else None,
    )
    ours, plain = device.conv_relu(*arguments), Kernels().conv_relu(*arguments)
    assert_same_with_gradients([ours], [plain], inputs[: 2 + has_skip])


@pytest.mark.parametrize("size", [1, 3])
@torch.no_grad()
def test_a_matrix_product_for_each_tap_is_a_convolution(size, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    x, conv = torch.randn(2, 6, 5, 8), Conv(torch.randn(4, 6, size, size), torch.randn(4))
    with Watch() as watch:
        ours = gpu_kernels.convolve(x, conv)
    torch.testing.assert_close(ours, Kernels().convolve(x, conv))
    assert "convolution" not in watch.names


def test_the_first_convolution_in_blocks_is_the_plain_one(cudnn_stand_in):
    weight, images = torch.randn(8, 3, 7, 7, requires_grad=True), torch.randn(2, 3, 32, 64)
    conv = Conv(weight, torch.randn(8), 2, torch.rand(8, 1, 1, 1))
    ours, plain = gpu_kernels.stem(images, conv), Kernels().stem(images, conv)
    assert_same_with_gradients([ours], [plain], [weight])


@pytest.mark.parametrize(
    ("name", "kernel", "cause"),
    [
        ("suppress", no_compiler, "NMS in Triton.*RuntimeError: Failed to find C compiler.[)]"),
        ("suppress", lambda boxes, usable, threshold: usable, "NMS in Triton.*results differ"),
        ("conv_relu", no_compiler, "fused convolutions.*RuntimeError"),
        ("conv_relu", lambda x, conv, skip: Kernels().conv_relu(x, conv, None), "fused"),
        ("stem", lambda images, conv: Kernels().stem(images.flip(1), conv), "first convolution"),
        ("pool", lambda table, *rest: pool(2 * table - table.detach(), *rest), "RoIAlign"),
    ],
)
def test_a_kernel_that_fails_or_differs_is_not_used(cudnn_stand_in, name, kernel, cause):
    trainer = trainer_of(PRESETS["quick"].changed(weights="none", image_size=96))
    batch, inputs = inputs_for(trainer, random_samples([(96, 96)] * 2, boxes=[1, 2]))
    use = partial(trainer.network.losses, batch, inputs[-3])
    (warning,) = adopt_kernels(trainer.network, use, SOUND._replace(**{name: kernel}))
    assert re.search(cause, warning)
    assert trainer.network.kernels == SOUND._replace(**{name: getattr(Kernels(), name)})


@pytest.mark.parametrize("count", [257, 1025, 4200])
def test_a_crowded_frame_gets_at_most_a_quarter_more_slots_than_boxes(count):
    slots = collate(random_samples([(64, 64)], boxes=[count])).labels.shape[1]
    assert count <= slots <= 1.25 * count


def test_the_folded_resnet_in_bfloat16_is_near_torchvisions_in_float32():
    torch.manual_seed(0)
    model = build_model(PRESETS["quick"], 1)
    start_from(model, None, 2)
    body, images = model.backbone.body, torch.randn(2, 3, 64, 96)
    ours = FoldedResNet(body, torch.bfloat16)(images.bfloat16(), Kernels(cpu_kernels.conv_relu))[
        -1
    ].float()
    trained = [parameter for parameter in body.parameters() if parameter.requires_grad]
    assert_same_with_gradients([ours], [body(images)["2"]], trained, within=0.2)
