"""Estimators and searches as JSON. A node can name only the classes that this module allows."""

from dataclasses import fields
from importlib import import_module
from typing import Any

import sklearn
from sklearn.base import BaseEstimator

from distfs.encoding import TableEncoder
from distfs.runs.codec.base import Decoder, Encoder, Node, UnsupportedValueError
from distfs.runs.parameters import get_parameters_at_default
from distfs.search import SEARCHES
from distfs.search.prefilter import Prefiltered

TABLE_ENCODER_NAME = "distfs.TableEncoder"
SEARCH_TYPES: dict[str, Any] = {**SEARCHES, "prefiltered": Prefiltered}
SEARCH_NAMES = {search_type: name for name, search_type in SEARCH_TYPES.items()}


def encode_estimator(encoder: Encoder, estimator: BaseEstimator) -> Node:
    """Return the node of an unfitted `estimator`, with the parameters that differ from their defaults."""
    estimator_type = type(estimator)
    class_name = _get_public_name(estimator_type)
    if _find_estimator_type(class_name) is not estimator_type:
        raise UnsupportedValueError
    parameters = estimator.get_params(deep=False)
    # Fitting, `set_output` and metadata requests add attributes that the parameters do not restore.
    has_extra_state = vars(estimator).keys() != vars(estimator_type(**parameters)).keys()
    if has_extra_state or _has_cache_directory(parameters):
        raise UnsupportedValueError
    default_names = get_parameters_at_default(estimator)
    parameter_nodes = {
        name: encoder.encode_value(value) for name, value in parameters.items() if name not in default_names
    }
    return {"type": "estimator", "class": class_name, "parameters": parameter_nodes}


def decode_estimator(decoder: Decoder, node: Node) -> BaseEstimator:
    estimator_type = _find_estimator_type(node["class"])
    if estimator_type is None:
        raise ValueError(f"class={node['class']!r} is not a scikit-learn estimator or TableEncoder")
    parameters = _decode_parameters(decoder, node)
    if _has_cache_directory(parameters):
        raise ValueError(f"memory={parameters['memory']!r} is not allowed in JSON")
    return estimator_type(**parameters)


def encode_search(encoder: Encoder, search: Any) -> Node:
    """Return the node of a built-in `search`, with all its constructor parameters."""
    parameter_nodes = {
        field.name: encoder.encode_value(getattr(search, field.name))
        for field in fields(search)
        if field.init
    }
    return {"type": "search", "name": SEARCH_NAMES[type(search)], "parameters": parameter_nodes}


def decode_search(decoder: Decoder, node: Node) -> Any:
    if node["name"] not in SEARCH_TYPES:
        raise ValueError(f"name={node['name']!r} is not a built-in search")
    return SEARCH_TYPES[node["name"]](**_decode_parameters(decoder, node))


def _decode_parameters(decoder: Decoder, node: Node) -> dict[str, Any]:
    return {name: decoder.decode_value(value) for name, value in node["parameters"].items()}


def _has_cache_directory(parameters: dict[str, Any]) -> bool:
    """Return whether `memory` is set, which would make `fit` load pickles from that directory."""
    return parameters.get("memory") is not None


def _get_public_name(estimator_type: type) -> str:
    """Return a name such as "sklearn.svm.SVC", which omits the library's private modules."""
    if estimator_type is TableEncoder:
        return TABLE_ENCODER_NAME
    public_module = estimator_type.__module__.split(".")[:2]
    return ".".join([*public_module, estimator_type.__name__])


def _find_estimator_type(public_name: str) -> type[BaseEstimator] | None:
    """Return `TableEncoder` or a public scikit-learn estimator class, and None for any other name."""
    if public_name == TABLE_ENCODER_NAME:
        return TableEncoder
    match public_name.split("."):
        case ["sklearn", module_name, class_name] if module_name in sklearn.__all__:
            try:
                module = import_module(f"sklearn.{module_name}")
            except ModuleNotFoundError:  # `sklearn.__all__` also lists functions
                return None
            member = vars(module).get(class_name)
            if isinstance(member, type) and issubclass(member, BaseEstimator):
                return member
    return None
