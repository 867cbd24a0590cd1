import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

BLOCKING_MODEL_SOURCE = """
import os, time
from sklearn.naive_bayes import GaussianNB

class Model(GaussianNB):
    def fit(self, X, y):
        if X.shape[1] > 1 and "BLOCK_FIT" in os.environ:
            open("blocked", "w").close()
            time.sleep(1000)
        return super().fit(X, y)
"""


@pytest.fixture
def run_json_command(run_command):
    def parse_output(command):
        return json.loads(run_command(f"{command} --json").out)

    return parse_output


def test_each_run_gets_a_new_directory_without_a_snapshot(run_json_command):
    results = [run_json_command("select table.csv -k 2") for _ in range(2)]
    run_paths = list(Path("distfs-runs").iterdir())
    assert [run_json_command(f"resume {path}") for path in run_paths] == results
    assert {file.name for path in run_paths for file in path.iterdir()} == {
        "run.json",
        "journal",
        "result.json",
        "report.json",
        "report.html",
        "model.pickle",
    }


def test_distfs_runs_sets_the_root_and_invalid_input_leaves_no_snapshot(run_command, monkeypatch):
    monkeypatch.setenv("DISTFS_RUNS", "custom-root")
    assert "too short" in run_command("select table.csv -k 2 --max-time 0.001", 2).err
    assert len(list(Path().glob("custom-root/*/run.json"))) == 1
    assert not list(Path().glob("custom-root/*/data*"))


def test_out_continues_the_same_run_and_rejects_a_different_one(run_command, run_json_command):
    result = run_json_command("select table.csv -k 2 --out run")
    assert json.loads(Path("run/result.json").read_text()) == result
    assert "n_features_to_select" in run_command("select table.csv -k 3 --out run", 2).err
    assert run_json_command("select table.csv -k 2 --out run") == result
    [log_path] = Path("run/journal").iterdir()
    os.truncate(log_path, log_path.stat().st_size // 2)
    os.truncate("run/result.json", 10)
    assert run_json_command("select table.csv -k 2 --out run") == result
    os.remove("table.csv")
    assert run_json_command("resume run") == result


def test_resume_of_a_missing_run_is_an_input_error(run_command):
    assert "no run in" in run_command("resume missing", 2).err


@pytest.mark.parametrize("worker_count", ["1", "2"], ids=["thread", "processes"])
def test_sigint_stops_a_blocked_fit_and_prints_the_resume_command(
    run_json_command, monkeypatch, worker_count
):
    Path("blocking_model.py").write_text(BLOCKING_MODEL_SOURCE)
    monkeypatch.syspath_prepend(".")
    select_command = "select table.csv --model blocking_model:Model --search sfs -k 2"
    command = [sys.executable, "-m", "distfs", *select_command.split(), "--workers", worker_count]
    with subprocess.Popen(
        command,
        env=os.environ | {"BLOCK_FIT": "1"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    ) as process:
        try:
            while not Path("blocked").exists() and process.poll() is None:
                time.sleep(0.05)
            children = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            stderr_text = process.communicate(timeout=25)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGINT
    assert "Traceback" not in stderr_text
    assert "leaked" not in stderr_text
    _, remaining_children = psutil.wait_procs(children, timeout=2)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in remaining_children)
    [resume_hint] = [line for line in stderr_text.splitlines() if line.startswith("To continue: distfs ")]
    assert run_json_command(resume_hint.removeprefix("To continue: distfs ")) == run_json_command(
        select_command
    )
