import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data.adjacency import Adjacency
from graphrec.data.schema import attribute_edges
from graphrec.errors import GraphrecError


class SharedAttribute(BaseTransform):
    """Writes ``(item, shared_<attribute>, item)`` between all items that share a value.

    The pairs grow with the square of a value's items. graphrec's models never need them.

    Args:
        attribute: The values' node type, such as ``brand``.
        max_edges: Refuse, before building anything, to consider more pairs than this.
    """

    def __init__(self, attribute: str, max_edges: int = 20_000_000) -> None:
        self.attribute, self.max_edges = attribute, max_edges

    def forward(self, data: HeteroData) -> HeteroData:
        item, value = attribute_edges(data, self.attribute)
        size = data["item"].num_nodes
        members = Adjacency(value, item, (data[self.attribute].num_nodes, size))
        pairs = int((members.degree * (members.degree - 1)).sum())
        if pairs > self.max_edges:
            raise GraphrecError(
                f"Items that share a {self.attribute} make {pairs:,} pairs, and the limit is "
                f"{self.max_edges:,}. Raise max_edges, or use the item-to-{self.attribute} edges."
            )
        # [P]: each (value, item) entry beside every entry of the same value.
        own, other = members.entries(members.row)
        head, tail = members.col[own], members.col[other]
        key = (head * size + tail)[head != tail].unique()
        store = data["item", f"shared_{self.attribute}", "item"]
        store.edge_index = torch.stack([key // size, key % size])
        return data

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.attribute!r}, max_edges={self.max_edges})"
