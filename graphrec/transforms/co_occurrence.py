import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data import Events
from graphrec.data.pairs import Pairs
from graphrec.data.schema import CO_OCCURS


class CoOccurrence(BaseTransform):
    """Writes ``(item, co_occurs, item)`` between items that users had close together.

    ``edge_weight`` counts the users, once for each order. The edges come from events, so apply
    this after holding events out. graphrec's models ignore them, and mine their own.

    Args:
        window: How many events apart the two items may be.
        top: Most edges that leave an item. The heaviest are kept.
    """

    def __init__(self, window: int = 5, top: int = 20) -> None:
        self.window, self.top = window, top

    def forward(self, data: HeteroData) -> HeteroData:
        pairs = Pairs(Events.of(data), self.window)
        weight = torch.add(*pairs.counts()).float()
        keep = pairs.strongest(weight, self.top)[0].sort().values
        data[CO_OCCURS].edge_index = torch.stack([pairs.source[keep], pairs.target[keep]])
        data[CO_OCCURS].edge_weight = weight[keep]
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}(window={self.window}, top={self.top})"
