import pytest

from distfs import FFSR, SFFS, InputError
from distfs.protocol import FAILED
from tests.search.scripted import EXAMPLE_SCORES, run_scripted_search


def sum_weights(letters):
    return sum(6 - "abcdef".index(letter) for letter in letters)


def test_division_stops_once_the_pool_is_full():
    run = run_scripted_search(FFSR(threshold=6, max_subset_size=2, pool_size=4), sum_weights, 6, 2)
    assert run.pool == [("a", 6, 1), ("bc", 6, 1), ("de", 6, 1)]
    assert (run.stages, run.path) == (["division", "final"], ["a", "ab"])


def test_the_pool_is_twice_the_requested_size_by_default():
    assert [subset for subset, *_ in run_scripted_search(FFSR(threshold=0), sum_weights, 6, 2).pool] == [
        "a",
        "b",
        "c",
        "d",
    ]


def test_a_subset_that_fails_to_converge_lowers_the_threshold_for_the_next_tier():
    run = run_scripted_search(FFSR(threshold=12, max_subset_size=2, pool_size=5), sum_weights, 6, 2)
    assert run.pool == [("ab", 12, 1), ("cd", 11, 2), ("ef", 7, 3)]


def test_the_first_three_features_set_the_default_threshold():
    assert run_scripted_search(FFSR(pool_size=3), sum_weights, 6, 2).pool == [("abc", 15, 1)]


def test_the_final_search_evaluates_only_the_pool():
    scores = {"a": 0.6, "b": 0.5, "ab": 0.7, "ad": 0.9}
    assert run_scripted_search(FFSR(threshold=0.5, pool_size=2), scores, 4, 2).path[-1] == "ab"


def test_pool_of_all_features_is_equivalent_to_sffs():
    run = run_scripted_search(FFSR(), EXAMPLE_SCORES, 4, 3)
    assert (run.pool, run.path) == ([], run_scripted_search(SFFS(), EXAMPLE_SCORES, 4, 3).path)


def test_failed_features_are_excluded_from_the_pool():
    run = run_scripted_search(
        FFSR(threshold=1, pool_size=5), lambda letters: 1 if set(letters) <= {"e", "f"} else FAILED, 6, 2
    )
    assert run.path[-1] == "ef"


def test_a_pool_smaller_than_the_requested_size_is_rejected():
    with pytest.raises(InputError, match="pool_size of 2"):
        run_scripted_search(FFSR(pool_size=2), sum_weights, 6, 3)


@pytest.mark.parametrize(
    ("name", "value"),
    [("threshold", "high"), ("threshold", float("nan")), ("max_subset_size", 0), ("pool_size", 2.5)],
)
def test_invalid_options_are_named_in_the_error(name, value):
    with pytest.raises(InputError, match=name):
        FFSR(**{name: value})
