"""The number type that a machine trains in. Imports torch only to ask a GPU."""

from pathlib import Path
from typing import Literal

from detector.recipe import Precision

NumberType = Literal["bfloat16", "float16", "float32"]
_OF_ITS_KIND = "model", "flags", "cache size", "CPU part", "Features"


def choose_number_type(precision: Precision, on_gpu: bool) -> NumberType:
    if precision != "mixed":
        return "float16" if precision == "half" else "float32"
    if on_gpu:
        return "float16" if gpu_lacks_bfloat16() else "bfloat16"
    # Without the instructions for it, bfloat16 is emulated and slower than float32.
    return "bfloat16" if "avx512_bf16" in cpu_kind() else "float32"


def cpu_kind() -> str:
    """Its model and its instructions, by which torch picks kernels that round differently."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return str(sorted({line for line in lines if line.startswith(_OF_ITS_KIND)}))


def gpu_lacks_bfloat16() -> bool:
    """False with no GPU, as on a cluster's head whose workers have them."""
    import torch

    return torch.cuda.is_available() and not torch.cuda.is_bf16_supported(including_emulation=False)
