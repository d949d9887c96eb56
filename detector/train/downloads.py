"""Published weights, fetched once. Each function gives None if it may not download them."""

import os
from pathlib import Path

from blur.support.console import echo
from blur.support.errors import InputError


def imagenet_weights(backbone: str, may_download: bool) -> str | None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, file = f"timm/{backbone}.tv_in1k", "model.safetensors"
    if isinstance(cached := try_to_load_from_cache(repository, file), str):
        return cached
    if not may_download:
        return None
    echo(f"Downloading the ImageNet weights {repository}.")
    try:
        return hf_hub_download(repository, file)
    except Exception as error:  # the hub's and its HTTP library's errors share no base class
        raise _failure(error, f"{file} of the Hugging Face model {repository}") from error


def coco_weights(may_download: bool) -> Path | None:
    """torchvision's Faster R-CNN, where torchvision itself would keep it."""
    from torch import hub
    from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

    url = FasterRCNN_ResNet50_FPN_Weights.COCO_V1.url
    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists() and may_download:
        echo("Downloading torchvision's COCO weights.")
        try:
            hub.load_state_dict_from_url(url, progress=False, check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise _failure(error, url) from error
    return path if path.exists() else None


def _failure(error: Exception, source: str) -> InputError:
    return InputError(
        f"The weights could not be downloaded ({type(error).__name__}). Fetch {source} "
        "elsewhere, and give it with --weights FILE."
    )
