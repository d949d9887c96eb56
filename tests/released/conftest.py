import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.released.make import HOME, RELEASES


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def _unpacked(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def released(_unpacked, tmp_path, monkeypatch):
    """The working folder of a user of a release, as if they had worked just here."""

    def link_weights(source, target):
        (os.link if source.endswith(".safetensors") else shutil.copy)(source, target)

    home = shutil.copytree(_unpacked, tmp_path / "home", copy_function=link_weights)
    for path in (*home.rglob("result.json"), *home.glob("*/run.json")):
        path.write_text(path.read_text().replace(str(HOME), json.dumps(str(home))[1:-1]))
    with closing(sqlite3.connect(home / "mlflow.db")) as store, store:
        for table, column in (("runs", "artifact_uri"), ("experiments", "artifact_location")):
            moved = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
            store.execute(moved, (str(HOME), str(home)))
    monkeypatch.chdir(home)
    return home
