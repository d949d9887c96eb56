from types import SimpleNamespace

import pytest

from detector.history import History
from sweep.trials import progress
from sweep.trials.job import Update
from tests.support.plans import make_job


@pytest.mark.parametrize("can_grow", [True, False])
def test_waiting_is_told_once_unless_a_trial_only_waits_its_turn(
    scenes, tmp_path, capsys, monkeypatch, can_grow
):
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_WAITING_IS_TOLD", 0)
    first, second = (make_job(scenes, tmp_path, steps=steps) for steps in (5, 6))
    executor = SimpleNamespace(can_grow=can_grow)
    with progress.TrialProgress([first, second], lambda: 600, executor, set()) as shown:
        for step in (0, 1):
            shown.show(first, Update(state="running", history=History(step=step)))
            shown.tick()
    told = capsys.readouterr().err
    assert told.count("Waiting for the autoscaler to add a node with 1 CPU") == can_grow
    assert told.count("`ray status --verbose` says why") == can_grow
