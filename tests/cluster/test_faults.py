import ctypes
import os
import signal
import sys
import time
from contextlib import ExitStack

import dask
import numpy as np
import pytest
from distributed import Client, Worker
from sklearn.exceptions import FitFailedWarning
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from distfs import ClusterError, FeatureSelector
from distfs.cluster.timeouts import INITIAL_TIMEOUT_SECONDS, MIN_TIMEOUT_SECONDS, TimeoutPolicy
from distfs.core.problem import SEARCH, ProblemSlice
from distfs.errors import ClusterWarning, FitError
from distfs.events import TileFinished
from tests.cluster.clusters import (
    FAULTY_COLUMN,
    NO_INLINE_START,
    fit_selector,
    get_scores,
    get_worker_names,
    make_faulty_model,
    start_dask_process,
    start_thread_cluster,
    start_worker_process,
)


@pytest.fixture(autouse=True)
def no_inline_start():
    """An inline fit that crashed would terminate the test process."""
    with dask.config.set(NO_INLINE_START):
        yield


def create_first_tile_callback(action):
    """Return a callback that calls `action` when the first tile has finished."""
    pending_actions = [action]

    def run_pending_action(event):
        if pending_actions and isinstance(event, TileFinished):
            pending_actions.pop()()

    return run_pending_action


def test_segfault_error_names_the_columns_and_the_signal():
    with pytest.raises(FitError, match=rf"positions \[{FAULTY_COLUMN}\] crashed its process \(SIGSEGV\)"):
        fit_selector(make_faulty_model(lambda: ctypes.string_at(0)), n_jobs=2)


def test_crashing_subset_scores_nan_and_other_scores_are_unchanged():
    with pytest.warns(FitFailedWarning), pytest.warns(ClusterWarning, match="exit status 7"):
        selector = fit_selector(
            make_faulty_model(lambda: os._exit(7)), n_jobs=2, error_score=np.nan, n_features_to_select=1
        )
    assert not selector.support_[FAULTY_COLUMN]
    actual = get_scores(selector)
    assert np.isnan(actual.pop((FAULTY_COLUMN,))).any()
    expected = get_scores(fit_selector(n_features_to_select=1))
    del expected[FAULTY_COLUMN,]
    assert expected.keys() == {(0,), (1,), (3,)}
    assert actual == expected


def test_task_is_retried_after_its_worker_is_killed(tmp_path):
    marker_path = tmp_path / "killed"

    def kill_worker_once():
        if not marker_path.exists():
            marker_path.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    selector = fit_selector(make_faulty_model(kill_worker_once), n_jobs=2, error_score=np.nan)
    assert marker_path.exists()
    assert get_scores(selector) == get_scores(fit_selector())


def test_sys_exit_in_a_fit_does_not_stop_its_worker():
    with start_thread_cluster(1) as cluster:
        with pytest.raises(FitError, match=r"sys.exit\(3\)"):
            fit_selector(make_faulty_model(lambda: sys.exit(3)), scheduler=cluster.scheduler_address)
        assert get_scores(fit_selector(scheduler=cluster.scheduler_address)) == get_scores(fit_selector())


def test_queue_time_does_not_count_towards_the_timeout(recwarn):
    expected = get_scores(fit_selector())
    with (
        start_thread_cluster(1) as cluster,
        Client(cluster) as client,
        dask.config.set({"distfs.fit-limit": "10s"}),
    ):
        blocking_future = client.submit(time.sleep, 3, priority=10)
        assert get_scores(fit_selector()) == expected
        assert blocking_future.done()
    assert not [warning for warning in recwarn if warning.category is ClusterWarning]


def test_timeout_scales_with_the_slowest_fit_on_the_same_rows():
    policy = TimeoutPolicy()
    policy.record_duration(ProblemSlice(rows=100), 0.01)
    assert policy.get_timeout(ProblemSlice(rows=100)) == MIN_TIMEOUT_SECONDS
    assert policy.get_timeout(SEARCH) == INITIAL_TIMEOUT_SECONDS
    for seconds in (3600, 1):
        policy.record_duration(SEARCH, seconds)
    assert policy.get_timeout(SEARCH) == 360_000
    assert policy.get_timeout(SEARCH, cell_count=2) == 720_000


