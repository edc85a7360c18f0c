"""The same graph with other, fewer or reordered events."""

import copy
from collections.abc import Mapping

from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.events import Events, columns_of
from graphrec.data.schema import FROM_EVENTS, INTERACTS
from graphrec.data.statistics import latest_time


def up_to(graph: HeteroData, part: int) -> HeteroData:
    """The graph without any trace of the events in later parts."""
    return select_events(graph, graph[INTERACTS].split <= part)


def select_events(graph: HeteroData, index: Tensor) -> HeteroData:
    """A shallow copy with the events at ``index``, a mask or positions, and all their columns."""
    events = graph[INTERACTS]
    columns = {name: column[index] for name, column in columns_of(graph).items()}
    return with_events(graph, events.edge_index[:, index], events.time[index], columns)


def with_events(
    graph: HeteroData, edge_index: Tensor, time: Tensor, columns: Mapping[str, Tensor] | None = None
) -> HeteroData:
    """A shallow copy with other events, and nothing that was derived from the old ones.

    Args:
        columns: The new events' columns. By default they take the old ones', row for row.
    """
    columns = columns_of(graph) if columns is None else columns
    for name, column in columns.items():
        if len(column) != len(time):
            raise ValueError(f"{len(time)} events have {len(column)} of {name}. Pass columns.")
    out = copy.copy(graph)
    for edge_type in (INTERACTS, *FROM_EVENTS):
        del out[edge_type]
    del out.negatives
    out[INTERACTS].update({"edge_index": edge_index, "time": time, **columns})
    if "now" in out:
        out.now = latest_time(Events.of(out, baskets=False))
    return out
