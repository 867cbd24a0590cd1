"""Loading the command line's table, inferring its task, and building the reading report."""

import warnings
from argparse import Namespace
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.base import is_classifier

from distfs.cli.models import MODELS, make_model
from distfs.cli.reading_arguments import make_reading
from distfs.data.inference.tasks import MAX_UNBALANCED_CLASS_COUNT, Task, infer_task
from distfs.data.tables import InputTable, read_table, read_test_table
from distfs.errors import InputError
from distfs.reporting.reading import describe_reading
from distfs.reporting.text import print_to_stderr
from distfs.selection.dataset import Dataset
from distfs.selection.splitting import DEFAULT_FOLD_COUNT
from distfs.selection.validation import check_target, format_names

MIN_LEAVE_ONE_OUT_CLASS_ROWS = 2
# The scorers that measure only the positive class, each with an alternative that treats all classes equally.
POSITIVE_CLASS_SCORERS = {
    **{name: f"{name}_macro" for name in ("f1", "precision", "recall", "jaccard")},
    "average_precision": "roc_auc",
    "positive_likelihood_ratio": "balanced_accuracy",
    "neg_negative_likelihood_ratio": "balanced_accuracy",
}


class LoadedInput(NamedTuple):
    dataset: Dataset  # the rows of DATA that have a target, followed by those of --test
    table: InputTable  # of DATA
    model: Any
    report: dict[str, Any]  # the JSON's "reading"


def load_input(options: Namespace) -> LoadedInput:
    """Read DATA and --test, create the model, and print the reading report."""
    table = read_table(options.data, make_reading(options), options.target, options.groups, options.drop)
    X = table.X
    y = table.y
    task = options.task or table.declared_task or infer_task(y) or _resolve_ambiguous_task(y, options.model)
    model = make_model(options.model, dict(options.param), task == "classification")
    is_classification = is_classifier(model)
    if not is_classification and not is_numeric_dtype(y):
        raise InputError(f"The target {y.name!r} contains text, which a regression cannot predict.")
    if not is_classification and y.nunique() == 1:
        raise InputError(f"The target {y.name!r} is {y.iloc[0]} in every row. See --target.")
    check_target(_convert_target(y, options.task), model)
    report = _build_report(table, is_classification, options.cv)
    if not options.task and y.dtype.kind in "iu" and options.model in MODELS:
        report["notes"][:0] = _describe_task_choice(table, is_classification)
    report["warnings"] += _check_positive_class(options.scoring, y, is_classification)
    if options.test:
        test_table = read_test_table(options.test, table)
        test_warnings = _check_test_table(test_table, table, is_classification)
        report["notes"] += [f"--test: {note}" for note in test_table.notes if note not in table.notes]
        report["warnings"] += [f"--test: {warning}" for warning in test_warnings]
        X = pd.concat([X, test_table.X])
        y = pd.concat([y, test_table.y])
    print_to_stderr(*describe_reading(report, table.row_count, X.shape[1]))
    # The report already includes this warning, with the class names.
    warnings.filterwarnings("ignore", "The least populated class", UserWarning)

    groups = None if table.groups is None else pd.factorize(table.groups, use_na_sentinel=False)[0]
    dataset = Dataset(X.reset_index(drop=True), _convert_target(y, options.task), list(X.columns), groups)
    return LoadedInput(dataset, table, model, report)


def _convert_target(y: pd.Series, task: Task | None) -> np.ndarray:
    """Return `y` as an array. scikit-learn accepts class labels such as 0.5 and 1.5 only as strings."""
    return np.asarray(y.astype(str) if task == "classification" and y.dtype.kind == "f" else y)


def _resolve_ambiguous_task(y: pd.Series, model_name: str) -> Task:
    """Return "classification" for an ambiguous `y`. Raise InputError if `model_name` has a regressor."""
    if model_name not in MODELS or not MODELS[model_name].regressor:
        return "classification"  # make_model ignores the task for a module:name estimator
    raise InputError(
        f"The target {y.name!r} has {y.nunique():,} distinct integers from {y.min()} to {y.max()}, which can "
        "be class labels or a quantity. Specify --task classification or --task regression."
    )


def _describe_task_choice(table: InputTable, is_classification: bool) -> list[str]:
    """Return a note that names the other --task, if the integer target's values are compatible with it."""
    value_count = table.y.nunique()
    if is_classification and not table.declared_task and value_count > 2:
        return ["The target's integers are read as class labels. For a quantity, specify --task regression."]
    if not is_classification and value_count <= len(table.y) // 2:
        return [
            "The target's integers are read as a quantity. For class labels, specify --task classification."
        ]
    return []


