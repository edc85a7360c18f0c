"""A user's events, items and relations, from files or DataFrames, as clean tables."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from graphrec.errors import GraphrecError
from graphrec.io.cells import (
    as_amounts,
    as_ids,
    as_values,
    in_bins,
    in_known_bins,
    one_spelling,
)
from graphrec.io.columns import (
    HEAD,
    ITEM,
    RELATION,
    TAIL,
    TIME,
    TITLE,
    USER,
    Role,
    plain,
)
from graphrec.io.files import TEXT, Pick, read_table
from graphrec.io.tables import Tables
from graphrec.io.times import as_seconds
from graphrec.options import DataOptions

Table: TypeAlias = str | Path | pd.DataFrame

CODES = re.compile(r"(.*_)?(id|code|category|brand)")  # Numbers in these name things.
NOT_ATTRIBUTES = re.compile(r"(.*_)?(description|url|image|link)|unnamed_\d+|")


def read_tables(
    events: Table | None = None,
    items: Table | None = None,
    relations: Table | None = None,
    users: Table | None = None,
    *,
    options: DataOptions,
    known: dict[str, list[str]] | None = None,
) -> Tables:
    """Reads the tables that are given. Of ``options``, only those of reading apply.

    Args:
        known: Marks the tables as additions to a run, and holds its attributes' values by
            attribute. Its ``Labels.ids`` will do, and also tell which ids are items.
    """
    columns = (options.user_column, options.item_column, options.time_column, options.time_format)
    no_events = pd.DataFrame({"user": [], "item": [], "time": []})
    tables = Tables(no_events) if events is None else read_events(events, *columns)
    if items is not None:
        add_items(tables, items, options.item_key or options.item_column, known)
    if relations is not None:
        add_relations(tables, relations)
    return tables


def read_events(
    table: Table,
    user_column: str | None = None,
    item_column: str | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    extra: Sequence[str] = (),
) -> Tables:
    """Reads events, with any titles beside them, and the ``extra`` columns that are present."""
    roles = [USER.named(user_column), ITEM.named(item_column), TIME.named(time_column)]
    source = _name(table, "The event table")

    def pick(columns: list[str]) -> list[str]:
        found = [role.find(columns, source) for role in roles]
        others = [c for c in columns if plain(c) == "date" or c in extra]
        return list(dict.fromkeys(found + others + TITLE.matches(columns)[:1]))

    frame, dropped = _frame(table, roles, pick), Counter[str]()
    user, item, time = (role.find(frame.columns, source) for role in roles)
    if len({user, item, time}) < 3:
        raise GraphrecError(f"The user, item and time columns of {source} must all differ.")
    events = pd.DataFrame({"user": as_ids(frame[user]), "item": as_ids(frame[item])})
    events["time"] = _time_cells(frame, time)
    events = _complete(events, "events", (user, item), dropped)
    events["time"] = as_seconds(events["time"], time_format, f"Column {time} of {source}")
    for column in set(extra).intersection(frame.columns):
        events[column] = frame[column]
    tables = Tables(events, dropped=dropped)
    # A review's title names the review, not the item.
    if (title := TITLE.matches(frame.columns)) and plain(item) != "parentasin":
        names = pd.DataFrame({"item": events["item"], "title": as_ids(frame[title[0]])}).dropna()
        counts = names.astype(object).value_counts().sort_index().sort_values(kind="stable")
        commonest = counts.index.to_frame().drop_duplicates("item", keep="last")
        tables.titles = commonest.set_index("item")["title"]
    return tables


def add_items(
    tables: Tables,
    table: Table,
    item_column: str | None = None,
    known: dict[str, list[str]] | None = None,
) -> None:
    """Adds an item table: its items, its titles, and every other column as an attribute.

    Args:
        known: The attribute values of a run that the items are for. Numbers go into its bins.
    """
    own = () if item_column is None else (plain(item_column),)
    role, source = (
        replace(ITEM, tiers=(*own, *ITEM.tiers[:-1], "id", ITEM.tiers[-1])),
        _name(table, "The item table"),
    )
    frame = _frame(table, [role])
    key = role.find(frame.columns, source)
    rows = _complete(as_ids(frame[key]).to_frame("item"), "item rows", (key,), tables.dropped)
    if len(rows) and plain(rows["item"].iloc[-1]) in ("total", "totals", "grandtotal", "sum"):
        rows = rows[:-1]
        tables.dropped["rows of totals"] += 1
    frame = frame.loc[rows.index].set_axis(pd.Index(rows["item"], dtype=object)).drop(columns=key)
    if (
        known is None
        and len(frame)
        and len(tables.events)
        and set(tables.events["item"].unique()).isdisjoint(frame.index)
    ):
        raise GraphrecError(
            f"No id in column {key} of {source} (such as {frame.index[0]!r}) is an item of the "
            "events. Check that both tables write ids in the same way."
        )
    tables.catalogue = frame.index.unique()
    title = next(iter(TITLE.matches(frame.columns)), None)
    for column, cells in frame.items():
        name = snake_case(column)
        if column == title:
            tables.titles = pd.concat([tables.titles, as_ids(cells).dropna().astype(object)])
        elif NOT_ATTRIBUTES.fullmatch(name):
            tables.dropped[f"cells of the item column {name or 'without a name'}"] += int(
                as_ids(cells).count()
            )
        else:
            name = "category" if name == "categories" else name
            values = _attribute(name, as_values(cells), (known or {}).get(name, []), tables.dropped)
            tables.attributes[name] = pd.concat([tables.attributes.get(name), values])


def _attribute(name: str, values: pd.Series, known: list[str], dropped: Counter[str]) -> pd.Series:
    """A column's values: numbers in bins, or else text."""
    amounts = None if CODES.fullmatch(name) or values.empty else as_amounts(values)
    if amounts is not None:
        bins = in_known_bins(amounts, known) if known else in_bins(amounts)
        if bins is not None:
            dropped[f"cells of the item column {name} that are no number"] += len(values) - len(
                bins
            )
            return bins
    return one_spelling(values, known)


