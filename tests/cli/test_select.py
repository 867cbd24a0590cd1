import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from distfs.cli.main import run_cli
from distfs.selection.plan import Plan
from tests.tables import make_classification

X, y = make_classification(150)
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(["no", "yes"])[y])


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


@pytest.fixture
def run_select(capsys):
    def invoke_select(arguments):
        exit_status = run_cli(["select", *arguments.split(), "--workers", "1", "--json"])
        output = capsys.readouterr()
        assert exit_status == 0, output.err
        return json.loads(output.out)

    return invoke_select


def test_standard_output_contains_only_the_result():
    arguments = "select sklearn:wine --search ffsr -k 3 --json"
    command = [sys.executable, "-m", "distfs", *arguments.split()]
    process = subprocess.run(command, capture_output=True, text=True, check=True, timeout=200)
    result = json.loads(process.stdout)
    assert (result["n_rows"], result["n_columns"], len(result["features"])) == (178, 13, 3)
    assert (result["engine"], result["stop_reason"]) == ("knn", "size")
    assert result["n_evaluations"] > 13
    assessment = result["assessment"]
    assert min(result["selection_score"], assessment["score"], assessment["all_features_score"]) > 0.8
    assert result["n_selection_rows"] + assessment["n_rows"] == 178
    assert "178 rows" in process.stderr


def test_summary_labels_the_selection_score_as_optimistic(capsys):
    assert run_cli(["select", "table.csv", "-k", "2", "--workers", "2"]) == 0
    text = capsys.readouterr().out
    assert text.startswith("Selected 2 of 6 features:\n  a\n  c\n")
    assert "optimistic" in text
    assert "with all 6" in text


def test_csv_and_parquet_results_are_equal(run_select):
    TABLE.to_parquet("table.parquet")
    assert run_select("table.csv -k 2") == run_select("table.parquet -k 2")


def test_continuous_target_implies_regression(run_select):
    assert run_select("sklearn:diabetes -k 1")["scoring"] == "r2"


def test_test_file_score_matches_sklearn(run_select):
    train = TABLE[:100]
    test = TABLE[100:]
    train.to_csv("train.csv", index=False)
    test[test.columns[::-1]].to_csv("test.csv", index=False)
    result = run_select("train.csv --test test.csv -k 2")
    assert (result["n_selection_rows"], result["assessment"]["n_rows"]) == (100, 50)
    for key, columns in [("score", result["features"]), ("all_features_score", list("abcdef"))]:
        model = make_pipeline(StandardScaler(), KNeighborsClassifier()).fit(train[columns], train["label"])
        assert result["assessment"][key] == pytest.approx(model.score(test[columns], test["label"]))


def test_groups_prevent_leakage_in_folds_and_holdout(run_select):
    noise_table = TABLE.assign(label=np.random.default_rng(0).permutation(y), patient=range(150))
    pd.concat([noise_table] * 4).to_csv("copies.csv", index=False)
    options = "copies.csv --target label -k 2 --param n_neighbors=1 --split-copies"
    ungrouped_result = run_select(f"{options} --drop patient")
    grouped_result = run_select(f"{options} --groups patient")
    assert min(ungrouped_result["selection_score"], ungrouped_result["assessment"]["score"]) > 0.9
    assert max(grouped_result["selection_score"], grouped_result["assessment"]["score"]) < 0.75
    assert grouped_result["n_columns"] == 6


def test_search_uses_all_rows_without_assessment(run_select):
    result = run_select("table.csv -k 1-2 --assess none --cv loo --fixed b")
    assert "assessment" not in result
    assert result["n_selection_rows"] == result["n_folds"] == 150
    assert "b" in result["features"]


def test_unsupported_model_uses_the_sklearn_engine(run_select):
    assert run_select("table.csv -k 1 --cv 2 --model sklearn.naive_bayes:BernoulliNB")["engine"] == "sklearn"


