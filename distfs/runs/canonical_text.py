"""A textual form of any value that is identical in every process. It is part of the stored format.

Pickles are unsuitable, because they vary with line numbers, file names and the iteration order of sets.
"""

import dis
import re
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from inspect import getclosurevars
from itertools import pairwise
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

DIGEST_PREFIX = "#"
DIGEST_LENGTH = 32
HASH_CHUNK_CELLS = 2**20  # so that a table in Fortran order is never copied in full
PICKLE_PROTOCOL = 4
LIBRARY_DIRECTORIES = ("site-packages", "dist-packages", sysconfig.get_path("stdlib"))
MUTATING_METHODS = ("append", "extend", "add", "update")

type AttributeGetter = Callable[[Any], Mapping[str, Any]]


def format_value(value: Any, get_attributes: AttributeGetter, parent_ids: tuple[int, ...] = ()) -> str:
    """Return the canonical text of `value`. `get_attributes` returns the state of an estimator."""

    def format_members(*members: Any) -> str:
        return ", ".join(format_value(member, get_attributes, (*parent_ids, id(value))) for member in members)

    if id(value) in parent_ids:  # a reference cycle
        return "..."
    if issparse(value):
        matrix = value.tocsr()
        return format_members(
            matrix.shape, matrix.data, matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
        )
    match value:
        case np.generic():
            return repr(value.item())
        case None | Number() | str() | bytes():
            return repr(value)
        case list() | tuple():
            return f"[{format_members(*value)}]"
        case set() | frozenset():
            return "{" + ", ".join(sorted(map(format_members, value))) + "}"
        case Mapping():
            entries = (f"{format_members(key)}: {format_members(item)}" for key, item in value.items())
            return "{" + ", ".join(sorted(entries)) + "}"
        case np.ndarray():
            return _hash_array(value) if value.dtype.kind in "biufcmM" else hash_text(repr(value.tolist()))
        case pd.DataFrame():
            return format_members(*(column for _, column in value.items()))
        case pd.Series():
            return format_members(value.to_numpy())
        case ModuleType():
            return value.__name__
        case MethodType():
            return format_members(value.__func__, value.__self__)
        case CodeType():
            return format_members(value.co_code, value.co_consts, value.co_names)
        case FunctionType():
            is_closure = "<" in value.__qualname__
            if is_library_code(value) and not is_closure:
                return f"{value.__module__.partition('.')[0]}.{value.__qualname__}"
            return format_members(
                value.__code__, value.__defaults__, value.__kwdefaults__, _get_external_variables(value)
            )
        case type():
            method_code = _get_user_method_code(value)
            return value.__qualname__ + (hash_text(format_members(method_code)) if any(method_code) else "")
    if isinstance(value, BaseEstimator):  # its pickled state would include the version of scikit-learn
        return format_members(type(value), get_attributes(value))
    if hasattr(value, "py_func"):  # compiled by numba, whose dispatcher has a random id
        return format_members(value.py_func)
    with suppress(Exception):  # a lock or an open file has no state to compare
        return format_members(type(value), *_get_pickle_state(value))
    return format_members(type(value))


def hash_text(text: str) -> str:
    return DIGEST_PREFIX + sha256(text.encode(errors="backslashreplace")).hexdigest()[:DIGEST_LENGTH]


def _hash_array(array: np.ndarray) -> str:
    array = np.atleast_1d(array)
    digest = sha256(f"{array.dtype.str}{array.shape}".encode())
    cells_per_row = max(1, array[:1].size)
    rows_per_chunk = max(1, HASH_CHUNK_CELLS // cells_per_row)
    for start in range(0, len(array), rows_per_chunk):
        digest.update(array[start : start + rows_per_chunk].tobytes())
    return DIGEST_PREFIX + digest.hexdigest()[:DIGEST_LENGTH]


def _get_pickle_state(value: Any) -> list[Any]:
    """Return the arguments and the state from which pickle would reconstruct `value`."""
    reduction = value.__reduce_ex__(PICKLE_PROTOCOL)
    components = [reduction] if isinstance(reduction, str) else reduction[1:]
    return [list(component) if isinstance(component, Iterator) else component for component in components]


def is_library_code(definition: Any) -> bool:
    """Return whether `definition` is installed, so that its name identifies it. User code may be edited."""
    module_name = definition.__module__ or ""
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    module_path = getattr(sys.modules[module_name], "__file__", None)
    if module_name.partition(".")[0] == "distfs" or not module_path:
        return True
    return any(directory in module_path for directory in LIBRARY_DIRECTORIES)


def _get_user_method_code(class_type: type) -> list[dict[str, CodeType]]:
    """Return the code of the methods of each base of `class_type` that is not library code."""
    return [
        {name: member.__code__ for name, member in vars(base).items() if _is_user_method(member)}
        for base in class_type.__mro__
        if not is_library_code(base)
    ]


def _is_user_method(member: Any) -> bool:
    """Return whether `member` is a function other than those that scikit-learn adds to an estimator."""
    return isinstance(member, FunctionType) and not re.fullmatch(r"set_\w+_request", member.__name__)


def _get_external_variables(function: FunctionType) -> dict[str, Any]:
    """Return the globals and nonlocals that `function` reads, except those it mutates, such as counters."""
    instruction_pairs = [
        pair
        for code in _walk_code_objects(function.__code__)
        for pair in pairwise(dis.get_instructions(code))
    ]
    loaded_names = {
        instruction.argval for instruction, _ in instruction_pairs if instruction.opname == "LOAD_GLOBAL"
    }
    mutated_names = {
        instruction.argval
        for instruction, successor in instruction_pairs
        if instruction.opname in ("STORE_GLOBAL", "STORE_DEREF")
        or (successor.opname in ("LOAD_ATTR", "LOAD_METHOD") and successor.argval in MUTATING_METHODS)
    }
    variables = {name: value for name, value in function.__globals__.items() if name in loaded_names}
    variables |= getclosurevars(function).nonlocals
    return {name: value for name, value in variables.items() if name not in mutated_names}


def _walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code_objects(constant)
