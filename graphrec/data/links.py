"""The graph's item links as TRAIL reads them: each item's neighbours, and how they are joined."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Buffer
from torch.nn.functional import embedding_bag

from graphrec.data.adjacency import Adjacency
from graphrec.data.cells import Cells
from graphrec.data.schema import Relations, join


class Links(torch.nn.Module):
    """All link relations in both directions, with one edge for each pair of items.

    An edge's features say which relations run along it and which against it, then give the
    centred log degrees of its two ends.
    """

    def __init__(self, relations: Relations) -> None:
        super().__init__()
        head, tail, relation = join(list(relations.links.values()))
        self.names, size = list(relations.links), relations.num_items
        source, target = torch.cat([head, tail]), torch.cat([tail, head])
        self.adjacency = Adjacency(source, target, (size, size))
        kinds = torch.zeros(len(self), 2 * len(self.names), dtype=torch.bool)
        column = torch.cat([relation, relation + len(self.names)])
        kinds[self.adjacency.find(source, target), column] = True
        degree = self.adjacency.degree
        centre = degree.log1p()[self.adjacency.col].mean().nan_to_num()
        self.num_features = kinds.size(1) + 2
        self.kinds = Buffer(kinds, persistent=False)
        self.log_degree = Buffer(degree.log1p() - centre, persistent=False)
        self.norm = Buffer(degree.clamp(min=1).rsqrt()[:, None], persistent=False)

    def __len__(self) -> int:
        return len(self.adjacency.col)

    def forward(self, item: Tensor, query: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
        """``edge_index`` and ``edge_attr`` from events to the linked candidates of their queries.

        Args:
            item, query: ``[N]`` the item and the query of each event.
        """
        event, entry = self.adjacency.entries(item)
        neighbour = self.adjacency.col.index_select(0, entry)
        hit, cell = cells.find(query.index_select(0, event), neighbour)
        event, entry, neighbour = (t.index_select(0, hit) for t in (event, entry, neighbour))
        ends = self.log_degree[torch.stack([item[event], neighbour], dim=1)]
        return torch.stack([event, cell]), torch.cat([self.kinds.index_select(0, entry), ends], 1)

    def name(self, features: Tensor) -> str:
        """The relations on one edge."""
        present = features[:-2].view(2, -1).any(0).tolist()
        return " and ".join(name for name, found in zip(self.names, present, strict=True) if found)

    def hop(self, table: Tensor, items: Tensor) -> Tensor:
        """One degree-normalised step of ``table`` over the links, for distinct ``items``."""
        return _NeighbourSum.apply(table * self.norm, self.adjacency, items) * self.norm[items]


class _NeighbourSum(torch.autograd.Function):
    """The links are symmetric, so the gradient is one more sum, without embedding_bag's sort."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, links: Adjacency, items: Tensor) -> Tensor:
        ctx.links, ctx.items = links, items
        return links.pool(items, table.detach(), "sum")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        links = ctx.links
        whole = grad.new_zeros(links.num_rows, grad.size(1)).index_add_(0, ctx.items, grad)
        return embedding_bag(links.col, whole, links.ptr[:-1], mode="sum"), None, None
