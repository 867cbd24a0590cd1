"""Formats that store a matrix and its labels: LIBSVM, MATLAB and NumPy."""

import re
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path
from typing import IO, Any
from zipfile import is_zipfile

import numpy as np
import pandas as pd
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatReadError
from scipy.sparse import issparse
from sklearn.datasets import load_svmlight_file

from distfs.data.limits import MAX_COLUMNS, check_shape
from distfs.data.options import Reading
from distfs.data.raw_table import RawTable, make_default_name, make_raw_table
from distfs.data.sources import check_archive_size
from distfs.errors import InputError
from distfs.selection.validation import format_names

MATRIX_NAMES = ("x", "data", "fea", "features")
LABEL_NAMES = ("y", "target", "gnd", "label", "labels", "class")
LIBSVM_COLUMN_NAME = re.compile(r"feature(\d+)")

type Shapes = Mapping[str, tuple[int, ...]]  # by array name


def read_libsvm(path: Path, read_options: Reading) -> RawTable:
    try:
        with path.open("rb") as file:
            X, y, query_ids = load_svmlight_file(file, zero_based=True, query_id=True)
    except OverflowError as error:
        raise InputError(f"A feature index exceeds the limit of {MAX_COLUMNS:,} columns.") from error
    except ValueError as error:
        raise InputError(f"The file is not LIBSVM with one label per row ({error}). See --format.") from error
    # Column names use the file's feature indices, so they match across files with different index ranges.
    required_indices = [
        int(match[1]) for match in map(LIBSVM_COLUMN_NAME.fullmatch, read_options.columns) if match
    ]
    start = 0 if 0 in required_indices or 0 in X.indices else 1
    stop = max([X.shape[1] - 1, *required_indices]) + 1
    check_shape(X.shape[0], stop - start)
    X.resize(X.shape[0], stop)
    names = [f"feature{index}" for index in range(start, stop)]
    frame = pd.DataFrame(X[:, start:].toarray(), columns=names, copy=False)
    if not len(query_ids):
        return make_raw_table(frame.assign(label=y), "label")
    if len(query_ids) != len(y):
        raise InputError(f"Only {len(query_ids):,} of its {len(y):,} rows have a qid. Add one to every row.")
    raw_table = make_raw_table(frame.assign(qid=query_ids, label=y), "label")
    raw_table.excluded_columns["qid"] = "the query ID"
    raw_table.group_column = "qid" if np.ptp(query_ids) else None  # a single group cannot be split
    return raw_table


def read_matlab(path: Path, read_options: Reading) -> RawTable:
    try:
        with path.open("rb") as file:
            shapes = {name: shape for name, shape, _ in whosmat(file)}
            return _read_arrays(
                shapes, lambda name: loadmat(file, variable_names=[name], spmatrix=False)[name]
            )
    except NotImplementedError as error:
        raise InputError("MATLAB v7.3 files are not supported. Save it with save(..., '-v7').") from error
    except (MatReadError, TypeError, IndexError) as error:
        raise InputError(f"The file is not a readable MATLAB file: {error}") from error


def read_numpy(path: Path, read_options: Reading) -> RawTable:
    """Read an .npy or .npz file. Pickled arrays are rejected, since loading them could execute code."""
    if not is_zipfile(path):
        array = np.load(path, mmap_mode="r")
        if array.dtype.names:
            check_shape(len(array), len(array.dtype.names))
            return make_raw_table(pd.DataFrame(np.array(array)))
        return _read_arrays({"X": array.shape}, lambda _: np.array(array))
    check_archive_size(path)
    with np.load(path) as arrays:
        shapes = {name: _read_npy_shape(arrays.zip.open(f"{name}.npy")) for name in arrays}
        return _read_arrays(shapes, arrays.get)


def _read_npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    with file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)[0]
        return np.lib.format.read_array_header_2_0(file)[0]


def _find_matrix_name(shapes: Shapes) -> str:
    names = [name for name, shape in shapes.items() if len(shape) == 2 and name.lower() in MATRIX_NAMES]
    names = names or [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if len(names) != 1:
        contents = format_names([f"{name} {shape}" for name, shape in shapes.items()])
        raise InputError(
            f"The file must contain one matrix, or a matrix named X and labels named Y, but has {contents}."
        )
    return names[0]


def _find_vector_names(shapes: Shapes, matrix_name: str) -> list[str]:
    """Return the vectors with one element per row of the matrix, or else those with one per column."""
    matrix_shape = shapes[matrix_name]
    names = [
        name
        for name, shape in shapes.items()
        if name != matrix_name and shape and max(shape) == prod(shape) and prod(shape) in matrix_shape
    ]
    return [name for name in names if prod(shapes[name]) == matrix_shape[0]] or names


def _read_arrays(shapes: Shapes, load_array: Callable[[str], Any]) -> RawTable:
    """Build a table from the feature matrix and the matching vectors, loading only those arrays."""
    matrix_name = _find_matrix_name(shapes)
    matrix_shape = shapes[matrix_name]
    vector_names = _find_vector_names(shapes, matrix_name)
    label_name = next((name for name in shapes if name.lower() in LABEL_NAMES), None)
    if label_name and label_name not in vector_names:
        raise InputError(
            f"{label_name} has the shape {shapes[label_name]}, "
            f"which is not one label for each row of {matrix_shape}."
        )
    label_name = label_name or (vector_names[-1] if vector_names else None)
    is_transposed = label_name is not None and prod(shapes[label_name]) != matrix_shape[0]
    check_shape(*(matrix_shape[::-1] if is_transposed else matrix_shape))
    X = _convert_to_dense(load_array(matrix_name), matrix_name)
    frame = pd.DataFrame(X.T if is_transposed else X, copy=False).rename(columns=make_default_name)
    vectors = {name: _convert_to_dense(load_array(name), name).ravel() for name in vector_names}
    raw_table = make_raw_table(frame.assign(**vectors), label_name)
    if is_transposed:
        raw_table.notes.append(f"{matrix_name} is transposed, since it has a column for each label.")
    for name in set(vector_names) - {label_name}:
        raw_table.excluded_columns[name] = f"not part of {matrix_name}"
    return raw_table


def _convert_to_dense(array: Any, name: str) -> np.ndarray:
    array = array.toarray() if issparse(array) else array
    if array.dtype.kind == "O" and all(np.size(cell) == 1 for cell in array.flat):  # a MATLAB cell array
        return np.vectorize(lambda cell: np.asarray(cell).item(), otypes=[object])(array)
    if array.dtype.kind not in "biufUS":
        raise InputError(f"{name} has the dtype {array.dtype}, but must contain real numbers or text.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)
