"""Sparse rows in CSR form, read for a whole batch at once."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn import Buffer
from torch.nn.functional import embedding_bag


def counts_to_ptr(counts: Tensor) -> Tensor:
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


def ranges(begin: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    """Every position of the ranges ``[begin, end)``: the range it is in, and the position."""
    counts = end - begin
    owner = torch.repeat_interleave(counts)
    shift = (end - counts.cumsum(0)).index_select(0, owner)
    return owner, shift.add_(torch.arange(len(owner), device=begin.device))


class Adjacency(torch.nn.Module):
    """For each row, a sorted set of columns. It is a module so that it moves with a model.

    Args:
        row, col: The entries, in any order. Repeated entries count once.
        size: Numbers of rows and columns.
    """

    def __init__(self, row: Tensor, col: Tensor, size: tuple[int, int]) -> None:
        super().__init__()
        self.num_rows, self.num_cols = size
        self._width = max(self.num_cols, 1)
        key = torch.unique(row * self._width + col)
        self.col = Buffer(key % self._width, persistent=False)
        counts = torch.bincount(key // self._width, minlength=self.num_rows)
        self.ptr = Buffer(counts_to_ptr(counts), persistent=False)

    @property
    def degree(self) -> Tensor:
        return self.ptr.diff()

    @property
    def row(self) -> Tensor:
        """The row of each entry."""
        return torch.repeat_interleave(self.degree)

    def entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The entries of ``rows``: each one's place in ``rows``, and its place in ``col``."""
        return ranges(self.ptr[rows], self.ptr[rows + 1])

    def find(self, row: Tensor, col: Tensor) -> Tensor:
        """The place in ``col`` of each given entry, or -1 where there is none."""
        return find(self.row * self._width + self.col, row * self._width + col)

    def pool(self, rows: Tensor, table: Tensor, mode: str = "mean") -> Tensor:
        """The mean or sum of ``table`` over each row's columns; zero for an empty row."""
        begin, end = self.ptr[rows], self.ptr[rows + 1]
        columns = self.col.index_select(0, ranges(begin, end)[1])
        return embedding_bag(columns, table, counts_to_ptr(end - begin)[:-1], mode=mode)

    def num_absent(self, rows: Tensor) -> Tensor:
        return self.num_cols - (self.ptr[rows + 1] - self.ptr[rows])

    def absent(self, rows: Tensor, rank: Tensor) -> Tensor:
        """The ``rank``-th smallest column that each row lacks."""
        key = self._absent_before.to(rows.device)
        present = torch.searchsorted(key, rows * (self.num_cols + 1) + rank, right=True)
        return rank + present - self.ptr[rows]

    def sample_absent(self, rows: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """A uniform draw from the columns that each row lacks, with no rejection loop.

        A full row lacks none, and gets the last column.
        """
        rank = uniform_below(self.num_absent(rows), generator)
        return self.absent(rows, rank).clamp_(max=self.num_cols - 1)

    @cached_property
    def _absent_before(self) -> Tensor:
        """For each entry, how many columns its row lacks before it, as one sorted key."""
        row = self.row
        place = torch.arange(len(row), device=row.device) - self.ptr[row]
        return row * (self.num_cols + 1) + self.col - place


def find(sorted_keys: Tensor, keys: Tensor) -> Tensor:
    """The first place of each key in ``sorted_keys``, or -1 where it is missing."""
    if len(sorted_keys) == 0:
        return torch.full_like(keys, -1)
    place = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return place.masked_fill_(sorted_keys[place] != keys, -1)


def uniform_below(bound: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """A uniform integer in ``[0, bound)`` for each bound; 0 where the bound is 0."""
    draw = torch.randint(2**62, bound.shape, generator=generator, device=bound.device)
    return draw % bound.clamp(min=1)
