"""The parent run's files: the report, the result and the model."""

import os
import re
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mlflow import MlflowClient, pyfunc
from mlflow.entities import LoggedModelOutput, Metric
from mlflow.exceptions import MlflowException

import blur
import detector
from blur.support.environment import variables_set
from blur.support.files import digest_of, fingerprint
from blur.support.run_folders import MODEL
from sweep.folder import REPORT, RESULT
from sweep.outputs.mlflow import CALL_SECONDS
from sweep.outputs.result import installed

_TIMEOUT, _UPLOAD_SECONDS = "MLFLOW_HTTP_REQUEST_TIMEOUT", 900
_MODEL_TAG = "blursweep.model"
_MODEL_NEEDS = (
    "torch",
    "torchvision",
    "opencv-python-headless",
    "pillow",
    "safetensors",
    "msgspec",
)


class ModelListing(NamedTuple):
    """What the experiment's list of models shows of one."""

    name: str
    params: Mapping[str, object]
    metrics: Mapping[str, float]


def upload(
    client: MlflowClient, run_id: str, folder: Path, report: str | None, listing: ModelListing
) -> None:
    # A server answers only once it has stored a file. A timeout of the user's own stands.
    is_ours = os.environ.get(_TIMEOUT) == str(CALL_SECONDS)
    with variables_set({_TIMEOUT: str(_UPLOAD_SECONDS)} if is_ours else {}):
        _upload(client, run_id, folder, report, listing)


def _upload(
    client: MlflowClient, run_id: str, folder: Path, report: str | None, listing: ModelListing
) -> None:
    if report:
        client.log_text(run_id, report, REPORT)
    client.log_artifact(run_id, str(folder / RESULT))
    if not any((folder / MODEL).glob("*.*")):  # a user's trainer keeps its own
        return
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
        _list_among_models(client, run_id, scratch, listing)
    client.set_tag(run_id, _MODEL_TAG, model)


def _list_among_models(
    client: MlflowClient, run_id: str, folder: str, listing: ModelListing
) -> None:
    """A model that this run saved earlier stays, and is tagged as no longer current."""
    run = client.get_run(run_id)
    earlier = [output.model_id for output in run.outputs.model_outputs] if run.outputs else []
    name = re.sub(r"""[/:.%"']""", "_", listing.name)[:200]  # MLflow refuses these
    name += f" (version {len(earlier) + 1})" if earlier else ""
    params = {key: str(value) for key, value in listing.params.items()}
    try:
        model_id = client.create_logged_model(
            run.info.experiment_id, name, run_id, {"current": "true"}, params
        ).model_id
    except MlflowException as error:
        if error.error_code == "ENDPOINT_NOT_FOUND":  # a server before version 3 has no such list
            return
        raise
    client.log_model_artifacts(model_id, folder)
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, 0)])
    now = int(time.time() * 1000)
    figures = listing.metrics.items()
    client.log_batch(run_id, [Metric(f"saved/{n}", y, now, 0, model_id) for n, y in figures])
    for superseded in earlier:
        with suppress(MlflowException):  # the user may have deleted it
            client.set_logged_model_tags(superseded, {"current": "false"})
