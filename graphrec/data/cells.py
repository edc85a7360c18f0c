"""The grid of (query, candidate) cells that a batch scores."""

import torch
from torch import Tensor

from graphrec.data.adjacency import find


class Cells:
    """Finds where an item stands among a query's candidates.

    Cells are numbered row by row. Where a candidate is listed twice, one of its cells is found,
    and :meth:`grid` copies that cell's value to the others.

    Args:
        candidates: ``[B, C]``, or ``[C]`` shared by all queries.
    """

    def __init__(self, candidates: Tensor, num_queries: int, num_items: int) -> None:
        self.shape = (num_queries, candidates.size(-1))
        self.shared, self.num_items = candidates.dim() == 1, num_items
        if self.shared:
            self.column = candidates.new_full((num_items,), -1)
            self.column[candidates] = torch.arange(len(candidates), device=candidates.device)
            self.twin = self.column[candidates]
        else:
            rows = torch.arange(num_queries, device=candidates.device)[:, None]
            keys = (rows * num_items + candidates).flatten()
            self.keys, self.twin = keys.unique(return_inverse=True)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1] if self.shared else len(self.keys)

    def find(self, row: Tensor, item: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the (query, item) pairs are candidates, and the cells of those."""
        if self.shared:
            column = self.column.index_select(0, item)
            hit = (column >= 0).nonzero().squeeze(1)
            return hit, row.index_select(0, hit) * self.shape[1] + column.index_select(0, hit)
        cell = find(self.keys, row * self.num_items + item)
        hit = (cell >= 0).nonzero().squeeze(1)
        return hit, cell.index_select(0, hit)

    def grid(self, values: Tensor) -> Tensor:
        """One value a cell, as ``[B, C]``."""
        if self.shared:
            return values.view(self.shape).gather(1, self.twin.expand(self.shape))
        return values.flatten().index_select(0, self.twin).view(self.shape)
