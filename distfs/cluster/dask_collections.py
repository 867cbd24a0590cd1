"""Loading a Dask array or frame into memory, since every worker needs the complete table."""

import sys
from contextlib import ExitStack, suppress
from math import isnan
from typing import Any

import psutil
lazy from dask.sizeof import sizeof
lazy from dask.utils import format_bytes
lazy from distributed import Client, get_client

from distfs.errors import InputError
lazy from distfs.cluster import connection, versions

TABLE_COPY_COUNT = 2  # the table, and the working copy of an engine or a fit


def is_dask_collection(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def gather_collection(data: Any, scheduler: str | None = None) -> Any:
    """Compute `data` if it is a Dask collection that fits in memory. Return any other object unchanged."""
    if not is_dask_collection(data):
        return data
    _check_default_client()
    table_bytes = _estimate_bytes(data)
    memory_limit = min([psutil.virtual_memory().total, *_fetch_worker_memory_limits(scheduler)])
    if TABLE_COPY_COUNT * table_bytes > memory_limit:
        raise InputError(
            f"The Dask table takes about {format_bytes(table_bytes)}. This process and every worker need "
            f"memory for {TABLE_COPY_COUNT} copies, but one has only {format_bytes(memory_limit)}. "
            "Select on a sample of the rows; transform then accepts the complete table."
        )
    return data.compute()


def _check_default_client() -> None:
    """Check the Python version of the current client's cluster, to which `compute` sends functions."""
    if "distributed" not in sys.modules:
        return
    try:
        client = get_client()
    except ValueError:
        return
    with versions.translate_connection_errors(client):
        versions.check_scheduler(client)
        versions.check_workers(client, {"Python": versions.PYTHON_VERSION})


def _estimate_bytes(collection: Any) -> int:
    """Return the size of `collection`, extrapolated from its first partition if the metadata lacks it."""
    is_frame = hasattr(collection, "memory_usage")
    if not is_frame and not isnan(collection.nbytes):  # NaN if the chunk sizes are unknown
        return int(collection.nbytes)
    partition_count = collection.npartitions if is_frame else collection.numblocks[0]
    return sizeof(collection.partitions[0].compute()) * partition_count


def _fetch_worker_memory_limits(scheduler: str | None) -> list[int]:
    if scheduler is None and "distributed" not in sys.modules:
        return []
    with ExitStack() as stack, suppress(ValueError):  # there is no current client
        client = stack.enter_context(connection.open_connection(scheduler)) if scheduler else Client.current()
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        return [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
    return []
