import os
import re
import subprocess
import sys
from copy import deepcopy
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import conv2d
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import MultiScaleRoIAlign

from benchmarks.gpu import time_steps
from benchmarks.parity import CHECKS, assert_same_with_gradients
from benchmarks.stock import random_samples
from detector.model import boxes, cpu_kernels, gpu_kernels
from detector.model.batch import collate
from detector.model.build import build_model, start_from
from detector.model.devices import gpu_trouble
from detector.model.kernel_checks import GPU_KERNELS, adopt_kernels
from detector.model.kernels import Conv, Kernels
from detector.model.layout import lay_out
from detector.model.pooling import pool, taps_of
from detector.model.resnet import FoldedResNet
from detector.recipe import PRESETS
from detector.train.muon import Muon
from detector.train.optimizer import Optimizer
from detector.train.steps import GpuStep, _drawing_no_proposal, plain_step
from detector.train.trainer import Trainer
from tests.support.commands import PROJECT, TINY

CPU = torch.device("cpu")


def trainer_of(recipe, device=CPU):
    return Trainer(recipe, classes=2, seed=0, weights=None, device=device)


def inputs_for(trainer, samples):
    batch = collate(samples).to(trainer.network.device)
    one = torch.ones((), device=trainer.network.device)
    return batch, [*batch, trainer.network.draw_lots(batch), one, one]


@pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()])
@pytest.mark.parametrize("assert_that", CHECKS)
def test_parity(assert_that, device):
    assert_that(torch.device(device))


@pytest.mark.parametrize("preset", ["paper", "quick"])
def test_the_step_and_its_backward_pass_need_no_data(preset):
    """On `meta`, any operation fails whose shape depends on values, or that reads one back."""
    trainer = trainer_of(PRESETS[preset], torch.device("meta"))
    _, inputs = inputs_for(trainer, random_samples([(800, 1066), (800, 900)], boxes=[70, 0]))
    loss, *gradients = plain_step(trainer.network)(inputs)
    trained = [parameter for parameter in trainer.model.parameters() if parameter.requires_grad]
    assert [tensor.shape for tensor in (loss, *gradients)] == [(), *(p.shape for p in trained)]


def test_the_gpus_benchmark_runs_to_its_end(capsys):
    time_steps(PRESETS["quick"].changed(**TINY), (64, 90), CPU, steps=2)
    assert "the same weights twice: True" in capsys.readouterr().out


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.largest = set(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.names.add(operation.__name__.partition(".")[0])
        self.largest = max(self.largest, result.numel() if torch.is_tensor(result) else 0)
        return result


def test_a_whole_update_reads_nothing_back_and_its_graph_copies_nothing_from_the_host():
    trainer = trainer_of(PRESETS["quick"].changed(**TINY))
    trainer.network.kernels = Kernels(suppress=lambda boxes, usable, threshold: usable)
    samples = random_samples([(64, 64)] * 3, boxes=[1, 2, 0])
    steps = trainer.train([samples] * 2, steps=2, micro_batch=2)
    next(steps)
    with Watch() as whole:
        next(steps)
    assert "convolution_backward" in whole.names
    assert not whole.names & {"_local_scalar_dense", "nonzero", "masked_select", "equal"}
    _, inputs = inputs_for(trainer, samples)
    with Watch() as graphed:
        plain_step(trainer.network)(inputs)
    assert "lift_fresh" not in graphed.names  # as `torch.tensor(...)` shows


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
    drawn = boxes.draw(kinds == 1, kinds == 0, torch.rand(kinds.shape), count, 0.25)
    wanted = min(positives, count // 4)
    assert sorted(kinds.gather(1, drawn.places)[drawn.is_used].tolist()) == (
        [0] * min(negatives, count - wanted) + [1] * wanted
    )
    assert drawn.is_positive.equal((kinds.gather(1, drawn.places) == 1) & drawn.is_used)


def test_each_has_the_same_chance_to_be_drawn():
    torch.manual_seed(0)
    positive = (torch.arange(30) < 10).expand(4000, -1)
    drawn = boxes.draw(positive, ~positive, torch.rand(4000, 30), 8, 0.25)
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
from detector.model.triton_nms import mark_rivals, walk
from detector.model.triton_pooling import gather, spread

constants = {"WORDS": 64, "REGIONS": 512, "C": 256, "BLOCK": 128}
types = {
    **dict.fromkeys(constants, "constexpr"),
    **dict.fromkeys(["table", "pooled"], "*bf16"),
    **dict.fromkeys(["boxes", "y_weights", "x_weights"], "*fp32"),
    **{"count": "i32", "words": "i32", "threshold": "fp32"},
}
for kernel in (mark_rivals, walk, gather, spread):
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


@pytest.fixture
def cudnn_stand_in(monkeypatch):
    """Its two fused calls, as torch documents them."""

    def add_relu(x, weight, skip, alpha, shift, *geometry):
        return (conv2d(x, weight, shift, *geometry) + alpha * skip).relu()

    monkeypatch.setattr("torch.cudnn_convolution_add_relu", add_relu)
    monkeypatch.setattr("torch.cudnn_convolution_relu", lambda *given: conv2d(*given).relu())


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


# The GPU's, with plain ones under another name where it takes Triton.
SOUND = GPU_KERNELS._replace(suppress=partial(Kernels().suppress), pool=partial(pool))


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.\nPlease specify one.")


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


def train_as_on_a_gpu(monkeypatch, capture, busy=()):
    """The losses and the warnings, on batches of two shapes."""
    monkeypatch.setattr("detector.train.steps.Graphs", lambda: SimpleNamespace(capture=capture))
    trainer = trainer_of(PRESETS["quick"].changed(**TINY))
    trainer.network.kernels, trainer.network.has_tried_kernels = SOUND, True
    trainer._step = GpuStep(trainer.network, busy, trainer.fallbacks)
    samples = random_samples([(64, 64)] * 3, boxes=[1, 2, 0])
    return list(trainer.train([samples] * 3, steps=3, micro_batch=2)), trainer.fallbacks


def graph_stand_in(step, example, *, ignoring=None, factor=1):
    """As a CUDA graph does, it copies its inputs into slots and overwrites its outputs."""
    slots = [tensor.clone() for tensor in example]
    outputs = step(slots)

    def replay(inputs):
        for number, (slot, tensor) in enumerate(zip(slots, inputs, strict=True)):
            if number != ignoring:
                slot.copy_(tensor)
        return [old.copy_(factor * new) for old, new in zip(outputs, step(slots), strict=True)]

    return replay


@pytest.mark.parametrize("fault", [{}, {"factor": 1.02}, *({"ignoring": n} for n in range(7))])
def test_a_graph_is_used_unless_it_is_off_or_ignores_an_input(cudnn_stand_in, monkeypatch, fault):
    losses, _ = train_as_on_a_gpu(monkeypatch, lambda step, example: step)
    same, warnings = train_as_on_a_gpu(monkeypatch, partial(graph_stand_in, **fault))
    assert same == losses and ["a CUDA graph" in text for text in warnings] == [True] * len(fault)


@pytest.mark.parametrize(("factor", "is_used"), [(1, True), (1.07, False)])
def test_a_compiled_step_that_is_off_is_not_used(cudnn_stand_in, monkeypatch, factor, is_used):
    monkeypatch.setattr("torch.compile", lambda losses, **_: lambda *given: factor * losses(*given))
    _, warnings = train_as_on_a_gpu(monkeypatch, lambda step, example: step, [(64, 64)])
    assert (not warnings) == is_used


def test_a_compiled_step_is_checked_where_no_proposal_can_sway_it():
    trainer = trainer_of(PRESETS["quick"].changed(**TINY))
    _, inputs = inputs_for(trainer, random_samples([(64, 64)] * 2, boxes=[1, 2]))
    steady, losses = _drawing_no_proposal(trainer.network, inputs), []
    for trainer.model.rpn.nms_thresh in (0.7, 0.1):
        losses.append([plain_step(trainer.network)(given)[0] for given in (inputs, steady)])
    assert losses[0][0] != losses[1][0] and losses[0][1] == pytest.approx(losses[1][1])


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), torch.AcceleratorError("CUDA error: out of memory")]
)
def test_running_out_of_memory_is_not_taken_for_a_bad_kernel(cudnn_stand_in, monkeypatch, error):
    def run_out(*_, **__):
        raise error

    with pytest.raises(type(error)):
        train_as_on_a_gpu(monkeypatch, run_out)
    monkeypatch.setattr("torch.ones", run_out)
    with pytest.raises(type(error)):
        gpu_trouble()


