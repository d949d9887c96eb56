"""The parent run's files: the report, the result and the model."""

import json
import tempfile
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import blur
import detector
from blur.support.files import fingerprint
from sweep.result import REPORT_FILE, RESULT_FILE, Result
from sweep.run_folder import RunFolder

if TYPE_CHECKING:
    from mlflow import MlflowClient

_MODEL_TAG = "blursweep.model"
_MODEL_NEEDS = (
    "torch",
    "torchvision",
    "opencv-python-headless",
    "pillow",
    "safetensors",
    "platformdirs",
)


def upload(
    client: "MlflowClient", run_id: str, folder: RunFolder, result: Result, report: str
) -> None:
    assert result["best"]
    client.log_text(run_id, report, REPORT_FILE)
    client.log_artifact(run_id, str(folder.path / RESULT_FILE))
    config = json.loads((folder.path / "model" / "config.json").read_bytes())
    model = fingerprint([result["best"]["training"], config])
    if client.get_run(run_id).data.tags.get(_MODEL_TAG) != model:
        with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch:
            _save_pyfunc(folder.path / "model", Path(scratch, "model"))
            client.log_artifacts(run_id, str(Path(scratch, "model")), "model")
        client.set_tag(run_id, _MODEL_TAG, model)


def _save_pyfunc(model: Path, to: Path) -> None:
    """With a loader module and its code, so that it needs no pickle and no blursweep."""
    import mlflow.pyfunc

    installed = ((name, d) for name in _MODEL_NEEDS for d in metadata.distributions(name=name))
    mlflow.pyfunc.save_model(
        str(to),
        loader_module="detector.pyfunc",
        data_path=str(model),
        code_paths=[package.__path__[0] for package in (blur, detector)],
        pip_requirements=sorted(
            {f"{name}=={d.version.partition('+')[0]}" for name, d in installed}
        ),
    )
