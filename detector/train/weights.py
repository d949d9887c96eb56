"""The ResNet weights that training starts from."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from blur.support.console import say
from blur.support.errors import InputError
from blur.support.files import digest_of

if TYPE_CHECKING:
    from torch import Tensor


class WeightsFile(NamedTuple):
    path: str
    digest: str


def find_weights(weights: str, backbone: str, *, may_download: bool = True) -> WeightsFile | None:
    """Resolve `--weights`, downloading ImageNet's once. None is a random start, or no download."""
    path = _download(backbone, may_download) if weights == "imagenet" else os.path.abspath(weights)
    if weights == "none" or path is None:
        return None
    if not os.path.isfile(path):
        raise InputError(f"--weights {weights}: no such file. Give a file, `imagenet` or `none`.")
    data = Path(path).read_bytes()
    if weights != "imagenet":
        _check_fit(path, data, backbone)
    return WeightsFile(path, digest_of(data))


def parse_weights(path: str, data: bytes) -> dict[str, "Tensor"]:
    import torch
    from safetensors.torch import load

    try:
        if path.endswith(".safetensors"):
            return load(data)
        return dict(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))
    except MemoryError:
        raise
    except Exception as error:  # unpickling another kind of file can raise anything
        raise InputError(
            f"{path} is not a state dict in .safetensors or .pth form. Save the ResNet's again."
        ) from error


def _download(backbone: str, may_download: bool) -> str | None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, file = f"timm/{backbone}.tv_in1k", "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return cached
    if not may_download:
        return None
    say(f"Downloading the ImageNet weights {repository}.")
    try:
        return hf_hub_download(repository, file)
    except Exception as error:  # the hub's and its HTTP library's errors share no base class
        raise InputError(
            f"The ImageNet weights could not be downloaded ({type(error).__name__}). Fetch {file} "
            f"of the Hugging Face model {repository} elsewhere, and give it with --weights FILE."
        ) from error


def _check_fit(path: str, data: bytes, backbone: str) -> None:
    import torch

    from detector.model.build import build_resnet

    with torch.device("meta"):
        wanted = build_resnet(backbone).state_dict()
    found = parse_weights(path, data)
    misfits = [
        name for name in wanted if getattr(found.get(name), "shape", None) != wanted[name].shape
    ]
    # A deeper ResNet holds all of a shallower one's names.
    misfits += [
        n for n in found if str(n).startswith("layer") and n.endswith("weight") and n not in wanted
    ]
    if misfits := [name for name in misfits if not name.startswith("fc.")]:
        raise InputError(
            f"{path} does not fit a {backbone} (first at {misfits[0]}). Give the state dict of "
            f"torchvision's or timm's {backbone}, or change --backbone."
        )
