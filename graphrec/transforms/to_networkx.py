"""Small views of the graph, for drawing and for networkx's algorithms."""

from collections.abc import Mapping, Sequence

import networkx as nx
import torch
from torch_geometric.data import HeteroData

from graphrec.data.schema import attribute_types, edges_of, link_types
from graphrec.errors import GraphrecError


def category_graph(
    data: HeteroData, names: Sequence[str] | None = None, category: str = "category"
) -> nx.MultiDiGraph:
    """The edges that :class:`CategoryRelations` wrote, keyed by relation and with a ``weight``.

    Args:
        names: What to call each category. By default, its number.
    """
    edges = {r: edges_of(data, (category, r, category)) for r in ("complement", "substitute")}
    nodes = range(data[category].num_nodes) if names is None else names
    graph = nx.MultiDiGraph()
    graph.add_nodes_from(nodes)
    for relation, edge_index in edges.items():
        weights = data[category, relation, category].edge_weight.tolist()
        for (head, tail), weight in zip(edge_index.t().tolist(), weights, strict=True):
            graph.add_edge(nodes[head], nodes[tail], key=relation, weight=weight)
    return graph


def item_neighbourhood(
    data: HeteroData, item: int, hops: int = 1, names: Mapping[str, Sequence[str]] | None = None
) -> nx.MultiDiGraph:
    """The items within ``hops`` links of ``item``, the links among them, and their attributes.

    Nodes are ``(node type, name)`` pairs, and edges are keyed by relation.

    Args:
        names: What to call the nodes of each type. By default, their numbers.
    """
    size = data["item"].num_nodes
    if not 0 <= item < size:
        raise GraphrecError(f"There is no item {item}: items are numbered 0 to {size - 1}.")
    near = torch.arange(size) == item
    for _ in range(hops):
        before = near.clone()
        for edge_type in link_types(data):
            edges = data[edge_type].edge_index
            near[edges[:, before[edges].any(0)]] = True

    def node(node_type: str, index: int) -> tuple[str, str | int]:
        return node_type, names[node_type][index] if names else index

    graph = nx.MultiDiGraph()
    graph.add_node(node("item", item))
    for edge_type in link_types(data) + attribute_types(data):
        edges, target = data[edge_type].edge_index, edge_type[2]
        keep = near[edges].all(0) if target == "item" else near[edges[0]]
        for head, tail in edges[:, keep].t().tolist():
            graph.add_edge(node("item", head), node(target, tail), key=edge_type[1])
    return graph
