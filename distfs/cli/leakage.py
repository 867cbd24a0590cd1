"""Auditing the command line's table for leakage, and reporting the resulting changes."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from distfs.cli.inputs import LoadedInput
from distfs.core.folds import Split
from distfs.data.raw_table import resolve_name
from distfs.errors import InputError
from distfs.reporting.text import print_to_stderr
from distfs.selection.leakage.audit import Audit
from distfs.selection.splitting import shuffle_training_rows
from distfs.selection.validation import format_names

IDENTIFIER_REASON = "an identifier (see --keep-identifiers)"


def audit_input(loaded_input: LoadedInput, options: Namespace) -> LoadedInput:
    """Return `loaded_input` with its audit, and without its identifier columns."""
    dataset, table, _, report = loaded_input
    row_count = len(table.y)  # without the rows of --test
    required_names = [resolve_name(table.column_names, query, "--fixed") for query in options.fixed]
    required_names += [resolve_name(table.column_names, query, "--start") for query in options.start]
    audit = Audit(
        dataset.X.iloc[:row_count],
        dataset.y[:row_count],
        dataset.names,
        is_classification=report["task"] == "classification",
        split_copies=options.split_copies,
        date_columns=[
            index for index, name in enumerate(dataset.names) if table.read_options.columns[name] == "date"
        ],
    )
    required_indices = np.flatnonzero(np.isin(dataset.names, required_names)).tolist()
    audit.check_columns(options.keep_identifiers, required_indices)
    time_order = audit.time_order
    duplicate_labels = replace(audit, X=dataset.X, y=dataset.y).copy_labels

    excluded_names = [dataset.names[index] for index in audit.excluded_columns]
    report["set_aside"] |= dict.fromkeys(excluded_names, IDENTIFIER_REASON)
    report["identifiers"] = [dataset.names[index] for index in audit.identifiers]
    report["giveaways"] = [dataset.names[index] for index in audit.leaking_columns]
    report["warnings"] += audit.cautions
    column_types = report["options"]["columns"]
    report["options"]["columns"] = {
        name: column_types[name] for name in column_types if name not in excluded_names
    }
    notes = []
    if time_order and options.cv is None and dataset.groups is None:
        notes.append(f"Every split is forward in time, since {time_order.evidence}. --cv N shuffles instead.")
    duplicate_count = (
        0
        if duplicate_labels is None
        else np.count_nonzero(duplicate_labels[:row_count] != np.arange(row_count))
    )
    if duplicate_count:
        notes.append(
            f"{duplicate_count:,} row(s) are copies of others, and stay on the same side of every split."
        )
    report["notes"] += notes
    lines = [f"Set aside {format_names(excluded_names)}: {IDENTIFIER_REASON}."] if excluded_names else []
    for line in [*lines, *notes, *(f"Warning: {warning}" for warning in audit.cautions)]:
        print_to_stderr(f"  {line}")

    X = dataset.X.drop(columns=excluded_names)
    audit = Audit(X, dataset.y, list(X.columns), audit.is_classification, options.split_copies)
    audit.time_order = time_order
    audit.copy_labels = duplicate_labels
    return loaded_input._replace(dataset=dataset._replace(X=X, names=list(X.columns), audit=audit))


def split_test_rows(loaded_input: LoadedInput, seed: int) -> Split:
    """Return the row indices of DATA, and those of --test excluding duplicates of DATA's rows."""
    audit = loaded_input.dataset.audit
    assert audit
    train_rows, test_rows = np.split(np.arange(len(loaded_input.dataset.y)), [len(loaded_input.table.y)])
    if audit.copy_labels is None:
        is_duplicate = np.zeros(len(test_rows), bool)
    else:
        is_duplicate = audit.copy_labels[test_rows] < len(train_rows)
    # Detect an identical table even if it has only a few discrete columns.
    if not audit.split_copies and len(train_rows) == len(test_rows):
        first_occurrence_indices = audit.first_equal_rows
        is_duplicate |= np.array_equal(
            np.sort(first_occurrence_indices[train_rows]), np.sort(first_occurrence_indices[test_rows])
        )
    if is_duplicate.all():
        raise InputError(
            f"--test: all {len(test_rows):,} rows are copies of rows in DATA, so none is unseen. "
            "Without --test, a fifth of DATA is held out."
        )
    if is_duplicate.any():
        warning = (
            f"--test: {is_duplicate.sum():,} of {len(test_rows):,} rows are copies of rows in DATA, "
            "and are not scored."
        )
        loaded_input.report["warnings"].append(warning)
        print_to_stderr(f"  Warning: {warning}")
    return shuffle_training_rows((train_rows, test_rows[~is_duplicate]), seed)
