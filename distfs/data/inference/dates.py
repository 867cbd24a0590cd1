"""Conversion of dates and times to spreadsheet serial numbers: days since 30 December 1899."""

import re

import numpy as np
import pandas as pd

EPOCH = pd.Timestamp("1899-12-30")
DAY = pd.Timedelta(days=1)
MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[-+]\d\d:?\d\d))?"
DAY_AND_MONTH = r"(\d\d?)(?:[-/]|\.(?=\d\d?\.\d{4}|\d\d\.\d\d))(\d\d?)[-/.](\d{4}|\d\d)"  # not 1.2.10
DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|{DAY_AND_MONTH}"
    rf"|\d\d?[- ]{MONTH}[- ]\d\d(?:\d\d)?|{MONTH} \d\d?,? \d{{4}})"
    rf"(?:[ t]{TIME})?|{TIME}",
    re.IGNORECASE,
)
MONTH_COUNT = 12
CENTURY_PIVOT = 69  # two-digit years below this are in the 2000s, as in strptime


def find_date_types(texts: list[str]) -> list[str]:
    """Return the date types under which the most `texts` are valid. Two types mean an ambiguous order."""
    matches = [match for text in texts if (match := re.match(DAY_AND_MONTH, text))]
    if not matches:
        return ["date"]
    day_first_count = sum(int(match[2]) <= MONTH_COUNT for match in matches)
    month_first_count = sum(int(match[1]) <= MONTH_COUNT for match in matches)
    if day_first_count == month_first_count:
        return ["day-first", "month-first"]
    return ["day-first" if day_first_count > month_first_count else "month-first"]


def parse_dates(texts: list[str], date_type: str) -> np.ndarray:
    """Return `texts` as days since EPOCH, with NaN for invalid dates."""
    normalized_texts = pd.Series([_normalize_date(text, date_type) for text in texts], dtype=object)
    timestamps = pd.to_datetime(normalized_texts, format="ISO8601", errors="coerce", utc=True)
    days = convert_to_days(timestamps)
    is_unparsed = timestamps.isna().to_numpy()
    if is_unparsed.any():
        timestamps = pd.to_datetime(normalized_texts[is_unparsed], format="mixed", errors="coerce", utc=True)
        days[is_unparsed] = convert_to_days(timestamps)
    return days


def _normalize_date(text: str, date_type: str) -> str | None:
    """Return `text` with any numeric date in year-month-day order, or None if it is not a date or time."""
    if not DATE.fullmatch(text):
        return None
    if re.match(r"\d\d?:", text):
        return f"{EPOCH:%Y-%m-%d} {text}"
    match = re.match(DAY_AND_MONTH, text)
    if not match:
        return text
    day, month, year = map(int, match.group(1, 2, 3) if date_type == "day-first" else match.group(2, 1, 3))
    if year < 100:
        year += 2000 if year < CENTURY_PIVOT else 1900
    return f"{year}-{month:02}-{day:02}{text[match.end() :]}" if month <= MONTH_COUNT else None


def convert_to_days(column: pd.Series) -> np.ndarray:
    """Return timestamps as days since EPOCH, and durations as days."""
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us") - EPOCH.as_unit("us")
    return (column / DAY).to_numpy(float, copy=True, na_value=np.nan)
