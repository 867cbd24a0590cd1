"""Conversion of a raw table's columns to numbers or normalized text."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from distfs.data.inference.column_parser import TEXT_TYPES, ColumnParser
from distfs.data.inference.dates import convert_to_days
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, resolve_name_range
from distfs.selection.validation import format_names


def resolve_type_overrides(names: Sequence[str], read_options: Reading) -> dict[str, str]:
    """Return `read_options.types` with positions and ranges resolved against `names`."""
    if read_options.columns:  # already resolved against the previously read table
        return dict(read_options.types)
    return {
        name: column_type
        for query, column_type in read_options.types.items()
        for name in resolve_name_range(names, query, "--type")
    }


def parse_columns(
    raw_table: RawTable, names: Sequence[str], type_overrides: dict[str, str], read_options: Reading
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the columns `names` as numbers or text, with NaN for missing cells, and the type of each."""
    frame = raw_table.frame[list(names)]
    column_types = {}
    converted_columns = {}
    for name, dtype in frame.dtypes.items():
        column_type = type_overrides.get(name) or read_options.columns.get(name)
        if dtype.kind in "biuf" and column_type not in TEXT_TYPES:
            column_types[name] = column_type or "number"
            if dtype.kind == "b" or not isinstance(dtype, np.dtype):
                converted_columns[name] = frame[name].to_numpy(float, na_value=np.nan)
        elif dtype.kind in "mM" and column_type not in TEXT_TYPES:
            column_types[name] = column_type or "date"
            converted_columns[name] = convert_to_days(frame[name])
        else:
            parser = ColumnParser(raw_table, name, read_options)
            converted_columns[name], column_types[name] = parser.parse_values(
                column_type, coerce=name in type_overrides
            )
    if converted_columns:
        converted_frame = pd.DataFrame(converted_columns, index=frame.index)
        frame = pd.concat([frame.drop(columns=list(converted_columns)), converted_frame], axis=1)[list(names)]
    if date_names := [name for name in column_types if column_types[name] not in ("number", *TEXT_TYPES)]:
        raw_table.notes.append(f"Dates and times are read as numbers of days, in {format_names(date_names)}.")
    if missing_markers := _parse_numeric_markers(read_options.missing):
        frame = frame.mask(frame.isin(missing_markers))
    return frame, column_types


def _parse_numeric_markers(markers: Sequence[str]) -> list[float]:
    numbers = []
    for marker in markers:
        with suppress(ValueError):
            numbers.append(float(marker))
    return numbers
