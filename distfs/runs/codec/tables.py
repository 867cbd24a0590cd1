"""Arrays, sparse matrices and data frames as JSON nodes that refer to binary segments."""

from collections import defaultdict
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray
from pandas.api.types import pandas_dtype
from pandas.tseries.frequencies import to_offset
from scipy.sparse import csr_array, csr_matrix
lazy import polars as pl

from distfs.runs.codec.base import Decoder, Encoder, Node, UnsupportedValueError

NPY_KINDS = "biufcmMSU"
SPARSE_TYPES = {"csr_array": csr_array, "csr_matrix": csr_matrix}
# Extension arrays whose dtype can be restored from its name.
NAMED_DTYPE_ARRAYS = (
    pd.arrays.BooleanArray,
    pd.arrays.DatetimeArray,
    pd.arrays.FloatingArray,
    pd.arrays.IntegerArray,
)


def encode_array(encoder: Encoder, array: np.ndarray) -> Node:
    if array.dtype == object:
        return _encode_object_array(encoder, array)
    if array.dtype.kind not in NPY_KINDS:
        raise UnsupportedValueError
    return {"type": "array", "npy": encoder.segments.write_array(array)}


def decode_array(decoder: Decoder, node: Node) -> np.ndarray:
    return decoder.segments.read_array(node["npy"])


def _encode_object_array(encoder: Encoder, array: np.ndarray) -> Node:
    """Store each distinct object once. Objects are compared by identity, since 1, 1.0 and True are equal."""
    cells = array.ravel()
    codes, distinct_ids = pd.factorize(np.fromiter(map(id, cells), np.uintp, cells.size))
    distinct_values = np.empty(len(distinct_ids), object)
    distinct_values[codes] = cells
    compact_codes = codes.astype(np.min_scalar_type(len(distinct_ids))).reshape(array.shape)
    return {
        "type": "object_array",
        "values": encoder.encode_value(distinct_values.tolist()),
        "codes": encoder.segments.write_array(compact_codes),
    }


def decode_object_array(decoder: Decoder, node: Node) -> np.ndarray:
    distinct_values = np.fromiter(decoder.decode_value(node["values"]), object)
    codes = decoder.segments.read_array(node["codes"])
    return distinct_values[codes.ravel()].reshape(codes.shape)


def encode_sparse_matrix(encoder: Encoder, matrix: Any) -> Node:
    return {
        "type": "sparse",
        "class": type(matrix).__name__,
        "shape": [int(length) for length in matrix.shape],
        "data": encoder.encode_value(matrix.data),
        "indices": encoder.encode_value(matrix.indices),
        "indptr": encoder.encode_value(matrix.indptr),
    }


def decode_sparse_matrix(decoder: Decoder, node: Node) -> Any:
    components = tuple(decoder.decode_value(node[key]) for key in ("data", "indices", "indptr"))
    matrix = SPARSE_TYPES[node["class"]](components, shape=tuple(node["shape"]))
    matrix.check_format()  # compiled code does not check the indices
    return matrix


def encode_pandas_frame(encoder: Encoder, frame: pd.DataFrame) -> Node:
    """Store the columns of each NumPy dtype as one 2-D block, which is fast for wide frames."""
    if frame.attrs or not frame.shape[1]:
        raise UnsupportedValueError
    indices_by_dtype = defaultdict(list)
    blocks = []
    for column_index, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, np.dtype):
            indices_by_dtype[dtype].append(column_index)
        else:
            blocks.append(([column_index], frame.iloc[:, column_index].array))
    for column_indices in indices_by_dtype.values():
        columns = frame if len(column_indices) == frame.shape[1] else frame.iloc[:, column_indices]
        blocks.append((column_indices, columns.to_numpy()))
    return {
        "type": "pandas_frame",
        "index": encoder.encode_value(frame.index),
        "columns": encoder.encode_value(frame.columns),
        "blocks": [
            {"columns": indices, "values": encoder.encode_value(values)} for indices, values in blocks
        ],
    }


def decode_pandas_frame(decoder: Decoder, node: Node) -> pd.DataFrame:
    blocks = []
    for block in node["blocks"]:
        values = decoder.decode_value(block["values"])
        blocks.append(pd.DataFrame(values, columns=block["columns"], dtype=values.dtype, copy=False))
    frame = blocks[0] if len(blocks) == 1 else pd.concat(blocks, axis=1).sort_index(axis=1)
    frame.index = decoder.decode_value(node["index"])
    frame.columns = decoder.decode_value(node["columns"])
    return frame


