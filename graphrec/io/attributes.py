"""What a column of an item or user table is: an attribute, links, or nothing to learn from."""

import re
from collections.abc import Iterable

import pandas as pd

from graphrec.io.cells import (
    are_bins,
    are_lists,
    as_amounts,
    as_list,
    as_structure,
    as_values,
    in_bins,
    in_known_bins,
    one_spelling,
)
from graphrec.io.columns import snake_case, words
from graphrec.io.event_times import is_dated


def _ending(names: str) -> re.Pattern[str]:
    return re.compile(rf"(^|_)({'|'.join(names.split())})$")


#: Numbers in these name things.
CODES = _ending(
    "ids? codes? no nr number key sku ean upc gtin isbn(_?1[03])? barcode zip zipcode postcode "
    "(sub_?)?categor(y|ies)(id|_?\\d)? brand(id)? type genres? tags? group (sub_?)?class "
    "department aisle section store shop vendor supplier seller manufacturer authors? artists?"
)
#: Commas in these separate values.
PLURALS = _ending(
    "categories tags? genres? keywords labels topics themes colou?rs sizes materials styles "
    "cuisines ingredients actors cast countries languages interests"
)
PROSE = _ending("desc details? summary text body overview synopsis plot notes? comments? about bio")
NO_ATTRIBUTE = re.compile(r"(^|_)(description|url|image|link)$|(^|_)html(_|$)|^unnamed_\d+$|^$")
LINKS = re.compile(
    r"also|similar|related|together|substitut|complement|accessor|recommend|(cross|up)_?sell|"
    r"compatible|sequel|fits|goes_with|linked|neighbou?r|(item|product|sku|asin|book|movie)(_id)?s$"
)
LINK_NAMES = {"also_bought": "also_buy", "also_viewed": "also_view"}
#: What a category may be called, the likeliest first.
CATEGORIES = (
    r"category",
    r"((product|item|main|primary)_?)?categor(y|ies)(_?(name|id|code|path|tree))?",
    r"(.*_)?(categor(y|ies)|cat|cate)(_.*|\d)?",
    r"(.*_)?genres?(_.*)?",
    r"(product|item|article)_?(type|group|class|family|line)(_.*)?",
    r"(.*_)?(sub_?categor(y|ies)|aisle|department|dept)(_.*)?",
    r"(.*_)?(type|class|subclass|group|family|section|collection|kind|cuisine|topic)(_(name|id))?",
)
EMPTY = "it is empty"
MANY = 50  # Rows, for a column's values all differing to be no chance.


def attribute_name(column: str) -> str:
    name = snake_case(column)
    return "category" if name == "categories" else name


def likeliest_category(columns: Iterable[str]) -> str | None:
    """The column whose name is most like a category's. Names come before their codes."""
    columns = sorted(columns, key=lambda column: bool(re.search("_(id|code|no)$", words(column))))
    found = (c for pattern in CATEGORIES for c in columns if re.fullmatch(pattern, words(c)))
    return next(found, None)


def values_of(column: str, cells: pd.Series, known: list[str]) -> pd.Series:
    """A row for each value of each cell. Commas separate only in columns that use them so."""
    values = as_values(cells)
    if len(values) > cells.count() or not values.str.contains(",").any():
        return values
    if known:
        commas = not any("," in value for value in known) and not are_bins(known)
    else:
        commas = as_amounts(values) is None and are_lists(values.drop_duplicates(), ",")
    plural = PLURALS.search(words(column)) or LINKS.search(words(column))
    return as_values(cells, ",") if plural or commas else values


def why_useless(column: str, cells: pd.Series, values: pd.Series) -> str | None:
    """Why nothing could be learned from a column, if that is so."""
    name, sample = words(column), values.head(1000)
    if values.empty:
        objects = any(isinstance(v, dict) for cell in cells.dropna() for v in as_list(cell))
        return "it holds objects" if objects else EMPTY
    if NO_ATTRIBUTE.search(name) or sample.str.match(r"https?://|www\.|<\w+[ >]").mean() > 0.5:
        return "it holds descriptions, images or web addresses"
    if is_dated(column, sample):
        return "it holds dates"
    distinct = values.nunique() / len(values)
    longest = sample.map(lambda value: max(len(p.split()) for p in re.split("[,>/]", value)))
    if distinct > 0.5 and (PROSE.search(name) or longest.median() >= 6):
        return "it holds free text"
    if distinct > 0.99 and values.index.nunique() >= MANY and _amounts(column, values) is None:
        return "no two rows share a value"
    return None


def as_attribute(column: str, values: pd.Series, known: list[str]) -> tuple[pd.Series, bool]:
    """A column's values, and whether they are numbers in bins. Bins leave out other cells.

    Args:
        known: The attribute's values in the run that these are for.
    """
    if not known and (amounts := _amounts(column, values)) is not None:
        return in_bins(amounts), True
    if are_bins(known) and not CODES.search(words(column)):
        amounts = as_amounts(values, share=0)
        return (values[:0] if amounts is None else in_known_bins(amounts, known)), True
    return one_spelling(values, known), False


def _amounts(column: str, values: pd.Series) -> pd.Series | None:
    """A column's numbers, unless they are codes."""
    if CODES.search(words(column)) or values.str.fullmatch(r"\d{12,}").all():
        return None
    pairs = values.reset_index().drop_duplicates()
    several = len(pairs) > 1.2 * values.index.nunique() and values.str.isdigit().all()
    return None if several and column.endswith("s") else as_amounts(values)


def links_in(
    column: str, cells: pd.Series, values: pd.Series, items: pd.Index
) -> dict[str, pd.Series]:
    """The lists of item ids that a column holds, itself or in its objects, by relation."""
    lists = {column: values}
    if values.empty:
        objects = cells.dropna().map(as_structure)
        objects = objects[[isinstance(cell, dict) for cell in objects]]
        fields = {str(key) for cell in objects for key in cell if LINKS.search(words(str(key)))}
        lists = {
            key: as_values(pd.Series([cell.get(key) for cell in objects], objects.index, object))
            for key in sorted(fields)
        }
    return {
        LINK_NAMES.get(snake_case(name), snake_case(name)): tails
        for name, tails in lists.items()
        if _are_items(words(name), tails[tails != tails.index], items)
    }


def _are_items(name: str, values: pd.Series, items: pd.Index) -> bool:
    distinct = pd.Series(values.unique(), dtype=object)
    found = distinct[distinct.isin(items)]
    if found.empty:
        return False
    several = values.index.has_duplicates
    if LINKS.search(name) and (several or not re.search(r"(^|_)(n|num|count|total)(_|$)", name)):
        return True
    if found.str.fullmatch(r"\d{1,5}").all():
        # Small numbers are item ids by chance too, so they must be lists that cover many items.
        covers = len(found) >= max(0.95 * len(distinct), 0.3 * len(items))
        return several and covers and not CODES.search(name)
    return len(found) >= len(distinct) / 2 and len(values) > 1
