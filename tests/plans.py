"""Plans for tests that drive an executor or a run directory directly."""

from distfs.selection.dataset import Dataset
from distfs.selection.planner import make_plan


def plan_selector(selector, X, y, column_names, groups=None, sample_weight=None, holdout=None, tune=False):
    """Return the plan that `selector` would run on `X` and `y`."""
    dataset = Dataset(X, y, column_names, groups, sample_weight)
    return make_plan(selector._create_config(tune), dataset, holdout)
