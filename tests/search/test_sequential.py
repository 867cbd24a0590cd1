import random

import pytest

from distfs import SBFS, SBS, SFFS, SFS, InputError
from distfs.protocol import FAILED, Outlook, Sizes
from tests.search.scripted import EXAMPLE_SCORES, run_scripted_search

TWO_REMOVALS = {
    "a": 0.5,
    "ab": 0.6,
    "abc": 0.65,
    "abcd": 0.7,
    "bcd": 0.75,
    "cd": 0.68,
    "cde": 0.8,
    "bcde": 0.85,
}


def test_sfs_never_removes_a_feature():
    run = run_scripted_search(SFS(), EXAMPLE_SCORES, 4, 3)
    assert (run.path, run.reason) == (["a", "ab", "abc"], "size")


def test_sffs_removes_a_previously_added_feature():
    assert run_scripted_search(SFFS(), EXAMPLE_SCORES, 4, 3).path == ["a", "ab", "abc", "bc", "bcd"]


def test_sffs_continues_from_the_best_subset_when_an_addition_scores_lower():
    assert run_scripted_search(SFFS(), TWO_REMOVALS | {"abcd": 0.9}, 5, 4).path[-3:] == ["cd", "cde", "abcd"]


def test_sffs_does_not_remove_for_an_equal_score():
    assert run_scripted_search(SFFS(), EXAMPLE_SCORES | {"bc": EXAMPLE_SCORES["ab"]}, 4, 3).path == [
        "a",
        "ab",
        "abc",
    ]


def test_sbs_removes_the_feature_with_the_smallest_score_loss():
    assert run_scripted_search(SBS(), EXAMPLE_SCORES, 4, 1).path == ["abcd", "bcd", "bc", "b"]


def test_sbfs_reinserts_a_removed_feature():
    scores = {"bcde": 0.6, "cde": 0.65, "de": 0.7, "ade": 0.8, "ae": 0.9}
    assert run_scripted_search(SBS(), scores, 5, 2).path == ["abcde", "bcde", "cde", "de"]
    assert run_scripted_search(SBFS(), scores, 5, 2).path == ["abcde", "bcde", "cde", "de", "ade", "ae"]


@pytest.mark.parametrize("search", [SFS(), SBS(), SFFS(), SBFS()], ids=repr)
def test_ties_are_broken_by_the_lowest_indices(search):
    assert run_scripted_search(search, {}, 5, 2).path[-1] == "ab"


@pytest.mark.parametrize("search", [SFFS(), SBFS()], ids=repr)
@pytest.mark.parametrize("seed", range(10))
def test_floating_search_terminates_at_the_best_subset_visited_of_the_requested_size(search, seed):
    def get_score(letters):
        return random.Random(f"{seed}{letters}").random()

    path = run_scripted_search(search, get_score, 10, 5).path
    assert path[-1] == max((letters for letters in path if len(letters) == 5), key=get_score)


@pytest.mark.parametrize("patience", [1, 3])
@pytest.mark.parametrize(("search", "direction"), [(SFS, 1), (SFFS, 1), (SBS, -1), (SBFS, -1)])
def test_auto_size_stops_patience_steps_after_the_maximum_score(search, direction, patience):
    run = run_scripted_search(
        search(patience=patience), lambda letters: -abs(len(letters) - 6), 12, Sizes(1, 12, auto=True)
    )
    assert (len(run.path[-1]), run.reason) == (6 + direction * patience, "stalled")


def test_size_range_is_searched_to_its_bound():
    assert run_scripted_search(SFS(), EXAMPLE_SCORES, 4, Sizes(2, 3)).path[-1] == "abc"
    assert run_scripted_search(SBS(), EXAMPLE_SCORES, 4, Sizes(2, 3)).path[-1] == "bc"


@pytest.mark.parametrize("search", [SFS(), SBS(), SFFS(), SBFS()], ids=repr)
def test_a_failed_subset_is_never_selected(search):
    path = run_scripted_search(search, lambda letters: FAILED if "a" in letters else -1e9, 4, 2).path
    assert path[-1] == "bc"
    assert "a" not in "".join(path)


def test_a_search_ends_when_every_step_fails():
    run = run_scripted_search(SFFS(), lambda letters: FAILED if len(letters) > 1 else 1, 4, 3)
    assert (run.path, run.reason) == (["a"], "exhausted")


@pytest.mark.parametrize("patience", [0, 1.5, "3", None, True])
def test_patience_must_be_a_positive_integer(patience):
    with pytest.raises(InputError, match="patience"):
        SFS(patience=patience)


def test_step_above_1_toggles_the_top_scoring_units_and_stops_at_the_requested_size():
    assert run_scripted_search(SFS(step=2), EXAMPLE_SCORES, 4, 3).path == ["ab", "abc"]
    assert run_scripted_search(SBS(step=2), EXAMPLE_SCORES, 4, 1).path == ["abcd", "bc", "b"]


@pytest.mark.parametrize("search", [SFFS, SBFS])
def test_floating_searches_reject_a_step_above_1(search):
    with pytest.raises(InputError, match="one feature at a time"):
        search(step=2)


def test_estimated_step_count_is_bounded_by_the_unit_count():
    assert SFS().estimate_outlook(4, Sizes(2, 50), 1) == Outlook(3, 3, 3 + 2 + 1)


def test_a_floating_search_can_remove_its_start_features():
    assert run_scripted_search(SFS(start=(0, 3)), EXAMPLE_SCORES, 4, 3).path == ["ad", "abd"]
    assert run_scripted_search(SFFS(start=(3,)), {"d": 0.1, "a": 0.6, "ad": 0.5, "ab": 0.7}, 4, 2).path == [
        "d",
        "ad",
        "a",
        "ab",
    ]
    assert run_scripted_search(SBS(start=(0, 1, 2)), EXAMPLE_SCORES, 4, 2).path == ["abc", "bc"]


@pytest.mark.parametrize("search", [SFFS, SBFS])
@pytest.mark.parametrize("seed", range(20))
def test_a_search_from_any_initial_subset_reaches_the_requested_size(search, seed):
    rng = random.Random(seed)
    start = tuple(sorted(rng.sample(range(8), rng.randint(1, 4) if search.forward else rng.randint(4, 8))))
    path = run_scripted_search(
        search(start=start), lambda letters: random.Random(f"{seed}{letters}").random(), 8, 4
    ).path
    assert (len(path[0]), 4 in map(len, path)) == (len(start), True)
