"""Untrained networks, and stand-ins for what only a GPU has."""

from functools import partial

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from detector.model.batch import collate
from detector.model.kernel_checks import GPU_KERNELS
from detector.model.kernels import Kernels
from detector.model.pooling import pool
from detector.train.trainer import Trainer

CPU = torch.device("cpu")


def trainer_of(recipe, device=CPU):
    return Trainer(recipe, classes=2, seed=0, weights=None, device=device)


def inputs_for(trainer, samples):
    batch = collate(samples).to(trainer.network.device)
    one = torch.ones((), device=trainer.network.device)
    return batch, [*batch, trainer.network.draw_priorities(batch), one, one]


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names, self.largest = set(), 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.names.add(operation.__name__.partition(".")[0])
        self.largest = max(self.largest, result.numel() if torch.is_tensor(result) else 0)
        return result


# The GPU's, with plain ones under another name where it takes Triton.
SOUND = GPU_KERNELS._replace(suppress=partial(Kernels().suppress), pool=partial(pool))


def no_compiler(*_):
    raise RuntimeError("Failed to find C compiler.\nPlease specify one.")
