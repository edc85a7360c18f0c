import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphrec.datasets.base import GraphDataset
from graphrec.datasets.parts import join_parts
from graphrec.datasets.recbole_fields import Header, add_item_fields
from graphrec.errors import GraphrecError
from graphrec.io.columns import ITEM, RATING, TIME, USER
from graphrec.io.events import EventReader
from graphrec.io.tables import Tables
from graphrec.io.times import REAL_FROM
from graphrec.options import DataOptions

#: What the training, validation and test files are called, between the name and ``.inter``.
PARTS = (("train", "part1"), ("valid", "validation", "val", "dev", "part2"), ("test", "part3"))
PART = re.compile(rf"(?:(.*)[._])?({'|'.join(name for names in PARTS for name in names)})")
UNREAD = (".user", ".kg", ".link", ".net")


class RecBole(GraphDataset):
    """RecBole's atomic files: ``<name>.inter``, and optionally ``<name>.item`` beside it.

    ``token`` and ``token_seq`` item fields become attributes, or links if they list items, and
    ``float`` fields are binned. Files that are already split keep their split.

    Args:
        folder: A ``.inter`` file, or a folder with one, or with ``<name>.train.inter``,
            ``<name>.valid.inter`` and ``<name>.test.inter``.
        user_column, item_column, time_column: Fields that the usual names do not settle, with or
            without their types.
        time_format, separator, encoding: As in :class:`DataOptions`. Each file's header shows its
            separator.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        user_column: str | None = None,
        item_column: str | None = None,
        time_column: str | None = None,
        time_format: str | None = None,
        separator: str | None = None,
        encoding: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.name, self.parts = _find_parts(Path(folder).expanduser())
        self.chosen = {USER: user_column, ITEM: item_column, TIME: time_column}
        self.options = DataOptions.parse(
            {"time_format": time_format, "separator": separator, "encoding": encoding}
        )
        super().__init__(**kwargs)

    def sources(self) -> list[Path]:
        return self.parts + self._beside(".item")

    def settings(self) -> Any:
        return [*self.chosen.values()], self.options, self._beside(*UNREAD)

    def read(self) -> Tables:
        items = [Header.of(path, self.options) for path in self._beside(".item")]
        headers = [Header.of(path, self.options) for path in self.parts]
        item = self._item_field(headers[0], items)
        tables = join_parts([self._events(header, item) for header in headers])
        latest = tables.events["time"].max()
        if self.options.time_format is None and latest < REAL_FROM:
            tables.timed = False
            tables.warnings.append(
                f"The times of {self.name} end at {latest}, so they give only an order, and gaps "
                "and trend are off. If they are seconds, pass --time-format seconds."
            )
        for header in items:
            add_item_fields(tables, header, item)
        tables.warnings += [f"{path} is not read." for path in self._beside(*UNREAD)]
        return tables

    def _beside(self, *suffixes: str) -> list[Path]:
        names = (self.parts[0].with_name(self.name + suffix) for suffix in suffixes)
        return [path for path in names if path.is_file()]

    def _item_field(self, events: Header, items: list[Header]) -> str:
        """RecBole joins its files by a field's name, so the one that both have names the item."""
        role = ITEM.named(self.chosen[ITEM])
        tokens = [name for name, kind in events.types.items() if kind == "token"]
        shared = [name for header in items for name in tokens if name in header.types]
        if role.chosen is None and "item_id" in tokens:
            return "item_id"
        if role.chosen is None and len(shared) == 1 and not role.matches(tokens):
            return shared[0]
        return events.find(role)

    def _events(self, header: Header, item: str) -> Tables:
        time_format, time = self.options.time_format, TIME.named(self.chosen[TIME])
        if f"{item}_list" in header.types and not (time.chosen or time.matches(header.types)):
            raise GraphrecError(
                f"{header.path} holds a history in each row ({item}_list), and not an event. "
                "Name the .inter file that the histories were cut from."
            )
        roles = [USER.named(self.chosen[USER]), ITEM.named(item)]
        roles += [time] if time_format != "order" or time.chosen else []
        columns = {f"{role.name}_column": header.columns[header.find(role)] for role in roles}
        ratings = [header.columns[name] for name in RATING.matches(header.types)[:1]]
        tables = Tables(pd.DataFrame())
        source = header.source("events", tables, time_format=time_format or "unix", **columns)
        reader = EventReader(source, bare=True, extra=ratings)
        reader.read()
        for column in ratings:
            codes, texts = pd.factorize(tables.events.pop(column))
            numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float32, na_value=np.nan)
            tables.events["rating"] = numbers[codes]
            reader.roles[column] = ("rating", "")
        source.describe(reader.roles, "it has no role in an event")
        return tables


def _find_parts(path: Path) -> tuple[str, list[Path]]:
    """The data's name, and its one file of events or the files of its split, in order."""
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.inter"))
    found = {file: match for file in files if (match := PART.fullmatch(file.stem))}
    names = {
        found[file][1] or path.resolve().stem if file in found else file.stem for file in files
    }
    if len(files) == 1:  # A lone part goes by its data's name only to find that item file.
        name, (file,) = names.pop(), files
        is_part = file.with_name(f"{name}.item").exists() and not file.with_suffix(".item").exists()
        return name if is_part else file.stem, files
    train, valid, test = ([file for file in found if found[file][2] in part] for part in PARTS)
    if len(names) == len(train) == len(test) == 1 and len(valid) <= 1:
        return names.pop(), train + valid + test
    raise GraphrecError(
        f"{path} must hold one .inter file, or the train, valid and test parts of one (found: "
        f"{', '.join(file.name for file in files) or 'none'}). Name the file to read."
    )
