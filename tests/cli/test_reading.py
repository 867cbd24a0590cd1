import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file

from distfs.cli.inputs import load_input
from distfs.cli.main import make_parser, run_cli
from distfs.cli.planning import plan_selection
from distfs.errors import InputError
from tests.tables import make_classification

X, y = make_classification(150)
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(["no", "yes"])[y])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_reading_report_is_printed_first_and_stored_in_the_result(capsys):
    table = TABLE.assign(blank=np.nan, town=["x", "y", "z"] * 50, extra=np.arange(150) % 7)
    table.loc[:2, "label"] = [None, None, "maybe"]
    table.to_csv("table.csv", sep=";", decimal=",")
    table.assign(c=table["c"] + 0.01).to_csv("test.csv", sep=";", decimal=",")
    options = "--target 8 --drop 2-3 --fixed -2 --start c -k 2 --workers 1 --json --test test.csv"
    assert run_cli(["select", "table.csv", *options.split()]) == 0
    output = capsys.readouterr()
    result = json.loads(output.out)
    report = result["reading"]
    assert (result["n_rows"], result["n_columns"], result["assessment"]["n_rows"]) == (150, 6, 148)
    assert "town" in result["features"]
    assert (report["n_rows_without_target"], report["rare_classes"]) == (2, ["maybe"])
    assert set(report["set_aside"]) == {"column1", "a", "b", "blank"}
    assert output.err.startswith("Read 150 rows and 6 columns (1 of text).\n  Target 'label': 3 classes")
    assert all(warning in output.err for warning in report["warnings"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("target", ["label", "a"])
def test_groups_are_disjoint_across_folds_and_holdout(target, seed):
    molecules = np.random.default_rng(seed).integers(40, size=150)
    table = TABLE.assign(
        molecule=[f"M-{molecule}{' ' * (index % 2)}" for index, molecule in enumerate(molecules)]
    )
    table.loc[:4, target] = np.nan
    table.to_csv("table.csv", index=False)
    command = f"select table.csv --groups molecule --target {target} --seed {seed}"
    problem = plan_selection(make_parser().parse_args(command.split()))[0].task_runner.problem
    splits = [*problem.folds, *problem.holdout]
    groups = molecules[5:]  # of the rows that have a target
    assert len(splits) == 6
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


def test_test_file_with_a_shared_group_is_rejected(capsys):
    TABLE.assign(patient=np.arange(150) // 10).to_csv("table.csv", index=False)
    command = "select table.csv --target label --groups patient --test table.csv"
    assert run_cli(command.split()) == 2
    assert "are in DATA too" in capsys.readouterr().err


COMMANDS = ["select", "compare --search sfs", "submit --scheduler unused"]


def read_report(labels, arguments="", command="select"):
    TABLE.assign(label=np.resize(labels, len(TABLE))).to_csv("table.csv", index=False)
    return load_input(make_parser().parse_args(f"{command} table.csv {arguments}".split())).report


@pytest.mark.parametrize("command", COMMANDS)
def test_ambiguous_target_requires_task(command):
    labels = np.arange(100, 350, 10)
    with pytest.raises(InputError, match="--task classification or --task regression"):
        read_report(labels, command=command)
    assert read_report(labels, "--task regression", command)["task"] == "regression"
    assert read_report(labels, "--model lda", command)["task"] == "classification"
    assert read_report(labels, "--model sklearn.linear_model:Ridge", command)["task"] == "regression"


def test_numbered_classes_are_reported_with_the_task_option():
    report = read_report(np.arange(50))
    assert len(report["classes"]) == 50
    assert "--task regression" in report["notes"][0]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("labels", [[0, 0, 1], [-1, -1, 1], [False, False, True]])
def test_positive_class_is_reported(command, labels):
    [warning] = read_report(labels, "--scoring recall", command)["warnings"]
    assert warning == "recall measures class 1 of 'label' as the positive class (50 of 150 rows)."


@pytest.mark.parametrize("scoring", ["f1", "precision", "recall", "jaccard", "average_precision"])
@pytest.mark.parametrize("labels", [[1, 2], [2, 4], ["no", "yes"]])
def test_scorer_without_a_clear_positive_class_is_rejected(scoring, labels):
    with pytest.raises(InputError, match=f"--scoring {scoring} measures only the class labelled 1"):
        read_report(labels, f"--scoring {scoring}")
    assert not read_report(labels, "--scoring f1_macro")["warnings"]


def test_query_ids_are_disjoint_across_splits():
    query_ids = np.arange(150) % 30
    dump_svmlight_file(X, y, "ranking.txt", query_id=query_ids)
    problem = plan_selection(make_parser().parse_args(["select", "ranking.txt"]))[0].task_runner.problem
    for train, test in [*problem.folds, *problem.holdout]:
        assert set(query_ids[train]).isdisjoint(query_ids[test])
