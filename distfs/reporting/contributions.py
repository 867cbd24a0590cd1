"""Each selected feature's score contribution and substitutes, computed from the evaluated subsets."""

from math import sqrt

import numpy as np

from distfs.events import Accepted, BatchScored
from distfs.protocol import Subset, apply_move
from distfs.reporting.history import ReportData, SearchHistory, to_finite_or_none
from distfs.result import Result

MAX_FEATURES = 500
MAX_SUBSTITUTES = 3
MIN_GAIN_SHARE = 0.75  # the minimum gain of a substitute, as a fraction of the selected feature's gain


def build_final_report_data(history: SearchHistory, result: Result) -> ReportData:
    report_data = history.build_report_data()
    return report_data | {"contributions": compute_contributions(result) if report_data["selected"] else []}


def compute_contributions(result: Result) -> list[ReportData]:
    """Return a row for each selected unit of `result`. Units added individually are first, in step order."""
    selected_step = result.selected
    assert selected_step
    selected_columns = set(selected_step.columns)
    additions = _find_addition_steps(result, selected_step)
    other_columns = sorted(selected_columns.difference(*additions))
    units = [*additions, *((column,) for column in other_columns)][:MAX_FEATURES]
    removal_scores = _find_removal_scores(result, selected_step, units)
    batches_by_base: dict[Subset, list[BatchScored]] = {}
    for _, batch in result.batches:
        batches_by_base.setdefault(batch.base, []).append(batch)
    losses = _find_parent_losses(result, selected_step, batches_by_base)
    losses |= {unit: selected_step.score - score for unit, score in removal_scores.items()}
    rows = []
    for unit in units:
        previous_step, addition_step = additions.get(unit, (None, None))
        gain = (
            addition_step.score - previous_step.score
            if previous_step and addition_step and previous_step.n_rows == addition_step.n_rows
            else None
        )
        step_batches = (
            batches_by_base.get(previous_step.columns if previous_step else (), []) if addition_step else []
        )
        rows.append(
            {
                "features": list(result.get_feature_names(unit)),
                "score": addition_step and addition_step.score,
                "gain": gain,
                "loss": to_finite_or_none(losses[unit]) if unit in losses else None,
                "substitutes": _list_duplicate_columns(result, unit, selected_columns)
                + (
                    _find_substitutes(result, step_batches, addition_step, gain, selected_columns)
                    if addition_step
                    else []
                ),
            }
        )
    return rows


def _find_addition_steps(
    result: Result, selected: Accepted
) -> dict[Subset, tuple[Accepted | None, Accepted]]:
    """Return for each selected unit the preceding step, and the last step that added only that unit."""
    selected_columns = set(selected.columns)
    additions = dict[Subset, tuple[Accepted | None, Accepted]]()
    previous_step = None
    for step in (step for stage, step in result.steps if stage == result.stage):
        if step.size == (previous_step.size if previous_step else 0) + 1:
            previous_columns = set[int](previous_step.columns if previous_step else ())
            step_columns = set(step.columns)
            if previous_columns < step_columns and step_columns - previous_columns <= selected_columns:
                unit = tuple(sorted(step_columns - previous_columns))
                additions.pop(unit, None)  # so that the dict is ordered by the last addition
                additions[unit] = previous_step, step
        if step is selected:
            break
        previous_step = step
    return additions


def _find_removal_scores(result: Result, selected: Accepted, units: list[Subset]) -> dict[Subset, float]:
    selected_columns = set(selected.columns)
    unit_set = set(units)
    scores = {}
    max_distance = 2 * max(map(len, units), default=1)
    for _, batch in result.batches:
        if batch.n_rows != selected.n_rows or abs(
            len(batch.base) - len(selected_columns)
        ) > max_distance + len(batch.moves[0]):
            continue
        differing_columns = selected_columns.symmetric_difference(batch.base)
        if len(differing_columns) > max_distance + len(batch.moves[0]):
            continue
        for move, score in zip(batch.moves, batch.scores.tolist(), strict=True):
            if (removed_unit := tuple(sorted(differing_columns.symmetric_difference(move)))) in unit_set:
                scores[removed_unit] = score
    return scores


def _find_parent_losses(
    result: Result, selected: Accepted, batches_by_base: dict[Subset, list[BatchScored]]
) -> dict[Subset, float]:
    """Return the score loss of each removal from the best subset of size `selected.size + 1`.

    A backward search evaluates no removals from its final subset.
    """
    parent = result.records.get(selected.size + 1)
    if not parent or parent.n_rows != selected.n_rows or not set(selected.columns) < set(parent.columns):
        return {}
    return {
        move: parent.score - score
        for batch in batches_by_base.get(parent.columns, ())
        if batch.n_rows == parent.n_rows
        for move, score in zip(batch.moves, batch.scores.tolist(), strict=True)
    }


def _list_duplicate_columns(result: Result, unit: Subset, selected_columns: set[int]) -> list[ReportData]:
    """Return the columns that equal `unit`. The search never scores them separately."""
    first_duplicates = result.run.twins
    if len(unit) > 1 or not len(first_duplicates):
        return []
    duplicates = np.flatnonzero(np.asarray(first_duplicates) == first_duplicates[unit[0]]).tolist()
    names = result.get_feature_names(
        tuple(column for column in duplicates if column not in selected_columns)[:MAX_SUBSTITUTES]
    )
    return [{"features": [name], "difference": None} for name in names]


def _find_substitutes(
    result: Result, batches: list[BatchScored], step: Accepted, gain: float | None, selected_columns: set[int]
) -> list[ReportData]:
    """Return the moves within a standard error of `step.score` that have `MIN_GAIN_SHARE` of `gain`."""
    fold_scores = step.fold_scores
    margin = float(fold_scores.std(ddof=1)) / sqrt(len(fold_scores)) if len(fold_scores) > 1 else 0.0
    if gain is not None:
        if gain <= 0:
            return []
        margin = min(margin, (1 - MIN_GAIN_SHARE) * gain)
    score_differences = {
        batch.moves[index]: float(batch.scores[index] - step.score)
        for batch in batches
        if batch.n_rows == step.n_rows
        for index in np.flatnonzero(batch.scores >= step.score - margin - 1e-12).tolist()
        if batch.moves[index]
        and selected_columns.isdisjoint(batch.moves[index])
        and len(apply_move(batch.base, batch.moves[index])) > len(batch.base)
    }
    best_moves = sorted(score_differences, key=lambda move: -score_differences[move])[:MAX_SUBSTITUTES]
    return [
        {"features": list(result.get_feature_names(move)), "difference": score_differences[move]}
        for move in best_moves
    ]
