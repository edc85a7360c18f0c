import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data import Events
from graphrec.data.schema import FOLLOWED_BY


class Transitions(BaseTransform):
    """Writes HierTrans's temporal graph: ``(item, followed_by, item)`` with ``user`` and ``time``.

    Each event gets an edge from the last event of its history. The edge's ``position`` is that of
    the later event in ``Events.of(data)``, which holds its history and its other columns. The
    edges hold the events themselves, so apply this after holding events out.
    """

    def forward(self, data: HeteroData) -> HeteroData:
        events = Events.of(data)
        later = events.depth.nonzero().squeeze(1)  # [E]: the events that have a history.
        earlier = events.start[later] - 1
        store = data[FOLLOWED_BY]
        store.edge_index = events.item[torch.stack([earlier, later])]
        store.position, store.user, store.time = later, events.user[later], events.time[later]
        return data
