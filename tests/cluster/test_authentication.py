"""The clusters that distfs starts accept only their owner, with no configuration."""

import json
import os
import ssl
import stat
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import psutil
import pytest
from distributed.core import rpc
from sklearn.naive_bayes import BernoulliNB

from benchmarks.rig import ProcessCluster, wait_until
from distfs import ClusterError, FeatureSelector, Job, list_jobs, submit
from distfs.cli.main import run_cli
from distfs.cluster import credentials
from distfs.cluster.connection import open_connection, start_local_cluster
from tests.cluster.clusters import X, fit_selector, get_scores, start_thread_cluster, start_worker_process, y


async def request_identity(address, connection_args):
    async with rpc(address, connection_args=connection_args, timeout=0.3) as server:
        return await server.identity()


def check_cluster_ports(client, pid):
    """Assert that the ports of `client`'s cluster authenticate, and return the other sockets of `pid`."""
    workers = client.scheduler_info(n_workers=-1)["workers"]
    nannies = [worker["nanny"] for worker in workers.values() if worker["nanny"]]
    addresses = [client.scheduler.address, *workers, *nannies]
    anonymous_context = ssl.create_default_context()
    anonymous_context.check_hostname = False
    anonymous_context.verify_mode = ssl.CERT_NONE
    untrusted_context = credentials.generate_security().get_connection_args("client")["ssl_context"]
    untrusted_context.verify_mode = ssl.CERT_NONE
    for address in addresses:
        assert address.startswith("tls://127.0.0.1:")
        for context in (anonymous_context, untrusted_context):
            with pytest.raises((OSError, AssertionError)):
                client.sync(request_identity, address, {"ssl_context": context})
    http_ports = [client.scheduler_info()["services"]["dashboard"]]
    http_ports += [worker["services"]["dashboard"] for worker in workers.values()]
    for port in http_ports:
        for path in ("health", "metrics", "status", "json/identity.json", "distfs/state"):
            with pytest.raises(HTTPError, match=r"40[34]") as exception_info:
                urlopen(f"http://127.0.0.1:{port}/{path}")
            exception_info.value.close()
    ports = [*http_ports, *(int(address.rpartition(":")[2]) for address in addresses)]
    return get_listening_sockets(pid) - {("127.0.0.1", port) for port in ports}


def get_listening_sockets(pid):
    processes = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    connections = [connection for process in processes for connection in process.net_connections()]
    return {tuple(connection.laddr) for connection in connections if connection.status == psutil.CONN_LISTEN}


def start_cluster_service(process_cluster, name):
    process = process_cluster.start_process(
        "distfs", "cluster", "--port", "0", "--workers", "1", "--json", name=name
    )
    output_path = process_cluster.directory / f"{name}.out"
    return process, json.loads(wait_until(lambda: output_path.exists() and output_path.read_text()))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """A `distfs cluster` process and its JSON output."""
    process_cluster = ProcessCluster(tmp_path_factory.mktemp("service"))
    process, output = start_cluster_service(process_cluster, "cluster")
    yield process, output
    process.terminate()
    process.join(60)
    assert not os.path.exists(output["credentials"])


def test_private_cluster_authenticates_on_every_port_and_writes_no_credentials():
    existing_sockets = get_listening_sockets(os.getpid())
    with start_local_cluster(1, processes=False) as client:
        assert check_cluster_ports(client, os.getpid()) <= existing_sockets
        assert not credentials.get_credentials_path(client.cluster.scheduler.port).exists()
        scratch_directory = Path(client.cluster.workers[0].local_directory).parents[1]
        assert stat.S_IMODE(scratch_directory.stat().st_mode) == 0o700
    assert not scratch_directory.exists()


def test_service_authenticates_on_every_port(service):
    process, output = service
    with open_connection(output["scheduler"]) as client:
        assert not check_cluster_ports(client, process.pid)
    assert stat.S_IMODE(os.stat(output["credentials"]).st_mode) == 0o600
    with urlopen(output["dashboard"]) as response:
        assert response.status == 200


@pytest.mark.parametrize("prefix", ["tcp://127.0.0.1", "tls://127.0.0.1", "127.0.0.1", "tcp://localhost"])
def test_owner_connects_with_any_address_scheme_or_loopback_name(service, prefix):
    port = service[1]["scheduler"].rpartition(":")[2]
    assert run_cli(["jobs", "--scheduler", f"{prefix}:{port}"]) == 0


def test_owner_fits_and_submits(service):
    address = service[1]["scheduler"].replace("tls://", "tcp://")
    assert get_scores(fit_selector(scheduler=address)) == get_scores(fit_selector())
    selector = FeatureSelector(BernoulliNB(), n_features_to_select=1, cv=2, engine="sklearn")
    job = submit(selector, X, y, scheduler=address)
    assert len(Job(job.id, address).result()["features"]) == 1


def test_user_without_the_credentials_file_is_rejected(service, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with pytest.raises(ClusterError, match="only the user who started it"):
        list_jobs(service[1]["scheduler"])


def test_world_readable_credentials_file_is_rejected(service):
    output = service[1]
    os.chmod(output["credentials"], 0o644)
    try:
        with pytest.raises(ClusterError, match="mode 0600"):
            list_jobs(output["scheduler"])
    finally:
        os.chmod(output["credentials"], 0o600)


def test_credentials_file_is_a_dask_configuration(service):
    _, output = service
    address = output["scheduler"]
    with (
        open_connection(address) as client,
        start_worker_process(address, DASK_CONFIG=output["credentials"]),
    ):
        client.wait_for_workers(2, timeout=60)


def test_stale_credentials_file_does_not_affect_a_plain_scheduler(service):
    config = json.loads(Path(service[1]["credentials"]).read_text())
    config["distfs"]["cluster"]["pid"] = os.getpid()  # as if the pid had been reused
    with start_thread_cluster(0) as cluster:
        stale_path = credentials.get_credentials_path(cluster.scheduler.port)
        stale_path.touch(0o600)
        stale_path.write_text(json.dumps(config))
        assert list_jobs(cluster.scheduler_address) == []


def test_error_names_an_unwritable_state_directory(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with (
        pytest.raises(ClusterError, match="XDG_STATE_HOME"),
        start_local_cluster(1, False, write_credentials=True),
    ):
        pass
