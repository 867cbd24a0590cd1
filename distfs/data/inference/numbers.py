"""Parsing of formatted numbers: 1,234.5 and 1.234,5, $12, 5% and (3)."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

SPREADSHEET_ERRORS = frozenset(
    ["#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"]
)
ALWAYS_MISSING = frozenset(["", "?"])
MISSING_WORDS = frozenset(
    [
        "NA",
        "N/A",
        "n/a",
        "NaN",
        "nan",
        "NAN",
        "NULL",
        "null",
        "#N/A",
        "<NA>",
        "NaT",
        "\\N",
        *SPREADSHEET_ERRORS,
    ]
)
# Among text these could be categories, but not among numbers.
MISSING_NUMBERS = (
    ALWAYS_MISSING
    | MISSING_WORDS
    | {"None", "none", "na", "Null", "n.a.", "-", "--", ".", "\u2013", "\u2014"}
)

CURRENCY = "[$¢£¥₩₪₫€₱₴₹₺₽]|R\\$|US\\$|USD|EUR|GBP|CHF"
FORMATTED_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<currency>{CURRENCY})? ?(?P<inner_sign>-)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<exponent>[eE][-+]?\d+)?(?P<last_sign>-$)?"
    rf" ?(?P<unit>%|{CURRENCY}|[^\W\d_][^\d()]{{0,9}}|°[CF]?)?(?(open)\))",
)
DIGIT_PATTERNS = {  # by decimal mark, with thousands or Indian digit grouping
    mark: re.compile(rf"(\d*|[1-9]\d?\d?(?:[{group}' ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})([{mark}]\d*)?")
    for mark, group in [(".", ","), (",", ".")]
}
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[-+]?(?i:inf(inity)?)", re.ASCII)
QUOTED = re.compile(r"""="(.+)"|'(.+?)'?""")  # exports quote cells to prevent reformatting
SYMBOLS = re.compile(f"|%|{CURRENCY}")
TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
MAX_EXPONENT_CHARACTERS = 8


class ParsedNumber(NamedTuple):
    values: dict[str, float]  # by each decimal mark under which the text is valid
    unit: str

    @property
    def has_word_unit(self) -> bool:
        return not SYMBOLS.fullmatch(self.unit)


def parse_number(text: str) -> ParsedNumber | None:
    """Return the possible values and the unit of `text`, or None if it is not a number."""
    if quoted_match := QUOTED.fullmatch(text):
        text = quoted_match[1] or quoted_match[2]
    if PLAIN_NUMBER.fullmatch(text) and text[-4:-3] != ".":  # 1.234 skips the fast path: it may mean 1234
        return ParsedNumber(dict.fromkeys("." if "." in text else ".,", float(text)), "")
    match = FORMATTED_NUMBER.fullmatch(normalize("NFKC", text).translate(TYPOGRAPHY))
    if not match:
        return None
    is_negative = match["open"] or "-" in (match["sign"], match["inner_sign"], match["last_sign"])
    sign = "-" if is_negative else ""
    unit = (match["currency"] or "") + (match["unit"] or "")
    exponent = int((match["exponent"] or "e0")[1 : 1 + MAX_EXPONENT_CHARACTERS])
    if unit == "%":
        exponent -= 2
    values = {}
    for decimal_mark, pattern in DIGIT_PATTERNS.items():
        if digits := pattern.fullmatch(match["digits"]):
            integer_part = re.sub(r"\D", "", digits[1])
            fractional_part = (digits[2] or "")[1:]
            values[decimal_mark] = float(f"{sign}0{integer_part}.{fractional_part}e{exponent}")
    return ParsedNumber(values, unit) if values else None


def is_number(text: str) -> bool:
    """Return whether `text` is a number, with at most a currency or percent symbol."""
    if PLAIN_NUMBER.fullmatch(text):
        return True
    number = parse_number(text)
    return number is not None and not number.has_word_unit


def detect_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that the most `texts` require, or None if no text requires one."""
    numbers = (parse_number(text) for text in texts if "." in text or "," in text)
    mark_counts = Counter(
        mark for number in numbers if number and len(number.values) == 1 for mark in number.values
    )
    return max(mark_counts, key=mark_counts.__getitem__, default=None)
