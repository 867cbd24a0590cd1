"""A finished run's model. Loading it executes pickled code, so only `apply --predict` does.

`model.pickle` contains a fitted estimator and a schema table. If the estimator consists of its training
rows, or its fit exceeded the time limit, the file contains a `TrainingSet`, which is fitted on loading.
"""

import json
import pickle
import warnings
from contextlib import suppress
from io import BytesIO
from time import monotonic
from typing import Any, NamedTuple, TypedDict
from zlib import crc32

import cloudpickle
import numpy as np

from distfs.errors import InputError
from distfs.execution.thread_limits import limit_threads
from distfs.result import Result
from distfs.runs.migration import FORMAT_1
from distfs.runs.ownership import write_output
from distfs.runs.parameters import get_library
from distfs.runs.schema import create_schema_table
from distfs.runs.storage import StorageDirectory, StorageError
from distfs.runs.training import FinalFit, TrainingSet, create_training_set, fit_estimator, is_instance_based
from distfs.runs.unpickling import load_pickle
from distfs.runs.versions import PYTHON_VERSION, get_core_versions
from distfs.selection.plan import Plan

MODEL_FILE = "model.pickle"
FIT_CACHE_FILE = "model-fitted.pickle"
MODEL_FORMAT = 2
SLOW_FIT_SECONDS = 1.0  # a slower fit on loading is cached in FIT_CACHE_FILE
TRAINING_ROWS_MESSAGE = f"{MODEL_FILE} holds the selected columns and the target of the training rows"


class Model(NamedTuple):
    estimator: Any  # fitted
    X: Any  # has the type, columns and dtypes of the training table, and not necessarily its rows


class ModelSummary(TypedDict):
    """The entry "model" of result.json."""

    is_stored: bool
    holds_training_rows: bool
    note: str | None


def save_model(
    directory: StorageDirectory, plan: Plan, result: Result, final_fit: FinalFit, timeout: float | None
) -> ModelSummary:
    """Store the model that was scored. A failure to fit or pickle it is reported, and not raised."""
    try:
        training_set = create_training_set(plan, result)
        estimator = None if final_fit.is_deferred else final_fit.get_estimator(training_set, timeout)
        if estimator is None:
            content = _serialize_object(tuple(training_set), is_fitted=False)
            has_training_rows = True
        else:
            content, has_training_rows = _serialize_fitted_model(estimator, training_set.X)
    except (Exception, SystemExit) as error:
        message = (
            f"No model is stored, because its final fit failed: {type(error).__name__}: {error}. "
            "To retry, delete result.json and repeat the original command."
        )
        return ModelSummary(is_stored=False, holds_training_rows=False, note=message)
    write_output(directory, MODEL_FILE, content)
    if not has_training_rows:
        return ModelSummary(is_stored=True, holds_training_rows=False, note=None)
    if estimator is None and not final_fit.is_deferred:
        reason = " until the first `distfs apply --predict`, because the final fit exceeded max_time."
    else:
        reason = ", because the model consists of them."
    return ModelSummary(is_stored=True, holds_training_rows=True, note=TRAINING_ROWS_MESSAGE + reason)


def load_model(directory: StorageDirectory) -> Model:
    """Return the fitted model of the run in `directory`."""
    if not directory.has_entry(MODEL_FILE):
        raise InputError(f"The run in {directory.url} has no {MODEL_FILE}, so it cannot predict.")
    header, content = _load_model_file(directory, MODEL_FILE)
    if header.get("is_fitted"):
        estimator, schema_table, expected_predictions = content
        model = Model(estimator, schema_table)
        _check_predictions(directory, header, model, expected_predictions)
        return model
    training_set = TrainingSet(*content)
    estimator = _load_cached_fit(directory, header["checksum"])
    if estimator is None:
        estimator = _fit_and_cache_estimator(directory, header, training_set)
    return Model(estimator, training_set.X)


def _load_cached_fit(directory: StorageDirectory, source_checksum: int) -> Any:
    """Return the cached estimator, or None if the cache is missing, corrupt or stale."""
    if directory.has_entry(FIT_CACHE_FILE):
        with suppress(InputError):
            header, estimator = _load_model_file(directory, FIT_CACHE_FILE)
            is_current = header["scikit-learn"] == get_core_versions()["scikit-learn"]
            if is_current and header.get("source") == source_checksum:
                return estimator
    return None


def _fit_and_cache_estimator(
    directory: StorageDirectory, header: dict[str, Any], training_set: TrainingSet
) -> Any:
    started_at = monotonic()
    estimator = fit_estimator(training_set)
    with suppress(StorageError, InputError, pickle.PicklingError, TypeError):  # caching is optional
        if header["format"] != FORMAT_1 and not is_instance_based(estimator):
            content, _ = _serialize_fitted_model(estimator, training_set.X)
            write_output(directory, MODEL_FILE, content)
        elif monotonic() - started_at > SLOW_FIT_SECONDS:
            write_output(directory, FIT_CACHE_FILE, _serialize_object(estimator, source=header["checksum"]))
    return estimator


