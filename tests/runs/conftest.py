import shlex
from uuid import uuid4

import fsspec
import pandas as pd
import pytest

from distfs.cli.main import run_cli
from tests.tables import make_classification


@pytest.fixture(params=["disk", "object store"])
def url(request, tmp_path):
    if request.param == "disk":
        yield str(tmp_path / "run")
    else:
        memory_url = f"memory://{uuid4().hex}/run"
        yield memory_url
        filesystem = fsspec.filesystem("memory")
        if filesystem.exists(memory_url):
            filesystem.rm(memory_url, recursive=True)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Write table.csv to a new working directory, and return its content."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISTFS_RUNS", raising=False)
    X, y = make_classification()
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=y)
    frame.to_csv("table.csv", index=False)
    return pd.read_csv("table.csv")


@pytest.fixture
def run_command(table, capsys):
    def capture_output(command, exit_status=0):
        arguments = shlex.split(command)
        if arguments[0] in ("select", "compare", "resume"):
            arguments += ["--workers", "1"]
        actual_status = run_cli(arguments)
        output = capsys.readouterr()
        assert actual_status == exit_status, output.err
        return output

    return capture_output
