from collections.abc import Sequence

import torch
from torch_geometric.data import HeteroData
from torch_geometric.transforms import BaseTransform

from graphrec.data.adjacency import Adjacency
from graphrec.data.schema import attribute_edges, edges_of


class CategoryRelations(BaseTransform):
    """Lifts item links to HierTrans's category graph (its section 3.1).

    It writes ``(category, complement, category)`` and ``(category, substitute, category)``.
    Their ``edge_weight`` counts the item pairs behind each edge.

    Args:
        complement: Names of the item links that are complements.
        substitute: Names of the item links that are substitutes.
        category: The node type that items belong to.
    """

    def __init__(
        self,
        complement: Sequence[str] = ("also_buy",),
        substitute: Sequence[str] = ("also_view",),
        category: str = "category",
    ) -> None:
        self.complement, self.substitute, self.category = complement, substitute, category

    def forward(self, data: HeteroData) -> HeteroData:
        item, category = attribute_edges(data, self.category)
        size = data[self.category].num_nodes
        categories = Adjacency(item, category, (data["item"].num_nodes, size))
        for relation, names in (("complement", self.complement), ("substitute", self.substitute)):
            links = [edges_of(data, ("item", name, "item")) for name in names]
            head, tail = torch.cat([item.new_empty(2, 0), *links], dim=1)
            # A link stands for every pair of a category of its head and a category of its tail.
            link, head_entry = categories.entries(head)  # [H], one for each category of a head.
            of_head, tail_entry = categories.entries(tail[link])  # [P], one for each pair.
            source, target = categories.col[head_entry[of_head]], categories.col[tail_entry]
            key, count = (source * size + target).unique(return_counts=True)
            store = data[self.category, relation, self.category]
            store.edge_index = torch.stack([key // size, key % size])
            store.edge_weight = count.float()
        return data

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(complement={list(self.complement)}, "
            f"substitute={list(self.substitute)}, category={self.category!r})"
        )
