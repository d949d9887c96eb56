import gc
import sys
import weakref
from contextlib import suppress

from blur.support.parallel import BackgroundWorker


class Model:
    pass


def test_a_stopped_trial_leaves_nothing_for_the_collector():
    """Tune stops a trial by raising SystemExit in the thread that reports."""
    references = []

    def trial():
        references.append(weakref.ref(model := Model()))
        with BackgroundWorker() as sender:
            sender.start(sys.exit, 0)
            sender.wait()
        return model

    gc.disable()
    try:
        with suppress(SystemExit):
            trial()
        assert references[0]() is None
    finally:
        gc.enable()
