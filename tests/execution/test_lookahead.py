import time
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB

from distfs import FFSR, SBS, SFFS, FeatureSelector
from distfs.coordinator.batch_predictor import BatchPredictor
from distfs.core.feature_groups import make_feature_groups
from distfs.execution import lookahead, tiles
from distfs.execution.executor import ExecutorProxy
from distfs.protocol import FAILED, Evaluate, Sizes, apply_move
from tests.cluster.clusters import get_scores, start_thread_cluster
from tests.tables import make_classification

X, y = make_classification(100)
X = X[:, :6].copy()
X[:2] = np.arange(6)  # so that a fit can identify its columns
FOLDS = [(np.r_[0, 2:50], np.r_[50:100]), (np.r_[1, 50:100], np.r_[2:50])]


@pytest.fixture
def scheduler_address(monkeypatch):
    """Yield the address of a cluster with `MIN_SLOTS` slots, with limits that force speculation."""
    monkeypatch.setattr(lookahead, "MAX_TILE_SECONDS", 0)
    monkeypatch.setattr(tiles, "MAX_TILE_SECONDS", 1e-4)
    with start_thread_cluster(1, threads_per_worker=lookahead.MIN_SLOTS) as cluster:
        yield cluster.scheduler_address


@dataclass
class TaskLog:
    """The cells that passed through `Lookahead`."""

    requested: set = field(default_factory=set)  # by the search
    submitted: set = field(default_factory=set)  # to the cluster, as regular tasks
    speculative: set = field(default_factory=set)  # submitted to the cluster before any request
    completed: set = field(default_factory=set)


class RecordingExecutor(ExecutorProxy):
    def __init__(self, inner, task_log):
        super().__init__(inner, inner.task_runner)
        self._task_log = task_log

    def submit(self, label, task):
        self._task_log.submitted.add(label)
        self._inner.submit(label, task)

    def submit_speculative(self, label, task):
        if label not in self._task_log.requested:
            self._task_log.speculative.add(label)
        self._inner.submit_speculative(label, task)

    def pop_dropped_labels(self):
        return self._inner.pop_dropped_labels()

    def collect_results(self):
        results = self._inner.collect_results()
        self._task_log.completed.update(label for label, _ in results)
        return results


@pytest.fixture
def task_log(monkeypatch):
    task_log = TaskLog()
    original_init = lookahead.Lookahead.__init__
    original_submit = lookahead.Lookahead.submit

    def init_with_recorder(self, inner):
        original_init(self, RecordingExecutor(inner, task_log))

    def record_and_submit(self, label, task):
        task_log.requested.add(lookahead.Cell(task.base, task.moves[0], task.parts[0]))
        original_submit(self, label, task)

    monkeypatch.setattr(lookahead.Lookahead, "__init__", init_with_recorder)
    monkeypatch.setattr(lookahead.Lookahead, "submit", record_and_submit)
    return task_log


def fit_selector(failure_marker, search, is_failing=lambda columns: False, slow_column=None, scheduler=None):
    """Fit with a model that sleeps on a cluster, and touches `failure_marker` and raises if `is_failing`."""

    class InstrumentedClassifier(GaussianNB):
        def fit(self, X, y):
            columns = X[0].astype(int).tolist()
            if is_failing(columns):
                failure_marker.touch()
                raise ZeroDivisionError
            if scheduler:
                time.sleep(1 if columns == [slow_column] else 0.03 * (1 + columns[-1]))
            return super().fit(X, y)

    selector = FeatureSelector(
        InstrumentedClassifier(), search, n_features_to_select=3, cv=FOLDS, scheduler=scheduler
    )
    return selector.fit(X, y)


@pytest.mark.parametrize("search", ["sffs", "sbfs"])
def test_speculative_results_are_used_and_change_no_score(scheduler_address, task_log, tmp_path, search):
    distributed_selector = fit_selector(tmp_path / "failed", search, scheduler=scheduler_address)
    # The search requested these cells, and their only results came from speculative tasks.
    used_cells = (task_log.speculative & task_log.requested) - task_log.submitted
    assert used_cells
    assert used_cells <= task_log.completed
    assert get_scores(distributed_selector) == get_scores(fit_selector(tmp_path / "failed", search))


def test_failed_speculative_task_does_not_fail_the_run(scheduler_address, tmp_path):
    failure_marker = tmp_path / "failed"
    inline_selector = fit_selector(failure_marker, "sfs")
    [best_column] = inline_selector.subsets_[1]["feature_idx"]

    def is_failing(columns):
        return len(columns) > 1 and best_column not in columns

    # While the best column's fit is running, another column is predicted to be selected.
    distributed_selector = fit_selector(failure_marker, "sfs", is_failing, best_column, scheduler_address)
    assert get_scores(distributed_selector) == get_scores(inline_selector)
    assert failure_marker.exists()


def test_failed_speculative_task_raises_if_the_search_requests_it(scheduler_address, tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit_selector(
            tmp_path / "failed", "sfs", lambda columns: len(columns) > 1, scheduler=scheduler_address
        )


@pytest.mark.parametrize("search", [SFFS(), SBS(), FFSR(pool_size=4)])
def test_exact_score_estimates_predict_every_batch(search):
    def compute_score(subset):
        return np.sin(np.sum(np.sqrt(subset))) if subset else FAILED

    predictor = BatchPredictor(search, make_feature_groups("abcdef", None, None), Sizes(3, 3))
    steps = predictor.run_search()
    response = None
    requested_batches = []
    predictions = []
    with suppress(StopIteration):
        while True:
            request = steps.send(response)
            response = None
            if isinstance(request, Evaluate):
                requested_batches.append((request.base, list(request.moves)))
                predictions.append(list(predictor.predict_batches(compute_score)))
                response = [compute_score(apply_move(request.base, move)) for move in request.moves]
    assert len(requested_batches) > 3
    assert predictions == [requested_batches[i:] for i in range(len(requested_batches))]
