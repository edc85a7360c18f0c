import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphrec.datasets.base import GraphDataset
from graphrec.datasets.parts import join_parts
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids, as_values
from graphrec.io.columns import ITEM
from graphrec.io.files import TEXT, read_table, reading
from graphrec.io.own_tables import read_events
from graphrec.io.tables import Tables

PARTS = ("train.csv", "dev.csv", "test.csv")
RENAMED = {"complement": "also_buy", "substitute": "also_view"}


class ReChorus(GraphDataset):
    """A folder in ReChorus's layout. It keeps its own split and its own negatives.

    Args:
        folder: Holds ``train.csv``, and optionally ``dev.csv``, ``test.csv`` and
            ``item_meta.csv``. With ``train.csv`` alone it is an unsplit log.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    preprocessed = True

    def __init__(self, folder: str | Path, **kwargs: Any) -> None:
        self.folder = Path(folder)
        self.name = self.folder.resolve().name
        super().__init__(**kwargs)

    @staticmethod
    def holds(folder: Path) -> bool:
        """Whether a folder has ``train.csv``, with ReChorus's header or beside its other files."""
        train = folder / "train.csv"
        if not train.is_file():
            return False
        if (folder / "dev.csv").exists() or (folder / "item_meta.csv").exists():
            return True
        with reading(train), train.open("rb") as file:
            header = re.findall(rb"\w+", file.readline(2**16))
        return header == [b"user_id", b"item_id", b"time"] and not (folder / "test.csv").exists()

    def sources(self) -> list[Path]:
        optional = [self.folder / "item_meta.csv", *(self._title_files() or ())]
        return self._parts() + [path for path in optional if path.exists()]

    def read(self) -> Tables:
        parts = [
            read_events(path, time_format="unix", extra=["neg_items"]) for path in self._parts()
        ]
        lists = [
            part.events.pop("neg_items") if "neg_items" in part.events else None for part in parts
        ]
        tables = join_parts(parts)
        if len(parts) > 1 and all(cells is not None for cells in lists[1:]):
            tables.negatives = self._negatives(pd.concat(lists[1:]))
            tables.catalogue = pd.unique(tables.negatives.ravel())
        if (self.folder / "item_meta.csv").exists():
            self._add_items(tables)
        if files := self._title_files():
            tables.titles = _titles(*files)
        return tables

    def _parts(self) -> list[Path]:
        """All three, if either held-out file is there."""
        paths = [self.folder / name for name in PARTS]
        return paths if any(path.exists() for path in paths[1:]) else paths[:1]

    def _title_files(self) -> tuple[Path, Path] | None:
        pairs = ((path, path.with_suffix(".item2index")) for path in self.folder.glob("*.text"))
        return next((pair for pair in sorted(pairs) if pair[1].exists()), None)

    def _negatives(self, cells: pd.Series) -> np.ndarray:
        row, items = _lists(cells)
        if len(counts := np.unique(np.bincount(row, minlength=len(cells)))) > 1 or not len(items):
            raise GraphrecError(
                f"The neg_items lists in {self.folder} must all have one positive length "
                f"(found: {', '.join(map(str, counts[:5]))})."
            )
        return items.reshape(len(cells), -1)

    def _add_items(self, tables: Tables) -> None:
        path = self.folder / "item_meta.csv"
        frame = read_table(path, [ITEM])
        frame.index = pd.Index(as_ids(frame[ITEM.find(frame.columns, str(path))]), dtype=object)
        frame = frame[frame.index.notna()]
        tables.catalogue = [*tables.catalogue, *frame.index]
        for column, cells in frame.items():
            prefix, name = column[:2], column[2:]
            if prefix == "i_":
                values = as_values(cells)
                tables.attributes[name] = values[values != "0"]
            elif prefix == "r_":
                row, tails = _lists(cells)
                links = pd.DataFrame({"head": frame.index[row], "tail": tails})
                tables.links[RENAMED.get(name, name)] = links


def _lists(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The ids in cells such as ``[1, 2]``, each with its row."""
    lists = pc.split_pattern(pa.array(cells.astype(TEXT).str.strip("[] ")), ",")
    ids = as_ids(pd.Series(pc.list_flatten(lists), dtype=TEXT))
    known = ids.notna().to_numpy()
    return np.asarray(pc.list_parent_indices(lists))[known], ids.to_numpy(object)[known]


def _titles(text: Path, index: Path) -> pd.Series:
    """Titles from the pair of files that some folders carry: asin to text, and asin to id."""
    texts, ids = (
        pd.read_csv(
            path, sep="\t", header=None, index_col=0, dtype=str, quoting=3, na_filter=False
        )[1]
        for path in (text, index)
    )
    return pd.Series(ids.index.map(texts.to_dict()), index=ids.to_numpy())
