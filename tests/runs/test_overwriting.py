"""No command changes an input, a file that distfs did not write, or anything outside a resumed run."""

import json
import os
import shutil
import stat
from pathlib import Path
from uuid import uuid4

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from sklearn.naive_bayes import GaussianNB

from distfs import FeatureSelector, compare
from distfs.errors import InputError
from distfs.runs import RunDirectory, StorageError
from distfs.runs.ownership import COMPARISON_FILES, RUN_FILES
from distfs.runs.storage import open_directory
from tests.runs.attempts import create_plan, run_attempt

SELECT = "select table.csv --model bayes --search sfs -k 1"
COMPARE = "compare table.csv --model bayes --search sfs -k 1 --outer 1"
USER_CONTENT = '{"owner": "user"}'


def write_user_file(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(USER_CONTENT)
    return Path(path)


@pytest.mark.parametrize(
    "csv_path", ["./table.csv", "{cwd}/table.csv", "file://{cwd}/table.csv", "link", "hard"]
)
@pytest.mark.parametrize("inputs", ["table.csv", "other.csv --test table.csv"])
def test_csv_does_not_overwrite_an_input(run_command, csv_path, inputs):
    Path("link").symlink_to("table.csv")
    Path("hard").hardlink_to("table.csv")
    command = f"compare {inputs} --search sfs --csv {csv_path.format(cwd=Path.cwd())}"
    assert "would be overwritten" in run_command(command, 2).err


@pytest.mark.parametrize(
    "command",
    [
        "select out/report.html --out ./out",
        "compare out/comparison.csv --search sfs --out out/",
        "select out --out out",
    ],
)
def test_out_does_not_overwrite_an_input(run_command, command):
    Path("out").mkdir()
    for name in ("report.html", "comparison.csv"):
        shutil.copy("table.csv", f"out/{name}")
    assert "would be overwritten" in run_command(command, 2).err


def test_out_may_contain_the_input(run_command):
    expected = Path("table.csv").read_bytes()
    run_command(f"{SELECT} --out .")
    assert Path("table.csv").read_bytes() == expected


@pytest.mark.parametrize("name", RUN_FILES)
def test_checkpoint_preserves_an_existing_file(table, name):
    path = write_user_file(f"out/{name}")
    with pytest.raises(InputError, match=name):
        FeatureSelector(GaussianNB(), checkpoint_dir="out").fit(table[["a", "b"]], table.label)
    assert path.read_text() == USER_CONTENT
    assert os.listdir("out") == [name]


@pytest.mark.parametrize("name", [*COMPARISON_FILES, "sfs/split-1/trial.json"])
def test_compare_preserves_an_existing_file(run_command, name):
    path = write_user_file(f"out/{name}")
    assert path.name in run_command(f"{COMPARE} --out out", 2).err
    assert path.read_text() == USER_CONTENT


def test_csv_preserves_an_existing_file_in_out(run_command):
    path = write_user_file("out/notes.csv")
    run_command(f"{COMPARE} --out out --csv out/notes.csv", 2)
    assert path.read_text() == USER_CONTENT


def test_library_comparison_preserves_a_replaced_trial_file(table):
    arguments = GaussianNB(), table[["a", "b"]], table.label, ["sfs"]
    compare(*arguments, outer_cv=1, checkpoint_dir="out")
    path = write_user_file("out/sfs/split-1/trial.json")
    with pytest.raises(InputError, match="not written by distfs"):
        compare(*arguments, outer_cv=1, checkpoint_dir="out")
    assert path.read_text() == USER_CONTENT


@pytest.mark.parametrize(
    ("name", "exit_status"), [("result.json", 2), ("model.pickle", 2), ("report.json", 0), ("report.html", 0)]
)
@pytest.mark.filterwarnings("default:The report was not written")
def test_resume_preserves_a_file_added_to_an_unfinished_run(run_command, name, exit_status):
    RunDirectory.open_or_create("out", create_plan(estimator=GaussianNB(), n_features_to_select=1), 90)
    path = write_user_file(f"out/{name}")
    assert "not written by distfs" in run_command("resume out", exit_status).err
    assert path.read_text() == USER_CONTENT


def test_report_replaces_only_its_own_file_and_preserves_the_mode(run_command):
    run_command(f"{SELECT} --out out")
    Path("out/report.html").chmod(0o644)
    run_command("report out")
    assert stat.S_IMODE(Path("out/report.html").stat().st_mode) == 0o644
    path = write_user_file("out/report.html")
    assert "not written by distfs" in run_command("report out", 2).err
    assert path.read_text() == USER_CONTENT


def test_failed_replacement_preserves_the_original_file(tmp_path, monkeypatch):
    def raise_os_error(*_):
        raise OSError("disk error")

    path = write_user_file(tmp_path / "file")
    monkeypatch.setattr(os, "replace", raise_os_error)
    with pytest.raises(StorageError):
        open_directory(tmp_path).replace("file", b"new")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == USER_CONTENT


class BucketFileSystem(MemoryFileSystem):
    """As in s3fs, `makedirs` creates a bucket, and a write to a missing bucket fails."""

    protocol = "buckets"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(str(path).removeprefix("buckets://"))

    def _open(self, path, mode="rb", **options):
        if not self.exists("/" + self._strip_protocol(path).split("/")[1]):
            raise FileNotFoundError("The specified bucket does not exist")
        return super()._open(path, mode, **options)


def test_missing_bucket_is_not_created(run_command):
    fsspec.register_implementation("buckets", BucketFileSystem, clobber=True)
    filesystem = fsspec.filesystem("buckets")
    bucket = uuid4().hex
    for command in (SELECT, COMPARE):
        assert "bucket does not exist" in run_command(f"{command} --out buckets://{bucket}/run", 2).err
        assert not filesystem.exists(bucket)
    filesystem.mkdir(bucket)
    run_command(f"{COMPARE} --out buckets://{bucket}/run")
    filesystem.rm(bucket, recursive=True)


def test_resumed_comparison_writes_only_inside_its_directory(run_command, monkeypatch):
    path = write_user_file("copy.csv")
    path.chmod(0o640)
    run_command(f"{COMPARE} --out out --csv copy.csv")
    assert path.read_text() == Path("out/comparison.csv").read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    path = write_user_file("copy.csv").resolve()
    monkeypatch.chdir("out")
    assert "--csv is ignored" in run_command("resume .").err
    assert path.read_text() == USER_CONTENT

    shutil.rmtree("sfs")
    Path("../outside").mkdir()
    Path("sfs").symlink_to("../outside")
    assert "leads outside" in run_command("resume .", 2).err
    assert not os.listdir("../outside")


@pytest.mark.parametrize("name", ["../table.csv", "journal/../../table.csv", "result.json"])
def test_snapshot_name_cannot_name_another_file(run_command, name):
    plan = create_plan(n_features_to_select=1)
    run_attempt(RunDirectory.open_or_create("out", plan, 90), plan)
    description = json.loads(Path("out/run.json").read_text())
    description["snapshot"]["data"] = name
    Path("out/run.json").write_text(json.dumps(description))
    assert "not the name of a snapshot file" in run_command("resume out", 2).err
    assert Path("out", name).exists()


def test_journal_link_is_not_followed(run_command):
    RunDirectory.open_or_create("out", create_plan(), 90)
    Path("outside").mkdir()
    Path("out/journal").symlink_to("../outside")
    assert "leads outside" in run_command("resume out", 2).err
    assert not os.listdir("outside")
