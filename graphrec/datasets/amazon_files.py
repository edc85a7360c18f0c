"""Amazon's raw files, read as streams that keep only the fields needed."""

import ast
import html
import json
import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from graphrec.errors import GraphrecError
from graphrec.io.cells import as_ids
from graphrec.io.files import MAX_LINE, TEXT, kind_of, open_binary, reading

LINKS = {
    "also_buy": ("also_bought", "also_buy"),
    "also_view": ("also_viewed", "also_view"),
    "bought_together": ("bought_together",),
}
#: The user, item, time and rating fields of each release's reviews.
REVIEW_FIELDS = {
    2014: ("reviewerID", "asin", "unixReviewTime", "overall"),
    2018: ("reviewerID", "asin", "unixReviewTime", "overall"),
    2023: ("user_id", "parent_asin", "timestamp", "rating"),
}
LONGEST_CATEGORY = 80  # Characters.
SENTENCE = re.compile(r"(\S+ ){3,}\S*[a-z][.!]")
AMOUNT = r"\$?(\d[\d,]*(?:\.\d+)?)"
PRICE = re.compile(rf"(?:from )?{AMOUNT}(?: - {AMOUNT})?")


class Product(NamedTuple):
    asin: str
    title: str | None
    brand: str | None
    price: float | None
    paths: list[list[str]]
    """Category paths, each from the top level down."""
    links: dict[str, list[str]]


def read_reviews(path: Path, year: int, dropped: Counter[str]) -> pd.DataFrame:
    """A ratings or reviews file as ``user``, ``item``, ``time`` in seconds, and ``rating``."""
    user, item, time, rating = fields = REVIEW_FIELDS[year]
    schema = pa.schema(
        zip(fields, [pa.string(), pa.string(), pa.int64(), pa.float32()], strict=True)
    )
    with reading(path), open_binary(path) as file:
        if kind_of(path) == ".csv":
            names = [item, user] if year == 2018 else [user, item]
            layout = pyarrow.csv.ReadOptions(
                column_names=None if year == 2023 else [*names, rating, time], use_threads=False
            )
            columns = pyarrow.csv.ConvertOptions(column_types=schema, include_columns=fields)
            batches = pyarrow.csv.open_csv(file, layout, convert_options=columns)
        else:
            blocks = pyarrow.json.ReadOptions(block_size=MAX_LINE, use_threads=False)
            only = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore")
            batches = pyarrow.json.open_json(file, blocks, only)
        frame = batches.read_all().to_pandas(types_mapper={pa.string(): TEXT}.get)
    events = pd.DataFrame({"user": as_ids(frame[user]), "item": as_ids(frame[item])})
    events = events.assign(time=frame[time] // (1000 if year == 2023 else 1)).dropna()
    dropped["reviews with no user, item or time"] += len(frame) - len(events)
    if frame[rating].notna().any():
        events["rating"] = frame[rating].loc[events.index]
    return events.astype({"time": "int64"})


def read_products(path: Path, year: int, wanted: Container[str] | None = None) -> Iterator[Product]:
    """The products of a metadata file. Lines about items that are not ``wanted`` are not parsed."""
    key = REVIEW_FIELDS[year][1]
    asins = re.compile(rf"""["']{key}["']: ?["']([^"']*)""".encode())
    with reading(path), open_binary(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), b""), 1):
            if len(line) == MAX_LINE:
                raise GraphrecError(f"Line {number} of {path} is over {MAX_LINE >> 20} MiB long.")
            found = [asin.decode("latin-1") for asin in asins.findall(line)]
            if line.isspace() or (
                found and wanted is not None and not any(a in wanted for a in found)
            ):
                continue
            try:
                record = ast.literal_eval(line.decode()) if year == 2014 else json.loads(line)
                product = _product(record, key)
            except (SyntaxError, ValueError, TypeError, KeyError, AttributeError, MemoryError):
                raise GraphrecError(
                    f"Line {number} of {path} is no product of Amazon's {year} release."
                ) from None
            if wanted is None or product.asin in wanted:
                yield product


def _product(record: dict[str, Any], key: str) -> Product:
    related = record.get("related") or record
    links = {
        name: [str(asin) for field in fields for asin in related.get(field) or ()]
        for name, fields in LINKS.items()
    }
    paths = record.get("categories") or record.get("category") or []
    paths = paths if paths and isinstance(paths[0], list) else [paths]
    paths = [[name for name in map(_text, path) if name] for path in paths]
    if "category" in record:
        bullets = set(map(_text, record.get("feature") or ()))
        paths = [_without_marketing(path, bullets) for path in paths]
    if not any(paths) and (top := _text(record.get("main_cat") or record.get("main_category"))):
        paths = [[top]]
    brand = _text(record.get("brand") or record.get("store"))
    return Product(
        str(record[key]),
        _text(record.get("title")),
        None if (brand or "").casefold() == "unknown" else brand,
        _price(record.get("price")),
        [path for path in paths if path],
        links,
    )


def _without_marketing(path: list[str], bullets: Container[str | None]) -> list[str]:
    """In 2018, a path may run on into the bullet points of the product's page."""
    for level, name in enumerate(path):
        if (level and name in bullets) or len(name) > LONGEST_CATEGORY or SENTENCE.fullmatch(name):
            return path[:level]
    return path


def _text(cell: object) -> str | None:
    """A cell without its HTML. Some hold a tag that was cut off, or a whole script."""
    if not isinstance(cell, str) or "var aPageStart" in cell:
        return None
    return " ".join(html.unescape(re.sub(r"</?[A-Za-z][^>]*>?", " ", cell)).split()) or None


def _price(cell: object) -> float | None:
    """A number, or the middle of a range. Anything else, such as stray CSS, is no price."""
    if not (found := PRICE.fullmatch(str(cell).strip())):
        return None
    ends = [float(end.replace(",", "")) for end in found.groups() if end]
    return sum(ends) / len(ends)
