"""Pairs of items that users had close together."""

import torch
from torch import Tensor

from graphrec.data.adjacency import Adjacency, counts_to_ptr
from graphrec.data.events import Events

MAX_PAIRS = 15_000_000  # Of a log with more, only the latest events are mined.


class Pairs:
    """The pairs of different items that a user had at most ``window`` events apart.

    Each pair is listed in both orders, sorted by ``source`` and ``target``.
    """

    def __init__(self, events: Events, window: int) -> None:
        user, item, size = events.user, events.item, events.num_items
        if len(events) > (most := MAX_PAIRS // window):
            recent = events.time >= events.time.kthvalue(len(events) - most).values
            user, item = user[recent], item[recent]
        users, pairs = [], []
        for step in range(1, window + 1):
            keep = (user[:-step] == user[step:]) & (item[:-step] != item[step:])
            users.append(user[step:][keep])
            pairs.append(item[:-step][keep] * size + item[step:][keep])
        pair = torch.cat(pairs)
        keys, place = torch.cat([pair, pair % size * size + pair // size]).unique(
            return_inverse=True
        )
        self.source, self.target = keys // size, keys % size
        reverse = torch.empty_like(keys).scatter_(0, place, place.roll(len(pair)))
        had = Adjacency(torch.cat(users), place[: len(pair)], (len(events.ptr) - 1, len(keys)))
        self.user, self._pair, self._reverse = had.row, had.col, reverse

    def counts(self, users: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """How many users had each pair in its order, and in the other. ``users`` masks ``user``."""
        along = (self._pair if users is None else self._pair[users]).bincount(
            minlength=len(self.source)
        )
        return along, along[self._reverse]

    def strongest(self, strength: Tensor, top: int) -> tuple[Tensor, Tensor]:
        """Each source's ``top`` pairs of positive strength: their positions, and ranks from 0."""
        # A positive float's bits sort as the float does, so one integer sort orders both keys.
        order = ((self.source << 32) - strength.float().view(torch.int32)).argsort(stable=True)
        rank = torch.arange(len(order)) - counts_to_ptr(self.source.bincount())[self.source]
        keep = (rank < top) & (strength[order] > 0)
        return order[keep], rank[keep]
