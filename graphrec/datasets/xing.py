from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from graphrec.datasets.base import GraphDataset
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids
from graphrec.io.files import reading
from graphrec.io.tables import Tables

CLICK = "1"
NULLS = ("", "NULL", "null", "\\N", "NaN", "nan", "None")
ATTRIBUTES = ("career_level", "discipline_id", "industry_id", "region")


class Xing(GraphDataset):
    """Clicks on job postings from the RecSys Challenge 2017, as KDA's paper uses them.

    The data was given to participants only, so it is never downloaded.

    Args:
        folder: Holds ``interactions.csv`` and ``items.csv``.
        **kwargs: The arguments of :class:`GraphDataset`.
    """

    name = "xing"
    default_repeats = "last"

    def __init__(self, folder: str | Path, **kwargs: Any) -> None:
        self.folder = Path(folder)
        super().__init__(**kwargs)

    @staticmethod
    def holds(folder: Path) -> bool:
        path = folder / "interactions.csv"
        if not path.is_file() or not (folder / "items.csv").is_file():
            return False
        return {"interaction_type", "created_at"} <= set(_header(path))

    def sources(self) -> list[Path]:
        return [self.folder / "interactions.csv", self.folder / "items.csv"]

    def read(self) -> Tables:
        interactions, items = self.sources()
        clicks, rows = [], 0
        fields = ("user_id", "item_id", "created_at", "interaction_type")
        with reading(interactions):  # Most of its rows are impressions, so it is streamed.
            batches = _stream(interactions, fields)
            for batch in batches:
                rows += len(batch)
                clicks.append(batch.filter(pc.equal(batch["interaction_type"], CLICK)))
            frame = pa.Table.from_batches(clicks, batches.schema).to_pandas()
            events = pd.DataFrame(
                {
                    "user": as_ids(frame["user_id"]),
                    "item": as_ids(frame["item_id"]),
                    "time": frame["created_at"].astype("float64[pyarrow]"),
                }
            ).dropna()
        tables = Tables(events.astype({"time": "int64"}))
        tables.dropped["interactions that are not clicks"] = rows - len(frame)
        tables.dropped["clicks with no user, item or time"] = len(frame) - len(events)
        with reading(items):
            frame = _stream(items, ("id", *ATTRIBUTES)).read_pandas().set_index("id")
        for column, values in frame.items():
            tables.attributes[column.removesuffix("_id")] = values[values != "0"].dropna()
        return tables


def _header(path: Path) -> list[str]:
    """The column names, without the table name before each."""
    with path.open(encoding="utf-8", errors="replace") as file:
        return [name.strip().rpartition(".")[2] for name in file.readline(2**16).split("\t")]


def _stream(path: Path, fields: tuple[str, ...]) -> pa.RecordBatchReader:
    header = _header(path)
    if missing := [field for field in fields if field not in header]:
        raise GraphrecError(f"{path} has no column {missing[0]} (found: {', '.join(header)}).")
    return pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(column_names=header, skip_rows=1),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(fields, pa.string()),
            include_columns=fields,
            null_values=NULLS,
            strings_can_be_null=True,
        ),
    )
