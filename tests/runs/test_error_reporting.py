"""Invalid input exits with status 2. An internal error exits with status 1, and leaves the run resumable."""

from pathlib import Path

import pytest

from distfs.coordinator.loop import Coordinator
from distfs.engines.knn.engine import KnnEngine


def raise_value_error(*_, **__):
    raise ValueError("operands could not be broadcast")


@pytest.mark.parametrize("command", ["select table.csv", "compare table.csv --search sfs --outer 1"])
@pytest.mark.parametrize(("owner", "method"), [(Coordinator, "run"), (KnnEngine, "compute_aggregates")])
def test_internal_error_leaves_a_resumable_run(run_command, monkeypatch, command, owner, method):
    with monkeypatch.context() as patch:
        patch.setattr(owner, method, raise_value_error)
        stderr_text = run_command(f"{command} -k 1", 1).err
    assert "distfs: internal error: ValueError" in stderr_text
    assert "Traceback" in stderr_text
    [resume_hint] = [line for line in stderr_text.splitlines() if line.startswith("To continue: distfs ")]
    run_command(resume_hint.removeprefix("To continue: distfs "))


@pytest.mark.parametrize(
    "options",
    ["--model ridge --param alpha=-1", "--model sklearn.naive_bayes:MultinomialNB", "--scoring nosuch"],
)
def test_rejection_by_the_model_is_an_input_error(run_command, options):
    assert "Traceback" not in run_command(f"select table.csv -k 1 {options}", 2).err
    assert not list(Path().rglob("data-*"))
