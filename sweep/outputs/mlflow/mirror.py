"""Making MLflow match a set of wanted runs, on a thread, however often the store is away.

Runs are found again by a tag, and nothing is logged twice, so any attempt can simply be repeated.
"""

import math
import re
import time
from collections.abc import Callable, Mapping
from threading import Event, Lock, Thread
from typing import Any, Literal, NamedTuple

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from blur.support.console import echo
from detector.history import Curve
from sweep.outputs.mlflow.database import FOLDER_TAG
from sweep.outputs.mlflow.store import TrackingStore

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
HEADLINE, STATE_TAG = "AP", "state"
_KEY_TAG = "blursweep.key"
_SECONDS_BETWEEN_ATTEMPTS = 5
_SECONDS_TO_CLOSE_RUNS = 4


class Wanted(NamedTuple):
    name: str
    params: Mapping[str, object]
    tags: Mapping[str, object]
    status: Status = "RUNNING"
    parent: str | None = None
    """The parent's key."""
    metrics: Mapping[str, float] = {}
    curves: Mapping[str, Curve] = {}
    upload: Callable[[MlflowClient, str], None] | None = None


class Mirror:
    def __init__(self, store: TrackingStore, experiment: str, folder_id: str) -> None:
        self._store, self._experiment, self._folder_id = store, experiment, folder_id
        self.wanted: dict[str, Wanted] = {}
        """By key, with each parent before its children."""
        self.run_ids: dict[str, str] = {}
        self.experiment_id = self.trouble = ""
        self._logged: dict[str, Wanted] = {}
        self._client: MlflowClient | None = None
        self._lock, self._closed = Lock(), Event()
        Thread(target=self._retry_in_background, name="mlflow", daemon=True).start()

    def flush(self) -> bool:
        with self._lock:
            try:
                # A call that fails may have landed all the same, so after one we look again.
                client, self._client = self._client or self._connect(), None
                for key, run in self.wanted.copy().items():
                    if self._logged.get(key) is not run:
                        self._log(client, self.run_ids.get(key) or self._create(client, key), run)
                        self._logged[key] = run
                self._client, self.trouble = client, ""
            except Exception as error:  # whatever MLflow does, training goes on
                was_well, self.trouble = not self.trouble, self._explain(error)
                if was_well:
                    echo(f"warning: MLflow at {self._store} failed: {self.trouble}. Will retry.")
            return not self.trouble

    def close(self, status: Status) -> None:
        """Runs that have not ended get `status`, if that can be done quickly."""
        self._closed.set()
        if running := {key: run for key, run in self.wanted.items() if run.status == "RUNNING"}:
            self.wanted |= {key: _ended(run, status) for key, run in running.items()}
            (last := Thread(target=self.flush, daemon=True)).start()
            last.join(_SECONDS_TO_CLOSE_RUNS)

    def _retry_in_background(self) -> None:
        self.flush()
        while not self._closed.wait(_SECONDS_BETWEEN_ATTEMPTS):
            self.flush()

    def _connect(self) -> MlflowClient:
        client, self.experiment_id = self._store.open(self._experiment)
        query, token = f"tags.`{FOLDER_TAG}` = '{self._folder_id}'", None
        while True:
            page = client.search_runs([self.experiment_id], query, page_token=token)
            for run in page:
                key = run.data.tags[_KEY_TAG]
                if run.info.status == "RUNNING" and key not in self.run_ids:  # a killed driver's
                    client.set_terminated(run.info.run_id, "KILLED")
                    if STATE_TAG in run.data.tags:
                        client.set_tag(run.info.run_id, STATE_TAG, "killed")
                self.run_ids[key] = run.info.run_id
            if not (token := page.token):
                return client

    def _create(self, client: MlflowClient, key: str) -> str:
        run, tags = self.wanted[key], {FOLDER_TAG: self._folder_id, _KEY_TAG: key}
        if run.parent:
            tags["mlflow.parentRunId"] = self.run_ids[run.parent]
        created = client.create_run(self.experiment_id, tags=tags, run_name=run.name)
        self.run_ids[key] = created.info.run_id
        if run.parent:  # Compare plots the metric that was logged first
            client.log_metric(self.run_ids[key], HEADLINE, math.nan)
        return self.run_ids[key]

    def _log(self, client: MlflowClient, run_id: str, run: Wanted) -> None:
        stored, now = client.get_run(run_id), int(time.time() * 1000)
        points = [(n, y, 0) for n, y in run.metrics.items() if stored.data.metrics.get(n) != y]
        for name, curve in run.curves.items():
            known = {point.step for point in client.get_metric_history(run_id, name)}
            points += [(name, y, step) for step, y in curve if step not in known]
        entities: Any = (
            [Metric(name, y, now, step) for name, y, step in points],
            [
                Param(n, str(value))
                for n, value in run.params.items()
                if n not in stored.data.params
            ],
            [RunTag(n, str(v)) for n, v in run.tags.items() if stored.data.tags.get(n) != str(v)],
        )
        client.log_batch(run_id, *entities)
        if run.upload:
            run.upload(client, run_id)
        if run.status != stored.info.status:
            change: Any = client.update_run if run.status == "RUNNING" else client.set_terminated
            change(run_id, run.status)

    def _explain(self, error: Exception) -> str:
        text = str(error).replace(self._store.uri.rstrip("/"), str(self._store))
        if "Invalid Host header" in text:
            return "it refused us (403). A host name must be in the server's --allowed-hosts"
        if code := re.search("error code (40[13])", text):
            return (
                f"it refused us ({code[1]}). Check MLFLOW_TRACKING_USERNAME and its password or "
                "token, and that user's rights on the experiment"
            )
        if "Max retries exceeded" in text or "timeout" in text.lower():
            return "it cannot be reached"
        return " ".join(text.partition("[SQL")[0].split())[:300].rstrip(".") or repr(error)


def _ended(run: Wanted, status: Status) -> Wanted:
    state = {STATE_TAG: status.lower()} if STATE_TAG in run.tags else {}
    return run._replace(status=status, tags={**run.tags, **state})
