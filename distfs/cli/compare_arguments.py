"""The options of `distfs compare`."""

import re
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from distfs.cli.arguments import AddArgument, add_common_options, parse_assignment, parse_prefilter
from distfs.search import SEARCHES


def parse_method(text: str) -> tuple[Any, ...]:
    """Return the method's label, followed by the arguments of `make_search`."""
    name, _, options_text = text.partition(":")
    if name not in SEARCHES:
        raise ArgumentTypeError(f"there is no search {name!r}; choose from {', '.join(SEARCHES)}")
    options = dict(parse_assignment(option) for option in re.split(r",(?=\w+=)", options_text) if option)
    prefilter = parse_prefilter(str(options.pop("prefilter"))) if "prefilter" in options else None
    return text, name, options.items(), prefilter


def parse_positive_integer(text: str) -> int:
    if text.isdecimal() and int(text) >= 1:
        return int(text)
    raise ArgumentTypeError(f"expected a positive integer, not {text!r}")


def add_comparison_options(parser: ArgumentParser) -> None:
    add_common_options(parser, _add_method_option)
    group = parser.add_argument_group("comparison")
    split_group = group.add_mutually_exclusive_group()
    split_group.add_argument(
        "--outer",
        metavar="N",
        type=parse_positive_integer,
        default=5,
        help="the number of outer folds; 1 holds out a fifth of the rows (default: 5)",
    )
    split_group.add_argument(
        "--test", metavar="FILE", help="score on this table, and search on all of DATA (default: see --outer)"
    )
    group.add_argument(
        "--at-size",
        metavar="N",
        type=parse_positive_integer,
        help="compare scores at this subset size (default: the median size)",
    )
    group.add_argument(
        "--at-score",
        metavar="S",
        type=float,
        help="compare subset sizes at this score (default: the score with all features)",
    )
    group.add_argument(
        "--csv",
        metavar="FILE",
        help="also write the table to this file (default: only comparison.csv in --out)",
    )


def _add_method_option(add_argument: AddArgument) -> None:
    add_argument(
        "--search",
        metavar="NAME[:OPTION=VALUE,...]",
        type=parse_method,
        action="append",
        required=True,
        help=f"a method to compare: {', '.join(SEARCHES)}; repeatable (required)",
    )
