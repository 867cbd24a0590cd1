"""Planning a nested assessment."""

from distfs.core.folds import Split
from distfs.errors import InputError
from distfs.selection.config import SelectionConfig
from distfs.selection.dataset import Dataset
from distfs.selection.nested_plan import create_nested_plan
from distfs.selection.plan import Plan
from distfs.selection.planner import make_plan

MIN_OUTER_FOLD_COUNT = 2


def make_nested_plan(config: SelectionConfig, data: Dataset, splits: list[Split]) -> Plan:
    """Return a plan that selects on all rows of `data`, and again on the training rows of each split."""
    if len(splits) < MIN_OUTER_FOLD_COUNT:
        raise InputError(
            f"A nested assessment needs {MIN_OUTER_FOLD_COUNT} or more outer folds, but got {len(splits)}."
        )
    final_plan = make_plan(config, data)
    shared_data = data._replace(X=final_plan.task_runner.problem.X)  # so that the table is converted once
    outer_plans = []
    for fold_number, split in enumerate(splits, 1):
        try:
            outer_plans.append(make_plan(config, shared_data, split))
        except InputError as error:
            raise InputError(f"In outer fold {fold_number} of {len(splits)}: {error}") from error
    return create_nested_plan(final_plan, outer_plans)
