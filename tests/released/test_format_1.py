"""Files written by release 0.1.0 (format 1), on Python 3.11 with scikit-learn 1.9.1. Never regenerate them.

The tables are synthetic. `expected.json` contains that release's result for each run.
"""

import json
import pickle
import shutil
import sys
from dis import opmap
from pathlib import Path
from types import SimpleNamespace
from zlib import crc32

import cloudpickle
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.rig import ProcessCluster
from distfs import SFFS, FeatureSelector, Job, list_jobs
from distfs.cli.main import run_cli
from distfs.core.problem import SEARCH
from distfs.errors import InputError
from distfs.events import Recalled
from distfs.runs import RunDirectory, match_run_format
from distfs.runs.journal import Journal
from distfs.runs.records import decode_records
from distfs.runs.unpickling import load_pickle
from tests.runs.attempts import create_plan, run_attempt

FIXTURES = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
RUN_NAMES = ["plain", "nested", "timed", "filter", "finished", "checkpoint", "finished-checkpoint"]

pytestmark = pytest.mark.filterwarnings("ignore:The run began with")


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES, tmp_path / "format-1"))


@pytest.fixture
def run_command(capfd):
    def capture_output(*arguments):
        exit_status = run_cli(list(arguments))
        output = capfd.readouterr()
        assert exit_status == 0, output.err
        return output.out

    return capture_output


def assert_same_result(summary, expected):
    assert summary["features"] == expected["features"]
    assert summary["selection_score"] == pytest.approx(expected["selection_score"])
    assert summary.get("assessment", {}).get("score") == pytest.approx(expected["held_out_score"])


@pytest.mark.parametrize("name", RUN_NAMES)
def test_run_resumes_reports_and_predicts(name, run_command):
    expected = EXPECTED[name]
    run_command("report", name)
    assert_same_result(json.loads(run_command("resume", name, "--workers", "1", "--json")), expected)
    report_path = Path(run_command("report", name).strip())
    assert f"{expected['selection_score']:.4f}" in report_path.read_text()
    predictions = run_command("apply", name, "table.csv", "--predict").split()[1:]
    assert predictions == expected["predictions"].split()


@pytest.mark.parametrize("name", ["plain", "nested", "timed", "filter"])
def test_resumed_run_reuses_every_tile_in_its_journal(name, monkeypatch):
    [log_path] = Path(name, "journal").iterdir()
    stored_tiles = [record for record in decode_records(log_path.read_bytes()) if "batch" in record.fields]
    replayed_tiles = []
    decode_tile = Journal._decode_tile

    def record_tile(journal, record):
        replayed_tiles.append(record)
        return decode_tile(journal, record)

    monkeypatch.setattr(Journal, "_decode_tile", record_tile)
    run = RunDirectory(name)
    events = []
    run_attempt(run, run.load_plan(), listeners=[events.append])
    assert_same_result(run.read_summary(), EXPECTED[name])
    assert any(isinstance(event, Recalled) for event in events)
    assert len(replayed_tiles) == len(stored_tiles)


def test_custom_search_in_a_format_1_pickle_is_loaded(monkeypatch):
    class User(SFFS):
        pass

    # The new module and class names have the same lengths, so that the pickle's framing stays valid.
    module_name = "custom_search_definition"
    monkeypatch.setitem(sys.modules, module_name, SimpleNamespace(User=User))
    description = json.loads(Path("plain/run.json").read_text())
    manifest = description["snapshot"]
    pickle_path = Path("plain", manifest["objects"])
    content = pickle_path.read_bytes().replace(b"distfs.search.sequential", module_name.encode())
    pickle_path.write_bytes(content.replace(b"SFFS", b"User"))
    manifest["checksum"] = crc32(pickle_path.read_bytes() + Path("plain", manifest["data"]).read_bytes())
    Path("plain/run.json").write_text(json.dumps(description))
    run = RunDirectory("plain")
    plan = run.load_plan()
    assert type(plan.search) is User
    run_attempt(run, plan)
    assert_same_result(run.read_summary(), EXPECTED["plain"])


@pytest.mark.parametrize(
    ("name", "options"),
    [("finished", ["--tune"]), ("nested", ["--assess", "nested", "--model", "ridge", "--search", "sfs"])],
)
def test_original_command_continues_run(name, options, run_command):
    output = run_command(
        "select", "table.csv", "-k", "3", "--workers", "1", "--out", name, "--json", *options
    )
    assert_same_result(json.loads(output), EXPECTED[name])


