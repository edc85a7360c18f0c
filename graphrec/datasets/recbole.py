import csv
import io
from pathlib import Path
from typing import Any

import pandas as pd

from graphrec.datasets.base import GraphDataset
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids, in_bins
from graphrec.io.columns import ITEM, TIME, TITLE, USER, Role
from graphrec.io.files import TEXT, read_text
from graphrec.io.own_tables import read_events
from graphrec.io.tables import Tables


class RecBole(GraphDataset):
    """A folder of RecBole's atomic files: ``<name>.inter``, and optionally ``<name>.item``.

    ``token`` and ``token_seq`` item fields become attributes, and ``float`` fields are binned.

    Args:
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
        self.columns, self.time_format = (user_column, item_column, time_column), time_format
        self.separator, self.encoding = separator, encoding
        found = [Path(folder)] if Path(folder).is_file() else sorted(Path(folder).glob("*.inter"))
        if len(found) != 1:
            names = ", ".join(path.name for path in found) or "none"
            raise GraphrecError(f"{folder} must hold one .inter file (found: {names}).")
        self.path, self.name = found[0], found[0].stem
        super().__init__(**kwargs)

    def sources(self) -> list[Path]:
        return [path for path in (self.path, self.path.with_suffix(".item")) if path.exists()]

    def settings(self) -> Any:
        return self.columns, self.time_format, self.separator, self.encoding

    def read(self) -> Tables:
        header = _atomic_file(self.path, rows=0)
        roles = map(Role.named, (USER, ITEM, TIME), self.columns)
        columns = (role.find(header, str(self.path)) for role in roles)
        user, item, time = (f"{name}:{header[name][0]}" for name in columns)
        tables = read_events(self.path, user, item, time, self.time_format or "unix")
        for path in self.sources()[1:]:
            fields = _atomic_file(path)
            items = as_ids(fields.pop(ITEM.find(fields, str(path)))[1])
            tables.catalogue = items.dropna().unique()
            title = next(iter(TITLE.matches(fields)), None)
            for name, (kind, cells) in fields.items():
                cells = cells.set_axis(pd.Index(items, dtype=object))
                name = "category" if name == "categories" else name
                if name == title:
                    tables.titles = cells
                elif kind == "float":
                    numbers = pd.to_numeric(cells, errors="coerce").dropna().astype(float)
                    tables.attributes[name] = in_bins(numbers)
                elif kind in ("token", "token_seq"):
                    values = cells.str.split().explode() if kind == "token_seq" else cells
                    tables.attributes[name] = as_ids(values).dropna().astype(object)
        return tables


def _atomic_file(path: Path, rows: int | None = None) -> dict[str, tuple[str, pd.Series]]:
    """Each field's type and cells, by name."""
    source = path if rows == 0 else io.BytesIO(read_text(path))
    frame = pd.read_csv(
        source, sep="\t", dtype=TEXT, quoting=csv.QUOTE_NONE, na_filter=False, nrows=rows
    )
    return {column.partition(":")[0]: (column.partition(":")[2], frame[column]) for column in frame}
