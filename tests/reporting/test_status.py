import numpy as np

from distfs.core.problem import SEARCH
from distfs.events import Accepted, BatchStarted, Estimated, OuterProgress, Started, TileFinished
from distfs.reporting import status


def test_progress_line_has_the_step_unless_outer_folds_are_interleaved(monkeypatch):
    monkeypatch.setattr(status, "monotonic", lambda: 0)
    listener = status.Status()
    listener(Started("SFS", "knn", "", list("abcdef"), 100, 5, "accuracy", 3, 3, "best"))
    assert str(listener) == "SFS"
    listener(Accepted((0, 1), 2, 0.912, np.zeros(5), 100))
    listener(BatchStarted(SEARCH, (0, 1), [(2,), (3,), (4,), (5,)], 1))
    listener(TileFinished(0.25, 3, "worker"))
    listener(Estimated(60))
    monkeypatch.setattr(status, "monotonic", lambda: 3)
    assert str(listener) == "SFS, 2 features, accuracy 0.912, 1/4 candidates (9 s left), ETA 60 s"
    listener(OuterProgress(1, 5, 1200))
    assert (
        str(listener) == "SFS, 1/5 outer folds done, 2 features, accuracy 0.912, 1,200 evaluations, ETA 60 s"
    )
