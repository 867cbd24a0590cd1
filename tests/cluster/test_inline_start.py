"""A run with worker processes starts inline, and switches to a cluster once it is projected to be long."""

import os
import sys
import time
from threading import Event

import dask
import numpy as np
import psutil
import pytest
from sklearn.metrics import get_scorer, make_scorer
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from distfs import FeatureSelector
from distfs.cluster import inline_start
from distfs.cluster.inline_start import InlineStartExecutor
from distfs.core.problem import SEARCH
from distfs.errors import FitError
from distfs.execution.executor import InlineExecutor
from distfs.execution.task_runner import TaskResult
from distfs.execution.tasks import ScoreTask
from tests.cluster.clusters import X, fit_selector, get_scores, get_worker_names, make_faulty_model, y

TIME_LIMIT = 3


class FakeTaskRunner:
    """Advances the simulated time `now` by `seconds_per_fit` for each part of a task."""

    def __init__(self, seconds_per_fit):
        self.seconds_per_fit = seconds_per_fit
        self.now = 0.0

    def run(self, task, worker):
        seconds = self.seconds_per_fit * len(task.parts)
        self.now += seconds
        return TaskResult(np.zeros((1, len(task.parts), 1)), seconds, worker)


class FakeClusterExecutor(InlineExecutor):
    def __init__(self):
        super().__init__(FakeTaskRunner(0))
        self.labels = []
        self.lookahead_arguments = None

    def set_batch_prediction(self, *arguments):
        self.lookahead_arguments = arguments

    def submit(self, label, task):
        self.labels.append(label)
        super().submit(label, task)


def create_task(fit_count=1):
    return ScoreTask(SEARCH, (), [(0,)], range(fit_count))


def wait_for_labels(executor):
    while not (results := executor.collect_results()):
        pass
    return [label for label, _ in results]


@pytest.mark.parametrize(
    ("seconds_per_fit", "fit_counts", "expected_inline_count"),
    [
        pytest.param(0.125, [1] * 10, 10, id="short run"),
        pytest.param(0.125, [1] * 30, 20, id="many tasks"),
        pytest.param(0.125, [1, 24, 1], 1, id="large task"),
        pytest.param(1, [1] * 3, 1, id="slow fit"),
    ],
)
def test_tasks_run_inline_until_the_projected_time_exceeds_the_limit(
    monkeypatch, seconds_per_fit, fit_counts, expected_inline_count
):
    task_runner = FakeTaskRunner(seconds_per_fit)
    monkeypatch.setattr(inline_start, "monotonic", lambda: task_runner.now)
    cluster_executor = FakeClusterExecutor()
    executor = InlineStartExecutor(task_runner, TIME_LIMIT, lambda: cluster_executor)
    for label, fit_count in enumerate(fit_counts):
        assert executor.has_capacity
        executor.submit(label, create_task(fit_count))
        assert wait_for_labels(executor) == [label]
    assert cluster_executor.labels == list(range(expected_inline_count, len(fit_counts)))


def test_blocked_inline_task_and_lookahead_arguments_move_to_the_cluster():
    release_event = Event()
    task_runner = FakeTaskRunner(0)
    task_runner.run = lambda *_: release_event.wait()
    cluster_executor = FakeClusterExecutor()
    executor = InlineStartExecutor(task_runner, 0.1, lambda: cluster_executor)
    executor.set_batch_prediction(iter, 1.0)
    executor.submit("blocked", create_task())
    try:
        assert wait_for_labels(executor) == cluster_executor.labels == ["blocked"]
    finally:
        release_event.set()
    assert executor.collect_results() == []
    assert cluster_executor.lookahead_arguments == (iter, 1.0)


def test_short_fit_starts_no_process():
    initial_children = set(psutil.Process().children())
    events = []
    new_children = set()

    def record_children(_):
        new_children.update(set(psutil.Process().children()) - initial_children)

    with dask.config.set({"distfs.head-start": "60s"}):
        selector = fit_selector(n_jobs=2, callbacks=[events.append, record_children])
    assert get_worker_names(events) == {"inline"}
    assert not new_children
    assert get_scores(selector) == get_scores(fit_selector())


@pytest.fixture
def trusted_user_code(monkeypatch):
    monkeypatch.setattr("distfs.cluster.backend.has_user_code", lambda *_: False)


@pytest.mark.parametrize(
    ("member", "expected"),
    [
        (make_pipeline(StandardScaler(), BernoulliNB()), False),
        (make_pipeline(FunctionTransformer(np.log1p), BernoulliNB()), False),
        (get_scorer("roc_auc"), False),
        (make_pipeline(FunctionTransformer(lambda X: X), BernoulliNB()), True),
        (make_pipeline(StandardScaler(), FakeTaskRunner(0)), True),
        (make_scorer(create_task), True),
    ],
)
def test_user_code_is_detected_at_any_depth(member, expected):
    assert inline_start.has_user_code(member) == expected


def test_estimator_crash_does_not_terminate_the_calling_process():
    with pytest.raises(FitError, match="exit status 7"):
        fit_selector(make_faulty_model(lambda: os._exit(7)), n_jobs=2)


@pytest.mark.usefixtures("trusted_user_code")
def test_long_fit_continues_on_worker_processes_with_the_same_scores():
    def sleep_if_inline():
        if os.getpid() == client_pid:
            time.sleep(2 * TIME_LIMIT)

    client_pid = os.getpid()
    events = []
    selector = fit_selector(make_faulty_model(sleep_if_inline), n_jobs=2, callbacks=[events.append])
    assert {"inline"} < get_worker_names(events)
    assert get_scores(selector) == get_scores(fit_selector())


@pytest.mark.usefixtures("trusted_user_code")
def test_inline_fit_that_exits_raises_fit_error():
    with pytest.raises(FitError, match=r"sys.exit\(3\)"):
        fit_selector(make_faulty_model(lambda: sys.exit(3)), n_jobs=2)


@pytest.mark.usefixtures("trusted_user_code")
def test_inline_fit_error_propagates():
    with pytest.raises(ZeroDivisionError):
        fit_selector(BernoulliNB(), n_jobs=2, scoring=lambda *_: 1 / 0)


def test_fit_does_not_stall_after_openmp_threads_have_started():
    """A process that is forked after a multi-threaded LightGBM fit deadlocks in OpenMP."""
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=2, verbose=-1).fit(X, y)
    events = []
    selector = FeatureSelector(
        model, "sfs", n_features_to_select=1, cv=2, n_jobs=2, callbacks=[events.append]
    )
    with dask.config.set({"distfs.head-start": "60s"}):  # a stalled fit would move to a worker
        selector.fit(X, y)
    assert get_worker_names(events) == {"inline"}
