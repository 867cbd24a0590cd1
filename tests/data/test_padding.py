import numpy as np
import pandas as pd
import pytest

from distfs.data.frames import read_frame
from distfs.data.options import Reading

ROW_COUNT = 300  # more than the rows from which the layout is detected
RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 3)).round(2), columns=list("abc"))
TARGETS = {"text": RNG.choice(["yes", "no"], ROW_COUNT), "numeric": RNG.normal(size=ROW_COUNT).round(4)}
PADDINGS = {
    "extra column in some lines": (";", lambda index: ";;" + ",,,,," * (index % 4 == 0)),
    "extra column in all data lines": (";", lambda index: ";;" + ",,," * (index > 0)),
    "commas in the last cell": (";", lambda index: "," * (index % 3 + 1)),
    "semicolons in all lines": (",", lambda index: ";;;"),
    "semicolons in late lines": (",", lambda index: ";;" * (index > 250)),
    "bars": ("\t", lambda index: "||"),
    "tabs": (",", lambda index: "\t\t"),
    "varying count of the separator": (";", lambda index: ";" * (index % 3)),
    "separator in the header only": (",", lambda index: ",," * (index == 0)),
    "padded empty lines": (";", lambda index: ",,\n,,,,," if index % 50 == 7 else ",,"),
}


@pytest.mark.parametrize("target_type", TARGETS)
@pytest.mark.parametrize("padding_name", PADDINGS)
def test_padding_is_removed(tmp_path, padding_name, target_type):
    separator, get_padding = PADDINGS[padding_name]
    expected = FEATURES.assign(target=TARGETS[target_type])
    lines = expected.to_csv(index=False, sep=separator, decimal="," if separator == ";" else ".").splitlines()
    path = tmp_path / "padded.csv"
    path.write_text("".join(f"{line}{get_padding(index)}\n" for index, line in enumerate(lines)))
    pd.testing.assert_frame_equal(read_frame(str(path), Reading()).reset_index(drop=True), expected)


def test_padded_title_does_not_change_the_separator(tmp_path):
    lines = ["Survey", *FEATURES.to_csv(index=False, sep=";", decimal=",").splitlines()]
    path = tmp_path / "padded.csv"
    path.write_text("".join(f"{line}{',' * (5 - line.count(','))}\n" for line in lines))
    pd.testing.assert_frame_equal(read_frame(str(path), Reading()).reset_index(drop=True), FEATURES)


def test_padding_is_removed_without_a_header(tmp_path):
    path = tmp_path / "padded.csv"
    path.write_text(FEATURES.to_csv(index=False, header=False).replace("\n", ",;;\n"))
    np.testing.assert_array_equal(read_frame(str(path), Reading()), FEATURES)


def test_padding_is_removed_from_a_worksheet(tmp_path):
    FEATURES.assign(**{",,,": ",,"}).to_excel(tmp_path / "padded.xlsx", index=False)
    np.testing.assert_array_equal(read_frame(str(tmp_path / "padded.xlsx"), Reading()), FEATURES)


@pytest.mark.parametrize(
    "values",
    [["NN", ",", ";"] * 100, [f"line {chr(0x100 + index)}{',' * (index % 2)}" for index in range(ROW_COUNT)]],
    ids=["categories", "free text"],
)
def test_punctuation_is_not_padding(tmp_path, values):
    FEATURES.assign(last=values).to_csv(tmp_path / "table.tsv", sep="\t", index=False)
    assert read_frame(str(tmp_path / "table.tsv"), Reading(types={"last": "code"}))["last"].tolist() == values
