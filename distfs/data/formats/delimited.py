"""Delimited text, such as CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import pandas as pd
from pandas.io.parsers import TextFileReader

from distfs.data.formats.dialect import detect_separator, parse_records, read_head_lines
from distfs.data.formats.padding import count_unpadded_cells, strip_row_padding
from distfs.data.inference.column_parser import LEADING_ZERO, TEXT_TYPES
from distfs.data.inference.column_types import resolve_type_overrides
from distfs.data.inference.header import HeaderLayout
from distfs.data.inference.numbers import (
    MISSING_NUMBERS,
    SPREADSHEET_ERRORS,
    detect_decimal_mark,
    is_number,
)
from distfs.data.limits import MAX_LINE_CHARACTERS, check_shape
from distfs.data.options import WHITESPACE, Reading, resolve_encoding
from distfs.data.raw_table import RawTable, match_name
from distfs.data.sources import BLOCK_BYTES
from distfs.errors import InputError

SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?[\s;,]*')  # Excel's convention for the first line
SAMPLE_CELL_COUNT = 3000
MIN_PARTITION_ROWS = 50
MIN_QUOTE_CHECK_COLUMNS = 4


def read_delimited(path: Path, read_options: Reading) -> RawTable:
    (raw_table,) = read_delimited_partitions(path, read_options, None)
    return raw_table


def read_delimited_partitions(
    path: Path, read_options: Reading, cell_count: int | None
) -> Iterator[RawTable]:
    """Yield partitions of about `cell_count` cells, or a single partition if `cell_count` is None."""
    head_rows, separator = _read_head_rows(path, read_options)
    layout = HeaderLayout(head_rows, read_options, "line")
    data_rows = [row for row in head_rows[layout.data_offset :] if any(row)]
    if not data_rows:
        raise InputError("The table has no rows.")
    if _has_unnamed_row_labels(layout, data_rows):
        layout.header = ["", *layout.header]
    modal_width = Counter(map(len, data_rows)).most_common(1)[0][0]
    width = len(layout.header) or modal_width
    check_shape(1 if cell_count else _estimate_row_count(path), width)

    names = layout.make_column_names(max(width, *map(len, data_rows)))
    decimal = read_options.decimal or detect_decimal_mark(_sample_cells(data_rows))
    text_columns = _find_text_columns(names, data_rows, read_options)
    min_width = min(width, modal_width, max(map(count_unpadded_cells, data_rows)))
    check_row_widths = partial(_check_row_widths, path, read_options, separator, layout, min_width, width)
    last_named_index = max(index for index, name in enumerate(layout.header or ["?"] * width) if name)
    is_possibly_ragged = len(names) > width
    last_line_number = None
    partition_layout = copy(layout)
    try:
        reader = pd.read_csv(
            path,
            sep=r"\s+" if separator == WHITESPACE else separator,
            encoding=resolve_encoding(path, read_options),
            compression=None,
            skiprows=layout.data_offset,
            header=None,
            names=names,
            index_col=False,
            dtype=dict.fromkeys(text_columns, str) or None,
            decimal=decimal if decimal and decimal != separator else ".",
            na_values=_make_na_values(names, data_rows, layout, text_columns),
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,  # so that row indices map to line numbers
            low_memory=False,
            iterator=True,
            chunksize=cell_count and max(MIN_PARTITION_ROWS, cell_count // width),
        )
        for frame, is_last in _iterate_frames(reader):
            if len(names) > len(frame):  # a copy consolidates the per-column blocks, which are slow
                frame = frame.copy()
            partition_options = read_options if is_last else replace(read_options, footer=0)
            partition = partition_layout.extract_table(frame, partition_options, decimal)
            partition_layout.data_offset += len(frame)
            line_numbers = partition.frame.index
            if not is_possibly_ragged:
                is_possibly_ragged = frame.iloc[:, last_named_index].loc[line_numbers].isna().any()
            if len(line_numbers):
                last_line_number = line_numbers[-1]
            if is_possibly_ragged and is_last and last_line_number:
                check_row_widths(last_line_number)
            _check_quotes(partition.frame, separator, width)
            yield partition
    except pd.errors.ParserError as error:
        if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            _raise_unclosed_quote(int(match[1]) + 1)
        check_row_widths(None)
        raise


def _read_head_rows(path: Path, read_options: Reading) -> tuple[list[list[str]], str]:
    """Return the leading rows of `path`, with stripped cells, and the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines = read_head_lines(path, read_options)
    separator = read_options.separator
    if lines and (directive := SEPARATOR_DIRECTIVE.fullmatch(lines[0])):
        lines[0] = "\n"
        separator = separator or directive[1]
    separator = separator or detect_separator(lines)
    rows = [strip_row_padding([cell.strip() for cell in row]) for row in parse_records(lines, separator)]
    if separator == WHITESPACE:  # NumPy writes its header as a comment
        rows = [row[1:] if row[:1] == ["#"] and len(row) == len(rows[-1]) + 1 else row for row in rows]
    check_shape(1, max(map(len, rows), default=0))
    return rows, separator


