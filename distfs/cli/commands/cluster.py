"""`distfs cluster`."""

import json
import signal
from argparse import Namespace
from contextlib import ExitStack, suppress
from time import sleep

from distfs.cluster.backend import count_workers
from distfs.cluster.connection import start_local_cluster
from distfs.cluster.credentials import get_credentials_path
from distfs.cluster.dashboard_routes import mount_dashboard
from distfs.errors import ClusterError
from distfs.jobs.record_files import open_storage
from distfs.reporting.text import print_to_stderr

POLL_INTERVAL_SECONDS = 0.5


def run_cluster(options: Namespace) -> None:
    worker_count = count_workers(options.workers)
    runs_url = open_storage().url
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            client = stack.enter_context(
                start_local_cluster(worker_count, processes=True, port=options.port, write_credentials=True)
            )
        except ClusterError:
            raise
        except RuntimeError as error:
            raise ClusterError(
                f"Cannot start a cluster on port {options.port}: {_find_root_cause(error)}. See --port."
            ) from error
        address = client.scheduler.address
        dashboard_url = mount_dashboard(client)
        credentials_path = get_credentials_path(client.cluster.scheduler.port)
        has_credentials_file = credentials_path.exists()  # not with user-supplied certificates
        description = {
            "scheduler": address,
            "n_workers": worker_count,
            "runs": runs_url,
            "dashboard": dashboard_url,
            "credentials": str(credentials_path) if has_credentials_file else None,
        }
        print(json.dumps(description) if options.json else address, flush=True)
        lines = [
            f"A cluster of {worker_count} worker(s) is running on this machine, with journals in {runs_url}.",
            f"Submit to it with `distfs submit DATA --scheduler {address}`. Ctrl-C stops it.",
        ]
        if has_credentials_file:
            lines.append(f"Only you can connect. Dask's tools need DASK_CONFIG={credentials_path}")
        if dashboard_url:
            lines.append(f"Watch its jobs at {dashboard_url}")
        print_to_stderr(*lines)
        while client.status == "running":
            sleep(POLL_INTERVAL_SECONDS)


def _find_root_cause(error: BaseException) -> BaseException:
    while error.__cause__:
        error = error.__cause__
    return error
