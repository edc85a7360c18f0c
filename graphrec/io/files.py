"""A file's table as a DataFrame: CSV and its kin, Parquet, JSON Lines or a workbook."""

import bz2
import csv
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, cast

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from bs4 import UnicodeDammit
from python_calamine import CalamineError

from graphrec.errors import GraphrecError
from graphrec.io.columns import Role

MAX_BYTES = 4 * 2**30  # Of one text file, decompressed.
MAX_ROWS = 500_000_000  # Of a Parquet file.
MAX_LINE = 16 * 2**20
HEADER_WITHIN = 50  # Rows that may stand above the header.
SEPARATORS = ",;\t|"
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSED = (*OPENERS, ".zip")
PARQUET, JSON, WORKBOOK = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".xlsx", ".xls")
TABLES = (".csv", ".tsv", *PARQUET, *JSON, *WORKBOOK)
TEXT = pd.StringDtype("pyarrow")

Pick = Callable[[list[str]], list[str]]


def kind_of(path: Path) -> str:
    """A file's suffix, under any compression."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in COMPRESSED else suffix


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Reports a reader's failure as a problem with the file."""
    archives = (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
    parsers = (ValueError, csv.Error, pa.ArrowException, CalamineError, RecursionError)
    try:
        yield
    except GraphrecError:
        raise
    except (OSError, *archives, *parsers) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:300]
        raise GraphrecError(f"Cannot read {source}: {reason}.") from error


def open_binary(path: Path) -> BinaryIO:
    """Opens a file, decompressing it as its name says."""
    if path.suffix.lower() == ".zip":
        archive = zipfile.ZipFile(path)
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        if len(names) != 1:
            raise GraphrecError(f"{path} holds {len(names)} files. Unpack it, and name one.")
        return cast(BinaryIO, archive.open(names[0]))
    return OPENERS.get(path.suffix.lower(), open)(path, "rb")


def read_text(path: Path) -> bytes:
    """A text file, decompressed, as UTF-8."""
    with open_binary(path) as file:
        content, line = io.BytesIO(), 0
        while content.write(block := file.read(2**20)):
            _check_size(content.tell(), path)
            ending = max(block.rfind(b"\n"), block.rfind(b"\r"))
            line = len(block) - ending + (line if ending < 0 else 0)
            if line > MAX_LINE and kind_of(path) != ".json":
                raise GraphrecError(f"{path} has a line of over {MAX_LINE >> 20} MiB, the limit.")
    return utf8(content.getvalue())


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise GraphrecError(f"{path} holds over {MAX_BYTES >> 30} GiB. Save it as Parquet.")


def utf8(content: bytes) -> bytes:
    if content.isascii():  # Spares a large log two copies.
        return content
    return (
        UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    ).encode()


def read_table(path: Path, roles: Sequence[Role], pick: Pick = list) -> pd.DataFrame:
    """Reads a table whose header is the row that best fits ``roles``. Text stays text.

    Args:
        pick: Chooses the columns to read, from the names in the header.
    """
    kind = kind_of(path)
    with reading(path):
        if kind in PARQUET:
            file = pyarrow.parquet.ParquetFile(path)
            if file.metadata.num_rows > MAX_ROWS:
                raise GraphrecError(f"{path} holds over {MAX_ROWS:,} rows, which is the limit.")
            table = file.read(pick(file.schema_arrow.names))
            return table.to_pandas(ignore_metadata=True, types_mapper=_exact_integers)
        if kind in JSON:
            frame = _read_json(read_text(path), path)
        elif kind in WORKBOOK:
            frame = _read_workbook(path, roles)
        else:
            return _read_delimited(read_text(path), path, roles, pick)
        return frame[pick(list(frame.columns))]


