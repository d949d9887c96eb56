"""Whether a GPU works. torch may count one whose driver or card is too old for it."""

import torch

from blur.support.console import echo
from blur.support.errors import InputError
from detector.recipe import Device


def is_out_of_memory(error: BaseException) -> bool:
    """Only torch's own allocator has a type for it. CUDA's, cuBLAS's and a CPU's have words."""
    words = "out of memory", "allocate memory", "_ALLOC_FAILED"
    is_typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return is_typed or (
        isinstance(error, RuntimeError | OSError) and any(w in str(error) for w in words)
    )


def gpu_error() -> str:
    """torch's own words if one small operation fails, and otherwise nothing."""
    try:
        (torch.ones(1, device="cuda") + 1).item()
    except (RuntimeError, AssertionError) as error:  # the second, from a build without CUDA
        if is_out_of_memory(error):
            raise
        return str(error).strip().partition("\n")[0].rstrip(".")
    return ""


def choose_device(wanted: Device) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu")
    if not (trouble := gpu_error()):
        return torch.device("cuda")
    if wanted == "cuda":
        raise InputError(f"--device cuda: torch cannot use a GPU here ({trouble}). Use `cpu`.")
    echo(f"Using the CPU, since torch cannot use this GPU ({trouble}).")
    return torch.device("cpu")