def _check_positive_class(scoring: str | None, y: pd.Series, is_classification: bool) -> list[str]:
    """Return a warning that names the positive class of `scoring`. Raise InputError if it is undefined."""
    if scoring not in POSITIVE_CLASS_SCORERS:
        return []
    if not is_classification:
        raise InputError(
            f"--scoring {scoring} requires classes, but the task for {y.name!r} is regression. See --task."
        )
    labels = sorted(y.unique().tolist())
    if scoring == "average_precision" and len(labels) > 2:  # scikit-learn averages over the classes
        return []
    if labels not in ([0, 1], [-1, 1]):
        raise InputError(
            f"--scoring {scoring} measures only the class labelled 1, and requires the labels 0/1, -1/1 or "
            f"false/true, but {y.name!r} has {format_names(labels)}. Recode the positive class as 1 and the "
            f"rest as 0, or use --scoring {POSITIVE_CLASS_SCORERS[scoring]}."
        )
    return [
        f"{scoring} measures class 1 of {y.name!r} as the positive class "
        f"({y.eq(1).sum():,} of {len(y):,} rows)."
    ]


def _build_report(table: InputTable, is_classification: bool, cv: int | str | None) -> dict[str, Any]:
    """Return the JSON's "reading". Raise InputError if `table.y` has identifier-like cardinality."""
    y = table.y
    class_counts = (
        {str(label): count for label, count in y.value_counts().items()} if is_classification else {}
    )
    if len(class_counts) > max(MAX_UNBALANCED_CLASS_COUNT, len(y) // 2):
        raise InputError(
            f"The target {y.name!r} has {len(class_counts):,} classes in {len(y):,} rows, like an "
            "identifier. See --target and --task."
        )
    min_class_rows = MIN_LEAVE_ONE_OUT_CLASS_ROWS if isinstance(cv, str) else cv or DEFAULT_FOLD_COUNT
    rare_classes = [label for label, count in class_counts.items() if count < min_class_rows]
    messages = _describe_unlabelled_rows(table)
    if rare_classes:
        messages.append(
            f"Class(es) {format_names(rare_classes)} have fewer than {min_class_rows} rows. They are kept, "
            "but some folds cannot test them, or cannot train on them."
        )
    return {
        "target": y.name,
        "target_from": table.target_source,
        "task": "classification" if is_classification else "regression",
        "classes": class_counts,
        "rare_classes": rare_classes,
        "n_rows_without_target": table.row_count - len(y),
        "n_text_columns": sum(not is_numeric_dtype(dtype) for dtype in table.X.dtypes),
        "n_missing_cells": int(table.X.isna().to_numpy().sum()),
        "groups": None if table.groups is None else table.groups.name,
        "n_groups": None if table.groups is None else table.groups.nunique(dropna=False),
        "set_aside": table.excluded_columns,
        "notes": list(table.notes),
        "warnings": messages,
        "options": asdict(table.read_options),
    }


def _describe_unlabelled_rows(table: InputTable) -> list[str]:
    unlabelled_count = table.row_count - len(table.y)
    return [f"{unlabelled_count:,} row(s) have no target, and are excluded."] if unlabelled_count else []


def _check_test_table(test_table: InputTable, train_table: InputTable, is_classification: bool) -> list[str]:
    """Return warnings on how `test_table` differs from `train_table`. Raise InputError if incompatible."""
    messages = _describe_unlabelled_rows(test_table)
    if empty_names := list(test_table.X.columns[test_table.X.isna().to_numpy().all(axis=0)]):
        messages.append(f"Column(s) {format_names(empty_names)} are empty.")
    disjoint_names = [
        name
        for name, dtype in train_table.X.dtypes.items()
        if not is_numeric_dtype(dtype) and not test_table.X[name].isin(train_table.X[name].unique()).any()
    ]
    if disjoint_names:
        messages.append(f"Column(s) {format_names(disjoint_names)} have no value in common with DATA.")
    if is_classification:
        train_classes = train_table.y.unique()
        is_unseen = ~test_table.y.isin(train_classes)
        unseen_classes = format_names(test_table.y[is_unseen].unique().tolist())
        if is_unseen.all():
            raise InputError(
                f"--test: its classes are {unseen_classes}, "
                f"but DATA has {format_names(train_classes.tolist())}."
            )
        if is_unseen.any():
            messages.append(f"Class(es) {unseen_classes} are not in DATA, so their rows count as errors.")
    if test_table.groups is not None and train_table.groups is not None:
        is_shared = test_table.groups.isin(train_table.groups.unique())
        if shared_groups := test_table.groups[is_shared].dropna().unique().tolist():
            raise InputError(
                f"--test: the group(s) {format_names(shared_groups)} are in DATA too, which would inflate "
                f"the score. If only the names coincide, rename or remove {train_table.groups.name!r} in "
                "the test file."
            )
    return messages
