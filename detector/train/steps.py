"""A micro-batch's loss and gradients, in the quickest way that agrees with the plain one."""

import warnings
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from detector.model.batch import Batch, Canvas
from detector.model.kernels import Kernels
from detector.model.network import Network
from detector.model.trusting import adopt_kernels, doubt
from detector.train.graphs import Graphs, Step

# Each holds a set of gradients. Rarer shapes than these run without a graph.
_MOST_GRAPHS = 12
# Over a whole step, a last bit can change which regions are drawn.
_ROUNDING = 0.25


def plain_step(network: Network, losses: Callable[[Batch, Tensor], Tensor] | None = None) -> Step:
    """From a batch, its lots and the optimiser's factors, to the loss and the gradients."""
    trained = [parameter for parameter in network.model.parameters() if parameter.requires_grad]

    def step(inputs: Sequence[Tensor]) -> list[Tensor]:
        *batch, lots, share, scale = inputs
        loss = (losses or network.losses)(Batch(*batch), lots).sum() * share
        return [loss.detach(), *torch.autograd.grad(loss * scale, trained)]

    return step


class GpuStep:
    """`plain_step` with a GPU's kernels, as a graph, and compiled for the `busy` canvases."""

    def __init__(self, network: Network, busy: Collection[Canvas], doubts: list[str]) -> None:
        self._network, self._busy, self._doubts = network, busy, doubts
        self._graphs, self._failed = Graphs(), set[str]()
        self._steps: dict[tuple[torch.Size, ...], Step] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        if (shapes := tuple(tensor.shape for tensor in inputs)) not in self._steps:
            unscaled = [*inputs[:-1], torch.ones_like(inputs[-1])]  # lest float16 overflow
            self._steps[shapes] = self._quickest(unscaled)
        return self._steps[shapes](inputs)

    def _quickest(self, inputs: Sequence[Tensor]) -> Step:
        network, batch = self._network, Batch(*inputs[:-3])
        if not network.has_tried_kernels:
            self._doubts += adopt_kernels(network, partial(network.losses, batch, inputs[-3]))
        step = plain_step(network)
        if network.kernels.suppress is Kernels().suppress:  # which waits for the host
            return step
        if batch.canvas in self._busy:
            step = self._better("torch.compile", partial(_compiled, network), step, inputs)
        if len(self._steps) < _MOST_GRAPHS:
            capture = partial(self._graphs.capture, step, inputs)
            step = self._better("a CUDA graph", capture, step, inputs)
        return step

    def _better(
        self, path: str, make: Callable[[], Step], plain: Step, inputs: Sequence[Tensor]
    ) -> Step:
        if path in self._failed:
            return plain
        make = cache(make)
        if cause := doubt(path, lambda: make()(inputs), plain(inputs), _ROUNDING):
            self._failed.add(path)
            self._doubts.append(cause)
            return plain
        return make()


def make_repeatable() -> None:
    """So that a seed gives the same weights on a GPU, which costs about 1% of a step."""
    torch.backends.cudnn.benchmark = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]


def _compiled(network: Network) -> Step:
    # A process trains many recipes, and past the limit torch would quietly stop compiling.
    torch.compiler.config.recompile_limit = torch.compiler.config.accumulated_recompile_limit
    warnings.filterwarnings("ignore", "TensorFloat32 tensor cores")  # float32 is meant
    options: dict[str, Any] = {"emulate_precision_casts": True, "online_softmax": False}
    return plain_step(network, torch.compile(network.losses, dynamic=False, options=options))
