"""The input of a selection: candidate columns, target, groups and excluded columns."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from distfs.data.frames import parse_table, read_raw_table
from distfs.data.inference.column_parser import TEXT_TYPES, ColumnParser
from distfs.data.inference.column_types import parse_columns, resolve_type_overrides
from distfs.data.inference.spellings import normalize_spellings
from distfs.data.inference.tasks import Task
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, match_name, resolve_name, resolve_name_range
from distfs.data.sources import redact_credentials
from distfs.errors import InputError

MAX_EXACT_INTEGER = 2**53  # in float64


@dataclass(frozen=True)
class InputTable:
    """A parsed table, split into features, target and groups."""

    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    row_count: int  # includes rows without a target
    read_options: Reading  # reads another table with the same columns and types
    notes: list[str]
    target_source: str = "--target"
    excluded_columns: dict[str, str] = field(default_factory=dict)  # the reason for each
    column_names: Sequence[str] = ()  # of all columns in the file, which positions refer to
    declared_task: Task | None = None  # implied by the target's type in the file, or in --type


def read_table(
    source: str,
    read_options: Reading,
    target: str | None = None,
    groups: str | None = None,
    drop: Sequence[str] = (),
) -> InputTable:
    """Read `source`. The default `target` is the format's label column, or else the last column."""
    raw_table = read_raw_table(source, read_options)
    names = raw_table.frame.columns
    group_column = None if groups is None else resolve_name(names, groups, "--groups")
    dropped_names = [name for query in drop for name in resolve_name_range(names, query, "--drop")]
    target, target_source = _resolve_target(raw_table, target)
    if group_column is None and raw_table.group_column not in (target, *dropped_names):
        group_column = raw_table.group_column
    if group_column == target or (target in dropped_names and target_source != "--target"):
        option = "--groups" if group_column == target else "--drop"
        raise InputError(f"{option}: {target!r} is the target. Specify another with --target.")
    excluded_columns = {
        **raw_table.excluded_columns,
        **dict.fromkeys(_find_label_columns(raw_table, target), "the other labels"),
        **dict.fromkeys(dropped_names, "named by --drop"),
    }
    type_overrides = resolve_type_overrides(names, read_options)
    for name in [target, group_column or target, *(type_overrides.keys() - dropped_names)]:
        excluded_columns.pop(name, None)
    included_names = [name for name in names if name not in excluded_columns and name != group_column]
    frame, column_types = parse_columns(raw_table, included_names, type_overrides, read_options)
    _normalize_text_columns(frame, column_types, raw_table.notes)
    row_count = len(frame)
    frame = _drop_unlabelled_rows(frame, target)

    empty_names = list(frame.columns[frame.isna().to_numpy().all(axis=0)])
    X = frame.drop(columns=[target, *empty_names])
    if X.empty:
        hint = " If that is several columns, specify --separator." if len(names) == 1 else ""
        raise InputError(
            f"{redact_credentials(source)!r} has no columns to select from, "
            f"besides the target {target!r}.{hint}"
        )
    excluded_columns |= dict.fromkeys(empty_names, "empty")
    included_types = {name: column_types[name] for name in column_types if name not in excluded_columns}
    return InputTable(
        X=X,
        y=_restore_integers(frame[target]),
        groups=None
        if group_column is None
        else _read_groups(raw_table, group_column, read_options).loc[X.index],
        row_count=row_count,
        read_options=replace(read_options, types=type_overrides, columns=included_types),
        notes=raw_table.notes,
        target_source=target_source,
        excluded_columns=excluded_columns,
        column_names=names,
        declared_task=_get_declared_task(raw_table, target, column_types[target], target in type_overrides),
    )


