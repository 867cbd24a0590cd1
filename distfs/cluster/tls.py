"""Using the TLS certificates in Dask's configuration, and reporting why they cannot be used."""

from distributed import Security

from distfs.cluster.credentials import ROLES
from distfs.errors import ClusterError

CLIENT_SETTINGS = "DASK_DISTRIBUTED__COMM__TLS__CA_FILE, ...__CLIENT__CERT and ...__CLIENT__KEY"
OWNER_HINT = "`distfs cluster` must be running, and accepts only the user who started it."


def _list_tls_files(role: str) -> list[str]:
    """Return the configured CA file, certificate and key of `role`. Each is a path or PEM text."""
    config = Security().get_tls_config_for_role(role)
    return [config[name] for name in ("ca_file", "cert", "key") if config[name]]


def _has_certificate(role: str) -> bool:
    try:
        return Security().get_connection_args(role)["ssl_context"] is not None
    except OSError as error:
        paths = [value for value in _list_tls_files(role) if "\n" not in value]  # never print PEM text
        raise ClusterError(f"Cannot load the {role}'s TLS files ({', '.join(paths)}): {error}") from error


def has_certificates_for_all_roles() -> bool:
    return all(_has_certificate(role) for role in ROLES)


def resolve_address(address: str) -> str:
    """Return `address` with a scheme, which defaults to tls:// if certificates are configured."""
    requires_tls = any(_list_tls_files(role) for role in ROLES) or Security().require_encryption
    if "://" not in address:
        default_scheme = "tls" if requires_tls else "tcp"
        address = f"{default_scheme}://{address}"
    scheme, _, host_and_port = address.partition("://")
    if scheme in ("tls", "wss"):
        if not _has_certificate("client"):
            raise ClusterError(
                f"Cannot reach {address}: TLS needs a client certificate. Set {CLIENT_SETTINGS}. {OWNER_HINT}"
            )
    elif requires_tls:
        raise ClusterError(
            f"TLS is configured, but {address} would not use its certificates. "
            f"Use tls://{host_and_port}, or unset Dask's TLS settings."
        )
    return address


def describe_handshake_failure(address: str) -> str:
    """Return the probable cause of a failed connection to `address`, whose port is open."""
    if address.startswith(("tls://", "wss://")):
        return (
            "the TLS handshake failed. The client's certificate and the scheduler's must come from the same "
            "authority and must not be expired, and the scheduler must use TLS."
        )
    return (
        "the port is open, but no scheduler responded over plain TCP. If it uses TLS, pass a tls:// address "
        f"and a client certificate: set {CLIENT_SETTINGS}. {OWNER_HINT}"
    )
