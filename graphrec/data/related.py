"""Whether past items and candidates are related, for models that take relations as they stand."""

from typing import Any

import torch
from torch import Tensor

from graphrec.data.adjacency import Adjacency
from graphrec.data.schema import Relations


class Related(torch.nn.Module):
    """Says, for each relation, whether a past item links to a candidate or shares a value with it.

    Links are directed, and an item shares its values with itself. Padding is tested like any
    item, so mask it afterwards. Nothing here waits for the device.

    Shapes:
        - input: history ``[B, L]``, and candidates ``[C]`` or ``[B, C]``
        - output: bool ``[B, L, M, C]``, with the relations in the order of ``Relations.names``
    """

    def __init__(self, relations: Relations) -> None:
        super().__init__()
        count, self.offsets = relations.num_items, relations.offsets
        self.links: Any = torch.nn.ModuleList(
            Adjacency(head, tail, (count, count)) for head, tail in relations.links.values()
        )
        self.attributes: Any = torch.nn.ModuleList(
            Adjacency(item, value - first, (count, end - first))
            for (item, value), first, end in zip(
                relations.attributes.values(), self.offsets, self.offsets[1:], strict=False
            )
        )

    def __len__(self) -> int:
        return len(self.links) + len(self.attributes)

    def forward(self, history: Tensor, candidates: Tensor) -> Tensor:
        found = [_linked(tails, history, candidates) for tails in self.links]
        found += [_share(values, history, candidates) for values in self.attributes]
        if not found:
            return history.new_zeros(*history.shape, 0, candidates.size(-1), dtype=torch.bool)
        return torch.stack(found, dim=2)

    def values(self, attribute: int, items: Tensor) -> Tensor:
        """One attribute's values ``[*, K]``, numbered as in ``Relations`` and padded with -1."""
        own = self.attributes[attribute].padded(items)
        return torch.where(own < 0, own, own + self.offsets[attribute])


def _linked(tails: Adjacency, history: Tensor, candidates: Tensor) -> Tensor:
    width = candidates.size(-1)
    if candidates.dim() == 2 or tails.max_degree > 4 * width:
        return tails.find(history[:, :, None], candidates[..., None, :].contiguous()) >= 0
    # Following each past item's links is cheaper than a search for each pair. Links to other
    # items land in a spare column, and a repeated candidate copies the column of its twin.
    column = candidates.new_full((tails.num_cols + 1,), width)
    column.scatter_(0, candidates + 1, torch.arange(width, device=candidates.device))
    found = history.new_zeros(*history.shape, width + 1, dtype=torch.bool)
    found.scatter_(2, column[tails.padded(history) + 1], True)
    return found.gather(2, column[candidates + 1].expand(*history.shape, -1))


def _share(values: Adjacency, history: Tensor, candidates: Tensor) -> Tensor:
    past, own = values.padded(history), values.padded(candidates)
    found = history.new_zeros(*history.shape, candidates.size(-1), dtype=torch.bool)
    if candidates.dim() == 1 and values.num_cols <= history.numel():
        # A table of values by candidates is then no larger than the result. Row 0 is padding's.
        has = found.new_zeros(values.num_cols + 1, len(candidates)).scatter_(0, own.t() + 1, True)
        has[0].zero_()
        for value in past.unbind(2):
            found |= has.index_select(0, value.flatten() + 1).view_as(found)
        return found
    own = own.masked_fill(own < 0, -2).unsqueeze(-3)
    for value in past.unbind(2):
        found |= (value[:, :, None, None] == own).any(3)
    return found
