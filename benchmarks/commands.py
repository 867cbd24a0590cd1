"""Time distfs commands as subprocesses."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from time import perf_counter, sleep
from typing import Any, NamedTuple

import pandas as pd
import psutil
from cases import LoadedCase, get_non_default_parameters

from distfs.engines.fast import split_pipeline

DISTFS_COMMAND = [sys.executable, "-m", "distfs"]
POLL_SECONDS = 0.05
BYTES_PER_GIGABYTE = 1e9
CLI_MODEL_NAMES = {"knnr": "knn", "ridgec": "ridge", "svr": "svm"}


class CommandResult(NamedTuple):
    seconds: float
    peak_gigabytes: float  # resident memory, summed over the process and its children
    output: Any


class Cluster(NamedTuple):
    working_directory: Path
    scheduler_address: str


def run_command(working_directory: Path, *arguments: Any) -> CommandResult:
    """Run `distfs` with `arguments`, and return its wall time, peak memory and JSON output."""
    with TemporaryFile() as stdout_file, TemporaryFile() as stderr_file:
        start_time = perf_counter()
        peak_bytes = 0
        command = [*DISTFS_COMMAND, *map(str, arguments), "--json"]
        process = psutil.Popen(command, cwd=working_directory, stdout=stdout_file, stderr=stderr_file)
        while process.poll() is None:
            with suppress(psutil.Error):
                child_bytes = sum(child.memory_info().rss for child in process.children())
                peak_bytes = max(peak_bytes, process.memory_info().rss + child_bytes)
            sleep(POLL_SECONDS)
        seconds = perf_counter() - start_time
        stdout_file.seek(0)
        stderr_file.seek(0)
        if process.returncode:
            stderr_text = stderr_file.read().decode()
            raise RuntimeError(f"command={command} exited with status {process.returncode}:\n{stderr_text}")
        return CommandResult(seconds, peak_bytes / BYTES_PER_GIGABYTE, json.load(stdout_file))


@contextmanager
def start_cluster(worker_count: int) -> Iterator[Cluster]:
    """Run `distfs cluster` with `worker_count` workers in a temporary working directory."""
    with TemporaryDirectory() as working_directory:
        command = [*DISTFS_COMMAND, "cluster", "--port", "0", "--workers", str(worker_count)]
        with subprocess.Popen(
            command, cwd=working_directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as process:
            try:
                yield Cluster(Path(working_directory), process.stdout.readline().decode().strip())
            finally:
                process.terminate()


def write_table(loaded_case: LoadedCase, working_directory: Path) -> str:
    """Write the table of `loaded_case` to `working_directory`, and return the file name."""
    file_name = "table.parquet"
    frame = pd.DataFrame(loaded_case.X).rename(columns=str).assign(target=loaded_case.y)
    frame.to_parquet(working_directory / file_name)
    return file_name


def build_selection_arguments(loaded_case: LoadedCase) -> list[Any]:
    """Return the command-line arguments for the model, search, folds and scorer of `loaded_case`."""
    case = loaded_case.case
    transformers, model = split_pipeline(loaded_case.model)
    if transformers:
        base_name = case.model_name.rpartition("-")[2]
        model_name = CLI_MODEL_NAMES.get(base_name, base_name)
    else:
        model_name = f"{type(model).__module__}:{type(model).__name__}"
    arguments = ["--model", model_name, "--search", case.search, "-k", case.subset_size]
    arguments += [f"--param={name}={value}" for name, value in get_non_default_parameters(model).items()]
    if case.leave_one_out:
        arguments += ["--cv", "loo"]
    if case.scoring:
        arguments += ["--scoring", case.scoring]
    return arguments


def run_select_command(loaded_case: LoadedCase, working_directory: Path) -> CommandResult:
    file_name = write_table(loaded_case, working_directory)
    arguments = [*build_selection_arguments(loaded_case), "--workers", loaded_case.core_count]
    return run_command(working_directory, "select", file_name, *arguments)


def time_job(loaded_case: LoadedCase, cluster: Cluster) -> float:
    """Return the seconds from the start of `distfs submit` to the exit of `distfs result`."""
    working_directory, address = cluster
    file_name = write_table(loaded_case, working_directory)
    arguments = build_selection_arguments(loaded_case)
    submission = run_command(working_directory, "submit", file_name, *arguments, "--scheduler", address)
    retrieval = run_command(working_directory, "result", submission.output["id"], "--scheduler", address)
    return submission.seconds + retrieval.seconds
