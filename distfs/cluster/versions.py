"""Version checks. Scores are reproducible only with equal versions, and mismatched bytecode crashes Python.

cloudpickle serializes nested functions as bytecode, so these checks use only plain-data requests and run
before any function is sent.
"""

import operator
import pickle
import re
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cloudpickle
from dask.task_spec import Task
from distributed import Client, Future
from distributed.versions import get_versions

from distfs.errors import ClusterError

PACKAGES = ["distfs", "scikit-learn", "numba"]
PYTHON_VERSION = sysconfig.get_python_version()  # major.minor
REQUEST_TIMEOUT_SECONDS = 60

type Versions = dict[str, str | None]


def _parse_versions(report: dict[str, Any]) -> Versions:
    """Extract the compared versions from `report`, a return value of Dask's `get_versions`."""
    package_versions = report["packages"]
    major, minor, *_ = package_versions["python"].split(".")
    return {"Python": f"{major}.{minor}"} | {name: package_versions[name] for name in PACKAGES}


@cache
def get_local_versions() -> Versions:
    return _parse_versions(get_versions(PACKAGES))


def require_same_versions(expected: Versions, actual: Versions, address: str, role: str = "worker") -> None:
    """Raise ClusterError if the `actual` versions of the process at `address` differ from `expected`."""
    differences = [
        f"{name} is {actual[name] or 'not installed'} there and {version} here"
        for name, version in expected.items()
        if version and actual[name] != version
    ]
    if differences:
        raise ClusterError(
            f"The {role} {address} differs from this client: {'; '.join(differences)}. "
            "Install the same versions on the client and the cluster."
        )


def call_scheduler(client: Client, handler: str, **arguments: Any) -> Any:
    """Call a scheduler handler with plain data. Unlike the client's methods, this has a timeout."""
    if client.scheduler is None:
        raise ConnectionError("the connection has closed")
    method = getattr(client.scheduler, handler)
    return client.sync(method, callback_timeout=REQUEST_TIMEOUT_SECONDS, **arguments)


@contextmanager
def translate_connection_errors(client: Client) -> Iterator[None]:
    """Raise ClusterError for a connection failure during a version check."""
    address = client.scheduler and client.scheduler.address
    try:
        yield
    except OSError as error:  # includes TimeoutError
        raise ClusterError(f"The cluster at {address} did not report its versions: {error!r}.") from error


def check_scheduler(client: Client) -> None:
    """Raise ClusterError if the scheduler's Python version differs. It needs none of `PACKAGES`."""
    scheduler_versions = _parse_versions(call_scheduler(client, "versions", packages=PACKAGES))
    address = client.scheduler.address  # type: ignore[union-attr]
    require_same_versions({"Python": PYTHON_VERSION}, scheduler_versions, address, role="scheduler")


def fetch_worker_versions(client: Client) -> dict[str, Versions]:
    """Return the versions of each reachable worker, by address."""
    request = {"op": "versions", "packages": PACKAGES}
    reports = call_scheduler(client, "broadcast", msg=request, on_error="ignore")
    return {address: _parse_versions(report) for address, report in reports.items()}


def check_workers(client: Client, expected: Versions) -> list[str]:
    """Require the `expected` versions on each reachable worker, and return the workers' addresses."""
    versions_by_address = fetch_worker_versions(client)
    for address, worker_versions in versions_by_address.items():
        require_same_versions(expected, worker_versions, address)
    return list(versions_by_address)


def run_on_scheduler(client: Client, function: Callable[..., Any]) -> Any:
    """Return the result of `function` on the scheduler.

    The version check precedes every call, because a client reconnects to a scheduler that has been replaced.
    """
    check_scheduler(client)
    return client.run_on_scheduler(function, callback_timeout=REQUEST_TIMEOUT_SECONDS)


def submit_pickled(client: Client, function: Callable[[], Any], **options: Any) -> Future:
    """Submit `function` as bytes, which only a worker with this Python version unpickles.

    The scheduler needs none of the function's modules, and a module that a worker lacks is an ordinary
    exception. A worker can join after any check, so the task looks up its payload by the worker's Python
    version, using only the standard library. `translate_version_error` explains a failed lookup.
    """
    payloads = {PYTHON_VERSION: cloudpickle.dumps(function)}
    payload = Task(None, operator.getitem, payloads, Task(None, sysconfig.get_python_version))
    return client.submit(operator.call, Task(None, pickle.loads, payload), **options)


def translate_version_error(error: object) -> ClusterError | None:
    """Return a ClusterError if `error` shows that a worker rejected a task of `submit_pickled`."""
    if isinstance(error, KeyError) and (match := re.fullmatch(r"'(3\.\d\d)'", str(error))):
        return ClusterError(
            f"A worker that joined the cluster differs from this client: Python is {match[1]} there and "
            f"{PYTHON_VERSION} here. Stop that worker."
        )
    return None
