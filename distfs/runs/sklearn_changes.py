"""The estimator parameters that scikit-learn 1.10 added, removed or gave new defaults."""

from math import inf
from typing import Any

from distfs.runs.parameters import get_parameters_at_default, is_same_value

ABSENT = object()  # a sentinel default: the parameter did not exist

_TREE_DEFAULTS = {"categorical_features": ABSENT}
_GLM_DEFAULTS = {"solver": "lbfgs", "l1_ratio": ABSENT}
_LOGISTIC_DEFAULTS = {"solver": "lbfgs", "intercept_scaling": 1, "dual": False, "penalty": "deprecated"}
DEFAULTS_BEFORE_SKLEARN_1_10: dict[str, dict[str, Any]] = {
    "Pipeline": {"transform_input": None},
    "LogisticRegression": _LOGISTIC_DEFAULTS | {"C": 1.0, "alpha": ABSENT, "n_jobs": None},
    "LogisticRegressionCV": _LOGISTIC_DEFAULTS
    | {"intercept_scaling": 1.0, "Cs": 10, "alphas": ABSENT}
    | {"l1_ratios": "warn", "use_legacy_attributes": "warn"},
    "GaussianProcessRegressor": {"n_jobs": ABSENT},
    **dict.fromkeys(("GammaRegressor", "PoissonRegressor", "TweedieRegressor"), _GLM_DEFAULTS),
    **{
        f"{model}{task}": _TREE_DEFAULTS
        for model in ("DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest")
        for task in ("Classifier", "Regressor")
    },
}
LOGISTIC_PENALTIES: dict[str | None, dict[str, float]] = {
    "l1": {"l1_ratio": 1.0},
    "l2": {"l1_ratio": 0.0},
    None: {"C": inf},
}


def get_attributes_before_1_10(estimator: Any) -> dict[str, Any]:
    """Return `vars(estimator)` as it would be in scikit-learn 1.9."""
    attributes = vars(estimator)
    default_names = get_parameters_at_default(estimator)
    old_defaults = DEFAULTS_BEFORE_SKLEARN_1_10.get(type(estimator).__name__, {})
    restored_defaults = {
        name: default
        for name, default in old_defaults.items()
        if name in default_names or name not in attributes
    }
    return {name: value for name, value in (attributes | restored_defaults).items() if value is not ABSENT}


def upgrade_logistic_regression(estimator: Any) -> None:
    """Replace the parameters that scikit-learn 1.10 removed, if `estimator` is a logistic regression."""
    attributes = vars(estimator)
    sklearn_bases = (base for base in type(estimator).__mro__ if base.__module__.startswith("sklearn."))
    class_name = next(sklearn_bases, object).__name__
    if not class_name.startswith("LogisticRegression") or "penalty" not in attributes:
        return
    if class_name == "LogisticRegression":
        attributes.update(LOGISTIC_PENALTIES.get(attributes["penalty"], {}))
    elif attributes["penalty"] == "l1":
        attributes["l1_ratios"] = (1.0,)
    for name, old_default in DEFAULTS_BEFORE_SKLEARN_1_10[class_name].items():
        if name != "solver" and name in attributes and is_same_value(attributes[name], old_default):
            del attributes[name]  # the current default, which is equivalent, then applies
