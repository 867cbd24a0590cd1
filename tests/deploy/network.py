"""Hosts simulated by network namespaces. None has a link to the machine's network."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest

SCHEDULER_INTERNAL_IP = "10.0.0.1"
SCHEDULER_EXTERNAL_IP = "10.0.1.1"


def run_ip_command(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Network:
    """Workers share a bridge with the scheduler. The client can connect only to the scheduler."""

    def __init__(self, exit_stack):
        self._exit_stack = exit_stack
        self._name_prefix = f"distfs-{uuid4().hex[:8]}"

    def create_hosts(self, worker_names):
        self._add_host("scheduler")
        self._configure_host("scheduler", "link add cluster up type bridge")
        self._configure_host("scheduler", f"address add {SCHEDULER_INTERNAL_IP}/24 dev cluster")
        for host_number, worker_name in enumerate(worker_names, start=2):
            self._add_linked_host(worker_name, f"10.0.0.{host_number}")
            self._configure_host("scheduler", f"link set {worker_name} master cluster")
        self._add_linked_host("client", "10.0.1.2")
        self._configure_host("scheduler", f"address add {SCHEDULER_EXTERNAL_IP}/24 dev client")

    def get_command_prefix(self, host):
        """Return the prefix that runs a command on `host`."""
        return ["ip", "netns", "exec", self._get_namespace(host)]

    def disconnect_host(self, host):
        """Drop the packets of `host` without resetting its connections."""
        self._configure_host("scheduler", f"link set {host} nomaster")

    def _add_host(self, host):
        if subprocess.run(["ip", "netns", "add", self._get_namespace(host)]).returncode:
            pytest.skip("this machine does not allow network namespaces")
        self._exit_stack.callback(run_ip_command, f"netns delete {self._get_namespace(host)}")
        self._configure_host(host, "link set lo up")

    def _add_linked_host(self, host, address):
        self._add_host(host)
        self._configure_host(
            "scheduler", f"link add {host} up type veth peer name eth0 netns {self._get_namespace(host)}"
        )
        self._configure_host(host, f"address add {address}/24 dev eth0")
        self._configure_host(host, "link set eth0 up")

    def _configure_host(self, host, arguments):
        run_ip_command(f"-n {self._get_namespace(host)} {arguments}")

    def _get_namespace(self, host):
        return f"{self._name_prefix}-{host}"


@contextmanager
def create_private_network(worker_names):
    if not shutil.which("ip") or os.geteuid() != 0:
        pytest.skip("needs root and iproute2, to make network namespaces")
    with ExitStack() as exit_stack:
        network = Network(exit_stack)
        network.create_hosts(worker_names)
        yield network
