import stat
from pathlib import Path
from uuid import uuid4

import fsspec
import pyarrow as pa
import pytest

from distfs.data.writer import is_within, write_partitions
from distfs.errors import InputError

TABLE = pa.table({"a": [1]})


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("data").mkdir()
    Path("data/table.csv").write_text("original")
    Path("external.csv").write_text("original")
    Path("data/linked.csv").symlink_to(tmp_path / "external.csv")
    Path("symlink.csv").symlink_to("data/table.csv")
    Path("hardlink.csv").hardlink_to("data/table.csv")
    Path("alias").symlink_to("data")
    return tmp_path


@pytest.fixture
def bucket_url():
    url = f"memory://{uuid4().hex}"
    fsspec.filesystem("memory").pipe_file(f"{url}/out.csv", b"original")
    yield url
    fsspec.filesystem("memory").rm(url, recursive=True)


@pytest.mark.parametrize(
    "path_template",
    [
        "./data/../data/table.csv",
        "symlink.csv",
        "hardlink.csv",
        "alias/table.csv",
        "~/data/table.csv",
        "file://{}/data/table.csv",
        "simplecache::file://{}/data/table.csv",
    ],
)
def test_equivalent_paths_match(input_directory, path_template):
    path = path_template.format(input_directory)
    assert is_within(path, "data/table.csv")
    assert is_within("data/table.csv", path)
    assert is_within(path, "data")


def test_directory_contains_new_and_linked_files_only(input_directory):
    assert all(is_within(path, "data") for path in ["alias/new/out.csv", "data/linked.csv", "external.csv"])
    assert not any(is_within(path, "data") for path in ["data2.csv", "data/../out.csv", "."])
    assert not is_within("out.csv", "sklearn:iris")


def test_remote_paths_are_normalised():
    assert is_within("memory://bucket/other/../parts//0.csv", "memory://bucket/parts/")
    assert not is_within("memory://bucket/parts2.csv", "memory://bucket/parts")


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_replacing_a_file_keeps_its_mode_and_symlink(input_directory, mode):
    Path("data/table.csv").chmod(mode)
    write_partitions(iter([TABLE]), "symlink.csv")
    assert Path("data/table.csv").read_text() == '"a"\n1\n'
    assert stat.S_IMODE(Path("data/table.csv").stat().st_mode) == mode


def test_missing_bucket_is_not_created(bucket_url):
    with pytest.raises(InputError, match="does not exist"):
        write_partitions(iter([TABLE]), f"{bucket_url}-typo/out.csv")
    assert not fsspec.filesystem("memory").exists(f"{bucket_url}-typo")
    assert write_partitions(iter([TABLE]), f"{bucket_url}/new/prefix/out.csv") == 1


def test_failed_upload_keeps_the_remote_file(bucket_url, monkeypatch):
    def fail_upload(self, local_path, remote_path):
        self.pipe_file(remote_path, b"partial")
        raise OSError("connection reset")

    filesystem = fsspec.filesystem("memory")
    with monkeypatch.context() as patch:
        patch.setattr(type(filesystem), "put_file", fail_upload)
        with pytest.raises(InputError, match="connection reset"):
            write_partitions(iter([TABLE]), f"{bucket_url}/out.csv")
    assert list(filesystem.cat(bucket_url, recursive=True, on_error="omit").values()) == [b"original"]
    write_partitions(iter([TABLE]), f"{bucket_url}/out.csv")
    assert list(filesystem.cat(bucket_url, recursive=True, on_error="omit").values()) == [b'"a"\n1\n']
