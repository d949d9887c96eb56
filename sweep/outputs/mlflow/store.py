"""Which MLflow store is used, and how to open it."""

import os
import shlex
import shutil
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.utils.databricks_utils import get_databricks_host_creds

from blur.support.errors import WorkError
from blur.support.files import cache_folder, fingerprint
from sweep.options import without_secrets
from sweep.outputs.mlflow.database import create_unless_in_use

_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class TrackingStore:
    uri: str

    @classmethod
    def from_environment(cls) -> "TrackingStore":
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
        is_file = uri.startswith(_SQLITE)
        return cls(_SQLITE + os.path.abspath(uri.removeprefix(_SQLITE)) if is_file else uri)

    def __str__(self) -> str:
        return without_secrets(self.uri)

    @property
    def database(self) -> Path | None:
        file = self.uri.removeprefix(_SQLITE).partition("?")[0]
        return Path(file) if self.uri.startswith(_SQLITE) else None

    def open(self, experiment_name: str) -> tuple[MlflowClient, str]:
        """A client, and the experiment's id."""
        # Two processes that create one SQLite store at the same time both fail.
        lock = FileLock(cache_folder() / f"mlflow-{fingerprint(self.uri)}.lock")
        with lock if self.database else nullcontext():
            if self.database:
                create_unless_in_use(self.database)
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
        return client, experiment.experiment_id

    def ui_command(self) -> str | None:
        """The command that serves the UI, if one is needed."""
        if self._is_served:
            return None
        beside_python = Path(sys.executable).with_name("mlflow")
        is_on_path = shutil.which("mlflow") == str(beside_python) or not beside_python.exists()
        program = shlex.quote("mlflow" if is_on_path else str(beside_python))
        # A database's password is needed, and must not be printed.
        uri = shlex.quote(self.uri) if str(self) == self.uri else '"$MLFLOW_TRACKING_URI"'
        return f"env MLFLOW_DISABLE_TELEMETRY=true {program} ui --backend-store-uri {uri}"

    def runs_link(self, experiment_id: str) -> str:
        """A run's own page is at `/RUN_ID` under it."""
        if self.uri.startswith("databricks"):
            host = get_databricks_host_creds(self.uri).host.rstrip("/")
            return f"{host}/ml/experiments/{experiment_id}/runs"
        address = str(self).rstrip("/") if self._is_served else "http://127.0.0.1:5000"
        return f"{address}/#/experiments/{experiment_id}/runs"

    @property
    def _is_served(self) -> bool:
        return self.uri.startswith(("http://", "https://", "databricks"))
