"""Which MLflow store is used, and how to open it."""

import logging
import os
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from blur.support.errors import WorkError
from blur.support.files import cache_folder, fingerprint
from blur.support.memory import large_import
from sweep.options import without_secrets

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

_SQLITE = "sqlite:///"
# By default one call to a dead server blocks for four minutes. We retry on our own.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def import_mlflow() -> None:
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    with large_import():
        import mlflow  # noqa: F401

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)


@dataclass(frozen=True)
class TrackingStore:
    uri: str
    # Settled now, since HOME points elsewhere while a private Ray starts.
    _locks: Path = field(default_factory=cache_folder)

    @classmethod
    def from_environment(cls) -> "TrackingStore":
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
        is_file = uri.startswith(_SQLITE)
        return cls(_SQLITE + os.path.abspath(uri.removeprefix(_SQLITE)) if is_file else uri)

    def __str__(self) -> str:
        return without_secrets(self.uri)

    @property
    def database(self) -> Path | None:
        return Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None

    def open(self, experiment_name: str) -> tuple["MlflowClient", "Experiment"]:
        from mlflow import MlflowClient

        # Two processes that create one SQLite store at the same time both fail.
        lock = FileLock(self._locks / f"mlflow-{fingerprint(self.uri)}.lock")
        with lock if self.database else nullcontext():
            client = MlflowClient(self.uri)
            experiment = client.get_experiment_by_name(experiment_name)
            if experiment is None:
                artifacts = (self.database.parent / "mlruns").as_uri() if self.database else None
                kind = {"mlflow.experimentKind": "custom_model_development"}
                experiment = client.get_experiment(
                    client.create_experiment(experiment_name, artifacts, kind)
                )
        if experiment.lifecycle_stage != "active":
            raise WorkError(
                f"the experiment {experiment_name} is deleted, and still holds its name. "
                "Restore it, or give another with --experiment"
            )
        return client, experiment

    def copy_of_database(self) -> bytes | None:
        if self.database is None or not self.database.exists():
            return None
        with closing(sqlite3.connect(self.database)) as connection:
            return connection.serialize()

    def ui(self) -> tuple[str | None, str]:
        """The command that serves the UI, if one is needed, and the UI's address."""
        if self.uri.startswith(("http://", "https://")):
            return None, str(self).rstrip("/")
        beside_python = Path(sys.executable).with_name("mlflow")
        is_on_path = shutil.which("mlflow") == str(beside_python) or not beside_python.exists()
        program = "mlflow" if is_on_path else str(beside_python)
        command = shlex.join([program, "ui", "--backend-store-uri", str(self)])
        return f"env MLFLOW_DISABLE_TELEMETRY=true {command}", "http://127.0.0.1:5000"
