"""Reading the tables that come after a run was fitted, in the run's own terms."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import EdgeStorage

from graphrec.data import INTERACTS, Events
from graphrec.data.kinds import is_target_kind, kinds_of, named, usual_kind
from graphrec.data.labels import COLUMN, Labels
from graphrec.data.tables import build_graph
from graphrec.errors import GraphrecError, suggest
from graphrec.io.event_times import ENOUGH
from graphrec.io.own_tables import Table, read_tables
from graphrec.io.tables import Tables
from graphrec.io.times import REAL_FROM
from graphrec.options.data import READING, DataOptions
from graphrec.runs.run import Run
from graphrec.serving.ids import REMOVED, notice


class Additions(NamedTuple):
    """Later tables, and their graph. In it the run's nodes keep their numbers."""

    tables: Tables
    graph: HeteroData
    labels: Labels
    held: Tensor
    """Whether the run already holds each of the graph's events."""


def reading_options(run: Run, given: dict[str, Any]) -> DataOptions:
    """The options that the run's data was read with, but for those that are ``given``."""
    if strange := sorted(given.keys() - set(READING)):
        raise GraphrecError(
            f"There is no reading option {strange[0]}.{suggest(strange[0], READING)}"
        )
    saved = {name: value for name, value in run.source["options"].items() if name in READING}
    return DataOptions.parse(saved | given)


def read_additions(run: Run, given: dict[str, Table | None], reading: dict[str, Any]) -> Additions:
    """Reads the tables that ``given`` names, and says on standard error what looks wrong."""
    tables = read_tables(**given, options=reading_options(run, reading), known=run.labels.ids)
    _leave_out(tables, run.labels.filtered.get(REMOVED, []))
    past = run.split.events
    if not tables.timed and past.timed and past.time.max() >= REAL_FROM:
        raise GraphrecError(
            "The run's events have dates, and the new events have only an order. Give them dates, "
            "or say how theirs are written with --time-format."
        )
    kinds = kinds_of(run.split.graph)
    first = run.labels.ids | ({COLUMN + "event": kinds} if kinds else {})
    graph, labels = build_graph(tables, run.split.graph.ties, True, first=first)
    graph = named(graph, labels)
    events = graph[INTERACTS]
    if not tables.timed and not any(column["role"] == "time" for column in tables.columns):
        events.time += _first_row(past, events.edge_index[:, events.time.argsort()])
    for reason, count in labels.dropped.items():
        notice(f"Dropped {count:,} {reason}.")
    for warning in labels.warnings:
        notice(f"Warning: {warning}")
    held = _held(past, events)
    _settle_kinds(run, graph)
    return Additions(tables, graph, labels, held)


def _settle_kinds(run: Run, graph: HeteroData) -> None:
    """Gives a table with no kinds the run's usual one, and says what becomes of a new kind."""
    events, known = graph[INTERACTS], kinds_of(run.split.graph)
    if "event" not in events and len(events.time) and (usual := usual_kind(run.split.graph)) >= 0:
        events.event = torch.full_like(events.time, usual, dtype=torch.int32)
        notice(f"The new events have no kind, so they count as {known[usual]}.")
    for name in kinds_of(graph)[len(known) :]:
        fate = "predicted" if is_target_kind(name, run.split.protocol) else "only history"
        notice(f"The kind of event {name!r} is new to the run, and is {fate}.")


def _leave_out(tables: Tables, items: list[str]) -> None:
    """Exports go on naming an item after it was removed, and must not bring it back."""
    if items:
        gone = tables.events["item"].isin(items)
        tables.dropped["events of removed items"] += int(gone.sum())
        tables.events = tables.events[~gone]
        tables.catalogue = pd.Index(list(tables.catalogue), dtype=object).difference(items)


def _held(past: Events, events: EdgeStorage) -> Tensor:
    """Which events ``past`` holds. Of an event that it holds n times, those are the first n.

    Where both sides say so, a view is not the purchase of the same second, nor is its return.
    """
    if not len(events.time):
        return torch.zeros(0, dtype=torch.bool)
    near = past.time >= events.time.min()
    pairs = [*zip((past.user, past.item), events.edge_index, strict=True), (past.time, events.time)]
    if "event" in events and "event" in past.columns and (past.columns["event"][near] >= 0).all():
        pairs.append((past.columns["event"], events.event))
    if "quantity" in events and "quantity" in past.columns:
        pairs.append((past.columns["quantity"] < 0, events.quantity < 0))
    rows = pd.DataFrame(
        {n: torch.cat([old[near], new]).numpy() for n, (old, new) in enumerate(pairs)}
    )
    event = rows.groupby(list(rows), sort=False).ngroup()  # Equal for equal rows.
    old, new = event[: int(near.sum())], event[int(near.sum()) :]
    copies = np.bincount(old, minlength=len(event))
    return torch.tensor(new.groupby(new).cumcount().to_numpy() < copies[new])


def _first_row(past: Events, rows: Tensor) -> int:
    """Where (user, item) ``rows`` ``[2, N]`` with no times begin in a log that has none either:
    at the first place from which the two agree, or else after its end."""
    order = past.time.argsort()
    log = torch.stack([past.user[order], past.item[order]])
    for begin in (log == rows[:, :1]).all(0).nonzero().flatten().tolist() if rows.numel() else ():
        overlap = log[:, begin : begin + rows.size(1)]
        reaches_end = begin + rows.size(1) >= log.size(1)
        is_telling = reaches_end or rows.size(1) >= ENOUGH
        if is_telling and torch.equal(overlap, rows[:, : overlap.size(1)]):
            return int(past.time[order[begin]])
    return int(past.time.max()) + 1
