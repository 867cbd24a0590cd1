import socket

import pytest


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keep the credentials files of `distfs cluster` out of the user's home directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def closed_address():
    """The address of a loopback port on which no process listens."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"
