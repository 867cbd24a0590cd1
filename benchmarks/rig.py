"""A plain Dask cluster on loopback whose processes can be killed, and an estimator that logs its fits."""

import json
import multiprocessing
import os
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from hashlib import sha256
from itertools import count
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

import numpy as np
from distributed import Client
from distributed.worker import thread_state
from sklearn.naive_bayes import GaussianNB
lazy from dask.__main__ import main as run_dask_command

lazy from distfs.cli.main import main as run_distfs_command

LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
LOG_SUFFIX_BY_DESCRIPTOR = {1: "out", 2: "err"}
POLL_SECONDS = 0.05
CONNECT_TIMEOUT_SECONDS = 60

# Forking from a server that has imported these modules saves seconds at every process start.
PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
PROCESS_CONTEXT.set_forkserver_preload(
    ["distfs.cli.commands.submit", "distfs.runs", "distributed.cli.dask_worker", "pytest"]
)


class SleepingClassifier(GaussianNB):
    """In a Dask task, a fit appends its input's hash, its task key and its pid to the file `log`.

    It then exits the process if `crash` is true, and otherwise sleeps for `seconds`.
    """

    def __init__(self, log: str = os.devnull, seconds: float = 0.0, crash: bool = False) -> None:
        super().__init__()
        self.log = log
        self.seconds = seconds
        self.crash = crash

    def fit(self, X: Any, y: Any) -> Self:
        if task_key := getattr(thread_state, "key", None):
            input_hash = sha256(np.asarray(X).tobytes()).hexdigest()
            with open(self.log, "a") as file:
                file.write(json.dumps({"what": input_hash, "task": task_key, "process": os.getpid()}) + "\n")
            if self.crash:
                os._exit(1)
            time.sleep(self.seconds)
        return super().fit(X, y)


def read_fits(log_path: Path) -> list[dict[str, Any]]:
    """Return the entries that `SleepingClassifier` has completely written to `log_path`."""
    if not log_path.exists():
        return []
    *complete_lines, _ = log_path.read_text().split("\n")
    return [json.loads(line) for line in complete_lines]


def count_repeated_tasks(fits: list[dict[str, Any]]) -> tuple[int, int]:
    """Return the count of retried tasks in `fits`, and the maximum count repeated per killed coordinator."""
    latest_fit_by_input: dict[str, dict[str, Any]] = {}
    retried_tasks = set()
    repeated_tasks_by_coordinator = defaultdict(set)
    for fit in fits:
        if previous_fit := latest_fit_by_input.get(fit["what"]):
            coordinator_id = previous_fit["task"][0]
            task_key = str(previous_fit["task"])
            if coordinator_id == fit["task"][0]:
                retried_tasks.add((task_key, previous_fit["process"]))
            else:
                repeated_tasks_by_coordinator[coordinator_id].add(task_key)
        latest_fit_by_input[fit["what"]] = fit
    return len(retried_tasks), max(map(len, repeated_tasks_by_coordinator.values()), default=0)


def wait_until[T](condition: Callable[[], T], timeout: float = 120) -> T:
    """Poll `condition` for at most `timeout` seconds, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} was still false after timeout={timeout} seconds.")
        time.sleep(POLL_SECONDS)
    return value


def _run_command(directory: Path, process_name: str, command: list[str]) -> None:
    os.chdir(directory)
    os.environ["DISTFS_RUNS"] = str(directory / "runs")
    for descriptor, suffix in LOG_SUFFIX_BY_DESCRIPTOR.items():
        os.dup2(os.open(f"{process_name}.{suffix}", os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    if command[1] == "scheduler":  # simulate a machine on which only Dask is installed
        for module_name in [name for name in sys.modules if name.startswith(("distfs", "sklearn"))]:
            sys.modules[module_name] = None
    sys.argv = command
    if command[0] == "dask":
        run_dask_command()
    else:
        run_distfs_command()


class ProcessCluster:
    """A scheduler and workers in separate processes. Each writes NAME.out and NAME.err in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.workers: dict[str, BaseProcess] = {}
        self._process_counter = count()
        self._processes: list[BaseProcess] = []
        with socket.socket() as listener:
            listener.bind(("127.0.0.1", 0))
            self._port = listener.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        self._start_scheduler()
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()
        for process in self._processes:
            kill_process(process)

    def start_process(self, *command: str, name: str | None = None) -> BaseProcess:
        """Run a `dask` or `distfs` command in a new process named `name`."""
        name = name or f"{command[1]}-{next(self._process_counter)}"
        process = PROCESS_CONTEXT.Process(
            target=_run_command, args=(self.directory, name, list(command)), name=name
        )
        process.start()
        self._processes.append(process)
        return process

    def _start_scheduler(self) -> None:
        self.scheduler = self.start_process("dask", "scheduler", "--port", str(self._port), *LOOPBACK_OPTIONS)
        self.client = Client(self.address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)

    def add_worker(self, *options: str) -> str:
        """Start a worker with the command-line `options`, and return its name once it has registered."""
        name = f"worker-{next(self._process_counter)}"
        options = ("--name", name, "--no-nanny", "--nthreads", "1", "--memory-limit", "0", *options)
        self.workers[name] = self.start_process(
            "dask", "worker", self.address, *LOOPBACK_OPTIONS, *options, name=name
        )
        wait_until(lambda: name in self._get_names_by_address().values())
        return name

    def replace_worker(self, name: str) -> None:
        kill_process(self.workers.pop(name))
        self.add_worker()

    def restart_scheduler(self) -> None:
        """Replace the scheduler, and also its workers, which would exit a few seconds later."""
        self.client.close()
        kill_process(self.scheduler)
        self._start_scheduler()
        for name in list(self.workers):
            self.replace_worker(name)

    def list_coordinator_workers(self) -> list[str]:
        """Return the names of the workers that are processing a coordinator's task."""
        keys_by_address = self.client.processing()
        names_by_address = self._get_names_by_address()
        return sorted(
            names_by_address[address]
            for address, keys in keys_by_address.items()
            # An evaluation's key is a tuple, and a coordinator's is a string.
            if names_by_address.get(address) in self.workers and any(isinstance(key, str) for key in keys)
        )

    def list_retained_resources(self) -> list[Any]:
        """Return the names of the datasets, tasks and plugins that could retain a job's data."""

        def list_scheduler_resources(dask_scheduler: Any) -> list[Any]:
            return [*dask_scheduler.tasks, *dask_scheduler.worker_plugins]

        def list_worker_resources(dask_worker: Any) -> list[Any]:
            return [*dask_worker.state.tasks, *dask_worker.plugins]

        name_lists = [
            self.client.list_datasets(),
            self.client.run_on_scheduler(list_scheduler_resources),
            *self.client.run(list_worker_resources).values(),
        ]
        return [name for names in name_lists for name in names if "distfs" in str(name)]

    def _get_names_by_address(self) -> dict[str, str]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {address: worker["name"] for address, worker in workers.items()}


def kill_process(process: BaseProcess) -> None:
    process.kill()
    process.join()
