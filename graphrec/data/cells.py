"""The grid of (query, candidate) cells that a batch scores."""

import torch
from torch import Tensor

from graphrec.data.adjacency import find


class Cells:
    """Finds where an item stands among a query's candidates.

    A candidate that a query lists twice has one cell, and :meth:`grid` copies its value.

    Args:
        candidates: ``[B, C]``, or ``[C]`` shared by all queries.
    """

    def __init__(self, candidates: Tensor, num_queries: int, num_items: int) -> None:
        self.shape = (num_queries, candidates.size(-1))
        self.shared = candidates.dim() == 1
        self.stride = num_items + 1  # One place more, for the item -1, which is never found.
        if self.shared:
            columns = torch.arange(len(candidates), device=candidates.device)
            self.column = candidates.new_full((self.stride,), -1)
            self.column[candidates + 1] = columns
            self.twin = self.column[candidates + 1]
            self.distinct = torch.equal(self.twin, columns)
        else:
            rows = torch.arange(num_queries, device=candidates.device)[:, None]
            keys = (rows * self.stride + candidates).flatten()
            self.keys, self.twin = keys.unique(return_inverse=True)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1] if self.shared else len(self.keys)

    def find(self, row: Tensor, item: Tensor) -> tuple[Tensor, Tensor]:
        """The (query, item) pairs that are candidates: their flat places, and their cells.

        ``row`` and ``item`` are both ``[N]``, or ``[N, 1]`` and ``[N, K]``.
        """
        if self.shared:
            found = self.column.index_select(0, item.flatten() + 1)
        else:
            found = find(self.keys, (row * self.stride + item).flatten())
        hit = (found >= 0).nonzero().squeeze(1)
        cell = found.index_select(0, hit)
        if self.shared:
            owner = hit if item.dim() == 1 else hit // item.size(1)
            cell += row.flatten().index_select(0, owner) * self.shape[1]
        return hit, cell

    def grid(self, values: Tensor) -> Tensor:
        """One value a cell, as ``[B, C]``."""
        if not self.shared:
            return values.flatten().index_select(0, self.twin).view(self.shape)
        values = values.view(self.shape)
        return values if self.distinct else values.index_select(1, self.twin)
