import pytest

from distfs.core.feature_groups import make_feature_groups
from distfs.protocol import Sizes


def test_fixed_units_are_in_every_subset_and_not_in_the_size_range():
    feature_groups = make_feature_groups("abcde", ["b"], [["b", "e"], ["a", "d"]])
    assert (feature_groups.free, feature_groups.fixed) == (((0, 3), (2,)), ((1, 4),))
    assert feature_groups.get_columns((1,)) == (1, 2, 4)
    assert feature_groups.resolve_sizes((1, 3)) == Sizes(0, 2)


@pytest.mark.parametrize(("fraction", "expected_count"), [(0.29, 29), (0.57, 57), (0.295, 29), (0.001, 1)])
def test_fraction_rounds_down_except_for_floating_point_error(fraction, expected_count):
    feature_groups = make_feature_groups([f"x{i}" for i in range(100)], None, None)
    assert feature_groups.resolve_sizes(fraction) == Sizes(expected_count, expected_count)
