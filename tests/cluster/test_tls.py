import subprocess

import dask
import pytest

from distfs import ClusterError
from distfs.cluster.connection import connect_to_scheduler, start_local_cluster
from tests.cluster.clusters import fit_selector, get_scores, start_thread_cluster

ROLES = ("scheduler", "worker", "client")


def create_certificate_settings(directory, roles=ROLES):
    """Write a self-signed certificate to `directory`, and return Dask's settings for its use in `roles`."""
    directory.mkdir(exist_ok=True)
    key_path = str(directory / "key.pem")
    certificate_path = str(directory / "cert.pem")
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={directory.name}"]
    subprocess.run([*command, "-keyout", key_path, "-out", certificate_path], check=True, capture_output=True)
    settings = {"distributed.comm.tls.ca-file": certificate_path}
    for role in roles:
        settings[f"distributed.comm.tls.{role}.key"] = key_path
        settings[f"distributed.comm.tls.{role}.cert"] = certificate_path
    return settings


@pytest.fixture(scope="module")
def tls_cluster(tmp_path_factory):
    settings = create_certificate_settings(tmp_path_factory.mktemp("cluster"))
    with dask.config.set(settings):
        cluster = start_thread_cluster(1, protocol="tls://")
    with cluster:
        yield cluster.scheduler_address.removeprefix("tls://"), settings


def test_address_without_a_scheme_uses_the_configured_certificates(tls_cluster):
    address, settings = tls_cluster
    with dask.config.set(settings):
        assert get_scores(fit_selector(scheduler=address)) == get_scores(fit_selector())


def test_tcp_address_is_rejected_when_certificates_are_configured(tls_cluster):
    address, settings = tls_cluster
    with dask.config.set(settings), pytest.raises(ClusterError, match=f"Use tls://{address}"):
        connect_to_scheduler(f"tcp://{address}")


@pytest.mark.parametrize("protocol", ["tls://", ""])
def test_error_names_a_missing_client_certificate(tls_cluster, protocol):
    with pytest.raises(ClusterError, match="a client certificate"):
        connect_to_scheduler(protocol + tls_cluster[0])


@pytest.mark.parametrize("trusts_scheduler", [False, True])
def test_error_names_a_certificate_authority_mismatch(tls_cluster, tmp_path, trusts_scheduler):
    address, settings = tls_cluster
    ca_settings = {
        name: path for name, path in settings.items() if trusts_scheduler and name.endswith("ca-file")
    }
    with (
        dask.config.set(create_certificate_settings(tmp_path) | ca_settings),
        pytest.raises(ClusterError, match="same authority"),
    ):
        connect_to_scheduler(address)


def test_error_names_a_missing_certificate_file(tls_cluster):
    address, settings = tls_cluster
    with (
        dask.config.set(settings | {"distributed.comm.tls.client.cert": "absent.pem"}),
        pytest.raises(ClusterError, match=r"absent\.pem"),
    ):
        connect_to_scheduler(address)


def test_local_cluster_uses_configured_certificates(tls_cluster):
    with dask.config.set(tls_cluster[1]), start_local_cluster(1, processes=False) as client:
        addresses = [client.scheduler.address, *client.nthreads()]
    assert all(address.startswith("tls://") for address in addresses)


@pytest.mark.parametrize("require_encryption", [None, False, True])
def test_local_cluster_generates_certificates_if_a_role_has_none(tmp_path, require_encryption):
    settings = create_certificate_settings(tmp_path, ["client"]) | {
        "distributed.comm.require-encryption": require_encryption
    }
    with dask.config.set(settings), start_local_cluster(1, processes=False) as client:
        assert client.scheduler.address.startswith("tls://")
        assert client.submit(abs, -1).result() == 1
