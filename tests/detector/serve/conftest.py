import pytest

from benchmarks.predicting import write_untrained_model
from detector.recipe import PRESETS
from tests.support.commands import TINY


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """It is untrained."""
    folder = tmp_path_factory.mktemp("model")
    write_untrained_model(folder, PRESETS["quick"].changed(**TINY).architecture)
    return folder