def _has_unnamed_row_labels(layout: HeaderLayout, data_rows: list[list[str]]) -> bool:
    """Return whether each row starts with a unique label without a header cell, as in R's output."""
    has_extra_cell = all(len(row) == len(layout.header) + 1 and row[-1] for row in data_rows)
    return bool(layout.header) and has_extra_cell and len({row[0] for row in data_rows}) == len(data_rows)


def _iterate_frames(reader: TextFileReader) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Yield (frame, is_last) pairs from `reader`. The last two are merged to contain the footer."""
    buffered_frames: list[pd.DataFrame] = []
    with reader:
        for frame in reader:
            if len(buffered_frames) == 2:
                yield buffered_frames.pop(0), False
            buffered_frames.append(frame)
    yield buffered_frames[0] if len(buffered_frames) == 1 else pd.concat(buffered_frames), True


def _estimate_row_count(path: Path) -> int:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        return sum(block.count(b"\n") or block.count(b"\r") for block in blocks) - 1


def _sample_cells(rows: list[list[str]]) -> list[str]:
    stride = 1 + len(rows) * len(rows[-1]) // SAMPLE_CELL_COUNT
    return [cell for row in rows[::stride] for cell in row if cell]


def _find_text_columns(names: list[str], data_rows: list[list[str]], read_options: Reading) -> set[str]:
    """Return the columns that pandas must not parse as numbers, because their exact text is needed."""
    column_types = {**read_options.columns, **resolve_type_overrides(names, read_options)}
    declared_columns = {
        match
        for name, column_type in column_types.items()
        if column_type in TEXT_TYPES and (match := match_name(names, name))
    }
    zero_padded_columns = {
        names[index]
        for row in data_rows
        for index, cell in enumerate(row)
        if cell[:1] == "0" and LEADING_ZERO.fullmatch(cell)
    }
    return declared_columns | zero_padded_columns


def _make_na_values(
    names: list[str], data_rows: list[list[str]], layout: HeaderLayout, text_columns: set[str]
) -> dict[str, set[str]]:
    """Return each column's missing-value markers. With any other marker, the slower ColumnParser is used."""
    markers = {"", "?", "NA"}.union(*map(MISSING_NUMBERS.intersection, data_rows)) - SPREADSHEET_ERRORS
    numeric_indices = set(layout.numeric_indices)
    return {
        name: markers if index in numeric_indices and name not in text_columns else {""}
        for index, name in enumerate(names)
    }


def _check_row_widths(
    path: Path,
    read_options: Reading,
    separator: str,
    layout: HeaderLayout,
    min_width: int,
    max_width: int,
    last_line_number: int | None,
) -> None:
    """Raise InputError at the first ragged row. pandas pads a short row even if an inner cell is absent.

    `last_line_number` is None after a parser error, and then only long rows are reported.
    """
    min_width = max([min_width, *(index + 1 for index, name in enumerate(layout.header) if name)])
    with path.open(encoding=resolve_encoding(path, read_options)) as file:
        for line_number, row in enumerate(parse_records(file, separator), 1):
            if not layout.data_offset < line_number <= (last_line_number or line_number):
                continue
            if (
                last_line_number
                and len(row) < min_width
                and not read_options.pad_rows
                and count_unpadded_cells(row)
            ):
                hint = "--header for a title, --pad-rows if its last cells are missing, or --footer for notes"
            elif len(row) > max_width and (not last_line_number or count_unpadded_cells(row) > max_width):
                hint = "--separator or --header"
            else:
                continue
            raise InputError(
                f"Line {line_number} has {len(row):,} cell(s), and the table has {max_width:,} columns. "
                f"Correct it, or specify {hint}."
            )


def _check_quotes(frame: pd.DataFrame, separator: str, width: int) -> None:
    """Raise InputError if two unmatched quotation marks in a column merged several rows into one cell."""
    if width < MIN_QUOTE_CHECK_COLUMNS or separator == WHITESPACE:
        return
    for name in [name for name, dtype in frame.dtypes.items() if dtype.kind == "O"]:
        column = frame[name].astype(str)
        for line_number, text in column[column.str.contains("\n", regex=False, na=False)].items():
            has_complete_rows = text.count(separator) == text.count("\n") * (width - 1)
            if has_complete_rows and any(map(is_number, text.split(separator))):
                _raise_unclosed_quote(line_number)


def _raise_unclosed_quote(line_number: int) -> NoReturn:
    raise InputError(f"Line {line_number} has an unclosed quotation mark. Remove or double it.")
