"""A user's events, items, relations and users, from files or DataFrames, as clean tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids, distinct_ids
from graphrec.io.columns import CATEGORY, HEAD, RELATION, TAIL, TITLE, snake_case
from graphrec.io.events import EventReader
from graphrec.io.files import reading
from graphrec.io.ids import read_ids, spelt_like
from graphrec.io.side_tables import SideReader
from graphrec.io.sources import Source, Table
from graphrec.io.tables import Tables
from graphrec.options import DataOptions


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
            attribute. Its ``Labels.ids`` will do, and also tell which users and items it has.
    """
    tables = _no_tables()
    tables.text_features, tables.text_model = True, options.text_model
    given = {"events": events, "items": items, "relations": relations, "users": users}
    for kind, table in given.items():
        if table is not None:
            with reading(source := Source(table, kind, options, tables, known)):
                if kind == "relations":
                    _add_relations(source)
                else:
                    (EventReader if kind == "events" else SideReader)(source).read()
    if known is None:
        _check_whole(tables, options)
    return tables


def read_events(
    table: Table,
    user_column: str | None = None,
    item_column: str | None = None,
    time_column: str | None = None,
    time_format: str | None = None,
    extra: Sequence[str] = (),
    **form: str | None,
) -> Tables:
    """Reads a benchmark's events as they are, with the ``extra`` columns that are present.

    Args:
        **form: Other fields of :class:`DataOptions`, such as ``separator``.
    """
    columns = {"user_column": user_column, "item_column": item_column, "time_column": time_column}
    options, tables = (
        DataOptions.parse(columns | form | {"time_format": time_format}),
        _no_tables(),
    )
    EventReader(Source(table, "events", options, tables), bare=True, extra=extra).read()
    return tables


def _no_tables() -> Tables:
    return Tables(pd.DataFrame({"user": [], "item": [], "time": np.empty(0, np.int64)}))


def _add_relations(source: Source) -> None:
    tables, roles = source.into, [HEAD, TAIL, RELATION]
    frame = source.read(roles)
    head, tail, relation = columns = [role.find(frame, str(source)) for role in roles]
    known = (source.known or {}).get("item", ())
    items = {*distinct_ids(tables.events["item"]), *tables.catalogue, *known}
    links = pd.DataFrame(
        {
            end: spelt_like(read_ids(frame[name], "item", source), list(items), source, "items")
            for end, name in (("head", head), ("tail", tail))
        }
    )
    links = source.complete(links.assign(relation=as_ids(frame[relation])), "links", (head, tail))
    names = links["relation"].map(lambda name: snake_case(name) or "link").astype(object)
    for name, pairs in links.groupby(names):
        tables.links[name] = pd.concat([tables.links.get(name), pairs[["head", "tail"]]])
    described = {column: (role.name, "") for column, role in zip(columns, roles, strict=True)}
    source.describe(described, "it has no role in a link")


def _check_whole(tables: Tables, options: DataOptions) -> None:
    """The checks that need all tables, and that one day's files need not pass."""
    names = [column["name"] for column in tables.columns if column["table"] in ("events", "items")]
    for role, chosen in ((TITLE, options.title_column), (CATEGORY, options.category_column)):
        if chosen is not None and not any(c["role"] == role.name for c in tables.columns):
            role.named(chosen).find(dict.fromkeys(names), "The data")
    if options.text_model and tables.titles is None and tables.descriptions is None:
        raise GraphrecError("--text-model needs titles. Name their column with --title-column.")
    events = tables.events
    if not 0 < len(events) < 10**6:
        return
    items = len({*distinct_ids(events["item"]), *tables.catalogue})
    pairs = events["user"].nunique() * items
    if pairs <= len(events) and len(events[["user", "item"]].drop_duplicates()) == pairs:
        tables.warnings.append(
            f"Every user has an event with all {items:,} items. No user has an unseen item, so "
            "the metrics mean nothing."
        )
