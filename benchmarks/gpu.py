"""`python -m benchmarks.gpu`: the GPU's tests and benchmark. Needs only torch and torchvision."""

from pathlib import Path

import torch

from benchmarks.parity import CHECKS
from benchmarks.steps import compare_steps
from detector.recipe import PRESETS


def run(_folder: Path) -> None:
    if not torch.cuda.is_available():
        print("Not measured: torch sees no GPU.")
        return
    device = torch.device("cuda")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for check in CHECKS:
        check(device)
        print(f"passed: {check.__name__.replace('_', ' ')}")
    compare_steps("paper", PRESETS["paper"].changed(batch_size=8), (800, 1066), device, 30)


if __name__ == "__main__":
    run(Path())
    raise SystemExit(not torch.cuda.is_available())
