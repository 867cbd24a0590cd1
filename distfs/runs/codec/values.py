"""Dispatching a value to its codec, and the codecs of scalars and built-in containers."""

from collections.abc import Callable, Sequence
from datetime import date
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from sklearn.base import BaseEstimator

from distfs.runs.codec import estimators, tables
from distfs.runs.codec.base import Decoder, Encoder, Node, UnsupportedValueError
from distfs.runs.codec.segments import SegmentReader, SegmentWriter
from distfs.selection.dataset import is_polars

JSON_SCALAR_TYPES = {type(None), bool, int, str}
CONSTANTS = {"nan": np.nan, "inf": np.inf, "-inf": -np.inf, "<NA>": pd.NA, "NaT": pd.NaT}


class ValueEncoder:
    """Converts values to nodes. It collects their binary segments, and the objects that must be pickled."""

    def __init__(self) -> None:
        self.segments = SegmentWriter()
        self.pickled_objects: list[Any] = []

    def encode_value(self, value: Any) -> Any:
        if type(value) in JSON_SCALAR_TYPES or (type(value) is float and isfinite(value)):
            return value
        if type(value) is list:
            if JSON_SCALAR_TYPES.issuperset(map(type, value)):  # a fast path for long lists
                return value
            return [self.encode_value(item) for item in value]
        try:
            return _get_encode_function(value)(self, value)
        except UnsupportedValueError:
            self.pickled_objects.append(value)
            return {"type": "pickle", "index": len(self.pickled_objects) - 1}


class ValueDecoder:
    """Converts nodes back to values."""

    def __init__(self, segments: SegmentReader, pickled_objects: Sequence[Any]) -> None:
        self.segments = segments
        self._pickled_objects = pickled_objects

    def decode_value(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode_value(item) for item in node]
        if not isinstance(node, dict):
            return node
        if node["type"] == "pickle":
            return self._pickled_objects[node["index"]]
        if node["type"] not in DECODE_FUNCTIONS:
            raise ValueError(f"type={node['type']!r} is not a known node type")
        return DECODE_FUNCTIONS[node["type"]](self, node)


def _get_encode_function(value: Any) -> Callable[[Encoder, Any], Node]:
    if type(value) in ENCODE_FUNCTIONS:  # by exact type, since a subclass may have more state
        return ENCODE_FUNCTIONS[type(value)]
    if isinstance(value, np.generic):
        return _encode_numpy_scalar
    if isinstance(value, pd.Index):
        return tables.encode_index
    if isinstance(value, ExtensionArray):
        return tables.encode_extension_array
    if isinstance(value, BaseEstimator):
        return estimators.encode_estimator
    if is_polars(value):
        return tables.encode_polars_frame
    raise UnsupportedValueError


def _encode_constant(encoder: Encoder, value: Any) -> Node:
    return {"type": "constant", "name": repr(value)}


def _encode_tuple(encoder: Encoder, items: tuple[Any, ...]) -> Node:
    return {"type": "tuple", "items": encoder.encode_value(list(items))}


def _encode_dict(encoder: Encoder, mapping: dict[Any, Any]) -> Node:
    return {"type": "dict", "items": encoder.encode_value([list(pair) for pair in mapping.items()])}


def _encode_numpy_scalar(encoder: Encoder, scalar: np.generic) -> Node:
    value = scalar.item()
    if scalar.dtype.kind not in "biufU" or isinstance(value, np.generic):  # `longdouble` has no Python type
        raise UnsupportedValueError
    return {"type": "numpy_scalar", "dtype": scalar.dtype.str, "value": encoder.encode_value(value)}


def _decode_numpy_scalar(decoder: Decoder, node: Node) -> np.generic:
    return np.dtype(node["dtype"]).type(decoder.decode_value(node["value"]))


ENCODE_FUNCTIONS: dict[type, Callable[[Encoder, Any], Node]] = {
    **dict.fromkeys(map(type, CONSTANTS.values()), _encode_constant),
    tuple: _encode_tuple,
    dict: _encode_dict,
    date: lambda _, value: {"type": "date", "value": value.isoformat()},
    Decimal: lambda _, value: {"type": "decimal", "value": str(value)},
    np.ndarray: tables.encode_array,
    np.memmap: tables.encode_array,
    **dict.fromkeys(tables.SPARSE_TYPES.values(), tables.encode_sparse_matrix),
    pd.DataFrame: tables.encode_pandas_frame,
    pd.Categorical: tables.encode_categorical,
    **dict.fromkeys(estimators.SEARCH_NAMES, estimators.encode_search),
}
DECODE_FUNCTIONS: dict[str, Callable[[Decoder, Node], Any]] = {
    "constant": lambda _, node: CONSTANTS[node["name"]],
    "tuple": lambda decoder, node: tuple(decoder.decode_value(node["items"])),
    "dict": lambda decoder, node: dict(decoder.decode_value(node["items"])),
    "date": lambda _, node: date.fromisoformat(node["value"]),
    "decimal": lambda _, node: Decimal(node["value"]),
    "numpy_scalar": _decode_numpy_scalar,
    "array": tables.decode_array,
    "object_array": tables.decode_object_array,
    "sparse": tables.decode_sparse_matrix,
    "pandas_frame": tables.decode_pandas_frame,
    "range_index": tables.decode_range_index,
    "index": tables.decode_index,
    "categorical": tables.decode_categorical,
    "extension_array": tables.decode_extension_array,
    "polars_frame": tables.decode_polars_frame,
    "estimator": estimators.decode_estimator,
    "search": estimators.decode_search,
}
