from distfs import compare
from tests.coordinator.models import CentroidClassifier, make_table


def test_time_limit_applies_to_the_entire_comparison(clock):
    comparison = compare(
        CentroidClassifier(), *make_table(), ["sfs", "sbs"], outer_cv=2, cv=2, at_size=2, max_time=200
    )
    assert clock.elapsed <= 200
    assert all(method["reached_size"] and not method["exact"] for method in comparison.summary["methods"])
    assert all(method["all_features_score"] for method in comparison.summary["methods"])
    assert "* Approximate" in str(comparison)
