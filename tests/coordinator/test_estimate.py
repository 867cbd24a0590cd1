import pytest

from distfs.coordinator.time_estimate import format_duration
from distfs.events import Estimated
from tests.coordinator.models import CentroidClassifier, create_selector, make_table


@pytest.mark.parametrize("search", ["sfs", "sbs"])
@pytest.mark.filterwarnings("error")
def test_estimates_start_early_and_are_within_five_percent(clock, search):
    estimates = []

    def record_estimate(event):
        if isinstance(event, Estimated):
            estimates.append((clock.elapsed, event.seconds_left))

    create_selector(CentroidClassifier(), search, n_features_to_select=6, callbacks=[record_estimate]).fit(
        *make_table()
    )
    assert estimates[0][0] < clock.elapsed / 10
    total_seconds = [elapsed + remaining for elapsed, remaining in estimates]
    assert total_seconds == pytest.approx([clock.elapsed] * len(estimates), 0.05)


def test_long_run_warns_once_and_early(clock, recwarn):
    times_after_warning = []

    def record_time_after_warning(event):
        if len(recwarn):
            times_after_warning.append(clock.elapsed)

    create_selector(
        CentroidClassifier(), "sfs", n_features_to_select=4, callbacks=[record_time_after_warning]
    ).fit(*make_table(16_000))
    [warning] = recwarn
    assert "needs about 3 hours" in str(warning.message)
    assert times_after_warning[0] < clock.elapsed / 10


def test_format_duration_chooses_the_unit():
    assert [format_duration(seconds) for seconds in (90, 600, 9e3 + 1, 7e5)] == [
        "90 s",
        "10 minutes",
        "3 hours",
        "8 days",
    ]
