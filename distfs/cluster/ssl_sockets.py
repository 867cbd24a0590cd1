"""TLS sockets that are not closed by the errors of other connections.

CPython does not clear OpenSSL's per-thread error queue before a read or write (python/cpython#148594). After
one peer disconnects, its queued error is then raised by the next connection that has no data ready, so a
scheduler would drop a healthy worker.
"""

import ssl
from collections.abc import Callable
from functools import cache
from typing import Any

from distributed import Security


@cache
def _get_scratch_context() -> ssl.SSLContext:
    return ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)


def _retry_after_clearing_errors(operation: Callable[..., Any], *arguments: Any) -> Any:
    """Call `operation`. An error that belongs to this socket recurs on the second attempt."""
    try:
        return operation(*arguments)
    except ssl.SSLWantReadError, ssl.SSLWantWriteError:
        raise
    except OSError:
        # Creating a TLS object is the public operation that clears the queue.
        _get_scratch_context().wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_side=True)
    return operation(*arguments)


class IsolatedSocket(ssl.SSLSocket):
    def read(self, *arguments: Any) -> Any:  # type: ignore[override]
        return _retry_after_clearing_errors(super().read, *arguments)

    def send(self, *arguments: Any) -> int:  # type: ignore[override]
        return _retry_after_clearing_errors(super().send, *arguments)


class IsolatedSecurity(Security):
    """Dask's `Security`, whose connections use `IsolatedSocket`."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _use_isolated_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _use_isolated_sockets(super().get_listen_args(role))


def _use_isolated_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = IsolatedSocket
    return arguments


def dask_setup(server: Any) -> None:
    """Use `IsolatedSocket` in a scheduler, nanny or worker process that has this module as a Dask preload."""
    ssl.SSLContext.sslsocket_class = IsolatedSocket
