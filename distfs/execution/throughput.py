"""Estimating the duration of work from the measured duration of earlier work."""

from collections.abc import Callable, Mapping
from math import inf, log

type Smoothing = Callable[[float, float], float]  # from the previous estimate and the latest measurement

MIN_SECONDS = 1e-7  # for a measurement that is a divisor, or the argument of a logarithm
# Bounds on the exponent with which a duration grows with the row count.
DEFAULT_EXPONENT = 2.0
MAX_EXPONENT = 2.3
MIN_DOWNWARD_EXPONENT = 1.0
MIN_UPWARD_EXPONENT = 1.4  # small samples understate growth, since their duration is mostly fixed overhead


class ThroughputEstimator[Kind]:
    """The seconds per unit of work, for each kind of work.

    `smoothing` combines an estimate with a new measurement. By default the measurement replaces the estimate.
    """

    def __init__(self, smoothing: Smoothing | None = None) -> None:
        self._smoothing = smoothing
        self.seconds_per_unit: dict[Kind, float] = {}

    def record_work(self, kind: Kind, seconds: float, unit_count: float = 1) -> None:
        """Update the estimate for `kind` with `unit_count` units of work that took `seconds`."""
        estimate = seconds / unit_count
        if self._smoothing and kind in self.seconds_per_unit:
            estimate = self._smoothing(self.seconds_per_unit[kind], estimate)
        self.seconds_per_unit[kind] = estimate

    def estimate_seconds(self, kind: Kind, unit_count: float) -> float:
        """Return the duration of `unit_count` units, or infinity if `kind` has not been measured."""
        return unit_count * self.seconds_per_unit[kind] if kind in self.seconds_per_unit else inf


def extrapolate_seconds(seconds_by_size: Mapping[int, float], row_count: int) -> float:
    """Return the duration on `row_count` rows, by a power law through the two nearest measured sizes."""
    if row_count in seconds_by_size:
        return seconds_by_size[row_count]
    nearest_size, *other_sizes = sorted(seconds_by_size, key=lambda size: abs(log(size / row_count)))
    nearest_seconds = seconds_by_size[nearest_size]
    exponent = DEFAULT_EXPONENT
    if other_sizes:
        exponent = log(nearest_seconds / seconds_by_size[other_sizes[0]]) / log(nearest_size / other_sizes[0])
    min_exponent = MIN_UPWARD_EXPONENT if row_count > nearest_size else MIN_DOWNWARD_EXPONENT
    return nearest_seconds * (row_count / nearest_size) ** min(max(exponent, min_exponent), MAX_EXPONENT)
