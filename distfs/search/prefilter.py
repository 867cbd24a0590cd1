"""A ranking as a prefilter to another search."""

from dataclasses import dataclass, replace

from distfs.errors import InputError
from distfs.protocol import Search, Sizes, Stage, Steps, Subset
from distfs.search import RANKINGS, get_search
from distfs.search.ranking import Ranking
from distfs.search.validation import require_count

DEFAULT_KEEP_COUNT = 50


@dataclass(frozen=True)
class Prefiltered:
    """Run `search` on the top `keep` features of `ranking`.

    Parameters
    ----------
    ranking : str or ranking
        Such as ``"mrmr"`` or ``ReliefF(n_neighbors=5)``.
    keep : int or float, default=None
        A count or a fraction of the features that are not fixed. By default 50, or twice the maximum
        number of features to select if that is greater.
    search : str or search object, default="sffs"
        The search to run on those features.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from distfs import FeatureSelector
    >>> selector = FeatureSelector(GaussianNB(), Prefiltered("mrmr", 5), n_features_to_select=2)
    >>> selector.fit(*load_wine(return_X_y=True)).get_support(indices=True).tolist()
    [0, 6]
    """

    ranking: str | Ranking
    keep: int | float | None = None
    search: str | Search = "sffs"

    def __post_init__(self) -> None:
        if not (isinstance(self.keep, float) and 0 < self.keep <= 1):
            require_count(self, "keep", optional=True)
        self._resolve_searches()

    @property
    def pools_folds(self) -> bool:
        return getattr(self._resolve_searches()[1], "pools_folds", False)

    def list_filters(self) -> list[Ranking]:
        ranking, search = self._resolve_searches()
        return [ranking, *getattr(search, "list_filters", list)()]

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        keep_count = self._get_keep_count(len(units), sizes)
        sizes = replace(sizes, high=min(sizes.high, keep_count))
        # Call `run` without iterating, so that invalid `sizes` raise InputError before any evaluation.
        self._resolve_searches()[1].run(units[:keep_count], sizes)
        return self._generate_steps(units, keep_count, sizes)

    def _generate_steps(self, units: Subset, keep_count: int, sizes: Sizes) -> Steps[str]:
        ranking, search = self._resolve_searches()
        if keep_count < len(units):
            yield Stage("prefilter")
            units = tuple(sorted((yield from ranking.rank_units(units, keep_count))))
            yield Stage("search")
        return (yield from search.run(units, sizes))

    def _get_keep_count(self, unit_count: int, sizes: Sizes) -> int:
        if self.keep is None:
            return max(DEFAULT_KEEP_COUNT, 0 if sizes.auto else 2 * sizes.high)
        keep_count = (
            max(1, int(round(self.keep * unit_count, 9))) if isinstance(self.keep, float) else self.keep
        )
        if keep_count < sizes.low:
            raise InputError(
                f"Cannot select {sizes.low} features when the prefilter keeps only {keep_count}."
            )
        return keep_count

    def _resolve_searches(self) -> tuple[Ranking, Search]:
        ranking = self.ranking
        if isinstance(ranking, str) and ranking.lower() in RANKINGS:
            ranking = RANKINGS[ranking.lower()]()
        if not isinstance(ranking, Ranking):
            raise InputError(
                f"ranking={ranking!r} is invalid: it must be a ranking, one of {', '.join(RANKINGS)}."
            )
        return ranking, get_search(self.search)
