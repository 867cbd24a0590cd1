"""Normalization of categories with several spellings: Oslo, oslo and "Oslo."."""

import re
import shlex
from unicodedata import normalize

import pandas as pd

MAX_CASE_SENSITIVE_LENGTH = 2  # letter case is significant in short codes


def _make_spelling_key(text: str) -> str:
    key = normalize("NFKC", text).casefold().removesuffix(".")
    return key if len(key) > MAX_CASE_SENSITIVE_LENGTH or key == "no" else text


def _is_genotype(text: str) -> bool:
    """Return whether `text` consists of allele pairs, such as AaBb, in which letter case is significant."""
    return bool(re.fullmatch(r"([A-Za-z]{2})+", text) and re.search("[a-z][A-Z][a-z]$", text))


def normalize_spellings(column: pd.Series, notes: list[str], reference: pd.Series | None = None) -> pd.Series:
    """Normalize each category in `column` to its spelling in `reference`, or its most frequent spelling."""
    spellings = column.value_counts().index.tolist()
    if reference is not None:
        spellings = reference.value_counts().index.tolist() + spellings
    if any(map(_is_genotype, spellings)):
        return column
    canonical_spellings: dict[str, str] = {}
    replacements = {}
    for spelling in spellings:
        canonical_spelling = canonical_spellings.setdefault(_make_spelling_key(spelling), spelling)
        if canonical_spelling != spelling:
            replacements[spelling] = canonical_spelling
    if not replacements:
        return column
    spelling, canonical_spelling = next(iter(replacements.items()))
    notes.append(
        f"In column {column.name!r}, {len(replacements):,} spelling(s) are normalized, such as {spelling!r} "
        f"to {canonical_spelling!r}. To keep them distinct, "
        f"specify --type {shlex.quote(str(column.name))}=code."
    )
    return column.mask(column.isin(list(replacements)), column.map(replacements))
