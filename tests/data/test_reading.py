import gzip
import json
import zipfile
from dataclasses import asdict, replace
from functools import partial
from hashlib import md5
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from pathlib import Path
from threading import Thread
from urllib.response import addinfourl

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.sparse import csc_matrix
from sklearn.datasets import dump_svmlight_file

from distfs.data import limits
from distfs.data.formats import FORMATS, FileFormat, detect_format
from distfs.data.frames import read_frame
from distfs.data.inference.numbers import parse_number
from distfs.data.options import Reading
from distfs.data.tables import read_table, read_test_table
from distfs.errors import InputError

RNG = np.random.default_rng(0)
ROW_COUNT = 30
REFERENCE = pd.DataFrame(
    {
        "age": RNG.integers(18, 80, ROW_COUNT),
        "income": RNG.uniform(1000, 90000, ROW_COUNT).round(2),
        "ratio": np.where(np.arange(ROW_COUNT) == 3, np.nan, RNG.normal(size=ROW_COUNT).round(4)),
        "city": RNG.choice(["Zürich", "Oslo", "None"], ROW_COUNT),
        "label": RNG.choice(["yes", "no"], ROW_COUNT),
    }
)
REFERENCE_CSV = REFERENCE.to_csv(index=False)
LINES = REFERENCE_CSV.splitlines(keepends=True)
X = RNG.normal(size=(ROW_COUNT, 4)).round(3)
y = np.arange(ROW_COUNT) % 2


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(content, name="table.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read_content(content, **options):
    return read_table(write_file(content), Reading(**options))


def format_columns(**formatters):
    columns = {
        name: REFERENCE[name].map(formatter, na_action="ignore") for name, formatter in formatters.items()
    }
    return REFERENCE.assign(**columns)


def replace_cell(name, value, row_index=5):
    return REFERENCE.assign(
        **{name: REFERENCE[name].astype(object).mask(REFERENCE.index == row_index, value)}
    )


def format_csv(frame, **options):
    return frame.to_csv(index=False, **options)


def assert_equals_reference(table):
    actual = table.X.assign(label=table.y).reset_index(drop=True)
    pd.testing.assert_frame_equal(actual, REFERENCE, check_dtype=False, rtol=1e-14)


CSV_VARIANTS = {
    "semicolons and decimal commas": format_csv(REFERENCE, sep=";", decimal=","),
    "tabs": format_csv(REFERENCE, sep="\t"),
    "spaces": format_csv(REFERENCE, sep=" ", na_rep="?").replace(" ", "  \t"),
    "commented header": "# " + format_csv(REFERENCE, sep=" ", na_rep="nan"),
    "byte-order mark": "\ufeff" + REFERENCE_CSV,
    "Unicode text": format_csv(REFERENCE, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "big-endian Unicode text": ("\ufeff" + REFERENCE_CSV).encode("utf-16-be"),
    "numbers stored as text": format_csv(
        format_columns(age='="{}"'.format, income="'{}".format, ratio="'{}'".format)
    ),
    "CR": REFERENCE_CSV.replace("\n", "\r"),
    "CRLF": REFERENCE_CSV.replace("\n", "\r\n"),
    "blanks": REFERENCE_CSV.replace(",", " , "),
    "empty rows": "".join([*LINES[:4], "\n", "  \n", ",,,,\n", *LINES[4:], "\n"]),
    "title and note": "Survey, 2020\n\n" + REFERENCE_CSV + "\nSource: the census\n",
    "sep line": "sep=|\n" + format_csv(REFERENCE, sep="|"),
    "trailing separator": REFERENCE_CSV.replace("\n", ",\n"),
    "NA": format_csv(REFERENCE, na_rep="NA"),
    "error cell": format_csv(REFERENCE, na_rep="#DIV/0!"),
    "index": REFERENCE.to_csv(),
    "R's row labels": REFERENCE.to_csv(index_label=False),
    "currency": format_csv(format_columns(income="${:,.2f}".format)),
    "thousands points": format_csv(
        format_columns(income=lambda value: f"{value:_.2f}".replace(".", ",").replace("_", ".")),
        sep=";",
        decimal=",",
    ),
    "percent": format_csv(format_columns(ratio="{:.2%}".format)),
    "brackets": format_csv(format_columns(ratio=lambda value: f"({-value})" if value < 0 else value)),
    "unit": format_csv(format_columns(age="{} years".format)),
    "letter case": format_csv(replace_cell("label", REFERENCE["label"][5].upper())),
}


@pytest.mark.parametrize("variant_name", CSV_VARIANTS)
def test_csv_variant_equals_the_reference_table(variant_name):
    assert_equals_reference(read_content(CSV_VARIANTS[variant_name]))


@pytest.mark.parametrize(
    ("content", "message_pattern", "options"),
    [
        (REFERENCE_CSV.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (REFERENCE_CSV + "Total,1,2,,\n", "Line 32 .* --footer 1", {"footer": 1}),
        (
            REFERENCE_CSV + f"{REFERENCE.age.sum()},{REFERENCE.income.sum()},,,\n",
            "Line 32 .* --footer 1",
            {"footer": 1},
        ),
        ("".join([LINES[0], "y,EUR,-,,\n", *LINES[1:]]), "Line 2 .* --skip-rows 1", {"skip_rows": 1}),
        ("a,b,c,d,e\n" + REFERENCE_CSV, "--header 2", {"header": 2}),
        (
            format_csv(REFERENCE, na_rep="refused"),
            "'ratio' .* line 5 has 'refused'",
            {"missing": ["refused"]},
        ),
        (format_csv(REFERENCE, na_rep="1.2.3"), "--type ratio=number", {"types": {"3": "number"}}),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_ambiguity_error_names_the_resolving_option(content, message_pattern, options):
    with pytest.raises(InputError, match=message_pattern):
        read_content(content)
    assert_equals_reference(read_content(content, **options))


@pytest.mark.parametrize("line_number", [2, 9, 400])
@pytest.mark.parametrize("row", ["1,2,Oslo,no\n", "1,2,3,4,Oslo,no\n", '1,2,3,"Oslo,no\n'])
def test_ragged_row_error_reports_the_line_number(row, line_number):
    lines = [LINES[0], *LINES[1:] * 20]
    with pytest.raises(InputError, match=f"Line {line_number} "):
        read_content("".join([*lines[: line_number - 1], row, *lines[line_number:]]))


def test_ambiguous_comma_requires_the_decimal_option():
    content = "a;b\n" + "".join(f"{i + 1},250;{i % 2}\n" for i in range(ROW_COUNT))
    with pytest.raises(InputError, match="--decimal"):
        read_content(content)
    assert [read_content(content, decimal=separator).X["a"].iloc[0] for separator in ",."] == [1.25, 1250]


def test_dates_are_parsed_as_days_and_ambiguous_order_is_rejected():
    dates = pd.date_range("2020-01-01", periods=ROW_COUNT)
    for pattern in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%d %b %Y"):
        table = read_content(format_csv(REFERENCE.assign(age=dates.strftime(pattern))))
        assert table.X["age"].tolist() == list(range(43831, 43861))
    content = format_csv(REFERENCE.assign(age=dates.strftime("%d/%m/%Y"))[:12])
    with pytest.raises(InputError, match="--type age=day-first"):
        read_content(content)
    assert read_content(content, types={"age": "month-first"}).X["age"].iloc[1] == 43862


def test_header_is_distinguished_from_data():
    assert read_content(format_csv(REFERENCE, header=False)).X.shape == (ROW_COUNT, 4)
    assert list(read_content(format_csv(pd.DataFrame(X))).X) == ["0", "1", "2"]
    assert list(read_content(" a ,a,,b,y\n" + "".join(LINES[1:])).X) == ["a", "a (2)", "column3", "b"]


def test_missing_markers_and_digits_can_be_class_labels():
    for labels, class_count in [
        (["NA", "EU", "AS"], 3),
        (["None", "low", "high"], 3),
        (["01", "1", "2"], 3),
        (["NA", "a", "b"], 2),
    ]:
        table = read_content(format_csv(REFERENCE.assign(label=labels * 10)))
        assert (table.y.nunique(), len(table.y), table.row_count) == (
            class_count,
            10 * class_count,
            ROW_COUNT,
        )


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12), st.sampled_from([",.", ".,", "\u00a0,", "'."]))
def test_digit_grouping_preserves_the_value(cents, separators):
    text = f"{cents / 100:,.2f}".translate(str.maketrans(",.", separators))
    assert parse_number(text).values == {separators[1]: cents / 100}


def test_second_table_is_read_with_the_first_table_types():
    table = read_content(format_csv(REFERENCE.assign(city=["A", "07", "B"] * 10)))
    test_frame = REFERENCE.assign(city="07", label=REFERENCE["label"] + ".")
    test_table = read_test_table(
        write_file(format_csv(test_frame[test_frame.columns[::-1]], sep=";", decimal=",")), table
    )
    assert_equals_reference(replace(test_table, X=test_table.X.assign(city=REFERENCE["city"].array)))
    stored_options = json.loads(json.dumps(asdict(table.read_options)))
    del stored_options["columns"]["label"]
    assert set(
        read_frame(write_file(format_csv(test_frame.drop(columns="label"))), Reading(**stored_options))[
            "city"
        ]
    ) == {"07"}


def test_multiple_sheets_require_the_sheet_option_and_are_joined():
    with pd.ExcelWriter("book.xlsx", engine="openpyxl") as workbook:
        format_columns(income=str).drop(columns="label").to_excel(
            workbook, sheet_name="data", index=False, startrow=2, startcol=1
        )
        workbook.sheets["data"]["B1"] = "A title"
        workbook.sheets["data"]["D7"] = "#DIV/0!"
        REFERENCE[["label"]].to_excel(workbook, sheet_name="labels", index=False)
    with pytest.raises(InputError, match="--sheet data --sheet labels"):
        read_table("book.xlsx", Reading())
    assert_equals_reference(read_table("book.xlsx", Reading(sheets=["data", "2"])))


def test_merged_cells_are_filled_and_oversized_sheet_is_rejected():
    REFERENCE.to_excel("book.xlsx", index=False, engine="openpyxl")
    workbook = openpyxl.load_workbook("book.xlsx")
    workbook.active.merge_cells("B2:B4")
    workbook.save("book.xlsx")
    assert set(read_table("book.xlsx", Reading()).X["income"].iloc[:3]) == {REFERENCE["income"][0]}
    workbook.active["XFD1048576"] = 1
    workbook.save("book.xlsx")
    with pytest.raises(InputError, match="column XFD and row 1,048,576"):
        read_table("book.xlsx", Reading())


def format_arff(rows):
    header = "".join(f"@ATTRIBUTE\t'x {i}' integer\n" for i in range(4))
    return f"% a comment\n@relation r\n{header}@attribute class {{0,1}}\n@data\n" + "\n".join(rows)


ROWS = [[*map(str, row), str(label)] for row, label in zip(X, y, strict=True)]
SPARSE_ROWS = [
    "{" + ",".join(f"{index} {value}" for index, value in enumerate(row) if value != "0") + "}"
    for row in ROWS
]
WRITERS = {
    "libsvm": lambda file: dump_svmlight_file(X, y, file, zero_based=False),
    "matlab": lambda file: savemat(file, {"Y": y, "X": X}),
    "sparse, transposed matlab": lambda file: savemat(file, {"fea": csc_matrix(X.T), "gnd": y}),
    "npy": lambda file: np.save(file, np.column_stack([X, y])),
    "npz": lambda file: np.savez(file, X=X, y=y),
    "parquet": lambda file: pd.DataFrame(np.column_stack([X, y])).rename(columns=str).to_parquet(file),
    "arff": lambda file: file.write(format_arff(map(",".join, ROWS)).encode()),
    "sparse arff": lambda file: file.write(format_arff(SPARSE_ROWS).encode()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_is_detected_by_content_and_truncated_file_is_rejected(name):
    file = BytesIO()
    WRITERS[name](file)
    for path in (
        write_file(file.getvalue(), "plain"),
        write_file(gzip.compress(file.getvalue()), "compressed.GZ"),
    ):
        table = read_table(path, Reading())
        np.testing.assert_allclose(table.X, X)
        assert table.y.tolist() == y.tolist()
    if name != "libsvm":  # any prefix of such a file is valid
        with pytest.raises(InputError):
            read_content(file.getvalue()[:-9])


def test_new_format_requires_only_a_registry_entry(monkeypatch):
    monkeypatch.setitem(FORMATS, "custom", FileFormat("delimited:read_delimited", rb"CUSTOM\n"))
    path = write_file("CUSTOM\n" + REFERENCE_CSV)
    assert detect_format(Path(path)) == "custom"
    assert_equals_reference(read_table(path, Reading()))


@pytest.mark.parametrize("suffix", ["bz2", "xz", "zip", "zst"])
def test_compressed_file_is_read_and_corrupt_file_is_rejected(suffix):
    REFERENCE.to_csv(f"table.csv.{suffix}", index=False)
    assert_equals_reference(read_table(f"table.csv.{suffix}", Reading()))
    with pytest.raises(InputError):
        read_table(write_file(b"corrupt" * 9, f"bad.{suffix}"), Reading())


def test_archive_with_multiple_files_requires_a_member_name():
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.writestr("a.txt", "Read me")
        archive.writestr("b.csv", REFERENCE_CSV)
    with pytest.raises(InputError, match="zip://NAME"):
        read_table("two.zip", Reading())
    assert_equals_reference(read_table("zip://b.csv::two.zip", Reading()))


@pytest.fixture
def server_url(tmp_path):
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_url_is_read_and_its_query_is_redacted(server_url):
    write_file(gzip.compress(REFERENCE_CSV.encode()), "table.csv.gz")
    assert_equals_reference(read_table(f"{server_url}/table.csv.gz?key=secret", Reading()))
    with pytest.raises(InputError, match=r"absent\.csv'"):
        read_table(f"{server_url}/absent.csv?key=secret", Reading())


def test_openml_default_target_is_used(monkeypatch, tmp_path):
    content = format_arff(map(",".join, ROWS)).replace("\t", " ").replace("integer", "real").encode()
    flags = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
    features = [
        {"index": str(i), "name": name, "data_type": data_type, "is_target": str(i == 0).lower(), **flags}
        for i, (name, data_type) in enumerate(
            [*((f"x {i}", "numeric") for i in range(4)), ("class", "nominal")]
        )
    ]
    description = {
        "id": "7",
        "name": "r",
        "version": "1",
        "status": "active",
        "format": "ARFF",
        "file_id": "7",
        "url": "http://127.0.0.1/7.arff",
        "description": "",
        "md5_checksum": md5(content).hexdigest(),
    }
    response = {
        "data_set_description": description,
        "data_features": {"feature": features},
        "data_qualities": {},
    }

    def fake_urlopen(request, *_, **__):
        body = content if request.full_url.endswith("arff") else json.dumps(response).encode()
        return addinfourl(BytesIO(body), {}, request.full_url)

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", fake_urlopen)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    table = read_table("openml:7", Reading())
    assert (table.y.tolist(), list(table.X)) == (X[:, 0].tolist(), ["x 1", "x 2", "x 3", "class"])


def test_tables_exceeding_the_limits_are_rejected(monkeypatch):
    for content in (
        "1 1:1 2000000000:1\n",
        "1 1:1 99999999999999:1\n",
        "1 1:1 400000:1\n" * 2000,
        "a," * 600_000,
    ):
        with pytest.raises(InputError, match="limit"):
            read_content(content)
    monkeypatch.setattr(limits, "RATIO_CHECK_THRESHOLD_BYTES", 2**20)
    with pytest.raises(InputError, match="500 times its size"):
        read_table(write_file(gzip.compress(b"0,0\n" * 2**25) + bytes(2**20), "bomb.gz"), Reading())
