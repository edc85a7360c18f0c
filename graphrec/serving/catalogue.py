"""Sets of a run's items: by category, and by relation to one item."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.labels import Labels
from graphrec.data.schema import attribute_edges, attribute_types, category_of, link_types
from graphrec.errors import GraphrecError, suggest
from graphrec.io.cells import as_id
from graphrec.serving.histories import listed


def in_categories(graph: HeteroData, labels: Labels, categories: Any) -> Tensor:
    """The items in any of the categories. ``brand=Acme`` names another attribute's value."""
    attributes, found = [edge_type[2] for edge_type in attribute_types(graph)], []
    for text in map(as_id, listed(categories)):
        kind, _, name = text.partition("=")
        if kind not in attributes or not name:
            kind, name = category_of(graph) or "", text
        if not kind:
            raise GraphrecError("The items of this run have no categories or other attributes.")
        if name not in labels.ids[kind]:
            raise GraphrecError(f"There is no {kind} {name!r}.{suggest(name, labels.ids[kind])}")
        item, value = attribute_edges(graph, kind)
        found.append(item[value == labels.ids[kind].index(name)])
    return torch.cat([torch.empty(0, dtype=torch.long), *found])


def related_items(graph: HeteroData, item: int) -> dict[str, Tensor]:
    """For each relation, the other items that ``item`` links to or shares a value with."""
    related = {}
    for edge_type in link_types(graph):
        head, tail = graph[edge_type].edge_index
        related[edge_type[1]] = tail[head == item]
    for edge_type in attribute_types(graph):
        owner, value = graph[edge_type].edge_index
        related[edge_type[2]] = owner[torch.isin(value, value[owner == item])]
    return {name: items[items != item].unique() for name, items in related.items()}
