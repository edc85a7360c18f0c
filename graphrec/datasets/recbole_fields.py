"""The typed fields of RecBole's files: their header, and what each item field becomes."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from graphrec.errors import GraphrecError
from graphrec.io.attributes import attribute_name, likeliest_category, links_in, why_useless
from graphrec.io.cells import as_ids, as_values, in_bins
from graphrec.io.columns import ITEM, TITLE, Role, words
from graphrec.io.files import open_binary, reading, utf8
from graphrec.io.headers import Form
from graphrec.io.ids import NOTHING
from graphrec.io.sources import LEFT_OUT, Source
from graphrec.io.tables import Tables
from graphrec.options import DataOptions

SEPARATOR = re.compile(r':(?:token|float)(?:_seq)?"?([^\w"]+)')
TITLES = re.compile(r"((item|movie|book|app|product|track|song|game|business)_)?(title|name)")
#: RecBole types these as lists of words, though each cell names one thing.
NAMES = re.compile(r"(.*_)?(city|country|brand|author|artist|publisher|developer|store)(_name)?")
PROSE = re.compile(r"(.*_)?(address|abstract|summary|text|desc)")
SENTENCE = r"(?:\S+ ){5,}\S*[a-z][.!?](?:\W|$)"  # Split into words, prose would pass for tags.
NO_VALUE = (*NOTHING, "unknown", "(no genres listed)")


@dataclass(frozen=True)
class Header:
    """The first line of an atomic file."""

    path: Path
    options: DataOptions
    """With this file's separator."""
    columns: dict[str, str]
    """Each field as it is written, ``name:type``, by name."""

    @classmethod
    def of(cls, path: Path, options: DataOptions) -> "Header":
        with reading(path), open_binary(path) as file:
            start = utf8(file.read(2**16) + file.readline(2**16), Form(encoding=options.encoding))
        line = re.split("[\r\n]", start.decode().lstrip())[0].rstrip()
        shown = found[1].strip(" ") or " " if (found := SEPARATOR.search(line)) else None
        separator = shown or options.separator or "\t"
        fields = filter(None, (field.strip(' "') for field in line.split(separator)))
        columns = {_name(field): field for field in fields}
        return cls(path, options.model_copy(update={"separator": separator}), columns)

    @property
    def types(self) -> dict[str, str]:
        return {name: field[len(name) + 1 :] or "token" for name, field in self.columns.items()}

    def find(self, role: Role) -> str:
        """The name of the field that has a role."""
        return role.named(role.chosen and _name(role.chosen)).find(self.columns, str(self.path))

    def source(self, kind: str, into: Tables, **options: str) -> Source:
        return Source(self.path, kind, self.options.model_copy(update=options), into)


def add_item_fields(tables: Tables, header: Header, item: str) -> None:
    """Adds a ``.item`` file. Its id field is ``item``, as in the events, or has a usual name."""
    role = replace(ITEM, tiers=(*ITEM.tiers, "id"), option=None)
    key = header.columns[item if item in header.columns else header.find(role)]
    source = header.source("items", tables)
    frame = source.read([ITEM.named(key)])
    frame = frame.set_axis(pd.Index(as_ids(frame[key]), dtype=object)).loc[
        lambda f: f.index.notna()
    ]
    tables.catalogue = frame.index.unique()
    used = pd.Index(tables.events["item"].unique(), dtype=object)
    if len(frame) and len(used) and not used.isin(frame.index).any():
        raise GraphrecError(
            f"No id in {header.path} (such as {frame.index[0]!r}) is an item of the events (such "
            f"as {used[0]!r}). If another field holds their items, name it with --item-column."
        )
    items = used.union(frame.index.unique(), sort=False)
    titles = [*filter(lambda name: TITLES.fullmatch(words(name)), header.columns)]
    title = next(iter(TITLE.matches(titles) or titles or TITLE.matches(header.columns)), None)
    roles = {key: ("item", "")}
    for name, kind in header.types.items():
        if (column := header.columns[name]) == key:
            continue
        cells = frame[column].str.strip()
        cells = cells[(cells != "") & (~cells.isin(NO_VALUE) | (name == title))]
        if name == title:
            tables.titles, roles[column] = cells[cells != "nan"], ("title", "")
        else:
            roles[column] = _add_field(tables, name, kind, cells, items)
        if roles[column][0] == LEFT_OUT:
            tables.dropped[f"cells of the item column {name}"] += len(cells)
    tables.category = likeliest_category(tables.attributes)
    source.describe(roles, "")


def _add_field(
    tables: Tables, name: str, kind: str, cells: pd.Series, items: pd.Index
) -> tuple[str, str]:
    """Adds a field as what it is. Returns its role, and a note."""
    if kind == "float_seq":
        return LEFT_OUT, "it holds lists of numbers"
    if TITLES.fullmatch(words(name)):
        return LEFT_OUT, "it is a second title"
    if PROSE.fullmatch(words(name)) or cells.str.contains(SENTENCE).sum() > len(cells) / 2:
        return LEFT_OUT, "it holds free text"
    if kind == "float":
        values = in_bins(pd.to_numeric(cells, errors="coerce").dropna().astype(float))
    else:
        listed = kind == "token_seq" and not NAMES.fullmatch(words(name))
        values = _tokens(cells) if listed else as_ids(cells).dropna().astype(object)
        if links := links_in(name, cells, values, items):
            for relation, tails in links.items():
                tables.links[relation] = pd.DataFrame({"head": tails.index, "tail": tails.array})
            return "links", ", ".join(links)
        if reason := why_useless(name, cells, values):
            return LEFT_OUT, reason
        if name.endswith("year") and (years := values.str.fullmatch(r"\d{4}")).mean() > 0.5:
            # RecBole takes a film's year from its first brackets, which may hold another title.
            tables.dropped[f"cells of the item column {name} that are no year"] += int(
                (~years).sum()
            )
            values = values[years.to_numpy(bool)]
    tables.attributes[attribute_name(name)] = values
    return "attribute", f"{values.nunique():,} {'bins' if kind == 'float' else 'values'}"


def _tokens(cells: pd.Series) -> pd.Series:
    """A row for each value of cells like ``a b``, ``a b, c``, ``a b|c`` or ``'a, b', 'c'``."""

    def share(pattern: str) -> float:
        return float(cells.str.contains(pattern).sum()) / max(len(cells), 1)

    if share(r"""^\[?['"].*['"]\]?$|^\[.*\]$""") > 0.5:
        return as_values("[" + cells.str.strip("[]") + "]")
    mark = next((mark for mark in (r"\|", ";", ",") if share(mark) > 0.1), r"\s")
    return as_values(cells, mark)


def _name(field: str) -> str:
    return re.sub(r":(token|float)(_seq)?$", "", field)
