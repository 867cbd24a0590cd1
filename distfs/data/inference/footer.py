"""Detection of footnotes and totals below a table's data rows."""

import re

import numpy as np
import pandas as pd

from distfs.data.inference.numbers import is_number

MAX_FOOTNOTE_ROWS = 20
MAX_FOOTNOTE_OCCURRENCES = 2  # a more frequent text is a category
MIN_FOOTNOTE_TABLE_COLUMNS = 3
MAX_TOTAL_ROWS = 3
MIN_SUMMED_ROWS = 4
MAX_CHECKED_COLUMNS = 12
SUM_TOLERANCE = 1e-4  # relative
TOTAL_LABEL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|mean|average|合计|合計|итого):?", re.I
)


def count_footnotes(frame: pd.DataFrame, is_present: np.ndarray, row_indices: np.ndarray) -> int:
    """Return how many trailing `row_indices` have a single text cell. `is_present` is `frame.notna()`."""
    if is_present.any(axis=0).sum() < MIN_FOOTNOTE_TABLE_COLUMNS:
        return 0
    footnote_count = 0
    for row_index in row_indices[:0:-1][:MAX_FOOTNOTE_ROWS]:
        column_index, *other_indices = np.flatnonzero(is_present[row_index])
        cell = frame.iat[row_index, column_index]
        if other_indices or not isinstance(cell, str) or is_number(cell):
            break
        if frame.iloc[:, column_index].eq(cell).sum() > MAX_FOOTNOTE_OCCURRENCES:
            break
        footnote_count += 1
    return footnote_count


def count_total_rows(frame: pd.DataFrame, row_indices: np.ndarray) -> int:
    """Return the count of `row_indices` from the first totals row to the end, or 0 if there is none."""
    for count in range(min(MAX_TOTAL_ROWS, len(row_indices) - MIN_SUMMED_ROWS), 0, -1):
        row = frame.iloc[row_indices[-count]].dropna()
        name, cell = next(iter(row.items()))
        has_total_label = (
            isinstance(cell, str) and TOTAL_LABEL.fullmatch(cell.strip()) and frame[name].eq(cell).sum() == 1
        )
        if has_total_label or _is_sum_row(row, frame, row_indices[:-count]):
            return count
    return 0


def _is_sum_row(row: pd.Series, frame: pd.DataFrame, summed_indices: np.ndarray) -> bool:
    """Return whether at least 2, and at least 50%, of the leading numbers in `row` are column sums."""
    leading_cells = row.iloc[:MAX_CHECKED_COLUMNS].astype(object)
    numbers = pd.to_numeric(leading_cells, errors="coerce").dropna().astype(float)
    sum_count = 0
    for name, total in numbers.items():
        column = pd.to_numeric(frame[name].iloc[summed_indices], errors="coerce").astype(float)
        nonzero_count = (column.abs() > 0).sum()
        if nonzero_count >= MIN_SUMMED_ROWS and np.isclose(column.sum(), total, rtol=SUM_TOLERANCE, atol=0):
            sum_count += 1
    return sum_count >= max(2, len(numbers) / 2)
