"""Loading a pickle that was written with other versions of Python or the estimator's library."""

import pickle
import warnings
from collections.abc import Callable, Iterable
from dis import opmap
from functools import partial
from io import BytesIO
from types import CodeType
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import InconsistentVersionWarning

from distfs.runs.parameters import add_missing_parameters, get_library
from distfs.runs.sklearn_changes import upgrade_logistic_regression
from distfs.runs.versions import PYTHON_VERSION

PROLOGUE_OPCODES = [opmap[name] for name in ("MAKE_CELL", "COPY_FREE_VARS", "EXTENDED_ARG")]
ENTRY_OPCODES = [opmap[name] for name in ("RESUME", "RETURN_GENERATOR")]


class VersionCheckingUnpickler(pickle.Unpickler):
    """Rejects the bytecode of another Python version, which would crash the interpreter."""

    python_version: str | None

    def find_class(self, module: str, name: str) -> Any:
        definition = super().find_class(module, name)
        if module.startswith("cloudpickle") and name == "_builtin_type":
            return partial(self._get_builtin_type, definition)
        return definition

    def _get_builtin_type(self, get_type: Callable[[str], Any], type_name: str) -> Any:
        return self._create_code if type_name == "CodeType" else get_type(type_name)

    def _create_code(self, *arguments: Any) -> CodeType:
        bytecode = next(argument for argument in arguments if isinstance(argument, bytes))
        if self.python_version == PYTHON_VERSION or (
            not self.python_version and _is_native_bytecode(bytecode)
        ):
            return CodeType(*arguments)
        raise pickle.UnpicklingError(
            "it holds a lambda or code from a script, compiled by another Python version "
            f"({self.python_version or 'not recorded'}), which Python {PYTHON_VERSION} cannot run. "
            "Use the environment that wrote it, or start a new run"
        )


def _is_native_bytecode(bytecode: bytes) -> bool:
    """Return whether `bytecode` starts like this interpreter's, for a pickle that records no version."""
    opcodes = bytecode[::2]
    return next(opcode for opcode in opcodes if opcode not in PROLOGUE_OPCODES) in ENTRY_OPCODES


def load_pickle(
    content: bytes,
    python_version: str | None,
    buffers: Iterable[Any] = (),
    unpickler_type: type[VersionCheckingUnpickler] = VersionCheckingUnpickler,
) -> Any:
    """Unpickle `content`, and update its estimators to the parameters of the installed libraries."""
    unpickler = unpickler_type(BytesIO(content), buffers=buffers)
    unpickler.python_version = python_version
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        root_object = unpickler.load()  # callers report or verify an upgrade themselves
    for _, member in unpickler.memo.copy().items():
        if isinstance(member, BaseEstimator) and get_library(member).version:
            upgrade_logistic_regression(member)
            add_missing_parameters(member)
    return root_object
