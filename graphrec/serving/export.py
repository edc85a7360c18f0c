"""Writing recommendations a batch at a time."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from graphrec.errors import CONTROL, GraphrecError
from graphrec.io.atomic import atomic

NUMBERS = {"rank": pa.int64(), "score": pa.float32()}


def write_frames(frames: Iterable[pd.DataFrame], path: Path, overwrite: bool) -> None:
    """Writes a file, whole or not at all, in the format that its name says."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".json", ".parquet"):
        raise GraphrecError(f"{path} must end in .csv, .json or .parquet.")
    if path.exists() and not overwrite:
        raise GraphrecError(f"{path} exists. Choose another name, or pass --overwrite.")
    with atomic(path) as scratch:
        if kind == ".parquet":
            _write_parquet(frames, scratch)
        else:
            with scratch.open("w", encoding="utf-8", newline="") as file:
                (write_csv if kind == ".csv" else write_json)(frames, file)


def write_json(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    opening = "["
    for frame in frames:
        if len(frame):
            file.write(opening + frame.to_json(orient="records")[1:-1])
            opening = ",\n"
    file.write("[]\n" if opening == "[" else "]\n")


def write_csv(frames: Iterable[pd.DataFrame], file: TextIO) -> None:
    for number, frame in enumerate(frames):
        for column in frame.columns.difference(list(NUMBERS)):
            frame[column] = as_cells(frame[column])
        frame.to_csv(file, index=False, header=number == 0, lineterminator="\n")


def as_cells(texts: pd.Series) -> pd.Series:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    cells = texts.astype("string[pyarrow]").str.replace(CONTROL.pattern, " ", regex=True)
    formula = cells.str.match(r" *[=+\-@]") & ~cells.str.fullmatch(r"-?\d+")
    return cells.mask(formula.fillna(False), "'" + cells)


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    frames = iter(frames)
    first = next(frames)
    schema = pa.schema([(name, NUMBERS.get(name, pa.string())) for name in first.columns])
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for frame in itertools.chain([first], frames):
            writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))
