"""The models that --model accepts by name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

lazy from sklearn.base import clone
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler

from distfs.errors import InputError
lazy from distfs.encoding import TableEncoder
lazy from distfs.selection.validation import suggest_names


class ModelSpecification(NamedTuple):
    classifier: str  # "module:name", relative to sklearn
    regressor: str | None
    parameters: Mapping[str, Any] = {}
    is_scaled: bool = True


MODELS = {
    "knn": ModelSpecification("neighbors:KNeighborsClassifier", "neighbors:KNeighborsRegressor"),
    "svm": ModelSpecification("svm:SVC", "svm:SVR"),
    "linear-svm": ModelSpecification("svm:SVC", "svm:SVR", {"kernel": "linear"}),
    "ridge": ModelSpecification("linear_model:RidgeClassifier", "linear_model:Ridge"),
    "logistic": ModelSpecification("linear_model:LogisticRegression", None, {"max_iter": 1000}),
    "lda": ModelSpecification("discriminant_analysis:LinearDiscriminantAnalysis", None),
    "bayes": ModelSpecification("naive_bayes:GaussianNB", None),
    "mlp": ModelSpecification(
        "neural_network:MLPClassifier",
        "neural_network:MLPRegressor",
        {"hidden_layer_sizes": (10,), "activation": "logistic", "solver": "lbfgs"},
    ),
    "forest": ModelSpecification(
        "ensemble:RandomForestClassifier", "ensemble:RandomForestRegressor", is_scaled=False
    ),
}


def _import_object(import_path: str) -> Any:
    module_name, _, attribute_name = import_path.partition(":")
    try:
        return getattr(import_module(module_name), attribute_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the model {import_path!r}: {error}") from error


def make_model(name: str, parameters: Mapping[str, Any], is_classification: bool) -> Any:
    """Return a pipeline for a `name` in MODELS, or else the estimator that `module:name` is or returns."""
    specification = MODELS.get(name)
    if specification:
        import_path = specification.classifier if is_classification else specification.regressor
        if import_path is None:
            raise InputError(f"--model {name} needs classes, but the task is regression. See --task.")
        model = _import_object(f"sklearn.{import_path}")(**specification.parameters)
    elif ":" in name:
        estimator_or_factory = _import_object(name)
        try:
            model = clone(estimator_or_factory() if callable(estimator_or_factory) else estimator_or_factory)
        except TypeError as error:
            raise InputError(f"--model {name} is not a scikit-learn estimator or factory: {error}") from error
    else:
        raise InputError(f"Unknown model {name!r}. Specify module:name, or one of: {', '.join(MODELS)}.")
    valid_parameters = list(model.get_params())
    for parameter in parameters:
        if parameter not in valid_parameters:
            suggestion = suggest_names(parameter, valid_parameters)
            raise InputError(f"--param: {name} has no parameter {parameter!r}. {suggestion}")
    model.set_params(**parameters)
    if not specification:
        return model
    if specification.is_scaled:
        return make_pipeline(TableEncoder(), StandardScaler(), model)
    return make_pipeline(TableEncoder(), model)
