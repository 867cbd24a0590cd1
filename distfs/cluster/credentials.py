"""TLS credentials of the clusters that distfs starts, and their lookup by the same user's clients."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

import psutil
from distributed import Security
lazy from cryptography import x509
lazy from cryptography.hazmat.primitives import hashes, serialization
lazy from cryptography.hazmat.primitives.asymmetric import ec

from distfs.cluster.ssl_sockets import IsolatedSecurity
from distfs.errors import ClusterError

ROLES = ("scheduler", "worker", "client")
LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
GROUP_AND_OTHER_PERMISSIONS = 0o077

_security_by_port: dict[int, Security] = {}  # the clusters that this process runs


def generate_security() -> Security:
    """Return a new self-signed certificate for all roles of one cluster.

    `Security.temporary` does the same with RSA, whose key generation is slower than the cluster's start-up,
    and its certificate expires after a year.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "distfs")])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(2000, 1, 1, tzinfo=UTC),
        not_valid_after=datetime(9999, 12, 31, tzinfo=UTC),  # the key is discarded when its cluster closes
    ).sign(key, hashes.SHA256())
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return _create_security(certificate.public_bytes(serialization.Encoding.PEM).decode(), key_pem.decode())


def _create_security(certificate_pem: str, key_pem: str) -> Security:
    return IsolatedSecurity(
        require_encryption=True,
        tls_ca_file=certificate_pem,
        **{f"tls_{role}_cert": certificate_pem for role in ROLES},
        **{f"tls_{role}_key": key_pem for role in ROLES},
    )


def get_credentials_path(port: int) -> Path:
    """Return the credentials file for `port`, named by host because login nodes share home directories."""
    state_directory = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state_directory, "distfs", "clusters", f"{socket.gethostname()}-{port}.json")


@contextmanager
def register_security(security: Security, port: int, write_file: bool) -> Iterator[None]:
    """Make `security` available to `find_security` in this process, and with `write_file` in all others."""
    with ExitStack() as stack:
        _security_by_port[port] = security
        stack.callback(_security_by_port.pop, port, None)
        if write_file:
            path = get_credentials_path(port)
            _write_credentials(path, security)
            stack.callback(path.unlink, missing_ok=True)
        yield


def _write_credentials(path: Path, security: Security) -> None:
    """Write `security` as a Dask configuration, so that Dask's tools can connect with `DASK_CONFIG=path`."""
    pem_by_name = security.get_tls_config_for_role("client")
    key_pair = {"cert": pem_by_name["cert"], "key": pem_by_name["key"]}
    tls_config = {"ca-file": pem_by_name["ca_file"], "client": key_pair, "worker": key_pair}
    config = {
        "distributed": {
            "comm": {"require-encryption": True, "tls": tls_config},
            "worker": {"http": {"routes": []}},
        },
        "distfs": {"cluster": {"pid": os.getpid(), "command": psutil.Process().cmdline()}},
    }
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent, delete_on_close=False) as file:  # mode 0600
            if not _is_private(os.fstat(file.fileno())):
                raise PermissionError("the file system does not enforce mode 0600")
            json.dump(config, file)
            file.close()
            os.replace(file.name, path)
    except OSError as error:
        raise ClusterError(
            f"Cannot write the cluster's credentials to {path}: {error}. "
            "Set XDG_STATE_HOME to a private, writable directory, for the cluster and its clients."
        ) from error


def _is_private(file_status: os.stat_result) -> bool:
    if os.name != "posix":
        return True
    return file_status.st_uid == os.geteuid() and not file_status.st_mode & GROUP_AND_OTHER_PERMISSIONS


def find_security(address: str) -> Security | None:
    """Return the credentials of this user's running distfs cluster at `address`, or None if there is none."""
    try:
        url = urlsplit(f"//{address.rpartition('://')[2]}")
        port = url.port
    except ValueError:
        return None
    if url.hostname not in LOOPBACK_HOSTS or port is None:
        return None
    return _security_by_port.get(port) or _read_credentials(get_credentials_path(port))


def _read_credentials(path: Path) -> Security | None:
    """Return the credentials in `path`, or None if the file is missing or stale.

    A killed cluster leaves a stale file, which must not affect the next scheduler on its port.
    """
    with suppress(OSError, ValueError, KeyError, psutil.Error), path.open() as file:
        config = json.load(file)
        owner_process = config["distfs"]["cluster"]
        if psutil.Process(owner_process["pid"]).cmdline() != owner_process["command"]:
            return None
        if not _is_private(os.fstat(file.fileno())):
            raise ClusterError(
                f"The credentials file {path} must belong to you and have mode 0600. "
                "Restart `distfs cluster` to replace the credentials."
            )
        key_pair = config["distributed"]["comm"]["tls"]["client"]
        return _create_security(key_pair["cert"], key_pair["key"])
    return None
