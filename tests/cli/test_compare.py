import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from distfs.cli.main import run_cli
from distfs.cluster import connection
from tests.tables import make_classification

X, y = make_classification(120)
TABLE = pd.DataFrame(X, columns=["=1+1", *"bcdef"]).assign(label=y)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DISTFS_RUNS", raising=False)
    TABLE.to_csv("table.csv", index=False)


@pytest.fixture
def run_command(capsys):
    def invoke_cli(command_line, expected_status=0):
        command, *arguments = shlex.split(command_line)
        model_arguments = [] if command == "resume" else ["--model", "bayes"]
        exit_status = run_cli([command, *model_arguments, "--workers", "2", *arguments])
        output = capsys.readouterr()
        assert exit_status == expected_status, output.err
        return output

    return invoke_cli


def test_text_json_and_csv_outputs_agree_and_use_one_cluster(run_command, monkeypatch):
    start_cluster = Mock(wraps=connection.start_local_cluster)
    monkeypatch.setattr(connection, "start_local_cluster", start_cluster)
    command = "compare table.csv --search sfs --search ffsr:pool_size=4,patience=1 -k 3 --outer 2 --out run"
    summary = json.loads(run_command(f"{command} --json --csv out.csv").out)
    table = pd.read_csv("out.csv", index_col="search")
    assert list(table.index) == ["sfs", "ffsr:pool_size=4,patience=1", "all features"]
    expected = [row["score"] for row in [*summary["methods"], summary["all_features"]]]
    assert table.score.tolist() == pytest.approx(expected)
    assert table["size"].tolist() == [3, 3, 6]
    assert table.features["sfs"].startswith("'=1+1")
    assert Path("run/comparison.csv").read_text() == Path("out.csv").read_text()
    assert f"{expected[0]:.4f} +- " in run_command(command).out
    assert start_cluster.call_count == 1


@pytest.mark.parametrize(
    ("compare_options", "select_options"), [("--outer 1", ""), ("--test test.csv", "--test test.csv")]
)
def test_single_outer_split_matches_select(run_command, compare_options, select_options):
    X, y = make_classification(60, seed=1)
    pd.DataFrame(X, columns=TABLE.columns[:-1]).assign(label=y).to_csv("test.csv", index=False)
    comparison = json.loads(run_command(f"compare table.csv --search sfs --json {compare_options}").out)
    selection = json.loads(run_command(f"select table.csv --search sfs --json {select_options}").out)
    [split] = comparison["methods"][0]["splits"]
    assert (split["features"], split["score"]) == (selection["features"], selection["assessment"]["score"])
    assert comparison["n_rows"] == selection["n_rows"] == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--search exhaustive:max_subsets=9", "exhaustive:max_subsets=9: An exhaustive search"),
        ("--search ranked:steps=2", "The options of ranked are 'on_stall'"),
        ("--search ttest --task regression --model ridge", "ttest: .* classes"),
        ("--csv table.csv", "would be overwritten"),
        ("--max-time -1", "above 0"),
    ],
)
def test_invalid_options_are_rejected_before_the_run_starts(run_command, arguments, message):
    output = run_command(f"compare table.csv --search sfs {arguments}", expected_status=2)
    assert re.search(message, output.err)
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


def test_prefilter_limits_the_candidates_in_compare_and_select(run_command):
    comparison = run_command("compare table.csv --search sfs:prefilter=pearson:3 -k 1 --outer 1 --json")
    selection = run_command("select table.csv --search sfs --prefilter pearson:3 -k 1 --json")
    assert (
        json.loads(comparison.out)["methods"][0]["n_evaluations"]
        == json.loads(selection.out)["n_evaluations"]
        == 3
    )


def test_mlp_convergence_warning_is_printed_once(run_command):
    output = run_command(
        "compare table.csv --search ranked --model mlp --param max_iter=3 -k 2 --outer 1 --workers 1"
    )
    assert output.err.count("failed to converge") == 1
    assert "\nranked " in output.out


def test_interrupt_prints_the_resume_command(run_command):
    arguments = "compare table.csv --search sfs --search sbs --outer 10 -k 3"
    command = [sys.executable, "-m", "distfs", *arguments.split(), "--model", "bayes", "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        first_trial_line = next(line for line in process.stderr if "split 1 of 10:" in line)
        process.send_signal(signal.SIGINT)
        resume_hint = next(line for line in process.stderr if line.startswith("To continue"))
        assert process.wait(30) == 130
    resume_output = run_command(resume_hint.partition("To continue: distfs ")[2])
    assert first_trial_line in resume_output.err
    assert "sbs, split 10 of 10" in resume_output.err


def test_resume_repeats_the_last_accepted_command_from_any_directory(run_command, monkeypatch):
    arguments = "compare table.csv --search sfs -k 2 --outer 1 --model bayes --out comparison"
    run_command(arguments)
    expected = json.loads(run_command(f"{arguments} --search pearson --json").out)
    run_command(f"{arguments} --seed 1", expected_status=2)
    monkeypatch.chdir("comparison")
    assert json.loads(run_command("resume . --json").out) == expected
    Path("command.json").write_text("[]")
    assert "corrupt" in run_command("resume .", expected_status=2).err


def test_report_and_apply_reject_a_comparison_directory(run_command, capsys):
    run_command("compare table.csv --search sfs -k 1 --outer 1 --out compared")
    for arguments in (["report", "compared"], ["apply", "compared", "table.csv"]):
        assert run_cli(arguments) == 2
        assert "contains a comparison" in capsys.readouterr().err
    assert run_cli(["report", "compared/sfs/split-1"]) == 0


def test_run_and_comparison_cannot_share_a_directory(run_command):
    select_command = "select table.csv -k 1 --out"
    compare_command = "compare table.csv --search sfs -k 1 --outer 1 --out"
    run_command(f"{select_command} run")
    run_command(f"{compare_command} comparison")
    assert "contains a run" in run_command(f"{compare_command} run", expected_status=2).err
    assert "contains a comparison" in run_command(f"{select_command} comparison", expected_status=2).err
