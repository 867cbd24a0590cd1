"""Ranked best-first selection (patent CN102184402): add the top-ranked feature that improves the score."""

from dataclasses import dataclass
from typing import ClassVar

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
from distfs.search.sequential import SFS, request_score
from distfs.search.validation import reject_option

FIRST_BATCH_SIZE = 4  # batches double in size, which wastes at most about half the evaluations
LEADER_COUNT = 2  # with 1, screening would prune an improvement that cannot be the best
STEP_TIME_SHARES = 2  # under a time limit, a step's later batches need about as much time as its first


@dataclass(frozen=True, kw_only=True)
class RankedBestFirst:
    """Rank the features by their individual scores. At each step, add the first that improves the score.

    Scores are pooled over the folds, so accuracy is the fraction of all rows that are predicted correctly.

    Parameters
    ----------
    on_stall : {"force", "stop"}, default="force"
        If no feature improves the score: add the best and mark the step as forced, or return fewer features
        than were requested. With ``n_features_to_select="auto"`` it always stops.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from distfs import FeatureSelector
    >>> selector = FeatureSelector(GaussianNB(), RankedBestFirst(), n_features_to_select=2)
    >>> selector.fit(*load_wine(return_X_y=True)).get_support(indices=True).tolist()
    [6, 9]
    """

    on_stall: str = "force"

    pools_folds: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.on_stall not in ("force", "stop"):
            reject_option(self, "on_stall", '"force" or "stop"')

    def run(self, units: Subset, sizes: Sizes) -> Steps[str]:
        def estimate_outlook(size: int) -> Outlook:
            outlook = SFS().estimate_outlook(len(units), sizes, size)
            return outlook._replace(shares=STEP_TIME_SHARES * outlook.shares)

        if (yield from request_score((), estimate_outlook(0))).score != FAILED:
            yield Accept(())
        if not sizes.high:
            return "size"
        moves = [(unit,) for unit in units]
        individual_scores = yield Evaluate((), moves, leaders=len(units), outlook=estimate_outlook(0))
        scored_units = sorted(zip(individual_scores, units, strict=True), key=lambda pair: -pair[0])
        base: Subset = ()
        while len(base) < sizes.high:
            candidates = [unit for _, unit in scored_units if unit not in base]
            is_optional = sizes.auto and bool(base)
            outlook = estimate_outlook(len(base))
            step, is_improvement = yield from _find_first_improvement(base, candidates, outlook, is_optional)
            if step.score == FAILED:
                return "exhausted"
            if not is_improvement and (sizes.auto or self.on_stall == "stop"):
                return "stalled"
            base = step.subset
            yield Accept(base, forced=not is_improvement)
        return "size"


def _find_first_improvement(
    base: Subset, candidates: list[int], outlook: Outlook, is_optional: bool
) -> Steps[tuple[Scored, bool]]:
    """Return (first addition to `base` that improves the score, True), or else (best addition, False)."""
    best_per_batch = [Scored(base, FAILED)]
    batch_start = 0
    while moves := [(unit,) for unit in candidates[batch_start : 2 * batch_start + FIRST_BATCH_SIZE]]:
        scores = yield Evaluate(
            base,
            moves,
            LEADER_COUNT,
            optional=is_optional or find_best(best_per_batch).score != FAILED,
            outlook=None if batch_start else outlook,
        )
        max_score = max(scores)
        base_score = FAILED if max_score == FAILED else (yield from request_score(base)).score
        for move, score in zip(moves, scores, strict=True):
            if score > base_score:
                return Scored(apply_move(base, move), score), True
            if score == max_score:
                best_per_batch.append(Scored(apply_move(base, move), score))
        batch_start += len(moves)
    return find_best(best_per_batch), False
