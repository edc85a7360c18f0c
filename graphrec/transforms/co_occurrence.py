from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data import Events
from graphrec.data.cooccurrence import cooccurrence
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
        edge_index, count = cooccurrence(Events.of(data), self.window, self.top)
        data[CO_OCCURS].edge_index, data[CO_OCCURS].edge_weight = edge_index, count.float()
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}(window={self.window}, top={self.top})"