@pytest.fixture
def get_error_message(capsys, monkeypatch):
    monkeypatch.setattr(Plan, "execute", lambda *_: pytest.fail("the plan was executed"))

    def invoke_invalid_select(arguments):
        assert run_cli(["select", *arguments.split()]) == 2
        output = capsys.readouterr()
        *report_lines, message = output.err.splitlines()
        assert not output.out
        assert all(line.startswith(("Read ", "  ")) for line in report_lines)
        assert message.startswith("distfs: error: ")
        assert len(message) < 220
        return message

    return invoke_invalid_select


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("table.csv --target lable", "no column 'lable'. Similar names: 'label'"),
        ("table.csv -k 7", "Cannot select 7"),
        ("table.csv --model knm", "Unknown model"),
        ("table.csv --model no_such_module:Model", "Cannot load"),
        ("table.csv --param neighbours=3", "'neighbours'"),
        ("table.csv --param n_neighbors=0", "n_neighbors"),
        ("table.csv --search-param speed=3", "'patience'"),
        ("table.csv --scoring f1", "f1_macro"),
        ("table.csv --scoring f1_macro --cv loo", "leave-one-out"),
        ("table.csv --task regression", "contains text"),
        ("table.csv --groups label", "--groups"),
        ("table.csv --workers 0", "workers"),
        ("table.csv --test table.csv --assess none", "--test"),
        ("sklearn:diabetes --scoring accuracy", "needs classes"),
        ("sklearn:iris --scoring roc_auc", "roc_auc_ovr"),
        ("table.csv --scoring r2", "needs numbers"),
        ("table.csv --scoring neg_log_loss --model svm", "needs probabilities"),
        ("table.csv --scoring neg_log_loss --cv loo", "leave-one-out"),
        ("absent.csv", "no file 'absent.csv'"),
        ("sklearn:absent", "'wine'"),
    ],
)
def test_invalid_options_are_rejected(get_error_message, arguments, expected_message):
    assert expected_message in get_error_message(arguments)


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (TABLE.assign(label="yes"), "only one class, 'yes'"),
        (TABLE.assign(label=np.nan), "missing in every row"),
        (TABLE.assign(c=TABLE["c"].where(TABLE.index != 7, np.inf)), "infinity"),
        (TABLE[:0], "no rows"),
        (TABLE[:3], "rows"),
        (TABLE[["label"]], "no columns"),
    ],
)
def test_invalid_tables_are_rejected(get_error_message, table, expected_message):
    table.to_csv("bad.csv", index=False)
    assert expected_message in get_error_message("bad.csv")


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (TABLE.drop(columns="b"), "lacks"),
        (TABLE.assign(label=y), "its classes are"),
        (TABLE.assign(b="text"), "line 2 has 'text'"),
        (TABLE.drop(columns="label"), "--test"),
    ],
)
def test_invalid_test_files_are_rejected(get_error_message, table, expected_message):
    table.to_csv("bad.csv", index=False)
    assert expected_message in get_error_message("table.csv --test bad.csv")


def test_unreachable_scheduler_is_reported(get_error_message, closed_address):
    assert f"Cannot reach a Dask scheduler at {closed_address}" in get_error_message(
        f"table.csv --scheduler {closed_address}"
    )


def test_fit_failure_on_one_column_does_not_abort_the_run(run_select):
    TABLE.assign(a=[1.0] + [0.0] * (len(TABLE) - 1)).to_csv("table.csv", index=False)
    assert len(run_select("table.csv --model lda -k 2 --assess none")["features"]) == 2


def test_loo_with_groups_leaves_one_group_out(run_select):
    TABLE.assign(site=np.arange(150) % 3).to_csv("table.csv", index=False)
    result = run_select(
        "table.csv --target label --groups site --cv loo --model bayes --scoring roc_auc -k 1"
    )
    assert (result["n_folds"], result["assessment"]["n_rows"]) == (2, 50)


def test_fractional_class_labels_are_accepted(run_select):
    TABLE.assign(label=y + 0.5).to_csv("halves.csv", index=False)
    actual = run_select("halves.csv --task classification --model bayes")
    expected = run_select("table.csv --task classification --model bayes")
    assert (actual["features"], actual["assessment"]) == (expected["features"], expected["assessment"])


@pytest.mark.parametrize(
    ("columns", "model", "expected_message"),
    [({"label": 1.5}, "ridge", "1.5 in every row"), (dict.fromkeys("abcdef", 1), "lda", "every subset")],
)
def test_constant_target_or_features_are_rejected(capsys, columns, model, expected_message):
    TABLE.assign(**columns).to_csv("table.csv", index=False)
    assert run_cli(["select", "table.csv", "--model", model, "--workers", "1"]) == 2
    assert expected_message in capsys.readouterr().err
