"""Making MLflow match a set of wanted runs, on a thread, however often the store is away.

Runs are found again by a tag, and nothing is logged twice, so any attempt can simply be repeated.
"""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from blur.support.console import say
from detector.train.training import Curve
from sweep.outputs.mlflow.database import FOLDER_TAG
from sweep.outputs.mlflow.store import TrackingStore

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]
_KEY_TAG = "blursweep.key"
_SECONDS_BETWEEN_ATTEMPTS = 5


@dataclass(frozen=True, kw_only=True)
class Wanted:
    name: str
    status: Status = "RUNNING"
    parent: str | None = None
    """The parent's key."""
    params: Mapping[str, object] = field(default_factory=dict)
    tags: Mapping[str, object] = field(default_factory=dict)
    first_metric: str | None = None
    """Compare plots the metric that was logged first, so this one's place is held with a NaN."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Curve] = field(default_factory=dict)
    upload: Callable[[MlflowClient, str], None] | None = None


@dataclass
class _Logged:
    run_id: str
    status: str
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]
    steps: dict[str, set[int]] = field(default_factory=dict)


class Mirror:
    def __init__(self, store: TrackingStore, experiment: str, folder_id: str) -> None:
        self._store, self._experiment_name, self._folder_id = store, experiment, folder_id
        self._changed = threading.Condition()
        self._pending: dict[str, Wanted] = {}
        self._logged: dict[str, _Logged] = {}
        self._client: MlflowClient | None = None
        self._attempts = 0
        self._is_closed = self._is_awaited = False
        self.experiment_id: str | None = None
        self.trouble: str | None = None
        threading.Thread(target=self._keep_up, name="mlflow", daemon=True).start()

    def want(self, key: str, run: Wanted) -> None:
        with self._changed:
            self._pending[key] = run
            self._changed.notify_all()

    def run_id(self, key: str) -> str | None:
        logged = self._logged.get(key)
        return logged.run_id if logged else None

    def flush(self, seconds: float | None = None) -> bool:
        """Wait until all is logged, or until a fresh attempt has failed."""
        with self._changed:
            last_chance, self._is_awaited = self._attempts + 2, True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: not self._pending or bool(self.trouble and self._attempts >= last_chance),
                seconds,
            )
            self._is_awaited = False
            return not self._pending

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def _keep_up(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._is_closed)
                if self._is_closed:
                    return
                batch = dict(self._pending)
            self._attempt(batch)
            with self._changed:
                self._attempts += 1
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._is_awaited or self._is_closed, _SECONDS_BETWEEN_ATTEMPTS
                )

    def _attempt(self, batch: dict[str, Wanted]) -> None:
        try:
            client = self._client = self._client or self._connect()
            for key, run in sorted(batch.items(), key=lambda item: item[1].parent is not None):
                self._log(client, key, run)
                with self._changed:
                    if self._pending[key] is run:
                        del self._pending[key]
        except Exception as error:  # whatever MLflow does, training goes on
            self._client = None  # the failed call may have landed, so look again
            was_well, self.trouble = self.trouble is None, self._explain(error)
            if was_well:
                say(f"warning: MLflow at {self._store} failed: {self.trouble}. Will retry.")
        else:
            self.trouble = None

    def _connect(self) -> MlflowClient:
        client, experiment = self._store.open(self._experiment_name)
        self.experiment_id = experiment.experiment_id
        query, page = f"tags.`{FOLDER_TAG}` = '{self._folder_id}'", None
        found: dict[str, _Logged] = {}
        while page is None or page.token:
            token: str | None = page.token if page is not None else None
            page = client.search_runs([experiment.experiment_id], query, page_token=token)
            for run in page:
                key, status = run.data.tags[_KEY_TAG], run.info.status
                if status == "RUNNING" and key not in self._logged:  # left by a killed driver
                    client.set_terminated(run.info.run_id, status := "KILLED")
                data = run.data
                found[key] = _Logged(run.info.run_id, status, data.params, data.tags, data.metrics)
        self._logged = found
        return client

    def _log(self, client: MlflowClient, key: str, run: Wanted) -> None:
        logged = self._logged.get(key) or self._create(client, key, run)
        now = int(time.time() * 1000)
        points = [
            (n, value, 0) for n, value in run.metrics.items() if logged.metrics.get(n) != value
        ]
        for name, curve in run.curves.items():
            if name not in logged.steps:
                history = (
                    client.get_metric_history(logged.run_id, name) if name in logged.metrics else []
                )
                logged.steps[name] = {point.step for point in history}
            points += [(name, y, x) for x, y in curve if x not in logged.steps[name]]
            logged.steps[name] |= {step for step, _ in curve}
        params = {
            name: str(value) for name, value in run.params.items() if name not in logged.params
        }
        tags = {name: str(v) for name, v in run.tags.items() if logged.tags.get(name) != str(v)}
        if points or params or tags:
            entities: Any = (
                [Metric(name, value, now, step) for name, value, step in points],
                [Param(name, value) for name, value in params.items()],
                [RunTag(name, value) for name, value in tags.items()],
            )
            client.log_batch(logged.run_id, *entities)
        logged.params, logged.tags = logged.params | params, logged.tags | tags
        logged.metrics = logged.metrics | dict(run.metrics)
        if run.upload:
            run.upload(client, logged.run_id)
        if run.status != logged.status:
            if run.status == "RUNNING":
                client.update_run(logged.run_id, "RUNNING")
            else:
                client.set_terminated(logged.run_id, run.status)
            logged.status = run.status

    def _create(self, client: MlflowClient, key: str, run: Wanted) -> _Logged:
        assert self.experiment_id
        tags = {FOLDER_TAG: self._folder_id, _KEY_TAG: key}
        if run.parent and (parent_id := self.run_id(run.parent)):
            tags["mlflow.parentRunId"] = parent_id
        created = client.create_run(self.experiment_id, tags=tags, run_name=run.name)
        if run.first_metric:
            client.log_metric(created.info.run_id, run.first_metric, math.nan)
        self._logged[key] = _Logged(created.info.run_id, "RUNNING", {}, tags, {})
        return self._logged[key]

    def _explain(self, error: Exception) -> str:
        text = str(error).replace(self._store.uri.rstrip("/"), str(self._store))
        if "error code 403" in text:
            return "it refused us (403). A host name must be in the server's --allowed-hosts"
        if "Max retries exceeded" in text or "timeout" in text.lower():
            return "it cannot be reached"
        return " ".join(text.partition("[SQL")[0].split())[:300].rstrip(".")
