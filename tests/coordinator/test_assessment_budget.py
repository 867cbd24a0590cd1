"""Held-out models under a time limit. All times are virtual."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from distfs import assess_nested
from distfs.coordinator.cost_model import CostModel
from distfs.core.problem import ProblemSlice, take_rows
from distfs.events import BatchStarted, BatchTimed
from distfs.execution.executor import InlineExecutor
from distfs.reporting.summary import summarize_result
from distfs.reporting.text import format_summary
from tests.coordinator.models import CentroidClassifier, create_selector, make_table
from tests.plans import plan_selector

X, y = make_table(8200)
SPLIT = np.arange(200, 8200), np.arange(200)


@pytest.fixture
def slow_model(clock):
    """A model whose fit on all 12 features adds 40 virtual seconds at 1,000 rows."""

    class SlowCentroids(CentroidClassifier):
        def fit(self, X, y):
            if X.shape[1] == 12:
                clock.elapsed += 40 * (len(y) / 1000) ** 2
            return super().fit(X, y)

    return SlowCentroids()


def plan_holdout(model, **options):
    return plan_selector(create_selector(model, "sfs", **options), X, y, list("abcdefghijkl"), holdout=SPLIT)


@pytest.mark.parametrize("max_time", [150, 600])
def test_models_are_compared_only_on_equal_training_rows(clock, slow_model, max_time):
    plan = plan_holdout(slow_model, max_time=max_time)
    result = plan.execute(InlineExecutor(plan.task_runner), started_at=clock())
    assert clock.elapsed <= max_time
    assessment_result = result.assessment.to_equal_rows()
    assert (
        assessment_result.n_training_rows
        == assessment_result.n_all_features_training_rows
        < result.assessment.n_training_rows
    )
    sample_rows = plan.task_runner.problem.sample_order[: assessment_result.n_training_rows]
    for score, features in [
        (assessment_result.score, X[:, result.selected.columns]),
        (assessment_result.all_features_score, X),
    ]:
        model = CentroidClassifier().fit(take_rows(features, sample_rows), y[sample_rows])
        assert score == pytest.approx(model.score(features[:200], y[:200]))
    summary = summarize_result(result, len(y))
    assert summary["assessment"]["all_features_score"] is None
    assert f"compared on {assessment_result.n_training_rows:,} training rows" in format_summary(summary)
    assert "Trained on a sample: all 12" in result.report()


def test_nested_models_are_compared_only_on_equal_training_rows(slow_model):
    splits = [SPLIT, (np.arange(8000), np.arange(8000, 8200))]
    assessment_result = assess_nested(
        slow_model, X, y, "sfs", n_features_to_select=3, cv=2, outer_cv=splits, max_time=900
    )
    assessment = assessment_result.summary["assessment"]
    assert assessment["all_features_score"] is None
    assert assessment["sample_all_features_score"] == pytest.approx(assessment["sample_score"], abs=0.05)
    assert "both models are compared on at least" in repr(assessment_result)


def test_tuning_warm_up_is_not_recorded_as_a_step_cost():
    cost_model = CostModel(plan_holdout(Ridge()).task_runner, 8000)
    cost_model(BatchStarted(ProblemSlice(rows=250), (0,), [()], 1.0, "tune"))
    cost_model(BatchTimed(5.0, 1))
    assert not any(map(cost_model.has_measurements, ["first", "add", "drop"]))
