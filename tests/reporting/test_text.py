import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

from distfs import assess_nested
from distfs.model_selection.comparison_summary import summarize_trials
from distfs.model_selection.trial import Trial
from distfs.reporting.report import render_report
from distfs.reporting.summary import summarize_result
from distfs.reporting.text import escape_control_characters, format_summary
from tests.selection.test_holdout import REGRESSION_TABLE, run_assessment

CAUTION = "Column <b> predicts the target almost perfectly."


@pytest.fixture
def result():
    result = run_assessment(Ridge(), *REGRESSION_TABLE)
    result.run = replace(result.run, cautions=[CAUTION])
    return result


def render_views(summary):
    return format_summary(summary), render_report(summary, None)


def summarize_scores(run, all_features_scores):
    trials = {
        (label, 0): Trial(["x1"], 1, 0.5, score, 5, 0.1, "size", True, {1: 0.5})
        for label, score in all_features_scores.items()
    }
    return summarize_trials(run, 140, trials, {fit: trial.path for fit, trial in trials.items()}, 1, None)


def test_control_characters_are_escaped_and_letters_are_preserved():
    assert escape_control_characters("größe\x1b[2J\n") == r"größe\x1b[2J\n"


@pytest.mark.parametrize(
    ("score", "error", "expected"),
    [(0.49, 0.1, "worse"), (0.49, None, "worse"), (0.5, 0.1, "not clearly better"), (0.8, 0.1, None)],
)
def test_verdict_compares_the_score_with_the_baseline(result, score, error, expected):
    summary = summarize_result(result, 140)
    summary["assessment"] |= {"score": score, "standard_error": error, "baseline_score": 0.5}
    for view in render_views(summary):
        for verdict in ("worse", "not clearly better"):
            assert (f"It is {verdict} than with no features." in view) == (verdict == expected)


def test_each_caution_appears_once_in_every_view(result):
    summary = summarize_result(result, 140, {"warnings": [CAUTION, "Two rows were skipped."]})
    for view in render_views(summary):
        assert view.count("predicts the target almost perfectly") == view.count("Two rows were skipped.") == 1
    assert "predicts the target almost perfectly" in result._repr_html_()
    assert result.plot().children[-1].text == f"Warning: {CAUTION}"
    assert "Column &lt;b&gt; predicts" in render_report(
        None,
        {
            "cautions": [CAUTION],
            "curve": [],
            "selected": None,
            "path": [],
            "teams": [],
            "n_evaluations": 0,
            "n_folds": 3,
            "n_rows": 100,
        },
    )


def test_forced_features_are_marked(result):
    summary = summarize_result(result, 140)
    name = summary["features"][1]
    text, page = render_views(summary | {"forced": [name]})
    assert f"{name}  (did not improve the score)" in text
    assert f"Did not improve the score: <bdi>{name}</bdi>" in page


def test_stored_untuned_all_features_score_is_not_compared():
    summary = json.loads((Path(__file__).parents[1] / "released/format-1/finished/result.json").read_text())
    for view in render_views(summary):
        assert "not comparable: that model was not tuned" in view


def test_nested_text_reports_the_range_of_training_sizes():
    assessment_result = assess_nested(
        Ridge(), *REGRESSION_TABLE, "sfs", n_features_to_select=1, outer_cv=TimeSeriesSplit(3)
    )
    assert "trained on 35 to 105 rows" in repr(assessment_result)
    variance = np.var(assessment_result.summary["assessment"]["fold_scores"], ddof=1)
    assert (
        assessment_result.standard_error >= np.sqrt((1 / 3 + np.mean([1, 1 / 2, 1 / 3])) * variance) - 1e-12
    )


def test_comparison_shows_cautions(result):
    comparison = summarize_scores(replace(result.run, excluded_columns=(0,)), {"sfs": 0.7})
    assert comparison.summary["cautions"] == [CAUTION]
    comparison.summary["reading"] = {"warnings": ["Two rows were skipped."]}
    for view in (repr(comparison), comparison.to_csv(), comparison.table.cautions["sfs"]):
        assert CAUTION in view
        assert "Two rows were skipped." in view
    assert comparison.table.loc["all features", "size"] == 4


def test_comparison_marks_a_score_below_the_baseline(result):
    comparison = summarize_scores(result.run, {"sfs": 0.7})
    comparison.summary["baseline_score"] = 0.6
    assert "(worse) 0.5000" in repr(comparison)
    assert comparison.table.worse_than_baseline.tolist() == [True, False]


def test_comparison_pairs_each_search_with_its_own_all_features_score(result):
    comparison = summarize_scores(result.run, {"sfs": 0.4, "sbs": 0.7})
    assert comparison.summary["all_features"]["score"] is None
    assert [method["size_at_score"] for method in comparison.summary["methods"]] == [1, None]
    assert [line.split()[-1] for line in repr(comparison).splitlines()[3:5]] == ["0.4000", "0.7000"]
