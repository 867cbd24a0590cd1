"""The table that a format's reader returns, and the lookup of its column names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from unicodedata import normalize

import pandas as pd

from distfs.data.inference.tasks import Task
from distfs.errors import InputError
from distfs.selection.validation import format_names, suggest_names


@dataclass
class RawTable:
    """A table with unique column names, whose text cells are not yet parsed."""

    frame: pd.DataFrame  # indexed by the row numbers that messages report
    row_noun: str = "row"  # what the index counts: "row" or "line"
    label_column: str | None = None  # the column that the format defines as the target
    label_count: int = 1
    group_column: str | None = None  # the column that the format defines as the groups
    numeric_task: Task | None = None  # the task that the format declares for a target of numeric type
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    excluded_columns: dict[str, str] = field(default_factory=dict)  # the reason for each non-data column


def make_raw_table(frame: pd.DataFrame, label_column: str | None = None) -> RawTable:
    """Wrap `frame`, with rows numbered from 1, for a format that has no line numbers."""
    notes: list[str] = []
    frame = frame.set_axis(make_unique_names(frame.columns, notes), axis=1)
    return RawTable(frame.set_axis(pd.RangeIndex(1, len(frame) + 1)), label_column=label_column, notes=notes)


def make_default_name(column_index: int) -> str:
    return f"column{column_index + 1}"


def make_unique_names(raw_names: Iterable[object], notes: list[str]) -> list[str]:
    """Return `raw_names` normalized, with a suffix on each duplicate. Report any renaming in `notes`."""
    names = [
        " ".join(normalize("NFC", str(name)).split()) or make_default_name(index)
        for index, name in enumerate(raw_names)
    ]
    reserved_names = set(names)
    name_counts = Counter[str]()
    suffixed_names = []
    for index, name in enumerate(names):
        name_counts[name] += 1
        if name_counts[name] > 1:
            while f"{name} ({name_counts[name]})" in reserved_names:
                name_counts[name] += 1
            names[index] = f"{name} ({name_counts[name]})"
            suffixed_names.append(names[index])
    if suffixed_names:
        notes.append(f"Columns with duplicate names are renamed to {format_names(suffixed_names)}.")
    return names


def match_name(names: Sequence[str], query: str) -> str | None:
    """Return the name that matches `query`, ignoring extra whitespace and, if unambiguous, letter case."""
    if query in names:
        return query
    (query,) = make_unique_names([query], [])
    matches = [name for name in names if name == query]
    matches = matches or [name for name in names if name.casefold() == query.casefold()]
    return matches[0] if len(matches) == 1 else None


def resolve_name(names: Sequence[str], query: str, option: str, noun: str = "column") -> str:
    """Return the name that `query` matches, or the name at 1-based position `query` (-1 is last)."""
    if query.strip() and (match := match_name(names, query)):
        return match
    if not re.fullmatch(r"-?\d+", query):
        raise InputError(f"{option}: there is no {noun} {query!r}. {suggest_names(query, list(names))}")
    position = int(query)
    if not 1 <= abs(position) <= len(names):
        raise InputError(f"{option}: there is no {noun} {query}. Positions range from 1 to {len(names):,}.")
    return names[position - 1 if position > 0 else position]


def resolve_name_range(names: Sequence[str], query: str, option: str) -> list[str]:
    """Return the names that `query` selects: a name, a position, or a range of positions such as 3-7."""
    range_match = re.fullmatch(r"(\d+)-(\d+)", query)
    if query in names or not range_match:
        return [resolve_name(names, query, option)]
    first_position, last_position = map(int, range_match.groups())
    if not 1 <= first_position <= last_position <= len(names):
        raise InputError(f"{option}: {query} is not a range of positions within 1-{len(names)}.")
    return list(names[first_position - 1 : last_position])