def read_test_table(source: str, train_table: InputTable) -> InputTable:
    """Read `source` with the columns and types of `train_table`, without type inference."""
    target = str(train_table.y.name)
    read_options = train_table.read_options
    try:
        raw_table = read_raw_table(source, read_options)
        frame = parse_table(raw_table, read_options)
        _normalize_text_columns(frame, read_options.columns, raw_table.notes, train_table)
        row_count = len(frame)
        frame = _drop_unlabelled_rows(frame, target)
    except InputError as error:
        raise InputError(f"--test: {error}") from error
    groups = None
    if train_table.groups is not None:
        group_column = match_name(raw_table.frame.columns, str(train_table.groups.name))
        groups = _read_groups(raw_table, group_column, read_options) if group_column else None
    y = _restore_integers(frame[target])
    return InputTable(frame[train_table.X.columns], y, groups, row_count, read_options, raw_table.notes)


def _resolve_target(raw_table: RawTable, target: str | None) -> tuple[str, str]:
    """Return the target's column name, and a description of how it was determined."""
    names = raw_table.frame.columns
    if target is not None:
        return resolve_name(names, target, "--target"), "--target"
    if raw_table.label_count > 1:
        raise InputError(
            f"The table has {raw_table.label_count} labels, at its start or its end. Specify one with "
            f"--target, as in --target {shlex.quote(names[-1])}; the others are then excluded."
        )
    if raw_table.label_column:
        return raw_table.label_column, "the format's label"
    last_name = next((name for name in names[::-1] if name not in raw_table.excluded_columns), names[-1])
    return last_name, "the last column"


def _get_declared_task(
    raw_table: RawTable, target: str, column_type: str, is_overridden: bool
) -> Task | None:
    """Return the task that the target's type implies, or None if it must be inferred from the values."""
    dtype = raw_table.frame[target].dtype
    if column_type in TEXT_TYPES or (isinstance(dtype, pd.CategoricalDtype) and not is_overridden):
        return "classification"
    if column_type != "number":  # a date
        return "regression"
    return raw_table.numeric_task if dtype.kind in "iuf" else None


def _find_label_columns(raw_table: RawTable, target: str) -> Sequence[str]:
    """Return the trailing or leading label columns, whichever include `target`. Metadata is unreliable."""
    names = raw_table.frame.columns
    label_count = raw_table.label_count
    return next((labels for labels in (names[-label_count:], names[:label_count]) if target in labels), ())


def _normalize_text_columns(
    frame: pd.DataFrame,
    column_types: Mapping[str, str],
    notes: list[str],
    train_table: InputTable | None = None,
) -> None:
    """Normalize the spellings of the text columns in place, preferring those in `train_table`."""
    for name, column_type in column_types.items():
        if column_type != "text":
            continue
        reference = None
        if train_table:
            reference = train_table.y if name == train_table.y.name else train_table.X[name]
        frame[name] = normalize_spellings(frame[name], notes, reference)


def _drop_unlabelled_rows(frame: pd.DataFrame, target: str) -> pd.DataFrame:
    has_target = frame[target].notna()
    if not has_target.any():
        raise InputError(f"The target {target!r} is missing in every row. See --target.")
    return frame if has_target.all() else frame[has_target]


def _restore_integers(y: pd.Series) -> pd.Series:
    """Cast `y` to int64 if that is lossless. One missing cell makes pandas parse integers as floats."""
    is_integral = y.dtype.kind == "f" and (y.abs() < MAX_EXACT_INTEGER).all() and (y % 1 == 0).all()
    return y.astype("int64") if is_integral else y


def _read_groups(raw_table: RawTable, name: str, read_options: Reading) -> pd.Series:
    values, _ = ColumnParser(raw_table, name, read_options).parse_values("code", coerce=True)
    # Merging group labels with equivalent spellings cannot cause data leakage.
    groups = normalize_spellings(pd.Series(values, raw_table.frame.index, name=name), [])
    if missing_count := groups.isna().sum():
        raw_table.notes.append(f"The {missing_count:,} row(s) that have no {name!r} form one group.")
    return groups
