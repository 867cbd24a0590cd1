import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from distfs import SFS, FeatureSelector, InputError, RankedBestFirst, compare
from distfs.engines.linear.naive_bayes import NaiveBayesEngine
from distfs.events import Accepted, Started, TileFinished
from tests.tables import make_classification, make_regression

X, y = make_classification(120, 7)
SPLITS = list(StratifiedKFold(3, shuffle=True, random_state=1).split(X, y))


def compute_holdout_score(columns, split):
    train_rows, test_rows = split
    model = GaussianNB().fit(X[train_rows][:, columns], y[train_rows])
    return model.score(X[test_rows][:, columns], y[test_rows])


def fit_reference_selectors(search, subset_size):
    """Return one selector for each of `SPLITS`, fitted on its training rows."""
    return [
        FeatureSelector(GaussianNB(), search, n_features_to_select=subset_size).fit(X[rows], y[rows])
        for rows, _ in SPLITS
    ]


def compute_holdout_scores(selectors):
    """Return the score of each of `selectors` on the test rows of its split."""
    return [
        compute_holdout_score(selector.support_, split)
        for selector, split in zip(selectors, SPLITS, strict=True)
    ]


def test_table_matches_independently_fitted_selectors():
    searches = ["sffs", "sbs", "ranked"]
    table = compare(GaussianNB(), X, y, searches, outer_cv=SPLITS, at_size=1).table
    for search in searches:
        selectors = fit_reference_selectors(search, "auto")
        scores = compute_holdout_scores(selectors)
        expected_row = {
            "score": np.mean(scores),
            "score_sd": np.std(scores, ddof=1),
            "size": np.mean([selector.support_.sum() for selector in selectors]),
            "n_evaluations": np.mean([selector.n_evaluations_ for selector in selectors]),
            "score_at_size": np.mean(compute_holdout_scores(fit_reference_selectors(search, 1))),
        }
        assert table.loc[search, list(expected_row)].to_dict() == pytest.approx(expected_row)
        assert table.seconds[search] > 0
    all_feature_scores = [compute_holdout_score(slice(None), split) for split in SPLITS]
    assert table.score["all features"] == pytest.approx(np.mean(all_feature_scores))


def test_size_at_score_is_the_smallest_size_that_reaches_the_score():
    mean_scores = [
        np.mean(compute_holdout_scores(fit_reference_selectors("sfs", size))) for size in range(1, 5)
    ]
    assert mean_scores[0] < mean_scores[1]
    for min_score, expected_size in [(mean_scores[0], 1), (mean_scores[0] + 1e-6, 2), (1.1, None)]:
        comparison = compare(
            GaussianNB(), X, y, ["sfs"], outer_cv=SPLITS, n_features_to_select=(1, 4), at_score=min_score
        )
        assert comparison.summary["methods"][0]["size_at_score"] == expected_size
        assert comparison.curves["sfs"].tolist() == pytest.approx(mean_scores)


def test_search_that_stops_below_the_requested_size_is_flagged():
    searches = {"forcing": "ranked", "stopping": RankedBestFirst(on_stall="stop")}
    comparison = compare(GaussianNB(), X, y, searches, outer_cv=SPLITS, n_features_to_select=7)
    assert [method["reached_size"] for method in comparison.summary["methods"]] == [True, False]
    assert "(fewer)" in str(comparison)


def test_score_on_noise_is_near_chance_level():
    noise = np.random.default_rng(0).normal(size=(120, 300))
    comparison = compare(GaussianNB(), noise, np.arange(120) % 2, ["sfs"], n_features_to_select=8)
    assert comparison.table.score["sfs"] < 0.62


def test_groups_prevent_leakage_across_outer_splits():
    generator = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 4)
    X = generator.normal(size=(40, 3))[groups] + generator.normal(0, 1e-4, (160, 3))
    y = groups % 2
    ungrouped_score = compare(KNeighborsClassifier(1), X, y, "sfs").table.score["sfs"]
    grouped_score = compare(KNeighborsClassifier(1), X, y, "sfs", groups=groups).table.score["sfs"]
    assert grouped_score < 0.75
    assert ungrouped_score > 0.95


def test_searches_of_one_type_have_distinct_labels_and_directories(tmp_path):
    searches = [SFS(patience=1), SFS(patience=2), RankedBestFirst()]
    comparison = compare(Ridge(), *make_regression(), searches, outer_cv=1, checkpoint_dir=tmp_path)
    assert list(comparison.splits.search) == [*map(repr, searches[:2]), "RankedBestFirst"]
    assert len(list(tmp_path.iterdir())) == 3
    assert comparison.summary["all_features"]["score_sd"] is None


