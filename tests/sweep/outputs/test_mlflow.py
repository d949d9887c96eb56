"""What MLflow is told, and what the user is told of it, away from the usual store."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from mlflow import MlflowClient

from sweep.outputs.mlflow.mirror import Mirror, Wanted
from sweep.outputs.mlflow.store import TrackingStore


def test_a_killed_trial_is_not_tagged_as_running(workplace):
    store = TrackingStore.from_environment()

    def state_of(mirror, key):
        run = MlflowClient(store.uri).get_run(mirror.run_ids[key])
        return run.info.status, run.data.tags["state"]

    killed, interrupted = (Mirror(store, "trials", name) for name in ("killed", "interrupted"))
    for mirror in (killed, interrupted):
        mirror.wanted["a"] = Wanted("a", {}, {"state": "running"})
        assert mirror.flush()
    interrupted.close("KILLED")
    killed.wanted.clear()
    killed.close("KILLED")
    (later := Mirror(store, "trials", "killed")).flush()
    later.close("KILLED")
    assert state_of(interrupted, "a") == state_of(later, "a") == ("KILLED", "killed")


@pytest.mark.parametrize(
    ("body", "advice"),
    [(b"Permission denied", "user's rights"), (b"Invalid Host header - ...", "--allowed-hosts")],
)
def test_a_403_is_explained_by_its_cause(body, advice):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = Mirror(TrackingStore(f"http://127.0.0.1:{server.server_port}"), "trials", "folder")
        assert not mirror.flush() and advice in mirror.trouble
        mirror.close("FAILED")
        server.shutdown()


def test_links_for_other_stores(monkeypatch):
    postgres = TrackingStore("postgresql://lab:secret@db/mlflow")
    assert postgres.ui_command().endswith('--backend-store-uri "$MLFLOW_TRACKING_URI"')
    served = TrackingStore("https://lab:secret@mlflow.example.org/")
    assert served.runs_link("7") == "https://mlflow.example.org/#/experiments/7/runs"
    host = SimpleNamespace(host="https://lab.example.org/")
    monkeypatch.setattr("sweep.outputs.mlflow.store.get_databricks_host_creds", lambda uri: host)
    databricks = TrackingStore("databricks://lab")
    assert databricks.runs_link("7") == "https://lab.example.org/ml/experiments/7/runs"
    assert served.ui_command() is databricks.ui_command() is None
