"""An estimator's parameters in relation to its library's defaults, which an upgrade can change."""

import sys
from inspect import Parameter, signature
from typing import Any, NamedTuple

DISTRIBUTION_NAMES = {"sklearn": "scikit-learn"}


class Library(NamedTuple):
    name: str
    version: str  # empty if the package declares none


def get_parameter_defaults(estimator_type: type) -> dict[str, Any]:
    """Return the default of each constructor parameter, including those forwarded through `**kwargs`."""
    defaults: dict[str, Any] = {}
    for base in estimator_type.__mro__[:-1]:
        if constructor := vars(base).get("__init__"):
            parameters = signature(constructor).parameters.values()
            defaults = {parameter.name: parameter.default for parameter in parameters} | defaults
            if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
                break
    return {name: default for name, default in defaults.items() if default is not Parameter.empty}


def is_same_value(value: Any, default: Any) -> bool:
    """Return whether `value` equals `default` by type and `repr`, since `==` fails for NaN and arrays."""
    return type(value) is type(default) and repr(value) == repr(default)


def get_parameters_at_default(estimator: Any) -> list[str]:
    """Return the names of the parameters of `estimator` itself that have their default values."""
    attributes = getattr(estimator, "__dict__", {})
    return [
        name
        for name, default in get_parameter_defaults(type(estimator)).items()
        if name in attributes and is_same_value(attributes[name], default)
    ]


def get_library(estimator: Any) -> Library:
    """Return the package that defines the constructor of `estimator`."""
    package_name = getattr(type(estimator).__init__, "__module__", "").partition(".")[0]
    version = getattr(sys.modules.get(package_name), "__version__", "")
    return Library(DISTRIBUTION_NAMES.get(package_name, package_name), str(version))


def add_missing_parameters(estimator: Any) -> None:
    """Set each parameter that the unpickled `estimator` lacks to its default value."""
    for name, default in get_parameter_defaults(type(estimator)).items():
        if not hasattr(estimator, name):
            setattr(estimator, name, default)