def test_resumed_comparison_scores_no_cell_twice(tmp_path, monkeypatch):
    cell_counts = []
    compute_aggregates = NaiveBayesEngine.compute_aggregates

    def record_cell_count(engine, base, moves, parts, *arguments):
        cell_counts.append(len(moves) * len(parts))
        return compute_aggregates(engine, base, moves, parts, *arguments)

    def run_comparison(directory_name, max_step_count=None):
        events = []

        def record_event(event):
            events.append(event)
            if sum(isinstance(event, Accepted) for event in events) == max_step_count:
                raise KeyboardInterrupt

        options = {"outer_cv": 2, "n_features_to_select": 3, "checkpoint_dir": tmp_path / directory_name}
        return compare(GaussianNB(), X, y, ["sfs", "ranked"], callbacks=[record_event], **options), events

    monkeypatch.setattr(NaiveBayesEngine, "compute_aggregates", record_cell_count)
    expected, _ = run_comparison("uninterrupted")
    uninterrupted_cell_count = sum(cell_counts)
    with pytest.raises(KeyboardInterrupt):
        run_comparison("interrupted", max_step_count=8)
    resumed_comparison, events = run_comparison("interrupted")
    assert sum(cell_counts) == 2 * uninterrupted_cell_count
    assert sum(isinstance(event, Started) for event in events) == 2
    assert resumed_comparison.splits.drop(columns="seconds").equals(expected.splits.drop(columns="seconds"))
    reloaded_comparison, _ = run_comparison("interrupted")
    assert reloaded_comparison.summary == resumed_comparison.summary
    assert not list(tmp_path.rglob("data-*"))

    for trial_path in (tmp_path / "interrupted").rglob("trial.json"):
        trial_path.write_text("[")  # invalid JSON
    recovered_comparison, events = run_comparison("interrupted")
    assert recovered_comparison.curves.equals(expected.curves)
    assert not any(isinstance(event, TileFinished) for event in events)


def test_checkpoint_directory_of_a_different_table_is_rejected(tmp_path):
    compare(GaussianNB(), X, y, ["sfs"], outer_cv=1, checkpoint_dir=tmp_path)
    with pytest.raises(InputError, match="Changed: the table"):
        compare(GaussianNB(), X + 1, y, ["sfs"], outer_cv=1, checkpoint_dir=tmp_path)


@pytest.mark.parametrize(
    ("searches", "options", "expected_message"),
    [
        (["sfs", "exhaustive"], {}, "exhaustive: An exhaustive search of 20 features"),
        (["sfs", "undefined"], {}, "Unknown search"),
        ([], {}, "nothing to compare"),
        (["sfs"], {"at_size": 21}, "Cannot select 21"),
        (["sfs"], {"at_size": 0.5}, "an integer"),
        (["sfs"], {"at_score": np.nan}, "must be a number"),
        (["sfs"], {"outer_cv": 0}, "1 or more"),
        (["sfs"], {"outer_cv": [(np.arange(60), np.arange(50, 90))]}, "both sides"),
        (
            ["sfs"],
            {"outer_cv": [(np.arange(60), np.arange(60, 90))], "groups": np.arange(90) % 9},
            "both sides",
        ),
    ],
)
def test_invalid_input_raises_before_connecting(searches, options, expected_message, closed_address):
    with pytest.raises(InputError, match=expected_message):
        compare(Ridge(), *make_regression(n_columns=20), searches, scheduler=closed_address, **options)


def test_score_below_the_baseline_is_flagged():
    generator = np.random.default_rng(0)
    noise = generator.normal(size=(300, 3))
    labels = generator.random(300) < 0.15
    comparison = compare(KNeighborsClassifier(1), noise, labels, "sfs", n_features_to_select=2)
    assert comparison.summary["baseline_score"] == pytest.approx(1 - labels.mean())
    assert comparison.table.worse_than_baseline.all()
    assert "(worse)" in str(comparison)


def test_knn_curve_matches_the_estimator_with_tied_distances():
    generator = np.random.default_rng(0)
    X = generator.integers(2, size=(400, 1)).repeat(2, axis=1) * [1.0, 2.0]
    y = generator.integers(2, size=400)
    train_rows = np.arange(300)
    test_rows = np.arange(300, 400)
    comparison = compare(
        KNeighborsClassifier(), X, y, "sfs", n_features_to_select=2, outer_cv=[(train_rows, test_rows)]
    )
    model = KNeighborsClassifier().fit(X[train_rows, :1], y[train_rows])
    assert comparison.curves.sfs[1] == pytest.approx(model.score(X[test_rows, :1], y[test_rows]))
