from sklearn.naive_bayes import GaussianNB

from distfs import SFS
from distfs.reporting.summary import summarize_result
from tests.coordinator.models import create_selector, make_table

X, y = make_table(200, 300)


def test_max_candidates_reports_the_skipped_candidate_count():
    result = create_selector(GaussianNB(), SFS(max_candidates=20)).fit(X, y).result_
    assert summarize_result(result, len(X))["screening"]["n_untried"] == 280 + 279 + 278


def test_max_candidates_that_skips_no_candidate_is_exact():
    assert not create_selector(GaussianNB(), SFS(max_candidates=300)).fit(X, y).result_.screened
