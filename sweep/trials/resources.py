"""What each trial asks for, given the nodes that exist or can be started."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from blur.support.errors import InputError
from sweep.options import Compute
from sweep.trials.job import Resources

# A step on a CPU gains little from more. Feeding a GPU frames that are not cached takes many.
_MOST_THREADS, _MOST_FOR_A_GPU = 4, 16


class Node(NamedTuple):
    cpus: float
    gpus: float
    is_up: bool = True
    at_most: int = 1
    """Of this kind, where an autoscaler can add them."""

    def room_for(self, request: Resources) -> int:
        by_gpu = self.gpus / request.gpus if request.gpus else math.inf
        return self.at_most * int(min(self.cpus / request.cpus, by_gpu))

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU and {self.gpus:g} GPU{'' if self.is_up else ' (on demand)'}"


def choose_resources(compute: Compute, nodes: Sequence[Node]) -> Resources:
    """The grid has no say: on a CPU the thread count sways the last digits of AP."""
    gpus = compute.gpus_per_trial
    if gpus is None:
        gpus = 1 if any(node.gpus for node in nodes) else 0
    if gpus:
        shares = [node.cpus * gpus / node.gpus for node in nodes if node.gpus and node.cpus]
    else:
        shares = [node.cpus / 4 for node in nodes if node.cpus]
    most = _MOST_FOR_A_GPU if gpus else _MOST_THREADS
    request = Resources(
        cpus=compute.cpus_per_trial or max(1, min(int(min(shares, default=1)), most)),
        gpus=gpus,
        micro_batch=compute.micro_batch or (8 if gpus else 4),
    )
    if not any(node.room_for(request) for node in nodes):
        raise InputError(
            f"Each trial asks for {request}, which no node can give. The nodes have: "
            f"{'; '.join(dict.fromkeys(map(str, nodes)))}. "
            "Lower --gpus-per-trial or --cpus-per-trial."
        )
    return request


def trials_at_once(trials: int, *, cores: int, room: int) -> int:
    """One for each core, or one more if that ends sooner and memory has `room` for so many.

    Five trials on two cores take three rounds in pairs, but two and a half as three and then two.
    """
    choices = (cores, cores + 1) if room > cores else (cores,)
    return min(choices, key=lambda at_once: rounds(trials, at_once=at_once, cores=cores))


def rounds(trials: int, *, at_once: int, cores: int) -> Fraction:
    full_batches, rest = divmod(trials, at_once)
    return Fraction(full_batches * at_once, cores) + (1 if rest else 0)
