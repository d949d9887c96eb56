"""A function of tensors as CUDA graphs, one for each set of shapes."""

import gc
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Step = Callable[[Sequence[Tensor]], Sequence[Tensor]]


class Graphs:
    """They share their memory, so a call's outputs last only until the next call of any."""

    def __init__(self) -> None:
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        # Dropping any graph frees the cuBLAS workspace of all that were captured on its stream
        # (pytorch issue 193402). So earlier trials' go now, and ours go together, even failed ones.
        gc.collect()
        self._graphs: list[torch.cuda.CUDAGraph] = []

    def capture(self, step: Step, example: Sequence[Tensor]) -> Step:
        slots, graph = [tensor.clone() for tensor in example], torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        # Anchors, compiled kernels and cuBLAS's workspace must all exist before the capture.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            step(slots)
        gc.collect()  # a collection that frees a graph during a capture would break it
        # The loader's threads go on pinning memory meanwhile. The outer block puts the stream
        # back, which a failed capture does not.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
        ):
            outputs = step(slots)

        def replay(inputs: Sequence[Tensor]) -> Sequence[Tensor]:
            for slot, tensor in zip(slots, inputs, strict=True):
                slot.copy_(tensor)
            graph.replay()
            return outputs

        return replay
