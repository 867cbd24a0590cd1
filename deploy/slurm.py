"""Run a scheduler here and its workers as SLURM jobs, over mutual TLS, until Ctrl-C or SIGTERM."""

import shlex
import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from dask_jobqueue import SLURMCluster

from distfs.cluster.ssl_sockets import IsolatedSecurity


def parse_options() -> Namespace:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument(
        "--certificates", type=Path, required=True, help="make-certificates.sh's directory, on shared storage"
    )
    parser.add_argument(
        "--runs", type=Path, required=True, help="a directory for journals, on shared storage"
    )
    parser.add_argument("--interface", required=True, help="the network that the nodes share, such as ib0")
    parser.add_argument("--port", type=int, default=8786)
    parser.add_argument("--queue", help="the SLURM partition")
    parser.add_argument("--jobs", type=int, default=4, help="SLURM jobs to keep running (default: 4)")
    parser.add_argument(
        "--cores", type=int, default=16, help="for each SLURM job, with a worker on each (default: 16)"
    )
    parser.add_argument("--memory", default="32GB", help="for each SLURM job (default: 32GB)")
    parser.add_argument("--walltime", default="04:00:00", help="for each SLURM job (default: 04:00:00)")
    options = parser.parse_args()
    options.certificates = options.certificates.resolve()
    if shlex.quote(str(options.certificates)) != str(options.certificates):  # dask-jobqueue does not quote it
        parser.error(
            f"--certificates {options.certificates} must be a path without spaces or special characters."
        )
    for name in ["ca.pem", "scheduler.pem", "worker.pem", "client.pem"]:
        if not (options.certificates / name).is_file():
            parser.error(
                f"--certificates {options.certificates} has no {name}. Run deploy/make-certificates.sh."
            )
    return options


def create_cluster(options: Namespace) -> SLURMCluster:
    certificates = options.certificates
    return SLURMCluster(
        queue=options.queue,
        cores=options.cores,
        processes=options.cores,
        memory=options.memory,
        walltime=options.walltime,
        interface=options.interface,
        security=IsolatedSecurity(
            require_encryption=True,
            tls_ca_file=str(certificates / "ca.pem"),
            tls_scheduler_cert=str(certificates / "scheduler.pem"),
            tls_worker_cert=str(certificates / "worker.pem"),
            tls_worker_key=str(certificates / "worker.pem"),  # or the job script would name a file "None"
            tls_client_cert=str(certificates / "client.pem"),
        ),
        # Dask's HTTP pages do not authenticate, so they listen only on each node's loopback.
        scheduler_options={"port": options.port, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--memory-limit", "0"],
        job_script_prologue=[
            f"export DISTFS_RUNS={shlex.quote(str(options.runs.resolve()))}",
            "export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True NUMBA_NUM_THREADS=1",
        ],
    )


if __name__ == "__main__":
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the SLURM jobs are cancelled too
    with suppress(KeyboardInterrupt), create_cluster(options) as cluster:
        # Unlike scale(), this replaces the jobs that reach their walltime.
        cluster.adapt(minimum_jobs=options.jobs, maximum_jobs=options.jobs)
        print(cluster.scheduler_address, flush=True)
        signal.pause()
