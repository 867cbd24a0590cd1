"""Forward selection, and then backward selection from its best subset (patent application CN111881963)."""

from dataclasses import dataclass

from distfs.protocol import Outlook, Scored, Sizes, Steps, Subset, find_best
from distfs.search.sequential import (
    SBS,
    SFS,
    Records,
    find_best_step,
    get_complement,
    request_score,
    run_floating_search,
)
from distfs.search.validation import require_count


@dataclass(frozen=True, kw_only=True)
class SFSThenSBS:
    """Add features until the score stalls, and then drop features from the best subset found.

    Given a count or a range, the forward pass reaches its maximum, and the backward pass its minimum.

    Parameters
    ----------
    patience : int, default=3
        A pass has stalled after `patience` steps without improvement (the early-stopping rounds).

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from distfs import FeatureSelector
    >>> selector = FeatureSelector(GaussianNB(), SFSThenSBS(), n_features_to_select=2)
    >>> selector.fit(*load_wine(return_X_y=True)).get_support(indices=True).tolist()
    [0, 6]
    """

    patience: int = 3

    def __post_init__(self) -> None:
        require_count(self, "patience")

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        min_forward_size = sizes.low if sizes.auto else sizes.high
        best_subset: Scored | None = None  # among subsets with at least `min_forward_size` units

        def add_unit(base: Subset) -> Steps[Scored | None]:
            outlook = self._estimate_outlook(len(units), sizes, min_forward_size, len(base))
            return find_best_step(
                base, get_complement(units, base), optional=bool(best_subset and base), outlook=outlook
            )

        def get_stop_reason(current_subset: Scored, _: Records) -> Steps[str | None]:
            nonlocal best_subset
            if current_subset.size < min_forward_size:
                return None
            best_subset = (
                find_best([current_subset, (yield from request_score(best_subset.subset))])
                if best_subset
                else current_subset
            )
            return "stalled" if current_subset.size - best_subset.size >= self.patience else None

        initial_subset = yield from request_score(
            (), self._estimate_outlook(len(units), sizes, min_forward_size, 0)
        )
        _, stop_reason = yield from run_floating_search(initial_subset, add_unit, None, get_stop_reason)
        if best_subset is None:
            return stop_reason
        return (yield from SBS(patience=self.patience).run(best_subset.subset, sizes))

    def _estimate_outlook(self, unit_count: int, sizes: Sizes, min_forward_size: int, size: int) -> Outlook:
        forward_outlook = SFS(patience=self.patience).estimate_outlook(
            unit_count, Sizes(min_forward_size, unit_count, auto=True), size
        )
        next_size = max(min_forward_size, size + 1)
        # The number of backward steps from `next_size` to `sizes.low`.
        backward_step_count = 0 if sizes.auto else next_size - sizes.low
        step_count = next_size - size + backward_step_count
        time_shares = max(forward_outlook.shares, next_size - size) + backward_step_count + self.patience
        return Outlook(
            step_count,
            time_shares,
            forward_outlook.evaluations + (backward_step_count + self.patience) * next_size,
        )
