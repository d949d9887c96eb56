"""A function of tensors as CUDA graphs, one for each set of shapes that it meets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]
# Each holds a set of gradients. Rarer shapes than these run without a graph.
_MOST_GRAPHS = 12


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


class Graphed:
    """The graphs share their memory, so a call's outputs last only until the next call."""

    def __init__(self, step: Step) -> None:
        self._step, self._pool = step, torch.cuda.graph_pool_handle()
        self._captured: dict[tuple[torch.Size, ...], _Captured] = {}

    def __call__(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._captured:
            if len(self._captured) == _MOST_GRAPHS:
                return self._step(inputs)
            self._captured[shapes] = self._capture([tensor.clone() for tensor in inputs])
        captured = self._captured[shapes]
        for slot, tensor in zip(captured.inputs, inputs, strict=True):
            slot.copy_(tensor)
        captured.graph.replay()
        return captured.outputs

    def _capture(self, inputs: Sequence[Tensor]) -> _Captured:
        # Anchors, compiled kernels and cuDNN's choices must all exist before the capture.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):
                self._step(inputs)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # The loader's threads go on pinning memory meanwhile. The outer block puts the stream
        # back, which a failed capture does not.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"),
        ):
            outputs = self._step(inputs)
        return _Captured(graph, inputs, outputs)
