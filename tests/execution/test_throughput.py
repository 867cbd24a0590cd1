from math import inf

import pytest

from distfs.execution.throughput import ThroughputEstimator, extrapolate_seconds


def test_latest_measurement_replaces_the_estimate_of_its_task_type():
    throughput = ThroughputEstimator()
    throughput.record_work("score", seconds=8, unit_count=2)
    throughput.record_work("score", seconds=6, unit_count=3)
    assert throughput.estimate_seconds("score", 5) == 10
    assert throughput.estimate_seconds("tune", 5) == inf


def test_smoothing_applies_from_the_second_measurement():
    throughput = ThroughputEstimator(lambda previous, latest: (previous + latest) / 2)
    throughput.record_work("score", 4)
    assert throughput.estimate_seconds("score", 1) == 4
    throughput.record_work("score", 2)
    assert throughput.estimate_seconds("score", 1) == 3


@pytest.mark.parametrize(
    ("seconds_by_size", "expected_seconds"),
    [({400: 7}, 7), ({200: 1}, 4), ({100: 1, 200: 1}, 2**1.4), ({100: 1, 200: 100}, 100 * 2**2.3)],
)
def test_extrapolation_follows_a_power_law_with_a_bounded_exponent(seconds_by_size, expected_seconds):
    assert extrapolate_seconds(seconds_by_size, 400) == pytest.approx(expected_seconds)
