from pathlib import Path
from typing import Any

import pandas as pd

from graphrec.datasets.base import GraphDataset
from graphrec.io.own_tables import Table, add_items, add_relations, read_events
from graphrec.io.tables import Tables


class EventTable(GraphDataset):
    """Your own events, as a file or a DataFrame. Repeats are kept, and ties are baskets.

    Args:
        events: A user, an item and a time in each row.
        items: An item column, optionally a title, and attributes in the other columns.
        relations: Links between items: head, relation, tail.
        user_column, item_column, time_column: Columns that the usual names do not settle.
        time_format: ``day-first``, ``month-first``, ``seconds``, ``milliseconds``, ``unix``,
            ``excel``, or a strftime pattern.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    ties = "together"
    holdout = "time"

    def __init__(
        self,
        events: Table,
        items: Table | None = None,
        relations: Table | None = None,
        *,
        user_column: str | None = None,
        item_column: str | None = None,
        time_column: str | None = None,
        time_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.name = (
            "events" if isinstance(events, pd.DataFrame) else Path(events).name.split(".")[0]
        )
        self._tables = (events, items, relations)
        self._columns = (user_column, item_column, time_column, time_format)
        super().__init__(**kwargs)

    def sources(self) -> list[Path]:
        if any(isinstance(table, pd.DataFrame) for table in self._tables):
            return []
        return [Path(table) for table in self._tables if table is not None]

    def settings(self) -> Any:
        return self._columns, [table is None for table in self._tables]

    def read(self) -> Tables:
        events, items, relations = self._tables
        tables = read_events(events, *self._columns)
        if items is not None:
            add_items(tables, items, self._columns[1])
        if relations is not None:
            add_relations(tables, relations)
        return tables
