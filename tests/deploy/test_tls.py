import re
import stat

import pytest

from benchmarks.rig import wait_until
from tests.deploy.network import SCHEDULER_EXTERNAL_IP, SCHEDULER_INTERNAL_IP, create_private_network
from tests.deploy.services import (
    DEPLOY_DIRECTORY,
    CommandLineClient,
    build_client_prefix,
    create_compose_service,
    load_compose_config,
    run_command,
)

ADDRESS = f"tls://{SCHEDULER_EXTERNAL_IP}:8786"
MAKE_CERTIFICATES = DEPLOY_DIRECTORY / "make-certificates.sh"
# The minimum that Dask allows. The default for an unresponsive peer is 30 s.
SHORT_TCP_TIMEOUT = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s"}
# Unlike Dask's client, this connects even without a certificate, so that any rejection is the scheduler's.
HANDSHAKE_SCRIPT = """
import socket, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[1])
context.check_hostname = False
if sys.argv[3:]:
    context.load_cert_chain(sys.argv[3])
with context.wrap_socket(socket.create_connection((sys.argv[2], 8786), timeout=60)) as connection:
    sys.exit(0 if connection.recv(1) else "closed before the handshake")
"""


@pytest.fixture
def network():
    with create_private_network(["coordinator", "connected", "partitioned"]) as network:
        yield network


@pytest.fixture
def start_service(network, processes, certificates, tmp_path):
    """A function that starts a service of compose.tls.yml on a host. The scheduler is already running."""
    config = load_compose_config(
        tls=True, DISTFS_SCHEDULER_HOST=SCHEDULER_INTERNAL_IP, DISTFS_CERTIFICATES=certificates
    )

    def start_on_host(host, service_name, **variables):
        processes.start_service(
            host,
            create_compose_service(config, service_name, tmp_path),
            network.get_command_prefix(host),
            **SHORT_TCP_TIMEOUT,
            **variables,
        )

    start_on_host("scheduler", "scheduler")
    return start_on_host


def test_job_over_mutual_tls_survives_a_network_partition(
    network, start_service, processes, certificates, tmp_path, expected_result
):
    start_service("coordinator", "coordinator")
    start_service("connected", "worker")
    start_service("partitioned", "worker", BARRIER_DIRECTORY=tmp_path)
    for host in ["coordinator", "connected", "partitioned"]:
        processes.wait_for_log_text(host, "Registered to")
    worker_address = re.search(r"Start worker at: +(tls://\S+)", processes.read_log("partitioned"))[1]

    client = CommandLineClient(
        ADDRESS, [*network.get_command_prefix("client"), *build_client_prefix(certificates)]
    )
    job_id = client.submit_job()
    wait_until((tmp_path / "started").exists)
    network.disconnect_host("partitioned")
    (tmp_path / "released").touch()

    assert client.fetch_result(job_id) == expected_result
    processes.wait_for_log_text("scheduler", f"Remove worker addr: {worker_address}")
    assert len(list(tmp_path.glob("runs/*/result.json"))) == 1


@pytest.mark.usefixtures("start_service")
def test_clients_without_the_clusters_certificate_are_rejected(network, processes, certificates, tmp_path):
    other_certificates = tmp_path / "other"
    run_command(MAKE_CERTIFICATES, other_certificates)
    processes.wait_for_log_text("scheduler", "Scheduler at")

    def is_accepted(*certificate_paths):
        command = [
            "python",
            "-c",
            HANDSHAKE_SCRIPT,
            certificates / "ca.pem",
            SCHEDULER_EXTERNAL_IP,
            *certificate_paths,
        ]
        return run_command(*network.get_command_prefix("client"), *command, check=False).returncode == 0

    assert is_accepted(certificates / "client.pem")
    assert not is_accepted()
    assert not is_accepted(other_certificates / "client.pem")

    for address, prefix in [
        (ADDRESS, []),
        (ADDRESS.replace("tls", "tcp"), []),
        (ADDRESS, build_client_prefix(other_certificates)),
    ]:
        process = CommandLineClient(address, [*network.get_command_prefix("client"), *prefix]).run_distfs(
            "jobs", check=False
        )
        assert process.returncode == 2
        assert re.search("distfs: error: .*certificate", process.stderr)
        assert "Traceback" not in process.stderr


def test_certificates_are_private_and_the_ca_key_is_deleted(certificates):
    assert stat.S_IMODE(certificates.stat().st_mode) == 0o700
    private_key_files = {file.name for file in certificates.iterdir() if "PRIVATE KEY" in file.read_text()}
    assert private_key_files == {"scheduler.pem", "worker.pem", "client.pem"}
    for name in private_key_files:
        run_command(
            "openssl", "verify", "-x509_strict", "-CAfile", certificates / "ca.pem", certificates / name
        )


def test_certificates_are_never_overwritten(certificates):
    original_pem = (certificates / "ca.pem").read_text()
    process = run_command(MAKE_CERTIFICATES, certificates, check=False)
    assert process.returncode == 2
    assert (certificates / "ca.pem").read_text() == original_pem
    assert "exists already" in process.stderr