def encode_index(encoder: Encoder, index: pd.Index) -> Node:
    frequency = getattr(index, "freq", None)
    if isinstance(index, pd.MultiIndex | pd.PeriodIndex) or not _has_parsable_name(frequency):
        raise UnsupportedValueError
    name = encoder.encode_value(index.name)
    if isinstance(index, pd.RangeIndex):
        return {"type": "range_index", "name": name, "range": [index.start, index.stop, index.step]}
    values = index.to_numpy() if isinstance(index.dtype, np.dtype) else index.array
    return {
        "type": "index",
        "name": name,
        "values": encoder.encode_value(values),
        "frequency": None if frequency is None else frequency.freqstr,
    }


def _has_parsable_name(frequency: Any) -> bool:
    try:
        return frequency is None or to_offset(frequency.freqstr) == frequency
    except ValueError:
        return False


def decode_range_index(decoder: Decoder, node: Node) -> pd.RangeIndex:
    return pd.RangeIndex(*node["range"], name=decoder.decode_value(node["name"]))


def decode_index(decoder: Decoder, node: Node) -> pd.Index:
    values = decoder.decode_value(node["values"])
    index = pd.Index(values, dtype=values.dtype, name=decoder.decode_value(node["name"]), tupleize_cols=False)
    if node["frequency"]:
        index.freq = node["frequency"]
    return index


def encode_categorical(encoder: Encoder, column: pd.Categorical) -> Node:
    return {
        "type": "categorical",
        "categories": encoder.encode_value(column.categories),
        "ordered": bool(column.ordered),
        "codes": encoder.segments.write_array(column.codes),
    }


def decode_categorical(decoder: Decoder, node: Node) -> pd.Categorical:
    dtype = pd.CategoricalDtype(decoder.decode_value(node["categories"]), node["ordered"])
    return pd.Categorical.from_codes(decoder.segments.read_array(node["codes"]), dtype=dtype)


def encode_extension_array(encoder: Encoder, column: ExtensionArray) -> Node:
    """Store a string, nullable, time zone aware or Arrow-backed `column` through Arrow."""
    try:
        dtype_node = _encode_extension_dtype(column)
        arrow_column = pa.array(column)
        is_exact = _decode_extension_dtype(dtype_node, arrow_column.type) == column.dtype
    except (pa.ArrowException, TypeError, ValueError) as error:  # such as a string with a lone surrogate
        raise UnsupportedValueError from error
    if not is_exact or isinstance(arrow_column.type, pa.BaseExtensionType):
        raise UnsupportedValueError
    return {
        "type": "extension_array",
        "dtype": dtype_node,
        "arrow": encoder.segments.write_arrow(arrow_column),
    }


def decode_extension_array(decoder: Decoder, node: Node) -> ExtensionArray:
    arrow_column = decoder.segments.read_arrow(node["arrow"])
    return _decode_extension_dtype(node["dtype"], arrow_column.type).__from_arrow__(arrow_column)


def _encode_extension_dtype(column: ExtensionArray) -> Node:
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype):
        return {"name": "string", "storage": dtype.storage, "uses_na": dtype.na_value is pd.NA}
    if isinstance(dtype, pd.ArrowDtype):
        return {"name": "arrow"}
    if type(column) in NAMED_DTYPE_ARRAYS and not isinstance(dtype, np.dtype):
        return {"name": str(dtype)}
    raise UnsupportedValueError


def _decode_extension_dtype(node: Node, arrow_type: pa.DataType) -> Any:
    if node["name"] == "string":
        return pd.StringDtype(node["storage"], pd.NA if node["uses_na"] else np.nan)
    if node["name"] == "arrow":
        return pd.ArrowDtype(arrow_type)
    return pandas_dtype(node["name"])


def encode_polars_frame(encoder: Encoder, frame: Any) -> Node:
    if type(frame) is not pl.DataFrame or pl.Object in frame.dtypes:
        raise UnsupportedValueError
    if pl.read_ipc(_write_polars_ipc(frame.clear()).getvalue()).schema != frame.schema:
        raise UnsupportedValueError
    return {
        "type": "polars_frame",
        "arrow": encoder.segments.write_bytes(_write_polars_ipc(frame).getbuffer()),
    }


def _write_polars_ipc(frame: Any) -> BytesIO:
    stream = BytesIO()
    frame.write_ipc(stream, compression="uncompressed")
    return stream


def decode_polars_frame(decoder: Decoder, node: Node) -> Any:
    return pl.read_ipc(decoder.segments.read_bytes(node["arrow"])).rechunk()