def _exact_integers(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Without this, one missing id would round all long ids in its column to floats."""
    return pd.ArrowDtype(kind) if pa.types.is_integer(kind) else None


def _fit(row: Sequence[str], roles: Sequence[Role]) -> tuple[int, int]:
    """How well a row serves as the header."""
    return sum(bool(role.matches(row)) for role in roles), sum(map(bool, row))


def _read_delimited(content: bytes, path: Path, roles: Sequence[Role], pick: Pick) -> pd.DataFrame:
    header, separator, offset, best = [""], ",", 0, (0, 0)
    end = 0
    for line in content[: 2**20].splitlines(keepends=True)[:HEADER_WITHIN]:
        end += len(line)
        for candidate in SEPARATORS:
            cells = line.decode(errors="replace")[:100_000]
            row = next(csv.reader([cells], delimiter=candidate, skipinitialspace=True), [])
            row = [cell.strip() for cell in row]
            # A name that is found only once its separators are ignored is no match.
            split = [cell if set(cell).isdisjoint("\t;|") else "?" for cell in row]
            if (fit := _fit(split, roles)) > best:
                header, separator, offset, best = row, candidate, end, fit
    if not any(header):
        raise GraphrecError(f"{path} is empty.")
    wanted = set(pick(header))
    names = [str(place) for place in range(len(header))]
    used = [name for name, column in zip(names, header, strict=True) if column in wanted]
    uneven: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven.append(row.text)
        return "skip"

    def parse(body: pa.Buffer | bytes) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_LINE, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=set_aside
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(used, pa.large_string()), include_columns=used
            ),
        )

    table = parse(pa.py_buffer(content)[offset:] if offset < len(content) else b"\n")
    spaced = content.find(f'{separator} "'.encode(), offset) >= 0
    # A quote that never closes swallows the rows after it, so multi-line cells are checked.
    lines = content.count(b"\n", offset) + (not content.endswith(b"\n"))
    if uneven or spaced or (b'"' in content and len(table) < lines):
        table = parse(_even_rows(content[offset:].decode(), separator, len(header), path))
    frame = table.to_pandas(types_mapper=lambda _: TEXT)
    return frame.set_axis([header[int(name)] for name in used], axis=1)


def _even_rows(text: str, separator: str, width: int, path: Path) -> bytes:
    """Rewrites rows as typed by hand: with cells missing at the end, or spaces before quotes."""
    out = io.StringIO("\n")
    writer = csv.writer(out, delimiter=separator)
    lines = io.StringIO(text, newline="")
    rows, done = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for row in rows:
            if any(cell.strip() for cell in row[width:]):
                raise GraphrecError(
                    f"{path}: line {rows.line_num} below the header has {len(row)} cells, and the "
                    f"header has {width}: {separator.join(row)[:80]!r}. Quote cells that hold "
                    f"{separator!r}."
                )
            writer.writerow(row[:width] + [""] * (width - len(row)))
            done = rows.line_num
    except csv.Error as error:
        raise GraphrecError(
            f"{path}: line {done + 1} below the header opens a quote that does not close at the "
            f"end of a cell ({error})."
        ) from error
    return out.getvalue().encode()


def _read_json(content: bytes, path: Path) -> pd.DataFrame:
    """One object a line, or one array of objects. Numbers keep their spelling."""
    decode = json.JSONDecoder(parse_int=str, parse_float=str).decode
    if content.lstrip()[:1] == b"[":
        records = decode(content.decode())
    else:
        records = []
        for number, line in enumerate(content.splitlines(), 1):
            with reading(f"line {number} of {path}"):
                records += [decode(line.decode())] if line.strip() else []
    if not all(isinstance(record, dict) for record in records):
        raise GraphrecError(f"{path} must hold one JSON object for each row.")
    return pd.DataFrame(records, dtype=object)


def _read_workbook(path: Path, roles: Sequence[Role]) -> pd.DataFrame:
    """The sheet with the best header, and any others that continue it under the same one."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), path)
    sheets = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    headers = [
        (name, place, [str(cell).strip() for cell in row])
        for name, sheet in sheets.items()
        for place, row in enumerate(islice(sheet.itertuples(index=False), HEADER_WITHIN))
    ]
    if not headers:
        raise GraphrecError(f"{path} is empty.")
    header = max((row for _, _, row in headers), key=lambda row: _fit(row, roles))
    starts = {name: place for name, place, row in reversed(headers) if row == header}
    parts = [sheet.iloc[starts[name] + 1 :] for name, sheet in sheets.items() if name in starts]
    return pd.concat(parts, ignore_index=True).set_axis(header, axis=1)
