import gzip
import io
import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

from distfs import FeatureSelector, TableEncoder
from distfs.cli.main import run_cli


def make_people_table(row_count, seed):
    rng = np.random.RandomState(seed)
    table = pd.DataFrame(
        {
            "id": [f"{index:04}" for index in range(row_count)],
            "noise": rng.randn(row_count),
            "age": rng.randint(-40, 40, row_count),
            "=city": rng.choice(["Oslo", "=1+1", "Lima"], row_count),
        }
    )
    latent_score = table["age"] + 40 * (table["=city"] == "Oslo") + 15 * rng.randn(row_count)
    return table.assign(label=np.where(latent_score > 10, "yes", "no"))


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    base_directory = tmp_path_factory.mktemp("apply")
    make_people_table(200, 0).to_csv(base_directory / "old.csv", index=False)
    make_people_table(400, 1).to_csv(base_directory / "test.csv", index=False)
    command = (
        f"select {base_directory}/old.csv --test {base_directory}/test.csv --drop id -k 2 --tune --workers 1"
    )
    with pytest.MonkeyPatch.context() as patch:  # without --out, a run discards its copy of the table
        patch.setenv("DISTFS_RUNS", str(base_directory / "runs"))
        assert run_cli(command.split()) == 0
    [directory] = (base_directory / "runs").iterdir()
    return directory


@pytest.fixture
def run_apply(finished_run, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("distfs.data.partitions.PARTITION_CELL_COUNT", 100)

    def invoke_apply(*arguments, directory=finished_run, expected_status=0):
        capfd.readouterr()
        assert run_cli(["apply", str(directory), *arguments]) == expected_status
        stdout, stderr = capfd.readouterr()
        if expected_status or not stdout:
            return stderr
        return pd.read_csv(io.StringIO(stdout), dtype={"id": str})

    return invoke_apply


@pytest.mark.parametrize("file_name", ["new.csv", "new.csv.gz", "new.parquet"])
def test_predictions_reproduce_the_holdout_score(run_apply, finished_run, file_name):
    table = make_people_table(400, 1)
    new_table = table.drop(columns=["label", "noise"]).iloc[:, ::-1]
    if "parquet" in file_name:
        new_table.to_parquet(file_name)
    else:
        new_table.to_csv(file_name, index=False)
    actual = run_apply(file_name, "--predict", "--keep", "id")
    assert actual["id"].tolist() == table["id"].tolist()
    score = json.loads((finished_run / "result.json").read_text())["assessment"]["score"]
    assert (actual["prediction"] == table["label"]).mean() == score


def test_column_types_are_consistent_across_partitions(run_apply):
    table = make_people_table(400, 1).astype({"age": "Int64"})
    table.loc[:200, "=city"] = None
    table.loc[300:, "age"] = None
    table.to_csv("new.csv", index=False)
    run_apply("new.csv", "--out", "reduced.parquet")
    assert parquet.ParquetFile("reduced.parquet").num_row_groups > 3
    pd.testing.assert_frame_equal(
        pd.read_parquet("reduced.parquet"), table[["age", "=city"]].astype({"age": float})
    )
    run_apply("new.csv", "--out", "reduced.csv.gz")
    with gzip.open("reduced.csv.gz") as file:
        output = pd.read_csv(file)
    assert set(output["'=city"].dropna()) == {"Oslo", "Lima", "'=1+1"}
    assert output["age"].min() == -40


def test_parquet_types_are_preserved_across_empty_partitions(run_apply, tmp_path):
    table = pa.table({"age": pa.array([2**60 + 1, None], pa.int64()), "=city": ["Oslo", None]})
    (tmp_path / "parts").mkdir()
    for index, partition in enumerate([table[:0], table[:1], table[:0], table[1:]]):
        parquet.write_table(partition, f"parts/{index}.parquet")
    run_apply("parts", "--out", "reduced.parquet")
    assert parquet.read_table("reduced.parquet").equals(table)
    assert len(run_apply("parts", "--predict")) == 2
    assert "no rows" in run_apply("parts/0.parquet", expected_status=2)
    assert "would change the input" in run_apply("parts", "--out", "parts/4.parquet", expected_status=2)


@pytest.mark.parametrize(
    ("line", "message"), [("0,0,many,Oslo,no", "line 252 has 'many'"), ("0,0,1,2,Oslo,no", "Line 252 has 6")]
)
def test_error_in_a_late_partition_preserves_the_existing_output(run_apply, tmp_path, line, message):
    lines = make_people_table(400, 1).to_csv(index=False).splitlines()
    (tmp_path / "new.csv").write_text("\n".join([*lines[:251], line, *lines[251:]]))
    (tmp_path / "out.csv").write_text("old")
    assert message in run_apply("new.csv", "--out", "out.csv", expected_status=2)
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"new.csv", "out.csv"}


def test_invalid_arguments_are_rejected(run_apply, tmp_path):
    make_people_table(20, 1).to_csv("new.csv", index=False)
    make_people_table(20, 1)[["id", "noise"]].to_csv("narrow.csv", index=False)
    (tmp_path / "link.csv").symlink_to("new.csv")
    assert "lacks the column(s) 'age', '=city'" in run_apply("narrow.csv", expected_status=2)
    assert "would change the input" in run_apply("new.csv", "--out", "link.csv", expected_status=2)
    assert "no column 'di'" in run_apply("new.csv", "--keep", "di", expected_status=2)
    assert "Cannot write" in run_apply("new.csv", "--out", "nowhere/out.csv", expected_status=2)
    assert "a .csv or a .parquet" in run_apply("new.csv", "--out", "out.xlsx", expected_status=2)


