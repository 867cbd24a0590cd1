"""Time order, duplicate rows, identifiers and recodings of the target, in each command."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.rig import ProcessCluster
from distfs import Job
from distfs.cli.main import run_cli
from tests.tables import make_frame, make_oversampled_noise, make_random_walks


@pytest.fixture(scope="module")
def scheduler_address(tmp_path_factory):
    with ProcessCluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker()
        yield cluster.address


@pytest.fixture
def run_on_table(tmp_path, monkeypatch, capsys, request):
    """A function that runs a command on a frame, and returns its JSON or its error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(command, table, *options):
        table.to_csv("table.csv", index=False)
        is_job = command == "submit"
        address = request.getfixturevalue("scheduler_address") if is_job else None
        backend_options = ["--scheduler", address] if is_job else ["--workers", "1"]
        exit_status = run_cli([command, "table.csv", "--search", "sfs", "--json", *backend_options, *options])
        output = capsys.readouterr()
        if exit_status:
            assert exit_status == 2
            return output.err
        summary = json.loads(output.out)
        return Job(summary["id"], address).result() if is_job else summary

    return run_command


def get_held_out_score(summary):
    return (summary.get("assessment") or summary["methods"][0])["score"]


def make_table(X, y):
    return pd.DataFrame(X).rename(columns="x{}".format).assign(target=y)


def make_dated_random_walks():
    table = make_table(*make_random_walks())
    table.insert(0, "day", pd.date_range("2020-01-01", periods=len(table)))
    return table


@pytest.mark.parametrize("command", ["select", "compare", "submit"])
def test_no_command_reports_a_leaked_score(command, run_on_table):
    summary = run_on_table(command, make_dated_random_walks(), "-k", "3")
    assert get_held_out_score(summary) < 0.3
    assert "forward in time" in summary["reading"]["notes"][-1]

    noise_table = make_table(*make_oversampled_noise())
    noise_table.insert(0, "id", range(len(noise_table)))
    summary = run_on_table(command, noise_table, "-k", "2", "--param", "n_neighbors=1")
    assert get_held_out_score(summary) < 0.7
    assert list(summary["reading"]["set_aside"]) == ["id"]
    assert summary["n_columns"] == 4

    X, y = make_frame()
    assert "one-to-one recoding" in run_on_table(command, X.assign(outcome=np.where(y, "a", "b"), target=y))


def test_cv_option_shuffles_a_dated_file_with_a_warning(run_on_table):
    summary = run_on_table("select", make_dated_random_walks(), "-k", "3", "--cv", "5")
    assert get_held_out_score(summary) > 0.8
    assert "later than their test rows" in summary["cautions"][0]


def test_nested_assessment_of_a_dated_file_uses_forward_splits(run_on_table):
    summary = run_on_table("select", make_dated_random_walks()[::-1], "-k", "3", "--assess", "nested")
    assert get_held_out_score(summary) < 0.3


def test_identifier_can_be_kept(run_on_table):
    X, y = make_frame()
    table = X.assign(target=y).sort_values("target")
    table.insert(0, "id", range(len(table)))
    assert run_on_table("select", table, "-k", "1")["features"] == ["b"]
    summary = run_on_table("select", table, "-k", "1", "--keep-identifiers")
    assert summary["features"] == ["id"]
    assert "look like identifiers" in summary["reading"]["warnings"][0]


def test_duplicates_in_the_test_file_are_not_scored(run_on_table):
    X, y = make_frame()
    table = X.assign(target=y)
    table[130:].to_csv("test.csv", index=False)
    summary = run_on_table("select", table[:150], "-k", "1", "--test", "test.csv")
    assert summary["assessment"]["n_rows"] == 50
    assert "20 of 70 rows are copies" in summary["reading"]["warnings"][0]


@pytest.mark.parametrize("decimals", [3, 0])
def test_test_file_equal_to_the_data_is_rejected(decimals, run_on_table):
    X, y = make_frame()
    table = X[["a", "b"]].round(decimals).assign(target=y)
    table[::-1].to_csv("test.csv", index=False)
    assert "none is unseen" in run_on_table("select", table, "-k", "1", "--test", "test.csv")
