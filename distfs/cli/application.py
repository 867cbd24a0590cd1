"""Application of a finished run to a new table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distfs.data.categories import CategoryCoverage
from distfs.data.frames import match_names
from distfs.data.inference.column_parser import TEXT_TYPES, format_cell
from distfs.data.inference.column_types import parse_columns
from distfs.data.inference.dates import DAY, EPOCH
from distfs.data.inference.spellings import normalize_spellings
from distfs.data.options import Reading
from distfs.data.partitions import read_partitions
from distfs.data.raw_table import RawTable, make_default_name, match_name, resolve_name
from distfs.encoding import is_numeric_column
from distfs.errors import InputError
from distfs.execution.thread_limits import limit_threads
from distfs.runs.model import Model
from distfs.selection.validation import format_names

PREDICTION_COLUMN = "prediction"
POSITIONAL_NAME = re.compile(r"column(\d+)")
ARRAY_COLUMN_NAME = re.compile(r"x\d+")


def get_stored_reading(summary: dict[str, Any]) -> Reading:
    """Return the reading options in `summary`, with `format`, `skip_rows` and `footer` reset to None."""
    stored_options = summary.get("reading", {}).get("options", {})
    return replace(Reading(**stored_options), format=None, skip_rows=None, footer=None)


class TableTransformer:
    """Outputs `kept_columns`, followed by the selected columns or, with a `model`, its predictions."""

    def __init__(
        self, summary: dict[str, Any], read_options: Reading, kept_columns: Sequence[str], model: Model | None
    ) -> None:
        self._summary = summary
        self._features = summary["features"]
        self._model = model
        self._kept_columns = list(kept_columns)
        self._training_types = read_options.columns
        column_types = dict.fromkeys(kept_columns, "code") | self._resolve_feature_types(read_options)
        self._reading = replace(read_options, columns=column_types)
        self._empty_features = list(self._features) if model else []  # missing in every row so far
        self._coverage: dict[str, CategoryCoverage] = {}
        for index, name in enumerate(self._features if model else ()):
            training_column = self._get_training_column(index)
            if not is_numeric_column(training_column) and training_column.notna().any():
                self._coverage[name] = CategoryCoverage(name, training_column.dropna().unique().tolist())

    def transform_partitions(self, source: str) -> Iterator[pa.Table]:
        """Yield the output for each partition of `source`. Raise if a column has only unseen categories."""
        buffered_tables: list[pa.Table] = []
        for partition in read_partitions(source, self._reading, self._resolve_columns):
            copied_names = self._kept_columns if self._model else [*self._kept_columns, *self._features]
            columns = {name: self._copy_column(partition, name) for name in copied_names}
            if self._model:
                columns |= self._predict_partition(partition, self._model)
            buffered_tables.append(pa.table(columns))
            # Writes to stdout are irreversible, so buffer until a partition contains a training category.
            if not any(coverage.is_disjoint for coverage in self._coverage.values()):
                yield from buffered_tables
                buffered_tables.clear()
        for coverage in self._coverage.values():
            if coverage.is_disjoint:
                raise InputError(f"{coverage.format_message()} Recode the column to match them.")

    def get_warnings(self) -> list[str]:
        """Return warnings about the features that were empty or had many unseen categories."""
        warnings = [
            coverage.format_message() for coverage in self._coverage.values() if coverage.is_warning_required
        ]
        if self._empty_features:
            warnings.append(f"Column(s) {format_names(self._empty_features)} are missing in every row.")
        return warnings

    def _resolve_feature_types(self, read_options: Reading) -> dict[str, str]:
        """Return the column type of each feature. An empty type is inferred from the first partition."""
        feature_types = {}
        for index, name in enumerate(self._features):
            stored_type = read_options.types.get(name) or read_options.columns.get(name)
            if self._model:
                feature_types[name] = stored_type or _infer_column_type(self._get_training_column(index))
            elif read_options.columns:  # dates are copied verbatim
                feature_types[name] = "number" if stored_type == "number" else "code"
            else:
                feature_types[name] = ""
        return feature_types

    def _resolve_columns(self, names: Sequence[str]) -> dict[str, str]:
        self._kept_columns = [resolve_name(names, query, "--keep") for query in self._kept_columns]
        if self._model and PREDICTION_COLUMN in self._kept_columns:
            raise InputError(
                f"--keep: {PREDICTION_COLUMN!r} is the name of the column that --predict writes."
            )
        self._check_positions(names)
        return {name: name for name in self._kept_columns} | self._match_features(names)

    def _match_features(self, names: Sequence[str]) -> dict[str, str]:
        """Match features by name, or by index if the run's input was an array of the same width."""
        is_array = "reading" not in self._summary and all(map(ARRAY_COLUMN_NAME.fullmatch, self._features))
        has_array_names = any(map(ARRAY_COLUMN_NAME.fullmatch, names))
        if is_array and not has_array_names and len(names) == self._summary["n_columns"]:
            return {name: names[int(name.removeprefix("x"))] for name in self._features}
        return match_names(names, self._features)

    def _check_positions(self, names: Sequence[str]) -> None:
        """Raise InputError if a table without a header omits the target, which shifts later columns."""
        if not self._training_types or not all(map(POSITIONAL_NAME.fullmatch, self._training_types)):
            return
        report = self._summary["reading"]
        training_names = [*self._training_types, *report["set_aside"], report["groups"] or ""]
        column_count = max(int(match[1]) for match in map(POSITIONAL_NAME.fullmatch, training_names) if match)
        last_name = make_default_name(column_count - 1)
        if report["target"] != last_name and not match_name(names, last_name):
            raise InputError(
                f"Columns are identified only by position, so the table needs all {column_count:,} columns "
                "of the training table. Fill the target column with any value."
            )

    def _copy_column(self, partition: RawTable, name: str) -> pa.Array:
        """Return column `name` for output. Parquet types are preserved; others become float64 or string."""
        column = partition.frame[name]
        if isinstance(column.dtype, pd.ArrowDtype) or column.dtype.kind in "mM":
            return pa.array(column)
        if not self._reading.columns.get(name):  # the first partition determines the type
            column_type = "number" if column.dtype.kind in "iuf" and column.notna().any() else "code"
            self._reading = replace(self._reading, columns={**self._reading.columns, name: column_type})
        if self._reading.columns[name] == "number":
            return pa.array(self._parse_columns(partition, [name])[name], pa.float64(), from_pandas=True)
        if not isinstance(column.dtype, pd.StringDtype):
            column = column.astype(object).map(format_cell, na_action="ignore").astype(object)
        return pa.array(column, pa.string(), from_pandas=True)

    def _parse_columns(self, partition: RawTable, names: Sequence[str]) -> pd.DataFrame:
        type_overrides = {name: self._reading.columns[name] for name in names if name in self._reading.types}
        frame, _ = parse_columns(partition, names, type_overrides, self._reading)
        return frame

    def _get_training_column(self, index: int) -> pd.Series:
        assert self._model
        X = self._model.X.to_pandas() if hasattr(self._model.X, "to_pandas") else self._model.X
        if hasattr(X, "iloc"):
            return X.iloc[:, index]
        return pd.Series(X[:, index] if isinstance(X, np.ndarray) else [], dtype=X.dtype)

    def _predict_partition(self, partition: RawTable, model: Model) -> dict[str, pa.Array]:
        frame = partition.frame[self._features]
        if isinstance(frame.dtypes.iloc[0], pd.ArrowDtype):
            frame = pa.table(frame).to_pandas(ignore_metadata=True)[self._features].set_axis(frame.index)
        frame = self._parse_columns(replace(partition, frame=frame), self._features)
        for index, name in enumerate(self._features):
            training_column = self._get_training_column(index)
            frame[name] = _convert_to_training_dtype(
                frame[name], training_column, self._reading.columns[name]
            )
            if name in self._coverage:
                self._coverage[name].add_partition(frame[name])
        self._empty_features = [name for name in self._empty_features if frame[name].isna().all()]
        if hasattr(model.X, "iloc"):
            X = frame.set_axis(model.X.columns, axis=1)
        elif isinstance(model.X, np.ndarray):
            X = frame.to_numpy()
        else:  # a Polars frame, or a sparse matrix
            X = type(model.X)(frame)
        with limit_threads():
            predictions = np.asarray(model.estimator.predict(X))
        if predictions.ndim == 1:
            return {PREDICTION_COLUMN: pa.array(predictions)}
        return {
            f"{PREDICTION_COLUMN}{output_number}": pa.array(column)
            for output_number, column in enumerate(predictions.T, 1)
        }


def _infer_column_type(training_column: pd.Series) -> str:
    if training_column.dtype.kind in "mM":
        return "date"
    return "number" if is_numeric_column(training_column) else "code"


def _convert_to_training_dtype(column: pd.Series, training_column: pd.Series, column_type: str) -> pd.Series:
    """Convert the parsed `column` to the representation of `training_column`."""
    dtype = training_column.dtype
    if dtype.kind in "mM":
        return column * DAY if dtype.kind == "m" else EPOCH + (column * DAY).dt.round("ms")
    if is_numeric_column(training_column):  # its values are placeholders, so they cannot map text to numbers
        return pd.to_numeric(column) if column_type in TEXT_TYPES else column
    if column_type == "text":
        return normalize_spellings(column, [], training_column)
    if column_type == "code" and not isinstance(dtype, pd.StringDtype):
        categories = {format_cell(value): value for value in training_column.dropna().unique().tolist()}
        values = column.astype(object).map(lambda text: categories.get(text, text))
        return values.astype("category" if isinstance(dtype, pd.CategoricalDtype) else object)
    return column