def test_closing_a_local_cluster_kills_a_worker_that_holds_the_gil(tmp_path):
    pid_path = tmp_path / "pid"

    def hold_gil():
        pid_path.write_text(str(os.getpid()))
        ctypes.PyDLL(None).sleep(1000)

    def interrupt_when_blocked(_):
        if pid_path.exists() and pid_path.read_text():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_selector(make_faulty_model(hold_gil), n_jobs=2, callbacks=[interrupt_when_blocked])
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_path.read_text()), 0)


@pytest.mark.parametrize(
    ("signal_number", "message"),
    [(signal.SIGKILL, "Lost the connection"), (signal.SIGSTOP, "not responded for 3 s")],
)
def test_killed_or_stopped_scheduler_raises_cluster_error(closed_address, signal_number, message):
    with (
        start_dask_process("scheduler", "--port", closed_address.rpartition(":")[2]) as scheduler,
        start_worker_process(closed_address),
        dask.config.set({"distfs.scheduler-wait": "3s"}),
    ):
        Client(closed_address, timeout=60, set_as_default=False).close()
        callback = create_first_tile_callback(lambda: scheduler.send_signal(signal_number))
        with pytest.raises(ClusterError, match=message):
            fit_selector(scheduler=closed_address, callbacks=[callback])


def test_cluster_without_workers_times_out():
    with (
        start_thread_cluster(0) as cluster,
        dask.config.set({"distfs.worker-wait": "1s"}),
        pytest.raises(ClusterError, match="no workers for 1 s"),
    ):
        fit_selector(scheduler=cluster.scheduler_address)


def test_fit_continues_on_a_replacement_worker():
    with start_thread_cluster(1) as cluster:

        def replace_worker():
            cluster.scale(0)
            cluster.sync(cluster._correct_state)
            cluster.scale(1)

        callback = create_first_tile_callback(replace_worker)
        selector = fit_selector(scheduler=cluster.scheduler_address, callbacks=[callback])
    assert get_scores(selector) == get_scores(fit_selector())


@pytest.mark.parametrize("joins_late", [False, True])
def test_worker_with_another_package_version_is_rejected(tmp_path, joins_late):
    (tmp_path / "numba-0.1.dist-info").mkdir()
    (tmp_path / "numba-0.1.dist-info" / "METADATA").write_text("Name: numba\nVersion: 0.1\n")
    with start_thread_cluster(0) as cluster, Client(cluster) as client, ExitStack() as stack:
        processes = []

        def start_worker_once(_event=None):
            if not processes:
                process = start_worker_process(cluster.scheduler_address, PYTHONPATH=str(tmp_path))
                processes.append(stack.enter_context(process))
                client.wait_for_workers(1)

        if not joins_late:
            start_worker_once()
        with pytest.raises(ClusterError, match=r"numba is 0\.1 there"):
            fit_selector(callbacks=[start_worker_once if joins_late else pytest.fail])


class ClientOnlyClassifier(BernoulliNB):
    """Pickled by reference, so a worker must import this module."""


@pytest.mark.parametrize(
    ("missing_module", "message"),
    [("distfs", "lacks this version of distfs"), ("tests", "cannot load the model.*tests")],
)
def test_error_names_a_module_that_is_missing_on_a_worker(missing_module, message):
    setup_code = f"import sys; sys.modules[{missing_module!r}] = None"
    with (
        start_thread_cluster(0) as cluster,
        start_worker_process(cluster.scheduler_address, setup_code=setup_code) as worker,
    ):
        with pytest.raises(ClusterError, match=message):
            fit_selector(ClientOnlyClassifier(), scheduler=cluster.scheduler_address)
        assert worker.poll() is None


@pytest.mark.parametrize(("ordinary_worker_count", "expected"), [(1, {"0"}), (0, {"coordinator"})])
def test_coordinator_worker_evaluates_only_without_other_workers(ordinary_worker_count, expected):
    events = []
    with start_thread_cluster(ordinary_worker_count) as cluster:
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "resources": {"coordinator": 1}}
        cluster.worker_spec["coordinator"] = {"cls": Worker, "options": options}
        cluster.sync(cluster._correct_state)
        fit_selector(scheduler=cluster.scheduler_address, callbacks=[events.append])
    assert get_worker_names(events) == expected


def test_selector_inside_the_estimator_does_not_deadlock_on_one_thread():
    model = make_pipeline(FeatureSelector(BernoulliNB(), "sfs", n_features_to_select=1, cv=2), BernoulliNB())
    expected = get_scores(fit_selector(model))
    with start_thread_cluster(1) as cluster, Client(cluster):
        assert get_scores(fit_selector(model)) == expected
