from pathlib import Path
from typing import Any

import pandas as pd

from graphrec.datasets.base import GraphDataset
from graphrec.io.files import parts_of
from graphrec.io.own_tables import Table, read_tables
from graphrec.io.tables import Tables
from graphrec.options.data import READING, DataOptions


class EventTable(GraphDataset):
    """Your own events. Repeats are kept, and ties are baskets.

    Each table is a file, a folder of parts, or a DataFrame.

    Args:
        events: A user, an item and a time in each row.
        items: An item column, optionally a title, and attributes in the other columns.
        relations: Links between items: head, relation, tail.
        users: A user column, and attributes in the other columns.
        **kwargs: The reading options of :class:`DataOptions`, such as ``user_column``,
            ``time_format`` and ``encoding``, and the arguments of :class:`GraphDataset`.
    """

    ties = "together"
    holdout = "time"

    def __init__(
        self,
        events: Table,
        items: Table | None = None,
        relations: Table | None = None,
        users: Table | None = None,
        **kwargs: Any,
    ) -> None:
        in_memory = isinstance(events, pd.DataFrame)
        self.name = "events" if in_memory else Path(events).absolute().name.split(".")[0]
        self._tables = (events, items, relations, users)
        self._options = DataOptions.parse({name: kwargs.pop(name, None) for name in READING})
        super().__init__(**kwargs)

    def sources(self) -> list[Path]:
        if any(isinstance(table, pd.DataFrame) for table in self._tables):
            return []
        paths = (Path(table).expanduser() for table in self._tables if table is not None)
        return [file for path in paths for file in (path.is_dir() and parts_of(path)) or [path]]

    def settings(self) -> Any:
        """The paths are among them because warnings quote them as they were given."""
        return self._options.model_dump(include=set(READING)), list(map(str, self._tables))

    def read(self) -> Tables:
        return read_tables(*self._tables, options=self._options)
