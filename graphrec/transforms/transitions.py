import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data import Events
from graphrec.data.schema import FOLLOWED_BY


class Transitions(BaseTransform):
    """Writes HierTrans's temporal graph: ``(item, followed_by, item)`` with ``user`` and ``time``.

    Each event gets an edge from the last event of its history. The edges hold the events
    themselves, so apply this after holding events out.
    """

    def forward(self, data: HeteroData) -> HeteroData:
        events = Events.of(data)
        later = events.depth > 0
        store = data[FOLLOWED_BY]
        store.edge_index = torch.stack([events.item[events.start[later] - 1], events.item[later]])
        store.user, store.time = events.user[later], events.time[later]
        return data
