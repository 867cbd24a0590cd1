"""The description of the loaded dataset, for the terminal."""

from collections import defaultdict
from typing import Any

from distfs.selection.validation import format_names

MAX_LISTED_CLASSES = 6
MAX_LISTED_NOTES = 8


def describe_reading(report: dict[str, Any], row_count: int, column_count: int) -> list[str]:
    counts = [(report["n_text_columns"], "of text"), (report["n_missing_cells"], "missing cells")]
    details = ", ".join(f"{count:,} {label}" for count, label in counts if count)
    source = "" if report["target_from"] == "--target" else f" ({report['target_from']}; see --target)"
    lines = [
        f"Read {row_count:,} rows and {column_count:,} columns{f' ({details})' if details else ''}.",
        f"  Target {report['target']!r}{source}: {_describe_task(report['classes'])}.",
    ]
    if report["groups"] is not None:
        lines.append(f"  {report['n_groups']:,} groups, by {report['groups']!r}.")
    names_by_reason = defaultdict(list)
    for name, reason in report["set_aside"].items():
        names_by_reason[reason].append(name)
    lines += [f"  Set aside {format_names(names)}: {reason}." for reason, names in names_by_reason.items()]
    lines += [f"  {note}" for note in report["notes"][:MAX_LISTED_NOTES]]
    if (omitted_count := len(report["notes"]) - MAX_LISTED_NOTES) > 0:
        lines.append(f"  --json has {omitted_count:,} more note(s).")
    return lines + [f"  Warning: {warning}" for warning in report["warnings"]]


def _describe_task(classes: dict[str, int]) -> str:
    if not classes:
        return "regression"
    class_list = ", ".join(
        f"{label!r} ({count:,})" for label, count in list(classes.items())[:MAX_LISTED_CLASSES]
    )
    suffix = " and others" if len(classes) > MAX_LISTED_CLASSES else ""
    return f"{len(classes):,} classes, {class_list}{suffix}"
