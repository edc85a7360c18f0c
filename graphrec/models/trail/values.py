"""Items' attribute values, through which history events reach candidates without item pairs."""

import torch
from torch import Tensor
from torch.nn import Buffer

from graphrec.data.adjacency import Adjacency, distinct
from graphrec.data.schema import Relations, join
from graphrec.loader.grid import ScoreGrid


class Values(torch.nn.Module):
    """Each item's values of all attributes, with each value's ``attribute`` and ``rarity``."""

    def __init__(self, relations: Relations) -> None:
        super().__init__()
        item, value, _ = join(list(relations.attributes.values()))
        self.kinds, self.offsets = [t[2] for t in relations.attributes], relations.offsets
        self.of_item = Adjacency(item, value, (relations.num_items, relations.num_values))
        log_size = self.of_item.col.bincount(minlength=relations.num_values).log1p()
        sizes = torch.tensor(self.offsets).diff()
        self.attribute = Buffer(torch.repeat_interleave(sizes), persistent=False)
        self.rarity = Buffer(log_size[self.of_item.col].mean() - log_size, persistent=False)

    def __len__(self) -> int:
        return len(self.of_item.col)

    def forward(self, items: Tensor, padded: bool = False) -> tuple[Tensor, Tensor]:
        """Every value of ``items`` ``[N]``, as (place in ``items``, value).

        With ``padded`` each item has as many, and those that it lacks are -1.
        """
        if padded:
            value = self.of_item.padded(items)  # [N, K]
            place = torch.arange(value.numel(), device=items.device) // value.size(1)
            return place, value.flatten()
        place, entry = self.of_item.entries(items)
        return place, self.of_item.col.index_select(0, entry)

    def node(self, value: int) -> tuple[str, int]:
        """A value's node type, and its node."""
        attribute = int(self.attribute[value])
        return self.kinds[attribute], value - self.offsets[attribute]

    def spread(self, weight: Tensor, query: Tensor, value: Tensor, cells: ScoreGrid) -> Tensor:
        """For each query and candidate, the sum of the query's weights on the candidate's values.

        Shapes:
            - input: ``weight``, ``query`` and ``value`` ``[N]``
            - output: ``[B, C]``
        """
        candidates, (num_queries, width) = cells.candidates, cells.shape
        used, row = distinct(value, cells.padded)
        # [(used + 1) * B]: each query's weight on each used value. The last row stays zero.
        table = weight.new_zeros((len(used) + 1) * num_queries)
        table.index_add_(0, row * num_queries + query, weight)
        # [1 + values]: each value's row of that table. Place 0 is for padding's value, -1.
        row_of = used.new_full((self.of_item.num_cols + 1,), len(used))
        row_of.scatter_(0, value + 1, row)[:1].fill_(len(used))
        candidate, value = self(candidates.flatten(), cells.padded)
        row = row_of.index_select(0, value + 1)
        if cells.shared:
            rows = table.view(-1, num_queries).index_select(0, row)
            return rows.new_zeros(width, num_queries).index_add_(0, candidate, rows).t()
        own = table.index_select(0, row * num_queries + candidate // width)
        return own.new_zeros(candidates.numel()).index_add_(0, candidate, own).view(cells.shape)
