"""The result type of a filter method, and sorting that ignores rounding error."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distfs.protocol import round_score

TIE_TOLERANCE = 1e-12  # relative


class Order(NamedTuple):
    """A ranking of a filter's columns: the return value of `Ranking.order`.

    Parameters
    ----------
    columns : list of int
        Indices into `Table.columns`, the best first.
    n_kept : int, optional
        The number of leading `columns` that the method selects, if it determines a subset size.

    Examples
    --------
    >>> Order([2, 0, 1], n_kept=2)
    Order(columns=[2, 0, 1], n_kept=2)
    """

    columns: list[int]
    n_kept: int | None = None


def descending(*scores: np.ndarray) -> list[int]:
    """Return the indices that sort `scores` in descending order.

    Scores that differ only by rounding error are tied.

    Parameters
    ----------
    *scores : ndarray of shape (n_columns,)
        The sort keys. Each breaks the ties of those before it, and the lower index wins a remaining tie.

    Returns
    -------
    list of int
        The indices, from the highest score to the lowest.

    Examples
    --------
    >>> import numpy as np
    >>> descending(np.array([0.2, 0.9, 0.2]))
    [1, 0, 2]
    >>> descending(np.array([0.2, 0.9, 0.2]), np.array([0.0, 0.0, 1.0]))
    [1, 2, 0]
    """
    sort_keys = [
        [-value if np.isinf(value) else -round_score(value) for value in score.tolist()] for score in scores
    ]
    return np.lexsort(sort_keys[::-1]).tolist()


def find_max_index(scores: np.ndarray) -> int:
    """Return the first index at which the finite `scores` are within `TIE_TOLERANCE` of their maximum."""
    max_score = scores.max()
    return int(np.argmax(scores >= max_score - TIE_TOLERANCE * abs(max_score)))


def extend_selection(selected: list[int], ranking: Iterable[int]) -> Order:
    """Return `selected` followed by the other columns of `ranking`, to support larger requested sizes."""
    return Order(list(dict.fromkeys([*selected, *ranking])), len(selected))
