"""Running a user's transform on the training graph, and keeping what it made."""

from collections.abc import Callable

from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.data.storage import BaseStorage

from graphrec.data.schema import INTERACTS, essentials, timed_types
from graphrec.data.subgraphs import select_events
from graphrec.errors import GraphrecError

Transform = Callable[[HeteroData], HeteroData]

#: What a split has settled, and so no transform may change.
SETTLED = ("ties", "timed", "basket_gap", "now", "negatives", "event_kinds", "usual_kind")


def derive(graph: HeteroData, train_graph: HeteroData, transform: Transform) -> HeteroData:
    """What ``transform`` makes of ``train_graph``, with all that ``graph`` holds out put back."""
    made = transform(train_graph.clone())
    if not isinstance(made, HeteroData):
        raise GraphrecError(
            f"The transform must return a HeteroData (found: {type(made).__name__})."
        )
    cut = [INTERACTS, *(t for t in timed_types(graph) if "split" in graph[t])]
    for edge_type in cut:
        if edge_type not in made.edge_types or not _same(made[edge_type], train_graph[edge_type]):
            raise GraphrecError(
                f"The transform changed the {'/'.join(edge_type)} edges or their attributes, and "
                "it sees only those that train. Filter events, or add columns, before fit."
            )
    made = essentials(made)
    for kind in train_graph.node_types:
        if kind in made.node_types and made[kind].num_nodes != graph[kind].num_nodes:
            raise GraphrecError(
                f"The transform changed the number of {kind} nodes from {graph[kind].num_nodes:,} "
                f"to {made[kind].num_nodes:,}. Add or drop nodes before fit."
            )
    for edge_type in cut:
        made[edge_type].update(graph[edge_type].to_dict())
    for name in SETTLED:
        made.stores[0].pop(name, None)
    made = select_events(made, slice(None))  # For the reverse of all events.
    made[INTERACTS].split = graph[INTERACTS].split
    made.stores[0].update({name: getattr(graph, name) for name in SETTLED if hasattr(graph, name)})
    return made


def identical(one: Tensor, other: Tensor) -> bool:
    """As ``torch.equal``, but a missing value equals a missing value."""
    alike = (one.shape, one.dtype) == (other.shape, other.dtype)
    return alike and bool(((one == other) | (one.isnan() & other.isnan())).all())


def _same(made: BaseStorage, given: BaseStorage) -> bool:
    return set(made) == set(given) and all(
        isinstance(made[name], Tensor) and identical(made[name].cpu(), given[name])
        for name in given
    )
