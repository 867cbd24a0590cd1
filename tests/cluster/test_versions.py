"""No function is sent to a process with another Python version.

The servers are real. They report Python 3.11, and record the requests that would contain code.
"""

from functools import partial

import dask.array as da
import pytest
from distributed import Client
from distributed.versions import get_versions
from sklearn.naive_bayes import BernoulliNB

import distfs
from distfs import ClusterError, FeatureSelector
from distfs.cli.main import run_cli
from distfs.cluster import dashboard_routes
from distfs.cluster.versions import PYTHON_VERSION
from tests.cluster.clusters import X, fit_selector, start_thread_cluster, start_worker_process, y

MESSAGE = f"Python is 3.11 there and {PYTHON_VERSION} here"
JOB_ID = "0123456789"
SELECTOR = FeatureSelector(BernoulliNB(), n_features_to_select=1, cv=2, engine="sklearn")
CODE_HANDLERS = [
    "run",
    "run_function",
    "plugin-add",
    "register_worker_plugin",
    "register_scheduler_plugin",
    "update-graph",
    "compute-task",
]


def report_old_python(server):
    """Make `server` report Python 3.11, and return the list of its requests that contain code."""

    def get_old_versions(packages=None):
        report = get_versions(packages)
        report["packages"]["python"] = "3.11.9.final.0"
        return report

    def record_request(handler_name, **_):
        requests.append(handler_name)

    requests = []
    server.handlers["versions"] = get_old_versions
    for handlers in (server.handlers, server.stream_handlers):
        for name in handlers.keys() & CODE_HANDLERS:
            handlers[name] = partial(record_request, name)
    return requests


@pytest.fixture(scope="module", params=["scheduler", "worker"])
def outdated_role(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(outdated_role):
    with start_thread_cluster(1) as cluster:
        requests = report_old_python(
            cluster.scheduler if outdated_role == "scheduler" else cluster.workers[0]
        )
        yield cluster
    assert requests == []


@pytest.fixture(autouse=True)
def runs_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("DISTFS_RUNS", str(tmp_path))


@pytest.mark.parametrize(
    "command",
    [
        ["jobs"],
        *([name, JOB_ID] for name in ("status", "result", "cancel", "resume")),
        *([name, "sklearn:iris", "-k", "1"] for name in ("submit", "select")),
    ],
    ids=lambda command: command[0],
)
def test_command_errors_report_both_python_versions(cluster, outdated_role, command, capsys):
    assert run_cli([*command, "--scheduler", cluster.scheduler_address]) == 2
    error_output = capsys.readouterr().err
    assert MESSAGE in error_output
    assert f"The {outdated_role} tcp://" in error_output


def test_fit_and_submit_errors_report_both_python_versions(cluster):
    with pytest.raises(ClusterError, match=MESSAGE):
        fit_selector(scheduler=cluster.scheduler_address)
    with pytest.raises(ClusterError, match=MESSAGE):
        distfs.submit(SELECTOR, X, y, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize(
    "table", [X, da.from_array(X).map_blocks(lambda block: block)], ids=["numpy", "dask"]
)
def test_current_client_is_checked(cluster, table):
    with Client(cluster), pytest.raises(ClusterError, match=MESSAGE):
        SELECTOR.fit(table, y)


def test_page_is_not_mounted_on_an_outdated_scheduler():
    with start_thread_cluster(0) as cluster, Client(cluster, set_as_default=False) as client:
        requests = report_old_python(cluster.scheduler)
        assert dashboard_routes.mount_dashboard(client) is None
        assert requests == []


def test_worker_that_joins_after_the_check_rejects_tasks():
    """The version RPC returns this worker's real version, so only the check in the task can fail."""
    setup_code = (
        "import sysconfig\ndef get_version(): return '3.11'\nsysconfig.get_python_version = get_version"
    )
    with (
        start_thread_cluster(0) as cluster,
        start_worker_process(cluster.scheduler_address, setup_code=setup_code) as worker,
    ):
        job = distfs.submit(SELECTOR, X, y, scheduler=cluster.scheduler_address)
        with pytest.raises(ClusterError, match=MESSAGE):
            job.result()
        with pytest.raises(ClusterError, match=MESSAGE):
            fit_selector(scheduler=cluster.scheduler_address)
        assert worker.poll() is None
