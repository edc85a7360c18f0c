"""From whatever a user calls their data to a graph and its labels."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from torch_geometric.data import Dataset, HeteroData

from graphrec.data.kinds import named
from graphrec.data.labels import Labels
from graphrec.data.schema import essentials
from graphrec.datasets.amazon import Amazon
from graphrec.datasets.base import GraphDataset, apply, filter_graph
from graphrec.datasets.demo import Demo
from graphrec.datasets.event_table import EventTable
from graphrec.datasets.movielens import RELEASES, MovieLens
from graphrec.datasets.recbole import RecBole
from graphrec.datasets.rechorus import ReChorus
from graphrec.datasets.xing import Xing
from graphrec.errors import GraphrecError, suggest
from graphrec.io.files import SIDE_TABLES, TABLES, kind_of, parts_of
from graphrec.io.parts import stem_of
from graphrec.options import DataOptions
from graphrec.options.data import READING

type Data = str | os.PathLike | pd.DataFrame | Dataset | HeteroData

FILTERS = ("min_user_events", "min_item_events", "repeats")
TABLE_OPTIONS = (*SIDE_TABLES, *READING)
RECBOLE_OPTIONS = (
    "user_column",
    "item_column",
    "time_column",
    "time_format",
    "separator",
    "encoding",
)
AMAZON_OPTIONS = ("amazon_subset", "category_level")


def load_data(
    data: Data, options: dict[str, Any], recipe: dict[str, Any] | None = None
) -> tuple[str, HeteroData, Labels]:
    """Reads ``data``, and returns a name for it, its graph and its labels.

    Args:
        options: Fields of :class:`DataOptions`. Those that name tables may be DataFrames.
        recipe: A recipe's filters. They apply to raw data only, and ``options`` win.
    """
    name, graph, labels = load_described(data, options, recipe)
    # The account of the columns quotes even those that were left out, so no run may keep it.
    return name, graph, replace(labels, columns=[])


def load_described(
    data: Data, options: dict[str, Any], recipe: dict[str, Any] | None = None
) -> tuple[str, HeteroData, Labels]:
    """As :func:`load_data`, with what became of each column in ``labels.columns``."""
    frames = {name: value for name, value in options.items() if isinstance(value, pd.DataFrame)}
    parsed = DataOptions.parse({name: options[name] for name in options.keys() - frames.keys()})
    given = parsed.model_dump(exclude_unset=True, exclude_none=True) | frames
    if isinstance(data, Dataset | HeteroData):
        _refuse(given, (*TABLE_OPTIONS, *AMAZON_OPTIONS, "repeats"), "a graph or a dataset")
        name, graph, labels = _in_memory(data)
        return name, *filter_graph(graph, labels, parsed.min_user_events, parsed.min_item_events)

    make = partial(EventTable, data) if isinstance(data, pd.DataFrame) else _find(data, parsed)
    kind: Any = make.func
    takes = {EventTable: TABLE_OPTIONS, RecBole: RECBOLE_OPTIONS}.get(kind, ())
    _refuse(given, (name for name in TABLE_OPTIONS if name not in takes), f"{kind.__name__} data")
    _refuse(given, () if kind is Amazon else AMAZON_OPTIONS, f"{kind.__name__} data")
    if "amazon_subset" in given:
        given["subset"] = given.pop("amazon_subset")
    applies = () if kind.preprocessed else FILTERS + AMAZON_OPTIONS * (kind is Amazon)
    dataset = make(**{k: v for k, v in (recipe or {}).items() if k in applies} | given)
    return dataset.name, named(essentials(dataset[0]), dataset.labels), dataset.labels


def _refuse(given: dict[str, Any], names: Iterable[str], what: str) -> None:
    for name in names:
        if name in given:
            raise GraphrecError(f"--{name.replace('_', '-')} does not apply to {what}.")


def _in_memory(data: Dataset | HeteroData) -> tuple[str, HeteroData, Labels]:
    if isinstance(data, GraphDataset):
        graph, labels = apply(data.transform or (lambda graph: graph), data.get(0), data.labels)
        if any(len(labels.ids[kind]) != graph[kind].num_nodes for kind in ("user", "item")):
            raise GraphrecError("A transform that drops users or items must set their n_id.")
        return data.name, named(essentials(graph), labels), labels
    graph = data if isinstance(data, HeteroData) else data[0]
    if not isinstance(graph, HeteroData):
        raise GraphrecError(f"The dataset must hold a HeteroData (found: {type(graph).__name__}).")
    graph = essentials(graph)
    return "graph", graph, Labels.numbering(graph)


def _find(data: Any, options: DataOptions) -> "partial[GraphDataset]":
    """A path wins over a name, but for a folder that holds no data."""
    if not isinstance(data, str | os.PathLike):
        raise GraphrecError(
            f"The data must be a name, a path, a DataFrame, a dataset or a HeteroData "
            f"(found: {type(data).__name__})."
        )
    path, name = Path(data).expanduser(), str(data)
    if path.is_file():
        return partial(RecBole if path.suffix == ".inter" else EventTable, path)
    if path.is_dir() and (found := _in_folder(path, options)):
        return found
    if name.lower() == "demo":
        return partial(Demo)
    if name.lower() == "demo-signals":
        return partial(Demo, signals=True)
    if name.lower() in RELEASES:
        return partial(MovieLens, name=name)
    if amazon := re.fullmatch(r"amazon-(\d{4})/(.+)", name, re.IGNORECASE):
        return partial(Amazon, category=amazon[2], year=int(amazon[1]))
    if path.is_dir():
        listed = ", ".join(sorted(child.name for child in path.iterdir())[:12]) or "nothing"
        raise GraphrecError(
            f"{path} is in no known layout (found: {listed}). Name the file that holds the events."
        )
    raise GraphrecError(
        f"There is no file, folder or dataset {name}.{suggest(name, ['demo', *RELEASES])} Datasets "
        f"are demo, demo-signals, {', '.join(RELEASES)}, and names such as "
        "amazon-2014/Office_Products."
    )


def _in_folder(folder: Path, options: DataOptions) -> "partial[GraphDataset] | None":
    if ReChorus.holds(folder):
        return partial(ReChorus, folder)
    if any(folder.glob("*.inter")):
        return partial(RecBole, folder)
    if MovieLens.layout(folder):
        return partial(MovieLens, folder=folder)
    if Amazon.layout(folder, options.amazon_subset):
        return partial(Amazon, folder=folder)
    if Xing.holds(folder):
        return partial(Xing, folder)

    def is_table(path: Path) -> bool:
        return bool(parts_of(path)) if path.is_dir() else kind_of(path) in TABLES

    def table(*stems: str) -> Path | None:
        found = [p for p in sorted(folder.iterdir()) if stem_of(p) in stems and is_table(p)]
        if len(found) > 1:
            raise GraphrecError(
                f"{folder} holds both {found[0].name} and {found[1].name}. Name one."
            )
        return next(iter(found), None)

    events = table("events", "interactions", folder.resolve().name.lower())
    if events is None and not parts_of(folder):
        return None
    sides: dict[str, Any] = {name: table(name) for name in SIDE_TABLES}
    return partial(EventTable, events or folder, **sides)
