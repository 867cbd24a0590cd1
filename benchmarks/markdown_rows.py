"""Print Markdown tables row by row, so that a long benchmark shows partial results."""

from collections.abc import Sequence


def print_row(cells: Sequence[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(headings: Sequence[str]) -> None:
    print_row(headings)
    print_row(["---"] * len(headings))