def test_model_is_loaded_only_with_predict(run_apply, finished_run, tmp_path):
    make_people_table(20, 1).to_csv("new.csv", index=False)
    run_copy = shutil.copytree(finished_run, tmp_path / "copy")
    (run_copy / "model.pickle").write_bytes(b'{"format": 99}\n')
    assert len(run_apply("new.csv", directory=run_copy)) == 20
    assert "has format 99" in run_apply("new.csv", "--predict", directory=run_copy, expected_status=2)


def test_predicts_from_a_checkpoint_with_categories_and_dates(run_apply):
    table = make_people_table(200, 0)
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(table["age"], unit="D"),
            "zone": pd.Categorical(table["=city"].factorize()[0]),
        }
    )
    model = make_pipeline(TableEncoder(), Ridge())
    y = table["age"] + 100 * X["zone"].cat.codes
    FeatureSelector(model, n_features_to_select=2, checkpoint_dir="run").fit(X, y)
    X.to_csv("new.csv", index=False)
    actual = run_apply("new.csv", "--predict", directory="run")["prediction"]
    assert actual.to_numpy() == pytest.approx(model.fit(X, y).predict(X), abs=1e-3)


def test_predicts_from_an_array_checkpoint_without_repeating_a_slow_fit(run_apply, tmp_path, monkeypatch):
    monkeypatch.setattr("distfs.runs.model.SLOW_FIT_SECONDS", 0)
    table = make_people_table(200, 0)
    X = table[["noise", "age"]].to_numpy()
    y = table["label"]
    FeatureSelector(LogisticRegression(), n_features_to_select=1, checkpoint_dir="run").fit(X, y)
    np.savetxt("new.csv", X, delimiter=",")
    expected = LogisticRegression().fit(X[:, 1:], y).predict(X[:, 1:]).tolist()
    assert run_apply("new.csv", "--predict", directory="run")["prediction"].tolist() == expected
    monkeypatch.setattr(LogisticRegression, "fit", None)
    assert run_apply("new.csv", "--predict", directory="run")["prediction"].tolist() == expected
    assert run_apply("new.csv", directory="run")["x1"].tolist() == X[:, 1].tolist()


def test_headerless_table_requires_all_columns(run_apply):
    table = (
        make_people_table(100, 0).assign(label=lambda table: table["age"] > 0)[["label", "age", "noise"]]
        * 1.0
    )
    table.to_csv("old.csv", header=False, index=False)
    table.iloc[:, 1:].to_csv("new.csv", header=False, index=False)
    assert run_cli(["select", "old.csv", "--target", "1", "-k", "1", "--workers", "1", "--out", "run"]) == 0
    assert "identified only by position" in run_apply("new.csv", directory="run", expected_status=2)


def test_kept_negative_numbers_are_not_escaped(run_apply):
    make_people_table(20, 1).assign(amount=-55, note="-1+2").to_csv("new.csv", index=False)
    output = run_apply("new.csv", "--predict", "--keep", "amount", "--keep", "note")
    assert (set(output["amount"]), set(output["note"])) == ({-55}, {"'-1+2"})


def test_column_of_only_unseen_categories_is_rejected_without_output(run_apply, finished_run, capfd):
    make_people_table(400, 1).assign(**{"=city": ["OSL", "LIM", None, "OSL"] * 100}).to_csv(
        "new.csv", index=False
    )
    assert run_cli(["apply", str(finished_run), "new.csv", "--predict"]) == 2
    output = capfd.readouterr()
    assert not output.out
    assert "'=city', 300 of 300 values are categories unseen in training, such as 'OSL', 'LIM'" in output.err
    assert len(run_apply("new.csv")) == 400


@pytest.mark.parametrize(("unseen_count", "has_warning"), [(1, False), (300, True)])
def test_many_unseen_categories_cause_a_warning(run_apply, unseen_count, has_warning):
    table = make_people_table(400, 1)
    table.loc[: unseen_count - 1, "=city"] = "Quito"  # 300 rows span several partitions
    table.to_csv("new.csv", index=False)
    stderr = run_apply("new.csv", "--predict", "--keep", "id", "--out", "out.csv")
    assert (f"Warning: In column '=city', {unseen_count} of 400" in stderr) == has_warning
    assert pd.read_csv("out.csv")["id"].tolist() == list(range(400))


def test_empty_feature_causes_a_warning(run_apply):
    make_people_table(20, 1).assign(age=np.nan).to_csv("new.csv", index=False)
    assert "'age' are missing in every row" in run_apply("new.csv", "--predict", "--out", "out.csv")


def test_output_cannot_replace_a_run_file(run_apply, finished_run, tmp_path):
    make_people_table(20, 1).to_csv("new.csv", index=False)
    run_directory = shutil.copytree(finished_run, tmp_path / "run")
    (tmp_path / "symlink.csv").symlink_to(run_directory / "model.pickle")
    (tmp_path / "hardlink.csv").hardlink_to(run_directory / "result.json")
    for path in ["run/report.html", "run/journal/out.csv", "run/new.json", "symlink.csv", "hardlink.csv"]:
        assert "the run's files" in run_apply("new.csv", "--out", path, directory="run", expected_status=2)
    for _ in range(2):  # the second call replaces the first call's output
        assert "Wrote 20 rows" in run_apply("new.csv", "--out", "run/reduced.csv", directory="run")
