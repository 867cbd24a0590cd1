"""FFSR (Ye and Gong, 2010): SFFS on a pool of features that score well in small, disjoint subsets."""

from dataclasses import dataclass
from functools import partial
from math import isnan
from numbers import Real

from distfs.errors import InputError
from distfs.protocol import FAILED, Outlook, Pool, Scored, Sizes, Stage, Steps, Subset
from distfs.search.sequential import (
    SFFS,
    Records,
    find_best_step,
    get_complement,
    request_score,
    run_floating_search,
)
from distfs.search.validation import reject_option, require_count

FIRST_SUBSET_SIZE = 3  # sets the default threshold; a higher one makes FFSR slower than SFFS
AUTO_POOL_SIZE = 40
FINAL_WEIGHT = 2  # the time budget of a final step, as a multiple of that of a Division step


@dataclass(frozen=True, kw_only=True)
class FFSR:
    """Divide the features into small subsets that each reach a threshold, and run SFFS on their pool.

    Parameters
    ----------
    threshold : float, default=None
        The score at which a subset has converged (the paper's InitJ). By default, the score that the
        first subset reaches with three features.
    max_subset_size : int, default=4
        The size at which a subset has failed to converge (MaxSelCnt). That ends its tier, and lowers
        the threshold to its score.
    pool_size : int, default=None
        The number of pooled features at which Division ends. By default twice the number to select, or 40
        for "auto".
    patience : int, default=3
        With ``n_features_to_select="auto"``, stop after `patience` steps without improvement.
    max_candidates : int, default=None
        The maximum number of candidates to score at each step, sampled with the run's seed.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from distfs import FeatureSelector
    >>> selector = FeatureSelector(GaussianNB(), FFSR(), n_features_to_select=2)
    >>> selector.fit(*load_wine(return_X_y=True)).get_support(indices=True).tolist()
    [0, 6]
    """

    threshold: float | None = None
    max_subset_size: int = 4
    pool_size: int | None = None
    patience: int = 3
    max_candidates: int | None = None

    def __post_init__(self) -> None:
        require_count(self, "max_subset_size", "patience")
        require_count(self, "pool_size", "max_candidates", optional=True)
        if self.threshold is not None and (not isinstance(self.threshold, Real) or isnan(self.threshold)):
            reject_option(self, "threshold", "a score")

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        pool_size = self.pool_size or (AUTO_POOL_SIZE if sizes.auto else 2 * sizes.high)
        if pool_size < sizes.low:
            raise InputError(f"FFSR cannot select {sizes.low} features from a pool_size of {pool_size}.")
        final_search = SFFS(patience=self.patience, max_candidates=self.max_candidates)
        pool = units
        if pool_size < len(units):  # otherwise Division would add every feature to the pool
            yield Stage("division")
            pool = yield from self._build_pool(
                units, pool_size, final_search.estimate_outlook(pool_size, sizes, 0)
            )
        yield Stage("final")
        return (yield from final_search.run(pool, sizes))

    def _build_pool(self, units: Subset, pool_size: int, final_outlook: Outlook) -> Steps[Subset]:
        """Run Division, and return the pooled units."""
        pool: set[int] = set()

        def estimate_outlook(base: Subset) -> Outlook:
            step_count = max(1, pool_size - len(pool) - len(base))
            candidate_count = min(self.max_candidates or len(units), len(units) - len(pool) - step_count / 2)
            return Outlook(
                steps=step_count + final_outlook.steps,
                shares=step_count + FINAL_WEIGHT * final_outlook.shares,
                evaluations=step_count * candidate_count + final_outlook.evaluations,
                shortlist=True,
            )

        def add_unit(base: Subset) -> Steps[Scored | None]:
            candidate_units = get_complement(units, (*pool, *base))
            return find_best_step(
                base, candidate_units, at_most=self.max_candidates, outlook=estimate_outlook(base)
            )

        def drop_unit(base: Subset) -> Steps[Scored | None]:
            return find_best_step(base, base, optional=True)

        # The threshold is `self.threshold`, or else the score of the reference subset that set it.
        reference = None if self.threshold is None else Scored((), self.threshold)
        tier = 1
        while len(pool) < pool_size:
            initial_subset = yield from request_score((), estimate_outlook(()))
            get_stop_reason = partial(self._get_stop_reason, reference)
            final_subset, _ = yield from run_floating_search(
                initial_subset, add_unit, drop_unit, get_stop_reason
            )
            if not final_subset.subset or final_subset.score == FAILED:
                break
            pool.update(final_subset.subset)
            reference = reference or final_subset
            threshold = yield from _request_threshold(reference)
            yield Pool(final_subset.subset, final_subset.score, threshold, tier)
            if final_subset.score < threshold:
                reference = final_subset
                tier += 1
        return tuple(sorted(pool))

    def _get_stop_reason(
        self, reference: Scored | None, current_subset: Scored, best_by_size: Records
    ) -> Steps[str | None]:
        if reference is None and current_subset.size >= FIRST_SUBSET_SIZE:
            return "converged"
        if (
            reference is not None
            and current_subset.subset
            and current_subset.score >= (yield from _request_threshold(reference))
        ):
            return "converged"
        return "size" if current_subset.size >= self.max_subset_size else None


def _request_threshold(reference: Scored) -> Steps[float]:
    return (yield from request_score(reference.subset)).score if reference.subset else reference.score