def _predict_schema_table(model: Model) -> np.ndarray | None:
    """Return the predictions for the schema table, or None if the estimator rejects it."""
    with suppress(Exception), limit_threads(), warnings.catch_warnings(action="ignore"):
        return np.asarray(model.estimator.predict(model.X))
    return None


def _get_library_versions(estimator: Any) -> dict[str, str]:
    """Return the versions of scikit-learn and of the libraries of `estimator` and its nested estimators."""
    members = [estimator, *estimator.get_params().values()]
    libraries = [get_library(member) for member in members if hasattr(member, "get_params")]
    return {name: version for name, version in libraries if version} | _get_sklearn_version()


def _get_sklearn_version() -> dict[str, str]:
    return {"scikit-learn": get_core_versions()["scikit-learn"]}


def _check_predictions(
    directory: StorageDirectory, header: dict[str, Any], model: Model, expected_predictions: np.ndarray | None
) -> None:
    """After a library upgrade, verify that `model` reproduces `expected_predictions`."""
    if header["libraries"] == _get_library_versions(model.estimator):
        return
    actual_predictions = _predict_schema_table(model)
    if expected_predictions is None:
        message = f"{MODEL_FILE} was fitted with other library versions, so its predictions may differ."
        warnings.warn(f"{message} {_format_version_advice(header)}", stacklevel=3)
    elif (
        actual_predictions is None
        or actual_predictions.shape != expected_predictions.shape
        or not _are_predictions_equal(actual_predictions, expected_predictions)
    ):
        raise InputError(
            f"{MODEL_FILE} in {directory.url} does not reproduce its predictions with the installed "
            f"libraries. {_format_version_advice(header)}"
        )


def _are_predictions_equal(actual: np.ndarray, expected: np.ndarray) -> bool:
    is_float = actual.dtype.kind == expected.dtype.kind == "f"
    return np.allclose(actual, expected, equal_nan=True) if is_float else np.array_equal(actual, expected)


def _format_version_advice(header: dict[str, Any]) -> str:
    libraries = header.get("libraries") or {"scikit-learn": header["scikit-learn"]}
    requirements = " ".join(f"{name}=={version}" for name, version in libraries.items())
    return f"Install {requirements}, or repeat the selection in a new directory."


class _TableDetector(cloudpickle.Pickler):
    """Detects a table of `row_count` rows in the pickled object, as in a custom instance-based model."""

    row_count = 0
    has_table = False

    def persistent_id(self, member: Any) -> None:
        shape = None if isinstance(member, type) else getattr(member, "shape", None)
        self.has_table |= isinstance(shape, tuple) and len(shape) == 2 and shape[0] == self.row_count


def _serialize_fitted_model(estimator: Any, X: Any) -> tuple[bytes, bool]:
    """Return the file's content, and whether `estimator` retains a table with as many rows as `X`."""
    model = Model(estimator, create_schema_table(X))
    stream = BytesIO()
    detector = _TableDetector(stream)
    detector.row_count = X.shape[0]
    detector.dump((*model, _predict_schema_table(model)))
    content = _add_header(stream.getvalue(), is_fitted=True, libraries=_get_library_versions(estimator))
    return content, detector.has_table


def _serialize_object(value: Any, **header_fields: Any) -> bytes:
    return _add_header(cloudpickle.dumps(value), **header_fields)


def _add_header(pickle_bytes: bytes, **header_fields: Any) -> bytes:
    header = {
        "format": MODEL_FORMAT,
        **_get_sklearn_version(),
        "checksum": crc32(pickle_bytes),
        "Python": PYTHON_VERSION,
    }
    return json.dumps(header | header_fields).encode() + b"\n" + pickle_bytes


def _load_model_file(directory: StorageDirectory, name: str) -> tuple[dict[str, Any], Any]:
    """Return the JSON header and the unpickled content of the file `name`."""
    header_line, _, pickle_bytes = directory.read(name).partition(b"\n")
    error_prefix = f"Cannot load {name} in {directory.url}"
    is_valid = False
    with suppress(ValueError, TypeError, KeyError):
        header = json.loads(header_line)
        is_supported = header["format"] in (FORMAT_1, MODEL_FORMAT)
        is_valid = not is_supported or header["checksum"] == crc32(pickle_bytes)
    if not is_valid:
        raise InputError(f"{error_prefix}: it is corrupt.")
    if not is_supported:
        raise InputError(
            f"{error_prefix}: it has format {header['format']!r}, and this distfs reads up to {MODEL_FORMAT}."
        )
    try:
        return header, load_pickle(pickle_bytes, header.get("Python"))
    except Exception as error:
        raise InputError(f"{error_prefix}: {error}. {_format_version_advice(header)}") from error
