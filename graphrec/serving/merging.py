"""A run's graph and labels, with later tables merged in."""

import copy
from collections import Counter
from dataclasses import replace

import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import BaseStorage

from graphrec.data import INTERACTS, Relations
from graphrec.data.events import columns_of
from graphrec.data.labels import COLUMN, Labels
from graphrec.data.schema import FROM_EVENTS, EdgeType, attribute_type, link_types
from graphrec.data.subgraphs import with_events
from graphrec.errors import GraphrecError
from graphrec.io.attributes import attribute_name
from graphrec.serving.reading import Additions

ENDS = ("user", "item")


def merge(graph: HeteroData, labels: Labels, added: Additions) -> tuple[HeteroData, Labels]:
    """The old nodes keep their numbers. The events are not sorted, and have no split."""
    if unknown := sorted(set(link_types(added.graph)) - set(graph.edge_types)):
        raise GraphrecError(
            f"The run was trained without {unknown[0][1]} (it has: "
            f"{', '.join(Relations.of(graph).names) or 'none'}). Leave that out, or fit again."
        )
    out = copy.copy(graph)
    for kind in graph.node_types:
        _add_nodes(out, kind, added.graph[kind].num_nodes)
    for edge_type in link_types(added.graph):
        _change_edges(out, edge_type, None, added.graph[edge_type].edge_index)
    listed = torch.zeros(out["item"].num_nodes, dtype=torch.bool)
    listed[pd.Index(added.labels.ids["item"]).get_indexer(list(added.tables.catalogue))] = True
    for name in {"words", "x"}.intersection(graph["item"].keys(), added.graph["item"].keys()):
        old, new = out["item"][name], added.graph["item"][name]
        out["item"][name] = torch.where((new.any(1) & (listed | ~old.any(1)))[:, None], new, old)
    for edge_type in graph.edge_types:
        if edge_type[0] in ENDS and edge_type[2] not in ENDS:
            _set_values(out, edge_type, added, listed)
    return _add_events(out, added), _merge_labels(labels, added.labels, listed.tolist())


def _add_nodes(graph: HeteroData, kind: str, count: int) -> None:
    """New nodes get zeros in ``x`` and the like."""
    store, before = graph[kind], graph[kind].num_nodes
    for name, rows in tensors_of(store, before).items():
        store[name] = torch.cat([rows, rows.new_zeros(count - before, *rows.shape[1:])])
    store.num_nodes = count


def _add_events(graph: HeteroData, added: Additions) -> HeteroData:
    old, new, fresh = graph[INTERACTS], added.graph[INTERACTS], ~added.held
    ours = columns_of(graph)
    theirs = {name: column[fresh] for name, column in columns_of(added.graph).items()}
    columns = {}
    for name, like in (theirs | ours).items():
        first = ours[name] if name in ours else _blank(name, like, old.num_edges)
        second = theirs[name] if name in theirs else _blank(name, like, int(fresh.sum()))
        columns[name] = torch.cat([first, second.to(like.dtype)])
    edge_index = torch.cat([old.edge_index, new.edge_index[:, fresh]], dim=1)
    return set_events(graph, edge_index, torch.cat([old.time, new.time[fresh]]), columns)


def set_events(
    graph: HeteroData, edge_index: Tensor, time: Tensor, columns: dict[str, Tensor]
) -> HeteroData:
    """A run cannot make again what ``fit(transform=)`` derived from its events, so that stays."""
    out = with_events(graph, edge_index, time, columns)
    for edge_type in set(FROM_EVENTS).intersection(graph.edge_types):
        out[edge_type].update(graph[edge_type].to_dict())
    return out


def _set_values(graph: HeteroData, edge_type: EdgeType, added: Additions, listed: Tensor) -> None:
    """A row of an item or user table replaces its values in the table's columns. What an event
    table says of an item only fills a gap. ``listed`` marks the items that have a row."""
    owner, _, kind = edge_type
    name = kind.removesuffix("_value") if kind.removesuffix("_value") in ENDS else kind
    if name not in (added.tables.attributes if owner == "item" else added.tables.user_attributes):
        return
    old, new = graph[edge_type].edge_index, graph[edge_type].edge_index[:, :0]
    if attribute_type(kind, owner) in added.graph.edge_types:
        new = added.graph[attribute_type(kind, owner)].edge_index
    had, replaced = (ends[0].bincount(minlength=graph[owner].num_nodes) > 0 for ends in (old, new))
    if owner == "item":
        columns = (c["name"] for c in added.tables.columns if c["table"] == "items")
        replaced = listed if name in map(attribute_name, columns) else listed & replaced
    _change_edges(graph, edge_type, ~replaced[old[0]], new[:, (replaced | ~had)[new[0]]])


def _change_edges(graph: HeteroData, edge_type: EdgeType, keep: Tensor | None, new: Tensor) -> None:
    """Drops the edges that neither ``keep`` marks nor ``new`` names, and adds those of ``new``
    that are missing. An edge that stays keeps its weight and whatever else it has."""
    store, width = graph[edge_type], graph[edge_type[2]].num_nodes
    old_key, new_key = (ends[0] * width + ends[1] for ends in (store.edge_index, new))
    if keep is not None:
        keep_edges(store, keep | torch.isin(old_key, new_key))
    new = new[:, ~torch.isin(new_key, old_key)]
    for name, rows in tensors_of(store, store.edge_index.size(1)).items():
        blank = _blank(name, rows, new.size(1))
        if name == "time":
            blank.fill_(graph[INTERACTS].time.max())
        store[name] = torch.cat([rows, blank])
    store.edge_index = torch.cat([store.edge_index, new], dim=1)
    if (reverse := (edge_type[2], f"rev_{edge_type[1]}", edge_type[0])) in graph.edge_types:
        del graph[reverse]
        graph[reverse].update(store.to_dict() | {"edge_index": store.edge_index.flip(0)})


def keep_edges(store: BaseStorage, keep: Tensor) -> None:
    for name, rows in tensors_of(store, len(keep)).items():
        store[name] = rows[keep]
    store.edge_index = store.edge_index[:, keep]


def tensors_of(store: BaseStorage, count: int) -> dict[str, Tensor]:
    """The tensors that have a row for each of a store's ``count`` nodes or edges."""
    return {
        name: rows
        for name, rows in store.items()
        if name != "edge_index" and isinstance(rows, Tensor) and rows.shape[:1] == (count,)
    }


def _blank(name: str, like: Tensor, count: int) -> Tensor:
    """Rows for edges that lack a column: a weight of 1, and otherwise the mark of no value."""
    missing = torch.nan if like.is_floating_point() else -1 if like.is_signed() else 0
    return like.new_full((count, *like.shape[1:]), 1 if name == "edge_weight" else missing)


def _merge_labels(old: Labels, new: Labels, listed: list[bool]) -> Labels:
    ids = {kind: raw for kind, raw in new.ids.items() if kind in old.ids or COLUMN in kind}
    titles = list(new.titles)
    for item, title in enumerate(old.titles):
        if title and not (listed[item] and titles[item]):
            titles[item] = title
    filtered = dict(old.filtered)
    for kind in filtered.keys() & ids.keys():
        arrived = set(ids[kind][len(old.ids[kind]) :])
        filtered[kind] = [raw for raw in filtered[kind] if raw not in arrived]
    return replace(
        old,
        ids=ids,
        titles=titles,
        dropped=dict(Counter(old.dropped) + Counter(new.dropped)),
        filtered=filtered,
        warnings=list(dict.fromkeys(old.warnings + new.warnings)),
    )