@pytest.mark.parametrize("name", ["checkpoint", "finished-checkpoint"])
def test_fit_continues_checkpoint_from_its_journal(name):
    table = pd.read_csv("table.csv")
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    events = []
    selector = FeatureSelector(model, n_features_to_select=4, checkpoint_dir=name, callbacks=[events.append])
    selector.fit(table[["a", "b", "c", "d", "flag"]], table.target)
    assert list(selector.get_feature_names_out()) == EXPECTED[name]["features"]
    assert selector.best_score_ == pytest.approx(EXPECTED[name]["selection_score"])
    assert any(isinstance(event, Recalled) for event in events)


@pytest.mark.parametrize("is_finished", [True, False])
def test_comparison_resumes(is_finished, run_command):
    command_path = Path("comparison/command.json")
    command_path.write_text(json.dumps(json.loads(command_path.read_text()) | {"directory": str(Path.cwd())}))
    if not is_finished:
        shutil.rmtree("comparison/mrmr/split-2")
        for path in Path("comparison").glob("comparison.*"):
            path.unlink()
    summary = json.loads(run_command("resume", "comparison", "--workers", "1", "--json"))
    for method in summary["methods"]:
        splits = [{"features": split["features"], "score": split["score"]} for split in method["splits"]]
        assert splits == EXPECTED["comparison"][method["search"]]


def test_job_record_returns_its_result(tmp_path, run_command):
    expected = EXPECTED["job"]
    shutil.copytree("cluster", tmp_path / "runs")
    with ProcessCluster(tmp_path) as cluster:
        cluster.add_worker()
        assert [(job["id"], job["state"]) for job in list_jobs(cluster.address)] == [
            (expected["id"], "finished")
        ]
        assert_same_result(Job(expected["id"], cluster.address).result(), expected)
    predictions = run_command("apply", f"cluster/{expected['id']}", "table.csv", "--predict").split()[1:]
    assert set(predictions) == {'"yes"', '"no"'}


def test_format_1_plan_preserves_its_tie_breaking_rules():
    for plan in (RunDirectory("nested").load_plan(), match_run_format("plain", create_plan())):
        for selection in [plan, *plan.outer]:
            assert selection.unit_order == ()
            assert selection.task_runner.get_engine(SEARCH).problem.single_tie_order
        assert plan.task_runner.outer == [fold.task_runner for fold in plan.outer]
    assert not match_run_format("new", create_plan()).task_runner.problem.single_tie_order


def test_error_for_a_changed_default_advises_resume(capfd):
    arguments = "compare copies.csv --search sfs -k 2 --outer 2 --workers 1 --out comparison"
    assert run_cli(arguments.split()) == 2
    assert capfd.readouterr().err.strip().endswith(f"distfs resume {Path('comparison').resolve()}")
    assert json.loads(Path("comparison/command.json").read_text())["format"] == 1


def test_parameter_reset_to_its_default_is_reported_as_changed():
    path = Path("checkpoint/run.json")
    path.write_text(path.read_text().replace('n_neighbors": "5"', 'n_neighbors": "3"'))
    table = pd.read_csv("table.csv")
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    selector = FeatureSelector(model, n_features_to_select=4, checkpoint_dir="checkpoint")
    with pytest.raises(InputError, match=r"Changed: estimator \S+ \(was 3, now 5\)\. .*distfs resume"):
        selector.fit(table[["a", "b", "c", "d", "flag"]], table.target)


def test_finished_run_reports_that_its_model_contains_training_rows(capfd):
    assert run_cli(["resume", "finished"]) == 0
    assert "training rows" in capfd.readouterr().err
    assert not list(Path("finished").glob("data-*"))


def test_logistic_regression_migrates_the_removed_penalty_parameter():
    model = LogisticRegression(C=0.5, dual=False, solver="saga")
    del model.alpha
    model.penalty = "l1"
    expected = LogisticRegression(C=0.5, l1_ratio=1.0, solver="saga")
    assert load_pickle(pickle.dumps(model), None).get_params() == expected.get_params()


@pytest.mark.parametrize(("python_version", "first_opcode"), [(None, 151), ("3.11", opmap["RESUME"])])
def test_bytecode_of_another_python_is_rejected(python_version, first_opcode):
    function = eval("lambda: 1", {})
    content = cloudpickle.dumps(function)
    assert load_pickle(content, None)() == 1
    bytecode = function.__code__.co_code
    with pytest.raises(pickle.UnpicklingError, match="another Python version"):
        load_pickle(content.replace(bytecode, bytes([first_opcode]) + bytecode[1:]), python_version)
