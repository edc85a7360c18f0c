"""Item-kNN: Deshpande and Karypis, "Item-based Top-N Recommendation Algorithms", TOIS 2004."""

from itertools import pairwise
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import Buffer
from torch_geometric.data import HeteroData

from graphrec.data import Events, Queries
from graphrec.models.baselines.item_to_item import ItemToItem, once_each
from graphrec.options import ModelConfig

PAIRS_AT_ONCE = 2**21
TIE_BREAK = 1e-6


class ItemKNNConfig(ModelConfig):
    history: PositiveInt = 1000
    """Most recent events of a user that count, in the similarities and in a query."""
    neighbours: PositiveInt = 100
    """Most similar items that each item keeps."""
    neighbours_of: Literal["candidate", "past"] = "candidate"
    """Whose neighbours count: the candidate's, or each past item's, as in the paper."""
    shrinkage: NonNegativeFloat = 10.0
    """Added to a cosine's denominator, so that one chance pair is no strong link."""


class ItemKNN(ItemToItem):
    r"""The sum of the past items' cosines with the candidate, where they are neighbours.

    .. math:: M_{ba} = \frac{|U_b \cap U_a|}{\sqrt{|U_b| |U_a|} + \text{shrinkage}}

    :math:`U_a` is the users of item :math:`a`. Popularity breaks ties.
    """

    Config = ItemKNNConfig
    cause = "similar"

    def __init__(self, config: ItemKNNConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        shape = (self.num_items, min(config.neighbours, self.num_items))
        self.neighbour = Buffer(torch.zeros(shape, dtype=torch.int32))
        self.similarity = Buffer(torch.zeros(shape))
        self.by_past: csr_array | None = None  # The buffers as `matrix` gives them.
        self.register_load_state_dict_post_hook(_forget_matrix)

    def initialize(self, graph: HeteroData) -> None:
        """Finds the neighbours for a few items at a time, so that all pairs never exist at once."""
        had = _latest_items(Events.of(graph).targets(), self.config.history)  # [users, items]
        users = had.T.tocsr()
        norm = torch.from_numpy(users.sum(1)).sqrt()
        # [items]: a bound on the pairs that each item is in.
        pairs = np.minimum(users @ np.diff(had.indptr), self.num_items)
        block = pairs.cumsum(dtype=np.int64) // PAIRS_AT_ONCE
        starts = np.unique(block, return_index=True)[1].tolist()
        self.neighbour.zero_()
        self.similarity.zero_()
        self.by_past = None
        for first, end in pairwise([*starts, self.num_items]):
            shared = (users[first:end] @ had).sorted_indices().tocoo()
            row, item = (torch.from_numpy(index).long() for index in shared.coords)
            cosine = torch.from_numpy(shared.data) * (first + row != item)
            cosine /= norm[first + row] * norm[item] + self.config.shrinkage
            # A positive float's bits sort as the float does, so one sort orders both keys.
            order = ((row << 32) - cosine.view(torch.int32)).argsort(stable=True)
            rank = torch.arange(len(row)) - torch.searchsorted(row, row)
            keep = rank < self.neighbour.size(1)
            slot = (first + row[keep], rank[keep])
            self.neighbour[slot] = item[order[keep]].int()
            self.similarity[slot] = cosine[order[keep]].to(self.similarity.dtype)

    def matrix(self) -> csr_array:
        if self.by_past is None:
            rows = (t.flatten().numpy(force=True) for t in (self.similarity, self.neighbour))
            ptr = np.arange(self.num_items + 1, dtype=np.int32) * self.neighbour.size(1)
            kept = csr_array((*rows, ptr), (self.num_items, self.num_items), copy=True)
            kept.eliminate_zeros()
            self.by_past = kept if self.config.neighbours_of == "past" else kept.T.tocsr()
        return self.by_past

    def weights(self, queries: Queries) -> Tensor:
        return once_each(queries).to(self.similarity.dtype)

    def popularity(self, queries: Queries, candidates: Tensor) -> Tensor:
        return self.count[candidates] * (TIE_BREAK / (self.count.max() + 1))


def _forget_matrix(model: ItemKNN, _: object) -> None:
    model.by_past = None


def _latest_items(events: Events, history: int) -> csr_array:
    """``[users, items]``: 1 for each item among a user's latest events."""
    keep = events.ptr[events.user + 1] - torch.arange(len(events)) <= history
    user, item = (column[keep].int().numpy() for column in (events.user, events.item))
    shape = (len(events.ptr) - 1, events.num_items)
    return csr_array((np.ones(len(user), np.float32), (user, item)), shape).sign()
