"""MLflow's SQLite file: creating it whole or not at all, and copying one run's part of it."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mlflow import MlflowClient

FOLDER_TAG = "blursweep.folder"
_RUNS = f"run_uuid IN (SELECT run_uuid FROM store.tags WHERE key = '{FOLDER_TAG}' AND value = :id)"
_EXPERIMENTS = "experiment_id IN (SELECT experiment_id FROM main.runs)"
_SCHEMA_ROWS = {"alembic_version": "true", "workspaces": "name = 'default'"}
_OWN_ROWS = {
    **dict.fromkeys(["runs", "tags", "params", "metrics", "latest_metrics"], _RUNS),
    "experiments": _EXPERIMENTS,
    "experiment_tags": f"{_EXPERIMENTS} AND key = 'mlflow.experimentKind'",
}


def create_unless_in_use(path: Path) -> None:
    """MLflow makes its tables in many steps, and cannot go on from a store that is half made."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path, timeout=60)) as store:
        names = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        tables = (name for (name,) in names if name not in _SCHEMA_ROWS)
        if any(store.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchall() for table in tables):
            return
        with tempfile.TemporaryDirectory(prefix="blursweep-") as scratch:
            MlflowClient(f"sqlite:///{scratch}/new.db")
            with closing(sqlite3.connect(f"{scratch}/new.db")) as new:
                new.backup(store)  # one transaction


def part_of(path: Path, folder_id: str) -> bytes:
    """A store with one folder's runs, and nothing of any other project's."""
    with closing(sqlite3.connect(":memory:", timeout=60, isolation_level=None)) as copy:
        copy.execute("ATTACH ? AS store", (str(path),))
        schema = "SELECT sql FROM store.sqlite_master WHERE name NOT LIKE 'sqlite_%'"
        for (statement,) in copy.execute(f"{schema} ORDER BY type != 'table'").fetchall():
            copy.execute(statement)
        for table, rows in (_SCHEMA_ROWS | _OWN_ROWS).items():
            query = f"INSERT INTO main.{table} SELECT * FROM store.{table} WHERE {rows}"
            copy.execute(query, {"id": folder_id})
        return copy.serialize()
