"""Names of the graph's edge types, and which of them are relations between items."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch_geometric import EdgeIndex, Index
from torch_geometric.data import HeteroData

from graphrec.errors import GraphrecError

EdgeType = tuple[str, str, str]

INTERACTS: EdgeType = ("user", "interacts", "item")
REV_INTERACTS: EdgeType = ("item", "rev_interacts", "user")
FOLLOWED_BY: EdgeType = ("item", "followed_by", "item")
CO_OCCURS: EdgeType = ("item", "co_occurs", "item")

#: Edge types made from events. They hold the answers to queries, so they are never relations.
FROM_EVENTS = (FOLLOWED_BY, CO_OCCURS)

#: What a graph may say about itself. ``graph[name]`` would give that, and not a node type.
SETTINGS: tuple[str, ...] = (
    "ties",
    "holdout",
    "timed",
    "basket_gap",
    "now",
    "negatives",
    "left_out",
)
SETTINGS += ("event_kinds", "usual_kind")

#: Values of the events' ``split`` attribute.
TRAIN, VALID, TEST = 0, 1, 2

#: The column that a split gives the events if some are no targets, and its values. A ``SEEN``
#: event is of a target kind, but has a negative quantity or too low a rating.
ROLE = "event_role"
HISTORY, SEEN, TARGET = 0, 1, 2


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


def timed_types(graph: HeteroData) -> list[EdgeType]:
    """The edge types that have a ``time``, but for the events and their reverse."""
    events = (INTERACTS, REV_INTERACTS)
    return [t for t, store in graph.edge_items() if t not in events and "time" in store]


def extras(graph: HeteroData) -> list[str]:
    """Names what the graph holds beyond its events' ends, times and baskets, links and attributes.

    A tensor goes by its own name, such as ``rating``, ``x`` or ``edge_weight``. Then there are
    ``user attributes``, and edge types such as ``user/views/item``, but not their reverses.
    """
    relations = [INTERACTS, *link_types(graph), *attribute_types(graph)]
    stores = [*(graph[edge_type] for edge_type in relations), *graph.node_stores, graph.stores[0]]
    found = [
        name
        for store in stores
        for name, value in store.items()
        if isinstance(value, Tensor)
        and name
        not in ("edge_index", "time", "split", "basket", ROLE, "negatives", "n_id", "words")
    ]
    for edge_type in graph.edge_types:
        if edge_type == attribute_type(edge_type[2], "user"):
            found.append("user attributes")
        elif edge_type not in relations and not is_reverse(graph, edge_type):
            found.append("/".join(edge_type))
    return list(dict.fromkeys(found))


def is_reverse(graph: HeteroData, edge_type: EdgeType) -> bool:
    """Whether an edge type is named as ``ToUndirected`` names the reverse of another."""
    head, name, tail = edge_type
    return name.startswith("rev_") and (tail, name.removeprefix("rev_"), head) in graph.edge_types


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


def settings_of(graph: HeteroData) -> dict[str, str | int | float]:
    """What the graph says about itself: ``ties``, ``timed``, ``category_attribute`` and so on."""
    return {k: v for k, v in graph.stores[0].items() if isinstance(v, str | int | float)}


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
    for kind, store in graph.node_items():
        if kind in SETTINGS:
            raise GraphrecError(f"The name {kind} is reserved. Give that attribute another name.")
        if isinstance(x := store.get("x"), Tensor) and x.shape[:1] != (store.num_nodes,):
            raise GraphrecError(
                f"The x of {kind} needs a row for each of {store.num_nodes} nodes "
                f"(found: shape {list(x.shape)})."
            )
    for edge_type, store in graph.edge_items():
        if len(store):  # Reading a misspelt key leaves an empty store behind.
            _check_edges(graph, edge_type)


def _check_edges(graph: HeteroData, edge_type: EdgeType) -> None:
    store = graph[edge_type]
    edges = store.get("edge_index")
    if not isinstance(edges, Tensor):
        raise GraphrecError(f"The edge type {edge_type} has no edge_index.")
    if edges.dim() != 2 or len(edges) != 2 or (edges.is_floating_point() and edges.numel()):
        raise GraphrecError(
            f"The edge_index of {edge_type} must be two rows of integers "
            f"(found: {edges.dtype}, shape {list(edges.shape)})."
        )
    for kind, index in zip(edge_type[::2], _plain(edges), strict=True):
        size = graph[kind].num_nodes if kind in graph.node_types else None
        if size is None:
            raise GraphrecError(f"Set graph[{kind!r}].num_nodes.")
        if index.numel() and not 0 <= index.min() <= index.max() < size:
            raise GraphrecError(f"{edge_type} names a {kind} outside 0 to {size - 1}.")
    if "time" not in store:
        return
    time, count = store["time"], edges.size(1)
    if not isinstance(time, Tensor) or (time.dtype, time.shape) != (torch.long, (count,)):
        found = f"{time.dtype}, shape {list(time.shape)}" if torch.is_tensor(time) else "no tensor"
        raise GraphrecError(
            f"The times of {edge_type} must be int64 seconds, one for each of {count} edges "
            f"(found: {found})."
        )
    for name, column in store.items():
        if name != "edge_index" and _is_storable(column) and column.shape[:1] != (count,):
            raise GraphrecError(
                f"The {name} of {edge_type} needs a row for each of {count} edges "
                f"(found: shape {list(column.shape)})."
            )


def essentials(graph: HeteroData) -> HeteroData:
    """A checked copy on the CPU, with every tensor and setting. ``left_out`` names the rest."""
    check(graph)
    out, settings, left_out = HeteroData(), settings_of(graph), []
    edge_types = [edge_type for edge_type, store in graph.edge_items() if len(store)]
    ends = {kind for edge_type in edge_types for kind in edge_type[::2]}
    for kind, store in graph.node_items():
        if kind in ends or len(store):
            out[kind].num_nodes = int(store.num_nodes or 0)
    stores = [(f"{kind} ", graph[kind], out[kind]) for kind in out.node_types]
    stores += [(f"{t[1]} ", graph[t], out[t]) for t in edge_types]
    for owner, source, target in [*stores, ("", graph.stores[0], out.stores[0])]:
        for name, value in source.items():
            if _is_storable(value) and name != "num_nodes":
                target[name] = _plain(value).detach().cpu().contiguous()
            elif name != "num_nodes" and (owner or name not in settings):
                left_out.append(owner + name)
    for store in out.edge_stores:
        store.edge_index = store.edge_index.long()
    if "split" in out[INTERACTS]:
        out[INTERACTS].split = out[INTERACTS].split.to(torch.int8)
    if hasattr(out, "negatives"):
        out.negatives = out.negatives.int()
    out.stores[0].update(settings | {"ties": ties_of(graph)})
    if left_out:
        out.left_out = ", ".join(left_out)
    return out


def _is_storable(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided and not value.is_complex()


def _plain(tensor: Tensor) -> Tensor:
    return tensor.as_tensor() if isinstance(tensor, EdgeIndex | Index) else tensor
