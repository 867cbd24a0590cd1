import pytest

from distfs.engines import SklearnEngine
from distfs.engines.registry import FAST_ENGINES

MODULES_WITH_CLOCK = [
    "distfs.selector",
    "distfs.coordinator.deadline",
    "distfs.coordinator.time_estimate",
    "distfs.model_selection.nested",
    "distfs.model_selection.trial",
    "distfs.selection.nested_plan",
    "distfs.selection.plan",
]


class VirtualClock:
    """Advances only when an engine runs. A subset costs 1 s on 1,000 rows, and is quadratic in the rows."""

    def __init__(self):
        self.elapsed = 0.0

    def __call__(self):
        return 1000 + self.elapsed

    def add_virtual_cost(self, compute_aggregates):
        def compute_timed_aggregates(engine, base, moves, parts):
            subset_count = len(moves) * len(parts) / engine.n_parts
            self.elapsed += subset_count * (len(engine.problem.folds.rows) / 1000) ** 2
            return compute_aggregates(engine, base, moves, parts)

        return compute_timed_aggregates


@pytest.fixture
def clock(monkeypatch):
    clock = VirtualClock()
    for module in MODULES_WITH_CLOCK:
        monkeypatch.setattr(f"{module}.monotonic", clock)
    monkeypatch.setattr("distfs.execution.task_runner.get_work_time", clock)
    # Read before any is patched, since one engine may inherit the method from another.
    original_methods = {engine: engine.compute_aggregates for engine in [SklearnEngine, *FAST_ENGINES]}
    for engine, compute_aggregates in original_methods.items():
        monkeypatch.setattr(engine, "compute_aggregates", clock.add_virtual_cost(compute_aggregates))
    return clock
