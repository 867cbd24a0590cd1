"""Exhaustive search: every subset of the allowed sizes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, combinations
from math import comb

from distfs.errors import InputError
from distfs.protocol import (
    FAILED,
    Accept,
    Evaluate,
    Outlook,
    Scored,
    Sizes,
    Steps,
    Subset,
    apply_move,
    find_best,
)
from distfs.search.sequential import find_best_step, get_complement, request_score
from distfs.search.validation import require_count


@dataclass(frozen=True, kw_only=True)
class Exhaustive:
    """Score every subset of the allowed sizes, which for "auto" are all sizes.

    Parameters
    ----------
    max_subsets : int, default=100000
        Raise InputError if the number of subsets exceeds `max_subsets`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from distfs import FeatureSelector
    >>> selector = FeatureSelector(GaussianNB(), Exhaustive(), n_features_to_select=2)
    >>> selector.fit(*load_wine(return_X_y=True)).get_support(indices=True).tolist()
    [11, 12]
    """

    max_subsets: int = 100_000

    def __post_init__(self) -> None:
        require_count(self, "max_subsets")

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        """Return the search's steps. Not a generator, so that `max_subsets` is checked during planning."""
        allowed_sizes = range(sizes.low, sizes.high + 1)
        subset_count = 0
        for subset_count in accumulate(comb(len(units), size) for size in allowed_sizes):
            if subset_count > self.max_subsets:
                raise InputError(
                    f"An exhaustive search of {len(units):,} features is too large: it has more than "
                    f"{self.max_subsets:,} subsets to score. Select fewer features, raise max_subsets, "
                    "or use a search such as sffs."
                )
        return _score_all_subsets(units, allowed_sizes, subset_count)


def _score_all_subsets(units: Subset, allowed_sizes: range, remaining_count: int) -> Steps[str]:
    latest_best: Scored | None = None
    for size in allowed_sizes:
        best_of_size = Scored((), FAILED)
        if size in (0, len(units)):
            best_of_size = yield from request_score(
                units[:size], Outlook(1, remaining_count, remaining_count)
            )
            remaining_count -= 1
        for base, candidate_units in generate_batches(units, size):
            outlook = Outlook(1, remaining_count / len(candidate_units), remaining_count)
            remaining_count -= len(candidate_units)
            best_step = yield from find_best_step(
                base, candidate_units, optional=bool(latest_best), outlook=outlook
            )
            if best_step:
                rescored_subsets = (
                    [] if best_of_size.score == FAILED else [(yield from request_score(best_of_size.subset))]
                )
                best_of_size = find_best([best_step, *rescored_subsets])
                latest_best = best_of_size
            elif latest_best:
                scores = yield Evaluate(latest_best.subset, [()], optional=True, outlook=outlook)
                if scores == [FAILED]:  # a previously scored subset was skipped: the time limit expired
                    remaining_count = 0
                    break
        if best_of_size.score != FAILED:
            yield from request_score(best_of_size.subset)
            yield Accept(best_of_size.subset)
        if not remaining_count:
            break
    return "size"


def generate_batches(units: Subset, size: int) -> Iterator[tuple[Subset, Subset]]:
    """Yield (base, candidate units) pairs whose single moves produce each proper subset of `size` once.

    A fast engine shares computation within a batch, so the largest batch with the next subset is chosen.
    """
    is_adding = 2 * size <= len(units)
    combination_size = size if is_adding else len(units) - size  # of the units to include, or else to omit
    generated_subsets: set[Subset] = set()
    for combination in combinations(units, combination_size) if combination_size else ():
        if combination in generated_subsets:
            continue
        candidates_by_base = {
            base_units: tuple(
                unit
                for unit in get_complement(units, base_units)
                if apply_move(base_units, (unit,)) not in generated_subsets
            )
            for base_units in combinations(combination, combination_size - 1)
        }
        base_units, candidate_units = max(candidates_by_base.items(), key=lambda item: len(item[1]))
        generated_subsets.update(apply_move(base_units, (unit,)) for unit in candidate_units)
        yield base_units if is_adding else get_complement(units, base_units), candidate_units