def add_relations(tables: Tables, table: Table) -> None:
    """Adds a table of links between items."""
    roles, source = [HEAD, TAIL, RELATION], _name(table, "The relation table")
    frame = _frame(table, roles)
    columns = [role.find(frame.columns, source) for role in roles]
    links = pd.DataFrame({r.name: as_ids(frame[c]) for r, c in zip(roles, columns, strict=True)})
    links = _complete(links, "links", columns[:2], tables.dropped)
    names = links["relation"].astype(object).map(lambda name: snake_case(name) or "link")
    tables.links |= dict(iter(links.groupby(names)))


def snake_case(name: object) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", str(name)).casefold()).strip("_")


def _name(table: Table, otherwise: str) -> str:
    return otherwise if isinstance(table, pd.DataFrame) else str(table)


def _frame(table: Table, roles: Sequence[Role], pick: Pick = list) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        return read_table(Path(table), roles, pick)
    named_index = any(name not in (None, *table.columns) for name in table.index.names)
    frame = table.reset_index(drop=not named_index).rename(columns=str)
    return frame.loc[:, frame.columns.isin(pick(list(frame.columns)))]


def _time_cells(frame: pd.DataFrame, column: str) -> pd.Series:
    """The time column with empty cells missing, and a clock time joined to its date column."""
    cells = frame[column]
    if pd.api.types.is_numeric_dtype(cells) or pd.api.types.is_datetime64_any_dtype(cells):
        return cells
    cells = cells.astype(TEXT).str.strip()
    cells = cells.mask(cells == "")
    dates = [other for other in frame.columns if plain(other) == "date" and other != column]
    if dates and cells.str.match(r"\d{1,2}:\d\d").any():
        day = _time_cells(frame[dates[:1]], dates[0]).astype(TEXT).str.removesuffix(" 00:00:00")
        return day + " " + cells.fillna("00:00")
    return cells


def _complete(
    rows: pd.DataFrame, what: str, header: Sequence[str], dropped: Counter[str]
) -> pd.DataFrame:
    """The rows with no missing cell. Others are counted by their first missing one."""
    missing = rows.isna()
    gone = missing.all(axis=1)
    dropped["empty rows"] += int(gone.sum())
    again = pd.concat([rows.iloc[:, n] == name for n, name in enumerate(header)], axis=1).all(
        axis=1
    )
    dropped["repeated headers"] += int(again.sum())
    gone |= again
    for column in rows.columns:
        dropped[f"{what} with no {column}"] += int((missing[column] & ~gone).sum())
        gone |= missing[column]
    return rows[~gone].copy() if gone.any() else rows
