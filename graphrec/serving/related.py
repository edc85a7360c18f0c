"""The items that go with an item: by the log, by links, and by shared attribute values."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Events, Relations
from graphrec.data.schema import CO_OCCURS
from graphrec.errors import GraphrecError, suggest

ALSO_BOUGHT = "also_bought"
SHRINKAGE = 10  # Added to an item's count, so that one chance pair is not a strong link.
LATEST = 500  # Events of a user that count. It bounds the work, and what one robot can do.


class Relatives:
    """Finds each relation's items for a batch of source items."""

    def __init__(self, graph: HeteroData, events: Events) -> None:
        self.events, relations = events.targets(), Relations.of(graph)
        size = relations.num_items
        self.links = {name: _matrix(*ends, size, size) for name, ends in relations.links.items()}
        self.values = {
            edge_type[2]: _matrix(*ends, size, relations.num_values)
            for edge_type, ends in relations.attributes.items()
        }
        self.from_log = CO_OCCURS[1] if ALSO_BOUGHT in relations.names else ALSO_BOUGHT
        """The name of the relation that comes from the log."""
        own = relations.names
        self.names = [*own, self.from_log] if self.links else [self.from_log, *own]

    def named(self, relation: str | None) -> list[str]:
        if relation not in (None, *self.names):
            raise GraphrecError(
                f"There is no relation {relation} (found: {', '.join(self.names)})."
                + suggest(str(relation), self.names)
            )
        return self.names if relation is None else [relation]

    def strengths(self, name: str, items: Tensor) -> Tensor:
        """``[B, num_items]``: positive for the other items that the relation joins to each."""
        rows = items.numpy()
        if name == self.from_log:
            by_item, by_group = self._groups
            joined = by_item[rows] @ by_group
        elif name in self.links:
            joined = self.links[name][rows]
        else:
            joined = self.values[name][rows] @ self.values[name].T
        return torch.from_numpy(joined.toarray()).scatter_(1, items[:, None], 0)

    @cached_property
    def _groups(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Items by groups, and the transpose. Their product is the sum of two shrunk cosines
        between items: over the users who had them, and over the baskets that held them."""
        events = self.events
        latest = events.ptr[events.user + 1] - torch.arange(len(events)) <= LATEST
        baskets = events.start.unique_consecutive(return_inverse=True)[1]
        parts = []
        for group in (events.user, baskets):
            had = _matrix(events.item[latest], group[latest], events.num_items, int(group[-1]) + 1)
            parts.append(sparse.diags_array((had.sum(1) + SHRINKAGE) ** -0.5) @ had)
        by_item = sparse.hstack(parts, format="csr", dtype=np.float32)
        return by_item, by_item.T.tocsr()


def _matrix(row: Tensor, col: Tensor, *shape: int) -> sparse.csr_array:
    """Ones at the given places. A repeated place counts once."""
    entries = np.ones(len(row), bool), (row.numpy(), col.numpy())
    return sparse.csr_array(entries, shape=shape).astype(np.float32)
