"""Cells as ids, as lists of values, and as numbers in bins."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

BINS = 5
WHOLE_FLOAT = re.compile(r"(-?\d+)\.0+")
QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))\s*(?:,|$)""")
AMOUNT = re.compile(
    r"(?P<open>\()?(?P<minus>[-\u2212])?\s*(?:[$€£¥]|[A-Z]{3}\s)?\s*"
    r"(?P<digits>-?\d(?:[\d.,'\u2019\s]*\d)?(?:[eE][-+]?\d+)?)\s*(?:[$€£¥%]|\s[A-Z]{3})?\)?"
)
MOSTLY = 0.8  # The share of a column's cells that must be numbers for it to be numeric.
NO_NUMBER = re.compile(r"n/?a|nan|null|none|[-?]|#.*", re.IGNORECASE)


def as_id(cell: object) -> str:
    """An id as text. Only outer spaces, and the ``.0`` of a whole number, are removed."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = unicodedata.normalize("NFC", str(cell).strip())
    whole = "." in text and WHOLE_FLOAT.fullmatch(text)
    return whole[1] if whole else text


def as_ids(cells: pd.Series) -> pd.Series:
    """A column of ids as categories, with empty cells missing."""
    if cells.dtype == object:
        cells = cells.map(as_id, na_action="ignore")
    codes, distinct = pd.factorize(cells)
    texts = np.array([*(as_id(cell) or None for cell in distinct.tolist()), None], dtype=object)
    merged, categories = pd.factorize(texts)
    column = pd.Categorical.from_codes(merged[codes], pd.Index(categories, dtype=object))
    return pd.Series(column, index=cells.index)


def as_values(cells: pd.Series) -> pd.Series:
    """One row for each value of each cell: lists, ``[a, b]``, ``a|b`` and ``a;b`` hold several."""

    def split(cell: object) -> Iterable[object]:
        if isinstance(cell, list | tuple | set | np.ndarray):
            return list(cell)
        if not isinstance(cell, str):
            return [cell]
        text = cell.strip()
        if text[:1] + text[-1:] == "[]":
            return ["".join(groups) for groups in QUOTED.findall(text[1:-1])]
        return re.split("[|;]", text)

    return as_ids(cells.dropna().astype(object).map(split).explode()).dropna().astype(object)


def one_spelling(values: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Values that differ only in case or spacing, in their ``known`` or commonest spelling."""

    def key(value: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", value).casefold().split())

    ranked = values.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    spelling = {key(value): value for value in [*known, *ranked][::-1]}
    return values.map({value: spelling[key(value)] for value in ranked}).astype(object)


def as_amounts(values: pd.Series) -> pd.Series | None:
    """The values that are numbers, however they are written; none unless most are.

    A column is read with a decimal point if every value allows it, and else with a decimal comma.
    """
    values = values[[not NO_NUMBER.fullmatch(value) for value in values]]
    found = [AMOUNT.fullmatch(unicodedata.normalize("NFKC", value)) for value in values]
    matches = [match for match in found if match]
    is_code = any(re.match(r"0\d", match["digits"]) for match in matches)
    if not matches or len(matches) < MOSTLY * len(found) or is_code:
        return None
    digits = [re.sub(r"['\u2019\s]", "", match["digits"]) for match in matches]
    signs = [-1 if match["open"] or match["minus"] else 1 for match in matches]
    for group, point in (",.", ".,"):
        form = re.compile(rf"-?(\d+|[1-9]\d?\d?(\{group}\d{{3}})+)(\{point}\d+)?([eE][-+]?\d+)?")
        if all(map(form.fullmatch, digits)):
            numbers = [float(text.replace(group, "").replace(point, ".")) for text in digits]
            return pd.Series(
                np.multiply(numbers, signs), index=values.index[list(map(bool, found))]
            )
    return None


def in_known_bins(numbers: pd.Series, names: list[str]) -> pd.Series | None:
    """Each number's bin among those that :func:`in_bins` named; none if these are other names."""
    lows = pd.to_numeric(pd.Series(names).str.split(" to ").str[0], errors="coerce").sort_values()
    if lows.isna().any():
        return None
    place = (lows.searchsorted(numbers, side="right") - 1).clip(min=0)
    return pd.Series([names[bin] for bin in lows.index[place]], index=numbers.index, dtype=object)


def in_bins(numbers: pd.Series) -> pd.Series:
    """Each number's quantile bin, named by the range of numbers in it."""
    numbers = numbers[np.isfinite(numbers)]
    if numbers.empty:
        return numbers.astype(object)
    bins = numbers.to_numpy()
    if numbers.nunique() > BINS:
        pivots = np.quantile(bins, np.arange(1, BINS) / BINS, method="lower")
        bins = np.searchsorted(pivots, bins)
    low, high = (numbers.groupby(bins).transform(end) for end in ("min", "max"))
    names = [f"{a:.12g}" + f" to {b:.12g}" * (a != b) for a, b in zip(low, high, strict=True)]
    return pd.Series(names, index=numbers.index, dtype=object)
