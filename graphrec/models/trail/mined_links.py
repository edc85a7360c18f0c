"""Item links mined from events."""

import torch
from torch import Tensor
from torch.nn import Buffer

from graphrec.data.adjacency import Adjacency
from graphrec.data.events import Events
from graphrec.data.pairs import Pairs
from graphrec.loader.grid import ScoreGrid

FOLDS = 8
SHRINKAGE = 10  # Users added to an item's count, so that one chance pair is not a strong link.


class MinedLinks(torch.nn.Module):
    """Each item's ``top`` companions in the training events. They are fitted, like weights.

    Training reads other tables than inference. Users fall into folds, and each fold's table is
    mined without that fold, so no example meets a link or a count that it helped to make.

    An edge's features are the log counts of users who had the two items in this order and in
    the other, then the centred log counts of each item's users.
    """

    num_features = 4

    def __init__(self, num_items: int, top: int) -> None:
        super().__init__()
        self.neighbour = Buffer(torch.full((num_items, top), -1, dtype=torch.int32))
        self.counts = Buffer(torch.zeros(num_items, top, 2, dtype=torch.int32))
        self.popularity = Buffer(torch.zeros(num_items))
        self.folds: list[Tensor] = []

    def mine(self, events: Events, window: int) -> None:
        pairs = Pairs(events, window)
        had = Adjacency(events.user, events.item, (len(events.ptr) - 1, events.num_items))
        tables = (self.neighbour, self.counts, self.popularity)
        self.folds = [table.new_empty(FOLDS, *table.shape) for table in tables]
        pair_fold, item_fold = pairs.user % FOLDS, had.row % FOLDS
        for fold in range(FOLDS + 1):
            neighbour, counts, popularity = (
                tables if fold == FOLDS else (t[fold] for t in self.folds)
            )
            along, against = pairs.counts(pair_fold != fold)
            users = had.col[item_fold != fold].bincount(minlength=events.num_items)
            strength = (along + against / 2) * (users + SHRINKAGE).rsqrt()[pairs.target]
            keep, rank = pairs.strongest(strength, neighbour.size(1))
            slot = (pairs.source[keep], rank)
            neighbour.fill_(-1)[slot] = pairs.target[keep].int()
            counts.zero_()[slot] = torch.stack([along[keep], against[keep]], dim=1).int()
            popularity.copy_(users.log1p() - users.log1p().mean())

    def forward(
        self, item: Tensor, query: Tensor, cells: ScoreGrid, user: Tensor
    ) -> tuple[Tensor, Tensor]:
        """As ``Links.forward``; ``user`` ``[B]`` is each query's."""
        tables: list[Tensor] = [self.neighbour, self.counts, self.popularity]
        base = torch.zeros_like(item)
        if self.training:
            if not self.folds:
                raise RuntimeError("Call the model's initialize(graph) before training it")
            self.folds = [table.to(item.device) for table in self.folds]
            tables = [table.flatten(0, 1) for table in self.folds]
            base = (user % FOLDS * len(self.neighbour))[query]
        neighbours, counts, popularity = tables
        row, top = base + item, neighbours.size(1)
        neighbour = neighbours.index_select(0, row)
        hit, cell = cells.find(query[:, None], neighbour)
        event = hit // top
        row = row.index_select(0, event)
        target = neighbour.view(-1).index_select(0, hit) + base.index_select(0, event)
        ends = popularity.take(torch.stack([row, target], dim=1))
        together = counts.view(-1, 2).index_select(0, row * top + hit % top).to(ends.dtype)
        if not self.training:  # A fold's table counted this share of the users.
            together = together * (1 - 1 / FOLDS)
        return torch.stack([event, cell]), torch.cat([together.log1p(), ends], dim=1)
