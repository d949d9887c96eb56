"""A micro-batch's loss and gradients, in the quickest way that agrees with the plain one."""

import warnings
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from detector.model.batch import Batch, Canvas
from detector.model.kernel_checks import (
    adopt_kernels,
    epsilon,
    fallback_warning,
    mismatch,
    rounding_tolerance,
)
from detector.model.kernels import Kernels
from detector.model.network import Network
from detector.train.graphs import Graphs, Step

# Each holds a set of gradients. Rarer shapes than these run without a graph.
_MOST_GRAPHS = 12
# A last bit can change which proposals are drawn, and so the loss by some percent.
_LOSS_TOLERANCE = 0.1
Check = tuple[Sequence[Tensor], slice, float]
"""Inputs, which of the outputs to compare, and how closely."""


def plain_step(network: Network, losses: Callable[[Batch, Tensor], Tensor] | None = None) -> Step:
    """From a batch, its priorities and the optimiser's factors, to the loss and gradients."""
    trained = [parameter for parameter in network.model.parameters() if parameter.requires_grad]

    def step(inputs: Sequence[Tensor]) -> list[Tensor]:
        *batch, priorities, share, scale = inputs
        loss = (losses or network.losses)(Batch(*batch), priorities).sum() * share
        return [loss.detach(), *torch.autograd.grad(loss * scale, trained)]

    return step


class GpuStep:
    """`plain_step` with a GPU's kernels, as a graph, and compiled for the `compiled` canvases."""

    def __init__(
        self, network: Network, compiled: Collection[Canvas], fallbacks: list[str]
    ) -> None:
        self._network, self._to_compile, self._fallbacks = network, compiled, fallbacks
        self._graphs, self._failed = Graphs(), set[str]()
        self._steps: dict[tuple[torch.Size, ...], Step] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._steps:
            unscaled = [*inputs[:-1], torch.ones_like(inputs[-1])]  # lest float16 overflow
            self._steps[shapes] = self._fastest(unscaled)
        return self._steps[shapes](inputs)

    def _fastest(self, inputs: Sequence[Tensor]) -> Step:
        network, batch = self._network, Batch(*inputs[:-3])
        if not network.has_tried_kernels:
            self._fallbacks += adopt_kernels(network, partial(network.losses, batch, inputs[-3]))
        step = plain_step(network)
        if network.kernels.suppress is Kernels().suppress:  # which waits for the host
            return step
        if batch.canvas in self._to_compile:
            checks: list[Check] = [
                (_sampling_no_proposal(network, inputs), slice(None), rounding_tolerance(network)),
                (inputs, slice(1), _LOSS_TOLERANCE),
            ]
            step = self._checked("torch.compile", partial(_compiled, network), step, checks)
        if len(self._steps) < _MOST_GRAPHS:
            # A graph replays the same kernels, so only the order of some sums may differ.
            checks = [(inputs, slice(None), max(1e-4, epsilon(network)))]
            capture = partial(self._graphs.capture, step, _all_changed(inputs))
            step = self._checked("a CUDA graph", capture, step, checks)
        return step

    def _checked(
        self, path: str, make: Callable[[], Step], plain: Step, checks: Sequence[Check]
    ) -> Step:
        if path in self._failed:
            return plain
        make = cache(make)

        def attempt(inputs: Sequence[Tensor], part: slice) -> Sequence[Tensor]:
            return make()(inputs)[part]

        for inputs, part, tolerance in checks:
            if cause := mismatch(partial(attempt, inputs, part), plain(inputs)[part], tolerance):
                self._failed.add(path)
                self._fallbacks.append(fallback_warning(path, cause))
                return plain
        return make()


def _all_changed(inputs: Sequence[Tensor]) -> list[Tensor]:
    """Another batch of the same shapes, so that a graph which ignores any input shows it."""
    pixels, limits, corners, labels, priorities, share, scale = inputs
    return [~pixels, limits / 2, corners / 2, 0 * labels, 1 - priorities, share / 2, scale / 2]


def _sampling_no_proposal(network: Network, inputs: Sequence[Tensor]) -> list[Tensor]:
    """With only anchors and labelled boxes to draw, rounding cannot change what is drawn."""
    *batch, priorities, share, scale = inputs
    priorities, end = priorities.clone(), -Batch(*batch).labels.shape[1]
    priorities[:, end - 2 * network.shape.proposals : end] = -1
    return [*batch, priorities, share, scale]


def make_repeatable() -> None:
    """So that a seed gives the same weights on a GPU, which costs about 1% of a step."""
    torch.backends.cudnn.benchmark = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _compiled(network: Network) -> Step:
    from torch._inductor import config

    config.compile_threads = torch.get_num_threads()  # the trial's cores, and not the machine's
    # A process trains many recipes, and past the limit torch would quietly stop compiling.
    torch.compiler.config.recompile_limit = torch.compiler.config.accumulated_recompile_limit
    warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")  # float32 is meant
    options: dict[str, Any] = {"emulate_precision_casts": True, "online_softmax": False}
    return plain_step(network, torch.compile(network.losses, dynamic=False, options=options))
