import csv
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from distfs.reporting.spreadsheet import escape_formulas, format_csv


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.text("=+-@ \t\r\n\",'a1"))
def test_text_round_trips_as_one_cell_with_formulas_escaped(text):
    [header], [cell] = csv.reader(StringIO(format_csv([text], [[text]]), newline=""))
    assert header == cell
    assert cell in (text, f"'{text}")
    assert not cell.lstrip().startswith(tuple("=+-@")) or set(cell.strip()[1:]) <= set("1,' ")


@pytest.mark.parametrize("text", ["-55", "+3", "-.5", "-1,5", "-1 234.50", "-2e-3", "-5%", "-$12"])
def test_signed_number_in_text_is_unchanged(text):
    assert escape_formulas(text) == text


@pytest.mark.parametrize("text", ["-1+2", "-1-1", "-A1", "-E1", "+SUM(1)", "=5", "@1", "-1\n=2", "\t-x", "-"])
def test_formula_is_escaped(text):
    assert escape_formulas(text) == f"'{text}"


def test_numbers_and_plain_text_are_not_escaped():
    assert format_csv(["a-b", "c", "d"], [[-0.5, None, 3]]) == '"a-b","c","d"\n-0.5,"",3\n'
