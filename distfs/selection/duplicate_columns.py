"""Finding duplicate columns, such as all-zero ones, so that only one of each is scored."""

from collections import Counter

import numpy as np

SAMPLE_ROWS = 512


def find_duplicate_columns(X: np.ndarray) -> list[int]:
    """Return, for each column of `X`, the index of the first column that equals it."""
    # Only columns that are equal on a sample of the rows are compared in full.
    sample_keys = [column.tobytes() for column in X[:: max(1, len(X) // SAMPLE_ROWS)].T]
    key_counts = Counter(sample_keys)
    first_index_by_values: dict[bytes, int] = {}
    return [
        first_index_by_values.setdefault(X[:, index].tobytes(), index) if key_counts[key] > 1 else index
        for index, key in enumerate(sample_keys)
    ]
