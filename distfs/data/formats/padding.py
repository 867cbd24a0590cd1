"""Removal of trailing separators, which a spreadsheet appends to give every line the same cell count.

A spreadsheet that opens a semicolon-separated file as comma-separated pads it with commas, and vice versa.
That padding is parsed as part of the last cell, or as an extra column.
"""

from collections.abc import Sequence

import pandas as pd

from distfs.data.inference.numbers import is_number

PADDING_CHARACTERS = " \t,;|"


def strip_padding(text: str) -> str:
    """Return `text` without trailing separators. Enclosing bars, as in "|x|", are content."""
    stripped_text = text.rstrip(PADDING_CHARACTERS)
    return text.rstrip(" \t,;") if stripped_text.startswith("|") else stripped_text


def count_unpadded_cells(row: Sequence[str]) -> int:
    """Return the length of `row` without the trailing cells that are empty or contain only separators."""
    return next((count for count in range(len(row), 0, -1) if strip_padding(row[count - 1])), 0)


def strip_row_padding(row: Sequence[str]) -> list[str]:
    """Return a row of the same length, with its padding replaced by empty text."""
    cell_count = count_unpadded_cells(row)
    if not cell_count:
        return [""] * len(row)
    return [*row[: cell_count - 1], strip_padding(row[cell_count - 1]), *[""] * (len(row) - cell_count)]


def strip_frame_padding(frame: pd.DataFrame) -> None:
    """Strip padding in place from the trailing columns, up to the last one that contains data."""
    for name in reversed(frame.columns):
        if frame[name].dtype.kind == "O":
            frame[name] = _strip_column_padding(frame[name])
        if frame[name].notna().any():
            break
    first_column = frame.iloc[:, 0]
    if first_column.dtype.kind == "O" and frame.shape[1] > 1:  # a padded empty line is parsed as one cell
        is_padding = first_column.astype(str).str.strip(PADDING_CHARACTERS).eq("")
        if is_padding.any():
            is_padding &= frame.iloc[:, 1:].isna().all(axis=1)
            frame[first_column.name] = first_column.mask(is_padding)


def _strip_column_padding(column: pd.Series) -> pd.Series:
    """Return `column` without padding, or unchanged if its trailing separators are punctuation.

    Separators are padding if, in most such cells, the remaining text is empty, numeric or a repeated value. A
    cell that contains only one separator is ignored, since it can be a category.
    """
    texts = column.astype(str).str.rstrip()
    padded_texts = texts[texts.str.endswith(tuple(",;|"), na=False)]
    if padded_texts.empty:
        return column
    stripped_texts = padded_texts.map(strip_padding)
    is_repeated = texts.mask(texts.index.isin(padded_texts.index), stripped_texts).duplicated(keep=False)
    indicates_padding = (
        is_repeated[padded_texts.index] | stripped_texts.eq("") | stripped_texts.map(is_number)
    )
    indicates_padding = indicates_padding[padded_texts.str.len() > 1]
    has_other_values = len(padded_texts) < texts.count()
    if has_other_values and 2 * indicates_padding.sum() <= len(indicates_padding):
        return column
    return column.mask(column.index.isin(padded_texts.index), stripped_texts.mask(stripped_texts.eq("")))
