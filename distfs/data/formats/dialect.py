"""Detection of the separator of delimited text, from the file's first lines."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from distfs.data.formats.padding import count_unpadded_cells, strip_padding
from distfs.data.inference.header import HEAD_ROW_COUNT
from distfs.data.inference.numbers import is_number
from distfs.data.limits import MAX_LINE_CHARACTERS
from distfs.data.options import WHITESPACE, Reading, resolve_encoding
from distfs.errors import InputError

SEPARATORS = "\t;|,"  # in order of precedence, since a comma may be part of a number
HEAD_CHARACTER_COUNT = 2**16  # beyond this, MIN_HEAD_ROWS suffice
MIN_HEAD_ROWS = 20
MAX_HEAD_LINES = 100 * HEAD_ROW_COUNT  # including blank lines
SAMPLE_ROW_COUNT = 3
SAMPLE_COLUMN_COUNT = 100
MIN_WHITESPACE_NUMERIC_FRACTION = 0.75


class DialectMatch(NamedTuple):
    """How well a separator matches a sample of lines."""

    regular_fraction: float  # of the rows, that have the most frequent cell count
    numeric_fraction: float  # of the cells


NO_MATCH = DialectMatch(0, 0)


def read_head_lines(path: Path, read_options: Reading) -> list[str]:
    """Return the leading lines of `path` required to infer its dialect and layout."""
    lines: list[str] = []
    skipped_count = (read_options.header or 0) + (read_options.skip_rows or 0)
    nonblank_count = 0
    character_count = 0
    with path.open(encoding=resolve_encoding(path, read_options)) as file:
        for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise InputError(
                    f"Line {line_number} exceeds the limit of {MAX_LINE_CHARACTERS:,} characters."
                )
            if line.count("\0") > max(1, len(line) // 4):  # binary data, or the wrong encoding
                raise UnicodeError
            lines.append(line)
            if line_number > skipped_count:
                character_count += len(line)
                if not line.isspace():
                    nonblank_count += 1
            required_count = MIN_HEAD_ROWS if character_count > HEAD_CHARACTER_COUNT else HEAD_ROW_COUNT
            if nonblank_count >= required_count or line_number - skipped_count > MAX_HEAD_LINES:
                break
    return lines


def parse_records(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def detect_separator(lines: list[str]) -> str:
    """Return the separator that splits `lines` into rows with the most consistent cell count."""
    matches = {
        separator: _score_separator(lines, separator)
        for separator in SEPARATORS
        if any(separator in line for line in lines)
    }
    best_separator = max(matches, key=lambda separator: matches[separator].regular_fraction, default=",")
    best_match = matches.get(best_separator, NO_MATCH)
    whitespace_match = _score_separator(lines, WHITESPACE)
    is_whitespace_better = whitespace_match.regular_fraction > best_match.regular_fraction or (
        whitespace_match.regular_fraction == best_match.regular_fraction
        and best_match.numeric_fraction <= 0.5
    )
    if is_whitespace_better and whitespace_match.numeric_fraction >= MIN_WHITESPACE_NUMERIC_FRACTION:
        return WHITESPACE
    if best_match.regular_fraction == 0 and whitespace_match.regular_fraction > 0.5:
        return WHITESPACE
    return best_separator


def _score_separator(lines: list[str], separator: str) -> DialectMatch:
    nonempty_rows = [row for row in parse_records(lines, separator) if count_unpadded_cells(row)]
    rows = [row for row in nonempty_rows if count_unpadded_cells(row) > 1]
    if 2 * len(rows) < len(nonempty_rows) or not rows:  # `separator` occurs mostly as padding, or not at all
        return NO_MATCH
    modal_row_count = max(
        *Counter(map(count_unpadded_cells, rows)).values(), *Counter(map(len, rows)).values()
    )
    cells = [
        strip_padding(cell.strip())
        for row in rows[-SAMPLE_ROW_COUNT:]
        for cell in row[:SAMPLE_COLUMN_COUNT]
        if cell
    ]
    return DialectMatch(modal_row_count / len(nonempty_rows), sum(map(is_number, cells)) / len(cells))
