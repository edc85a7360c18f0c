"""A run's graph and labels, with no trace of some users or items."""

import copy
import re
from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS
from graphrec.data.events import columns_of
from graphrec.data.labels import Labels
from graphrec.errors import GraphrecError
from graphrec.io.cells import BIN_NAME
from graphrec.serving.ids import REMOVED
from graphrec.serving.merging import ENDS, keep_edges, set_events, tensors_of


def without(
    graph: HeteroData, labels: Labels, kind: str, kept: Tensor
) -> tuple[HeteroData, Labels]:
    """Only the ``kept`` nodes of one kind, numbered afresh in their order."""
    out, number = copy.copy(graph), kept.cumsum(0) - 1
    for name, rows in tensors_of(out[kind], len(kept)).items():
        out[kind][name] = rows[kept]
    out[kind].num_nodes = int(kept.sum())
    for edge_type in graph.edge_types:
        store = out[edge_type]
        for side in (side for side, end in enumerate(edge_type[::2]) if end == kind):
            keep_edges(store, kept[store.edge_index[side]])
            store.edge_index[side] = number[store.edge_index[side]]
        if kind == "user" and "user" in store:
            keep_edges(store, kept[store["user"]])  # Whose edge it is, as of a transition.
            store["user"] = number[store["user"]]
    events = out[INTERACTS]
    if not len(events.time):
        raise GraphrecError(f"Removing these {kind}s would leave the run with no events.")

    flags = kept.tolist()
    ids = labels.ids | {kind: list(compress(labels.ids[kind], flags))}
    if kind == "item":
        labels = replace(labels, titles=list(compress(labels.titles, flags)))
    else:
        ids |= _without_own_values(graph, out, labels)
    return set_events(out, events.edge_index, events.time, columns_of(out)), replace(
        labels, ids=ids
    )


def forget(labels: Labels, kind: str, ids: list[str]) -> Labels:
    """Labels whose list of filtered ids, and whose warnings, name none of ``ids``.

    An item's id is noted as removed, so that later files do not bring it back. A user's is not.
    """
    gone, filtered = set(ids), dict(labels.filtered)
    if kind in filtered:
        filtered[kind] = [raw for raw in filtered[kind] if raw not in gone]
    if kind == "item" and gone:
        filtered[REMOVED] = sorted(gone.union(filtered.get(REMOVED, ())))
    spellings = {re.escape(text) for raw in gone for text in (raw, repr(raw)[1:-1])}
    named = re.compile(rf"(?<!\w)({'|'.join(spellings)})(?!\w)")
    warnings = [warning for warning in labels.warnings if not (gone and named.search(warning))]
    return replace(labels, filtered=filtered, warnings=warnings)


def _without_own_values(
    before: HeteroData, after: HeteroData, labels: Labels
) -> dict[str, list[str]]:
    """The values of user attributes, with those blanked that no remaining user has. Their nodes
    stay, so that no model's table moves. A range of numbers is nobody's own."""
    values = {}
    for edge_type in before.edge_types:
        if edge_type[0] == "user" and (kind := edge_type[2]) not in ENDS:
            had, has = (graph[edge_type].edge_index[1] for graph in (before, after))
            values[kind] = names = list(labels.ids[kind])
            for node in had[~torch.isin(had, has)].tolist():
                if not (" to " in names[node] and BIN_NAME.fullmatch(names[node])):
                    names[node] = f"(removed {node})"
    return values
