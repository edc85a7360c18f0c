"""Names of the graph's edge types, and which of them are relations between items."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.errors import GraphrecError

EdgeType = tuple[str, str, str]

INTERACTS: EdgeType = ("user", "interacts", "item")
FOLLOWED_BY: EdgeType = ("item", "followed_by", "item")
CO_OCCURS: EdgeType = ("item", "co_occurs", "item")

#: Edge types made from events. They hold the answers to queries, so they are never relations.
FROM_EVENTS = (FOLLOWED_BY, CO_OCCURS)

#: Values of the events' ``split`` attribute.
TRAIN, VALID, TEST = 0, 1, 2


def attribute_type(name: str, owner: str = "item") -> EdgeType:
    """The edge type that joins items, or users, to the values of an attribute."""
    return (owner, "belongs_to" if name == "category" else f"has_{name}", name)


def link_types(graph: HeteroData) -> list[EdgeType]:
    """Item-to-item relations, in order of name."""
    return sorted(
        (head, name, tail)
        for head, name, tail in graph.edge_types
        if head == tail == "item" and (head, name, tail) not in FROM_EVENTS
    )


def attribute_types(graph: HeteroData) -> list[EdgeType]:
    """Item-to-value relations, in order of the attribute's name."""
    found = [t for t in graph.edge_types if t[0] == "item" and t[2] not in ("item", "user")]
    return sorted(found, key=lambda edge_type: edge_type[::-1])


def category_of(graph: HeteroData) -> str | None:
    """The graph's ``category_attribute``, or the attribute named category, or else the first."""
    names = [edge_type[2] for edge_type in attribute_types(graph)]
    wanted = (getattr(graph, "category_attribute", None), "category", *names)
    return next((name for name in wanted if name in names), None)


def ties_of(graph: HeteroData) -> str:
    """How the graph's events at one time are treated, unless a protocol says otherwise."""
    return getattr(graph, "ties", "together")


def holdout_of(graph: HeteroData) -> str:
    """The graph's split, unless a protocol says otherwise: ``time`` or ``last``."""
    return getattr(graph, "holdout", "last") if getattr(graph, "timed", True) else "last"


def settings_of(graph: HeteroData) -> dict[str, str | int]:
    """What the graph says about itself: ``ties``, ``timed``, ``category_attribute`` and so on."""
    return {key: value for key, value in graph.stores[0].items() if isinstance(value, str | int)}


def edges_of(graph: HeteroData, edge_type: EdgeType) -> Tensor:
    """An edge type's ``edge_index``. Unlike ``graph[edge_type]``, a misspelt type is an error."""
    if edge_type not in graph.edge_types:
        found = ", ".join("/".join(other) for other in graph.edge_types) or "no edges"
        raise GraphrecError(f"The graph has no {'/'.join(edge_type)} edges (found: {found}).")
    return graph[edge_type].edge_index


def attribute_edges(graph: HeteroData, name: str) -> Tensor:
    """The edges from items to the node type ``name``, whatever their relation is called."""
    found = (edge_type for edge_type in attribute_types(graph) if edge_type[2] == name)
    return edges_of(graph, next(found, attribute_type(name)))


@dataclass(frozen=True)
class Relations:
    """A graph's relations, with the values of all attributes numbered in one range."""

    num_items: int
    links: dict[str, Tensor]
    """``[2, E]`` head and tail items, by relation name."""
    attributes: dict[EdgeType, Tensor]
    """``[2, E]`` items and values, by edge type."""
    offsets: list[int]
    """The first value of each attribute, then the number of all values."""

    @classmethod
    def of(cls, graph: HeteroData) -> "Relations":
        attributes, offsets = {}, [0]
        for edge_type in attribute_types(graph):
            item, value = graph[edge_type].edge_index
            attributes[edge_type] = torch.stack([item, value + offsets[-1]])
            offsets.append(offsets[-1] + graph[edge_type[2]].num_nodes)
        links = {edge_type[1]: graph[edge_type].edge_index for edge_type in link_types(graph)}
        return cls(graph["item"].num_nodes, links, attributes, offsets)

    @property
    def names(self) -> list[str]:
        """The links' names, then the attributes'."""
        return [*self.links, *(edge_type[2] for edge_type in self.attributes)]

    @property
    def num_values(self) -> int:
        return self.offsets[-1]

    @property
    def value_blocks(self) -> tuple[int, ...]:
        """The rows of a table of values: each attribute's number of them, or one spare row."""
        return tuple(end - begin for begin, end in pairwise(self.offsets)) or (1,)


def join(edge_indices: list[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Concatenates edge lists into sources, targets, and the list that each edge came from."""
    source, target = torch.cat([torch.empty(2, 0, dtype=torch.long), *edge_indices], dim=1)
    sizes = torch.tensor([edges.size(1) for edges in edge_indices], dtype=torch.long)
    return source, target, torch.arange(len(sizes)).repeat_interleave(sizes)


def check(graph: HeteroData) -> None:
    """Refuses a graph that does not follow the schema."""
    if INTERACTS not in graph.edge_types or "time" not in graph[INTERACTS]:
        raise GraphrecError(
            f"The graph needs the edge type {INTERACTS} with a time for each edge "
            f"(found: {', '.join(map(str, graph.edge_types)) or 'no edges'})."
        )
    events = graph[INTERACTS]
    if events.time.dtype != torch.long or events.time.shape != (events.edge_index.size(1),):
        raise GraphrecError(
            f"Event times must be int64 seconds, one for each of {events.edge_index.size(1)} "
            f"edges (found: {events.time.dtype}, shape {list(events.time.shape)})."
        )
    for edge_type in [INTERACTS, *link_types(graph), *attribute_types(graph)]:
        if "edge_index" not in graph[edge_type]:
            raise GraphrecError(f"The edge type {edge_type} has no edge_index.")
        for node_type, index in zip(edge_type[::2], graph[edge_type].edge_index, strict=True):
            size = graph[node_type].num_nodes if node_type in graph.node_types else None
            if size is None:
                raise GraphrecError(f"Set graph[{node_type!r}].num_nodes.")
            if index.numel() and not 0 <= index.min() <= index.max() < size:
                raise GraphrecError(f"{edge_type} names a {node_type} outside 0 to {size - 1}.")


def essentials(graph: HeteroData) -> HeteroData:
    """A checked copy on the CPU, with only what models read and runs store."""
    check(graph)
    out = HeteroData()
    out.stores[0].update(settings_of(graph) | {"ties": ties_of(graph)})
    for edge_type in [INTERACTS, *link_types(graph), *attribute_types(graph)]:
        out[edge_type].edge_index = graph[edge_type].edge_index.cpu().long()
        for kind in edge_type[::2]:
            out[kind].num_nodes = graph[kind].num_nodes
    for name, column in graph[INTERACTS].items():
        if name != "edge_index" and isinstance(column, Tensor):
            out[INTERACTS][name] = column.cpu()
    if "split" in graph[INTERACTS]:
        out[INTERACTS].split = graph[INTERACTS].split.to("cpu", torch.int8)
        if "negatives" in graph:
            out.negatives = graph.negatives.to("cpu", torch.int32)
    return out
