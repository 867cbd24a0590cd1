"""Categories, target types and groups that a file format declares."""

import numpy as np
import pandas as pd
import pytest

from distfs.data.options import Reading
from distfs.data.tables import read_table, read_test_table
from distfs.errors import InputError


def write_arff(directory, declaration, labels):
    header = f"@relation r\n@attribute x real\n@attribute class {declaration}\n@data\n"
    path = directory / "table.arff"
    path.write_text(header + "".join(f"{index},{label}\n" for index, label in enumerate(labels)))
    return str(path)


@pytest.mark.parametrize("other_labels", [["1"], ["1", "2"], ["low", "high"]])
@pytest.mark.parametrize("label", ["None", "NA", "null", "-", "'?'", "01"])
def test_declared_arff_category_is_not_missing(tmp_path, label, other_labels):
    labels = [label, *other_labels]
    path = write_arff(tmp_path, f"{{{','.join(labels)}}}", [*labels * 3, "?"])
    table = read_table(path, Reading())
    assert table.y.tolist() == [label.strip("'"), *other_labels] * 3
    assert read_test_table(path, table).y.tolist() == table.y.tolist()


def test_missing_option_overrides_a_declared_category(tmp_path):
    path = write_arff(tmp_path, "{NA,a,b}", ["NA", "a", "b"])
    assert read_table(path, Reading(missing=["NA"])).y.tolist() == ["a", "b"]


def test_parquet_categories_are_declared(tmp_path):
    frame = pd.DataFrame({"grade": ["None", "1", "2", None] * 20, "target": np.arange(80) * 7 % 40 * 5})
    frame.astype("category").to_parquet(tmp_path / "table.parquet")
    table = read_table(str(tmp_path / "table.parquet"), Reading())
    assert table.X["grade"].value_counts().to_dict() == {"None": 20, "1": 20, "2": 20}
    assert table.declared_task == "classification"


@pytest.mark.parametrize(
    ("declaration", "labels", "expected"),
    [
        ("real", [1, 2, 3], "regression"),
        ("NUMERIC", [0, 1], "regression"),
        ("{0,1}", [0, 1], "classification"),
        ("{0.5,1.5}", [0.5, 1.5], "classification"),
        ("string", [1, 2], None),
    ],
)
def test_arff_declares_the_task(tmp_path, declaration, labels, expected):
    assert read_table(write_arff(tmp_path, declaration, labels * 5), Reading()).declared_task == expected


def test_libsvm_qid_defines_the_groups(tmp_path):
    path = tmp_path / "ranking.txt"
    path.write_text("".join(f"{index % 2} qid:{index // 3} 1:{index} 2:1\n" for index in range(9)))
    table = read_table(str(path), Reading())
    assert table.groups.tolist() == list("000111222")
    assert list(table.X) == ["feature1", "feature2"]
    assert table.excluded_columns == {}
    assert read_table(str(path), Reading(), drop=["qid"]).groups is None
    assert list(read_table(str(path), Reading(), groups="feature2").X) == ["feature1"]
    path.write_text(path.read_text() + "1 1:5\n")
    with pytest.raises(InputError, match="9 of its 10 rows have a qid"):
        read_table(str(path), Reading())
