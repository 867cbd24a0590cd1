"""Starting a local Dask cluster, and connecting to an existing one."""

import asyncio
import logging
import os
import socket
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any

import dask
import joblib.externals.loky.backend  # noqa: F401  (registers the "loky" start method)
import psutil
from distributed import Client, LocalCluster, Nanny, Worker
from distributed.comm import get_address_host_port

from distfs.cluster import credentials, dashboard_routes, tls
from distfs.cluster.ssl_sockets import IsolatedSecurity
from distfs.cluster.versions import check_scheduler, translate_connection_errors
from distfs.errors import ClusterError
from distfs.execution.threads import run_in_background

CONNECT_TIMEOUT_SECONDS = 5
GRACE_PERIOD_FRACTION = 0.8  # of a nanny's timeout, after which it kills its worker, as in Dask
LOCAL_SETTINGS = {
    # Unlike "spawn", it does not run the user's script again, which therefore needs no __main__ guard.
    "distributed.worker.multiprocessing-method": "loky",
    # By default a worker that restarts slowly is removed permanently.
    "distributed.deploy.lost-worker-timeout": "1h",
    "distributed.worker.http.routes": [],  # Dask's HTTP servers do not authenticate
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1TB",
}


class LokyNanny(Nanny):
    """A nanny that kills an unresponsive worker by its pid, because `LokyProcess.kill` does not work."""

    async def kill(self, timeout: float = 5, reason: str = "nanny-kill") -> None:
        # Doubling `timeout` prevents the base class from calling `LokyProcess.kill`.
        shutdown_task = asyncio.create_task(super().kill(timeout=2 * timeout, reason=reason))
        await asyncio.wait([shutdown_task], timeout=GRACE_PERIOD_FRACTION * timeout)
        worker_pid = self.pid
        if not shutdown_task.done() and worker_pid:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(worker_pid).kill()
        await shutdown_task


@contextmanager
def start_local_cluster(
    worker_count: int,
    processes: bool,
    port: int = 0,
    allowed_failures: int | None = None,
    write_credentials: bool = False,
) -> Iterator[Client]:
    """Yield the client of a new cluster of single-threaded workers, on loopback and with mutual TLS.

    Unless Dask's configuration has certificates for all roles, the cluster generates a certificate. It stays
    in memory, or with `write_credentials` is also written to a file for the user's other processes.
    """
    has_certificates = tls.has_certificates_for_all_roles()
    security = (
        IsolatedSecurity(require_encryption=True) if has_certificates else credentials.generate_security()
    )
    with ExitStack() as stack:
        stack.callback(_remove_worker_environment, set(os.environ))
        # Workers import from their scratch directory, whose default parent all users share.
        scratch_directory = stack.enter_context(
            TemporaryDirectory(
                prefix="distfs-", dir=dask.config.get("temporary-directory", None), ignore_cleanup_errors=True
            )
        )
        stack.enter_context(dask.config.set(LOCAL_SETTINGS))
        # `mount_dashboard` adds the routes, and protects them with a token.
        with dask.config.set({"distributed.scheduler.http.routes": []}):
            cluster = LocalCluster(
                n_workers=worker_count,
                threads_per_worker=1,
                processes=processes,
                worker_class=LokyNanny if processes else Worker,
                memory_limit=0,  # Dask cannot spill an engine, and would only pause or kill its worker
                host="127.0.0.1",
                scheduler_port=port,
                protocol="tls://",
                security=security,
                local_directory=scratch_directory,
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={
                    "dashboard": False,
                    "allowed_failures": allowed_failures,
                    "local_directory": scratch_directory,
                },
                silence_logs=logging.CRITICAL,
            )
        stack.enter_context(cluster)
        client = stack.enter_context(Client(cluster, set_as_default=False))
        scheduler: Any = cluster.scheduler
        if not has_certificates:
            stack.enter_context(credentials.register_security(security, scheduler.port, write_credentials))
        _disable_batching(
            client.scheduler_comm, *scheduler.client_comms.values(), *scheduler.stream_comms.values()
        )
        dashboard_routes.mount_dashboard(client, is_private_scheduler=True)
        yield client


def _disable_batching(*streams: Any) -> None:
    """Set the batching interval of `streams` to 0. Dask's latency of up to 10 ms dominates short steps."""
    for stream in streams:
        stream.interval = 0


def _remove_worker_environment(original_names: set[str]) -> None:
    """Unset the environment variables that Dask sets for its workers, except `original_names`."""
    for name in dask.config.get("distributed.nanny.pre-spawn-environ").keys() | {"PYTHONHASHSEED"}:
        if name not in original_names:
            os.environ.pop(name, None)


def connect_to_scheduler(address: str) -> Client:
    """Return a client of `address`. This user's distfs clusters use TLS regardless of the scheme."""
    if security := credentials.find_security(address):
        address = f"tls://{address.rpartition('://')[2]}"
    else:
        address = tls.resolve_address(address)
        security = IsolatedSecurity()
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, security=security)
    except (OSError, ValueError, TypeError, RuntimeError, AssertionError) as error:
        cause = _diagnose_connection_failure(address)
        raise ClusterError(f"Cannot reach a Dask scheduler at {address}: {cause}") from error
    _disable_batching(client.scheduler_comm)
    return client


def _diagnose_connection_failure(address: str) -> str:
    """Return why connecting to `address` failed. Dask reports a closed port and a TLS error identically."""
    try:
        socket.create_connection(get_address_host_port(address), CONNECT_TIMEOUT_SECONDS).close()
    except (OSError, ValueError, OverflowError) as error:
        return str(error)
    return tls.describe_handshake_failure(address)


@contextmanager
def open_connection(address: str) -> Iterator[Client]:
    """Yield a client of `address`, and close it with a timeout in case the scheduler is unresponsive."""
    client = connect_to_scheduler(address)
    try:
        with translate_connection_errors(client):
            check_scheduler(client)
        yield client
    finally:
        wait([run_in_background(client.close)], CONNECT_TIMEOUT_SECONDS)
