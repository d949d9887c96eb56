"""The parent run's files: the report, the result and the model."""

import tempfile
from pathlib import Path

from mlflow import MlflowClient, pyfunc

import blur
import detector
from blur.support.files import digest_of, fingerprint
from sweep.folder import MODEL, REPORT, RESULT, without_pictures
from sweep.outputs.result import installed

_MODEL_TAG = "blursweep.model"
_MODEL_NEEDS = (
    "torch",
    "torchvision",
    "opencv-python-headless",
    "pillow",
    "safetensors",
    "msgspec",
)


def upload(client: MlflowClient, run_id: str, folder: Path, *, pictures: bool) -> None:
    report = (folder / REPORT).read_text("utf-8")
    client.log_text(run_id, report if pictures else without_pictures(report), REPORT)
    client.log_artifact(run_id, str(folder / RESULT))
    model = fingerprint(
        sorted(digest_of(path.read_bytes()) for path in (folder / MODEL).glob("*.*"))
    )
    if client.get_run(run_id).data.tags.get(_MODEL_TAG) == model:
        return
    with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch:
        # With a loader module and its code, so that it needs no pickle and no blursweep.
        pyfunc.save_model(
            scratch,
            loader_module="detector.pyfunc",
            data_path=str(folder / MODEL),
            code_paths=[package.__path__[0] for package in (blur, detector)],
            pip_requirements=[
                f"{name}=={version.partition('+')[0]}"
                for name, version in installed(_MODEL_NEEDS).items()
            ],
        )
        client.log_artifacts(run_id, scratch, MODEL)
    client.set_tag(run_id, _MODEL_TAG, model)