@pytest.mark.parametrize("count", [257, 1025, 4200])
def test_a_crowded_frame_gets_at_most_a_quarter_more_slots_than_boxes(count):
    slots = collate(random_samples([(64, 64)], boxes=[count])).labels.shape[1]
    assert count <= slots <= 1.25 * count


def test_only_a_busy_canvas_is_compiled_and_a_failure_to_is_survived(cudnn_stand_in, monkeypatch):
    monkeypatch.setattr("torch.compile", lambda *_, **__: no_compiler)
    losses, warnings = train_as_on_a_gpu(monkeypatch, lambda step, example: step, [(96, 64)])
    same, (warning,) = train_as_on_a_gpu(monkeypatch, lambda step, example: step, [(64, 64)])
    assert (same, warnings) == (losses, []) and "torch.compile" in warning


def test_the_losses_trace_as_one_graph(cudnn_stand_in):
    trainer = trainer_of(PRESETS["quick"].changed(**TINY))
    trainer.network.kernels = SOUND._replace(suppress=lambda boxes, usable, threshold: usable)
    _, inputs = inputs_for(trainer, random_samples([(64, 64)] * 2, boxes=[1, 20]))
    traced = torch.compile(trainer.network.losses, backend="eager", fullgraph=True)
    ours, plain = (plain_step(trainer.network, losses)(inputs) for losses in (traced, None))
    torch.testing.assert_close(ours, plain)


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
        optimizer.step(torch.autograd.grad(ours(x).square().sum(), [*ours.parameters()]), 0.1)
        stock.zero_grad()
        theirs(x).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), recipe.max_grad_norm)
        stock.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", [(16, 90), (90, 16)])
def test_muon_is_torchs(shape):
    torch.manual_seed(0)
    ours, theirs = torch.zeros(shape), torch.zeros(shape)
    muon = Muon([ours], 0, torch.float32)
    muon.param_groups[0]["lr"] = 0.1
    stock = torch.optim.Muon([theirs], 0.3, 0, 0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw")
    for gradient in torch.randn(3, *shape):
        ours.grad, theirs.grad = gradient.clone(), gradient
        muon.step(), stock.step()
    assert (ours - theirs).norm() < 0.05 * theirs.norm()
