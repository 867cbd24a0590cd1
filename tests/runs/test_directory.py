import json
import os
import resource
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from distfs.errors import InputError
from distfs.runs import RunDirectory, StorageError
from tests.runs.attempts import create_plan, get_trace, run_attempt, run_uninterrupted


@contextmanager
def limit_file_size(max_bytes):
    """Make writes beyond `max_bytes` fail, as on a full disk."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def test_existing_run_is_not_overwritten(url):
    RunDirectory.open_or_create(url, create_plan(), 90)
    filesystem, path = fsspec.url_to_fs(url)
    original_contents = filesystem.cat(filesystem.find(path))
    with pytest.raises(InputError, match="other data or settings"):
        RunDirectory.open_or_create(url, create_plan(search="sbs"), 90)
    assert filesystem.cat(filesystem.find(path)) == original_contents


def test_exactly_one_concurrent_creation_succeeds(tmp_path):
    def try_create_run(seed):
        """Return `seed` if this call created the run, and otherwise None."""
        try:
            return RunDirectory.open_or_create(tmp_path, create_plan(random_state=seed), 90) and seed
        except InputError:
            return None

    with ThreadPoolExecutor(4) as thread_pool:
        [stored_seed] = filter(None, thread_pool.map(try_create_run, range(1, 5)))
    assert RunDirectory(tmp_path).load_plan().task_runner.problem.seed == stored_seed
    assert len(list(tmp_path.iterdir())) == 3


def test_foreign_files_are_not_modified(tmp_path):
    (tmp_path / "result.json").write_text("user content")
    with pytest.raises(InputError, match=r"has a result\.json"):
        RunDirectory.open_or_create(tmp_path, create_plan(), 90)
    with pytest.raises(InputError, match="not a directory"):
        RunDirectory.open_or_create(tmp_path / "result.json", create_plan(), 90)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["user content"]


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (None, "no run"),
        ("{", "corrupt"),
        ("[]", "corrupt"),
        ("{}", "not from distfs"),
        ('{"format": 3}', "format 3"),
        ('{"format": 2}', "corrupt"),
    ],
)
def test_invalid_description_raises_input_error(tmp_path, description, message):
    if description:
        (tmp_path / "run.json").write_text(description)
    with pytest.raises(InputError, match=message):
        RunDirectory(tmp_path)


def test_unknown_protocol_raises_input_error():
    with pytest.raises(InputError, match="nosuch"):
        RunDirectory("nosuch://run")


def test_only_load_plan_needs_the_snapshot(tmp_path):
    plan = create_plan()
    RunDirectory.open_or_create(tmp_path, plan, 90).discard_plan()
    assert run_attempt(RunDirectory(tmp_path), plan, max_tile_count=3)[0] is None
    assert run_attempt(RunDirectory.open_or_create(tmp_path, plan, 90), plan)[0]
    assert RunDirectory(tmp_path).read_summary()["n_rows"] == 90
    with pytest.raises(InputError, match="without its file"):
        RunDirectory(tmp_path).load_plan()


def test_modified_data_file_is_rejected(tmp_path):
    run = RunDirectory.open_or_create(tmp_path, create_plan(), 90)
    [data_path] = tmp_path.glob("data-*")
    data_path.write_bytes(data_path.read_bytes()[::-1])
    with pytest.raises(InputError, match=f"{data_path.name} has changed"):
        run.load_plan()


def test_files_are_private_regardless_of_umask(tmp_path):
    plan = create_plan()
    original_umask = os.umask(0)
    try:
        run_attempt(RunDirectory.open_or_create(tmp_path / "run", plan, 90), plan)
    finally:
        os.umask(original_umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")} == {0o600, 0o700}


def test_library_upgrade_during_a_run_warns(tmp_path):
    plan = create_plan()
    RunDirectory.open_or_create(tmp_path, plan, 90)
    description = json.loads((tmp_path / "run.json").read_text())
    description["versions"]["scikit-learn"] = "0.1"
    (tmp_path / "run.json").write_text(json.dumps(description))
    with pytest.warns(UserWarning, match="began with scikit-learn 0.1"):
        run_attempt(RunDirectory(tmp_path), plan)


def test_full_disk_raises_storage_error_and_preserves_completed_tiles(tmp_path):
    plan = create_plan()
    expected, total_cell_count = run_uninterrupted(plan)
    run = RunDirectory.open_or_create(tmp_path, plan, 90)
    with pytest.raises(StorageError, match=r"Cannot write to .*too large.*resumed"), limit_file_size(700):
        run_attempt(run, plan)
    result, cell_count = run_attempt(run, plan)
    assert get_trace(result) == get_trace(expected)
    assert 0 < cell_count < total_cell_count


def test_full_disk_at_creation_leaves_no_files(tmp_path):
    plan = create_plan()
    with pytest.raises(StorageError, match="too large"), limit_file_size(4000):
        RunDirectory.open_or_create(tmp_path, plan, 90)
    assert not list(tmp_path.iterdir())


def test_failed_upload_stops_the_run():
    class FailingFileSystem(MemoryFileSystem):
        protocol = "failing"

        def pipe_file(self, *_, **__):
            raise RuntimeError("quota exceeded")

    fsspec.register_implementation("failing", FailingFileSystem, clobber=True)
    plan = create_plan()
    run = RunDirectory.open_or_create("failing://run", plan, 90)
    with pytest.raises(StorageError, match="quota exceeded"):
        run_attempt(run, plan)
    assert run.read_summary() is None
