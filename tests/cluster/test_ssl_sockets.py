import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from distributed import LocalCluster

from distfs.cluster.credentials import generate_security
from distfs.cluster.ssl_sockets import IsolatedSocket


@pytest.fixture
def connect_sockets():
    """A function that returns the server and client sockets of a new TLS connection."""
    security = generate_security()
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    client_context = security.get_connection_args("client")["ssl_context"]
    with ExitStack() as stack, ThreadPoolExecutor(1) as executor:

        def create_connection():
            server_socket, client_socket = socket.socketpair()
            handshake = executor.submit(client_context.wrap_socket, client_socket)
            server = stack.enter_context(server_context.wrap_socket(server_socket, server_side=True))
            server.setblocking(False)
            return server, stack.enter_context(handshake.result())

        yield create_connection


def test_write_error_on_one_connection_does_not_affect_other_connections(connect_sockets):
    healthy_server, healthy_client = connect_sockets()
    broken_server, broken_client = connect_sockets()
    broken_client.close()
    with pytest.raises(OSError):  # noqa: PT011
        broken_server.send(b"lost")
    with pytest.raises(ssl.SSLWantReadError):
        healthy_server.recv(4)
    healthy_client.send(b"data")
    assert healthy_server.recv(4) == b"data"


def test_preload_isolates_the_sockets_of_existing_contexts(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "sslsocket_class", ssl.SSLSocket)  # restored after the test
    context = ssl.create_default_context()
    options = {"preload": ["distfs.cluster.ssl_sockets"]}
    with LocalCluster(n_workers=0, processes=False, dashboard_address=None, scheduler_kwargs=options):
        assert context.sslsocket_class is IsolatedSocket
