"""A classifier's `class_weight`, evaluated on one training fold."""

from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from distfs.engines.base import UnsupportedModelError


def compute_row_weights(
    class_weight: Any, classes: np.ndarray, y: np.ndarray, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the weight of each row's class. `y` contains indices into `classes`."""
    if class_weight is None:
        return np.ones(len(y))
    present_classes, class_indices = np.unique(y, return_inverse=True)
    try:
        weights = compute_class_weight(
            class_weight, classes=classes[present_classes], y=classes[y], sample_weight=sample_weight
        )
    except ValueError as error:
        raise UnsupportedModelError(
            f"class_weight={class_weight!r} is invalid for a training fold: {error}"
        ) from error
    if not 0 < weights.min() <= weights.max() < np.inf:
        raise UnsupportedModelError(
            f"class_weight={class_weight!r} is not positive and finite for every class"
        )
    return weights[class_indices]
