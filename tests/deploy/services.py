"""Running the services of the deployment files as local processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest

from benchmarks.rig import wait_until

PROJECT_ROOT = Path(__file__).parents[2]
DEPLOY_DIRECTORY = PROJECT_ROOT / "deploy"
MODEL = "tests.deploy.blocking_model:BlockingClassifier"
SELECT_ARGUMENTS = ["sklearn:iris", "--model", MODEL, "--search", "sfs", "-k", "3"]
COMMAND_TIMEOUT_SECONDS = 150


class Service(NamedTuple):
    command: list
    environment: dict


def build_environment(**variables):
    """Return `os.environ` with `variables` and this Python's PATH, and without cluster settings."""
    inherited_variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DASK_", "DISTFS_", "COMPOSE_"))
    }
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    overrides = {name: str(value) for name, value in variables.items()}
    return inherited_variables | {"PATH": search_path, "PYTHONPATH": str(PROJECT_ROOT)} | overrides


def run_command(*command, check=True, **variables):
    process = subprocess.run(
        command,
        env=build_environment(**variables),
        capture_output=True,
        text=True,
        timeout=COMMAND_TIMEOUT_SECONDS,
    )
    if check:
        assert process.returncode == 0, process.stderr
    return process


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def get_listening_hosts(processes):
    connections = [connection for process in processes for connection in process.net_connections()]
    return {connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN}


@cache
def find_compose_command():
    for command in [["docker", "compose"], ["docker-compose"]]:
        if shutil.which(command[0]):
            help_text = run_command(*command, "config", "--help", check=False).stdout
            if "--format" in help_text:
                return command
    pytest.skip("needs Docker Compose 2.24.4 or later; no engine is needed")


def load_compose_config(tls=False, **variables):
    file_options = ["-f", PROJECT_ROOT / "docker-compose.yml"]
    if tls:
        file_options += ["-f", DEPLOY_DIRECTORY / "compose.tls.yml"]
    command = [*find_compose_command(), "--env-file", os.devnull, *file_options, "config", "--format", "json"]
    return json.loads(run_command(*command, **variables).stdout)


def create_compose_service(config, name, volumes_directory):
    """Return the service `name`, with the mount points in its environment replaced by their sources."""
    service = config["services"][name]
    mounts = {volume["target"]: volumes_directory / volume["source"] for volume in service.get("volumes", [])}
    for secret in service.get("secrets", []):
        mounts[secret["target"]] = config["secrets"][secret["source"]]["file"]
    return Service(service["command"], resolve_mounts(service["environment"], mounts))


def resolve_mounts(variables, mounts):
    return {name: mounts.get(value, value) for name, value in variables.items()}


class ServiceProcesses:
    """Runs services in `directory`, and writes their logs there."""

    def __init__(self, directory):
        self.directory = directory
        self.processes_by_name = {}

    def start_service(self, name, service, command_prefix=(), **variables):
        environment = build_environment(
            **service.environment | variables, DASK_TEMPORARY_DIRECTORY=self.directory
        )
        with (self.directory / f"{name}.log").open("w") as log_file:
            self.processes_by_name[name] = psutil.Popen(
                [*command_prefix, *service.command],
                env=environment,
                cwd=self.directory,
                stdout=log_file,
                stderr=log_file,
            )

    def read_log(self, name):
        return (self.directory / f"{name}.log").read_text()

    def wait_for_log_text(self, name, text):
        wait_until(lambda: text in self.read_log(name) or self.processes_by_name[name].poll() is not None)
        assert text in self.read_log(name), self.read_log(name)

    def list_processes(self):
        """Return the running services and their descendants."""
        parents = [process for process in self.processes_by_name.values() if process.poll() is None]
        return parents + [child for parent in parents for child in parent.children(recursive=True)]

    def kill_processes(self):
        for process in self.list_processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        for name, process in self.processes_by_name.items():
            process.wait()
            print(f"--- {name}\n{self.read_log(name)}")


class CommandLineClient:
    """Runs `distfs` commands against the scheduler at `address`."""

    def __init__(self, address, command_prefix=()):
        self.address = address
        self.command_prefix = command_prefix

    def run_distfs(self, *arguments, check=True):
        return run_command(
            *self.command_prefix, "distfs", *arguments, "--scheduler", self.address, check=check
        )

    def submit_job(self):
        return self.run_distfs("submit", *SELECT_ARGUMENTS).stdout.strip()

    def fetch_result(self, job_id):
        return parse_result(self.run_distfs("result", job_id, "--json"))


def parse_result(process):
    """Return the deterministic fields of the JSON result that `process` printed."""
    result = json.loads(process.stdout)
    return {key: result[key] for key in ["features", "selection_score", "n_evaluations", "assessment"]}


def build_client_prefix(certificates):
    """Return a command prefix that sources client.env from the directory `certificates`, as documented."""
    return ["bash", "-c", 'source "$0" && exec "$@"', certificates / "client.env"]
