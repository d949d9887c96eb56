"""The training step, and the checks on its graphed and compiled forms."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

from benchmarks.gpu import time_steps
from benchmarks.stock import random_samples
from detector.model.devices import gpu_error
from detector.model.kernels import Kernels
from detector.recipe import PRESETS
from detector.train.steps import GpuStep, _sampling_no_proposal, plain_step
from tests.support.commands import TINY
from tests.support.networks import CPU, SOUND, Watch, inputs_for, no_compiler, trainer_of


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
    steady, losses = _sampling_no_proposal(trainer.network, inputs), []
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
        gpu_error()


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
