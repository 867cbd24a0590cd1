"""A comparison's summary as a table for the terminal, and as CSV."""

from typing import Any

from distfs.reporting import spreadsheet
from distfs.reporting.text import (
    MAX_FIXED_POINT,
    collect_cautions,
    escape_control_characters,
    format_cautions,
    format_score,
    is_below_baseline,
    uses_fixed_point,
)

type Summary = dict[str, Any]

COLUMNS = [
    "search",
    "score",
    "score_sd",
    "size",
    "n_evaluations",
    "seconds",
    "at_size",
    "score_at_size",
    "at_score",
    "size_at_score",
    "exact",
    "features",
    "all_features_score",
    "baseline_score",
    "worse_than_baseline",
    "cautions",
]
NON_NUMERIC_COLUMNS = ["exact", "features", "worse_than_baseline", "cautions"]
ALL_FEATURES = "all features"
WORSE_MARK = "(worse) "


def build_rows(summary: Summary) -> list[list[Any]]:
    baseline = summary["baseline_score"]
    shared_fields = {"baseline_score": baseline, "cautions": " ".join(collect_cautions(summary))}
    methods = [
        method | {"at_size": summary["at_size"], "features": ", ".join(method["features"])}
        for method in summary["methods"]
    ]
    records = [
        row | shared_fields | {"worse_than_baseline": is_below_baseline(row["score"], baseline)}
        for row in [*methods, {"search": ALL_FEATURES, **summary["all_features"]}]
    ]
    return [[record.get(column) for column in COLUMNS] for record in records]


def format_csv(summary: Summary) -> str:
    return spreadsheet.format_csv(COLUMNS, build_rows(summary))


def format_table(summary: Summary) -> str:
    """Return the comparison as text: a heading, an aligned table, and the footnotes that apply."""
    split_count = summary["n_splits"]
    # Under a time limit, each search may have its own all-features score.
    is_paired = summary["all_features"]["score"] is None and any(
        method["all_features_score"] is not None for method in summary["methods"]
    )
    table = _build_text_table(summary, is_paired)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
        for row in table
    ]
    statistic = (
        f"mean and standard deviation over {split_count} outer splits" if split_count > 1 else "on one split"
    )
    heading = f"Held-out {summary['scoring']}, {statistic}. Size, evaluations and seconds are per split."
    footnotes = _select_footnotes(summary, table, is_paired)
    return "\n".join([heading, "", *lines, "", *footnotes, *format_cautions(summary)]).rstrip()


def _build_text_table(summary: Summary, is_paired: bool) -> list[list[str]]:
    methods = summary["methods"]
    baseline = summary["baseline_score"]
    all_features = summary["all_features"]
    target_label = ALL_FEATURES if summary["at_score"] is None else format_score(summary["at_score"])
    header = ["search", "score", "size", "evaluations", "seconds"]
    header += [f"score at size {summary['at_size']}", f"size for {target_label}"]
    rows = [_format_method_cells(method, baseline) for method in methods]
    if is_paired:
        header.append(ALL_FEATURES)
        for row, method in zip(rows, methods, strict=True):
            row.append(_format_marked_score(method["all_features_score"], baseline))
    else:
        rows.append([ALL_FEATURES, _format_mean_score(all_features, baseline), f"{all_features['size']:,}"])
    if baseline is not None:
        rows.append(["no features", format_score(baseline), "0"])
    return [row + [""] * (len(header) - len(row)) for row in [header, *rows]]


def _select_footnotes(summary: Summary, table: list[list[str]], is_paired: bool) -> list[str]:
    cells = [cell for row in table[1:] for cell in row[1:]]
    is_applicable_by_footnote = {
        f"{WORSE_MARK.strip()}: worse than the best constant prediction, which needs no features.": any(
            WORSE_MARK in cell for cell in cells
        ),
        f"{ALL_FEATURES}: trained on the same sample of rows as that search's model.": is_paired,
        "* Approximate: some steps or scores rest on a sample of the rows or candidates.": any(
            not method["exact"] for method in summary["methods"]
        ),
        f"(fewer): on some splits the search gave fewer than {summary['at_size']} features.": any(
            "fewer" in cell for cell in cells
        ),
        "<=: the search tried no smaller size.": any("<=" in cell for cell in cells),
        "none: among the sizes that the search tried.": "none" in cells,
    }
    return [footnote for footnote, is_applicable in is_applicable_by_footnote.items() if is_applicable]


def _format_method_cells(method: Summary, baseline: float | None) -> list[str]:
    score = method["score_at_size"]
    score_cell = "none"
    if score is not None:
        score_cell = ("" if method["reached_size"] else "(fewer) ") + _format_marked_score(score, baseline)
    size = method["size_at_score"]
    size_cell = "none"
    if size is not None:
        is_upper_bound = 1 < size == method["curve"][0]["size"]
        size_cell = f"<= {size:,}" if is_upper_bound else f"{size:,}"
    return [
        escape_control_characters(method["search"]) + ("" if method["exact"] else " *"),
        _format_mean_score(method, baseline),
        f"{method['size']:,.1f}".removesuffix(".0"),
        f"{method['n_evaluations']:,.0f}",
        f"{method['seconds']:,.2f}",
        score_cell,
        size_cell,
    ]


def _format_marked_score(score: float | None, baseline: float | None) -> str:
    return (WORSE_MARK if is_below_baseline(score, baseline) else "") + format_score(score)


def _format_mean_score(row: Summary, baseline: float | None) -> str:
    text = _format_marked_score(row["score"], baseline)
    if row["score_sd"] is None:
        return text
    is_fixed_point = uses_fixed_point(row["score"]) and row["score_sd"] < MAX_FIXED_POINT
    return f"{text} +- {row['score_sd']:{'.4f' if is_fixed_point else '.4g'}}"
