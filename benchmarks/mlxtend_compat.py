"""Make mlxtend 0.25 work with scikit-learn 1.10.

mlxtend evaluates `sklearn_version < "1.4"` on strings. That is true for "1.10", so it passes the removed
parameter `fit_params` to `cross_val_score`. Importing this module selects the branch that passes `params`.
"""

from mlxtend.feature_selection import SequentialFeatureSelector, utilities

utilities.sklearn_version = "1.4"


class MlxtendSelector(SequentialFeatureSelector):
    """mlxtend's selector, unchanged. Unpickling it in a joblib worker imports this module there too."""
