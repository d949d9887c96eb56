import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

_USERS_SETTINGS = ("RAY_ADDRESS", "SWEEP_DATA", "SWEEP_STORAGE", "MLFLOW_TRACKING_URI")
os.environ.update(
    OMP_NUM_THREADS="1",  # on a busy machine, torch's threads wait for each other
    MLFLOW_DISABLE_TELEMETRY="true",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="off:",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A parallel worker takes whole files, and one takes all tests that share the `swept` run."""
    for item in items:
        group = "swept" if "swept" in item.fixturenames else item.module.__name__
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def _apart_from_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(cache / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for name in _USERS_SETTINGS:
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("SWEEP_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("SWEEP_TEST_DATA does not name the folder of real test data")
    return Path(folder)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small synthetic dataset. Tests that edit it take a copy."""
    from detector.data.synthetic import generate

    folder = tmp_path_factory.mktemp("data") / "scenes"
    generate(folder, {"train": 48, "val": 16, "test": 16})
    return folder


@pytest.fixture(scope="session")
def _empty_store(tmp_path_factory):
    from sweep.outputs.mlflow.database import create_unless_in_use

    create_unless_in_use(path := tmp_path_factory.mktemp("store") / "mlflow.db")
    return path


@pytest.fixture
def workplace(_empty_store, tmp_path_factory, monkeypatch):
    """A working folder with an MLflow store, where commands run their trials in this process."""
    from tests.support.executor import InProcess

    monkeypatch.chdir(folder := tmp_path_factory.mktemp("workplace"))
    monkeypatch.setattr("sweep.pipeline.RayExecutor", InProcess)
    shutil.copy(_empty_store, folder)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)
