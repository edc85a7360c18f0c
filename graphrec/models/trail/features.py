"""What TRAIL knows of users and items beside their ids: words, ``x`` and users' attributes."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import Buffer, Linear
from torch.nn.functional import embedding_bag, normalize
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Queries
from graphrec.data.adjacency import Adjacency
from graphrec.data.schema import attribute_type, join
from graphrec.data.words import BUCKETS
from graphrec.models.base import dot, embedding, lookup
from graphrec.nn.embedding_table import by_rows

HIDDEN_HISTORIES, STRANGERS = 0.1, 0.2  # Shares of the training queries.
NEW_ITEM_LIKENESS = 4.0  # For a new item it stands in for mined links too. Chosen on validation.


class Words(torch.nn.Module):
    """Each item's words, weighted by TF-IDF to a length of 1, and by a learned importance."""

    def __init__(self, words: Tensor, dim: int) -> None:
        super().__init__()
        words = words[:, : max(int((words > 0).sum(1).max()), 1)].long()
        items_with = words.flatten().bincount(minlength=BUCKETS)
        rarity = ((1 + len(words)) / (1 + items_with)).log() + 1
        self.words = Buffer(words, persistent=False)  # [items, W]
        self.tf_idf = Buffer(normalize(rarity[words] * (words > 0)), persistent=False)
        self.table = embedding(BUCKETS, dim, std=0)
        self.importance = embedding(BUCKETS, std=0)

    def forward(self, items: Tensor) -> Tensor:
        """The embeddings ``[N, dim]`` of the words of ``items`` ``[N]``."""
        return _weighted_sum(self.table, self.words[items], self.tf_idf[items])

    def match(self, past: Tensor, query: Tensor, gate: Tensor, items: Tensor, size: int) -> Tensor:
        """``[size, C]``: each query's sum of its events' gates times their likeness to ``items``.

        Shapes:
            - input: ``past`` items, their ``query`` and ``gate`` ``[N]``; ``[C]`` or ``[size, C]``
        """
        words = self.words[past]
        weight = gate[:, None] * self.tf_idf[past] * lookup(self.importance, words).exp()
        profile = weight.new_zeros(BUCKETS * size)  # Each query's weight on each word.
        profile.index_add_(0, (words * size + query[:, None]).flatten(), weight.flatten())
        if items.dim() == 1:
            return _weighted_sum(profile.view(-1, size), self.words[items], self.tf_idf[items]).t()
        cells = self.words[items] * size + torch.arange(size, device=items.device)[:, None, None]
        return (lookup(profile, cells) * self.tf_idf[items]).sum(2)


def _weighted_sum(table: Tensor, rows: Tensor, weight: Tensor) -> Tensor:
    """``[N, *]``, of ``rows`` and their ``weight`` ``[N, W]``. On CPU a bag takes half the time."""
    if table.is_cpu or not torch.is_grad_enabled():
        return embedding_bag(
            rows, table, mode="sum", per_sample_weights=weight, sparse=by_rows(table)
        )
    return (weight[:, None] @ lookup(table, rows)).squeeze(1)


class Vectors(torch.nn.Module):
    """A node type's ``x``, standardised. A row of zeros, as a new node has, says nothing."""

    def __init__(self, x: Tensor, dim: int) -> None:
        super().__init__()
        x = x.reshape(len(x), -1).float()
        self.x = Buffer(x.where(x.isfinite() & x.any(1, keepdim=True), torch.nan), persistent=False)
        mean = self.x.nanmean(0).nan_to_num()
        spread = (self.x - mean).square().nanmean(0).sqrt().nan_to_num()
        self.standard = Buffer(torch.stack([mean, spread.where(spread > 0, 1) * x.size(1) ** 0.5]))
        self.linear = Linear(x.size(1), dim, bias=False)

    def forward(self, nodes: Tensor) -> Tensor:
        return self.linear(self._standardised(nodes)) / 10

    def match(self, past: Tensor, query: Tensor, gate: Tensor, items: Tensor, size: int) -> Tensor:
        """As :meth:`Words.match`."""
        weighted = gate[:, None] * self._standardised(past)
        profile = weighted.new_zeros(size, weighted.size(1)).index_add_(0, query, weighted)
        return dot(profile, self._standardised(items))

    def _standardised(self, nodes: Tensor) -> Tensor:
        """Of about length 1."""
        return ((self.x[nodes] - self.standard[0]) / self.standard[1]).nan_to_num().clamp(-3, 3)


class ItemFeatures(torch.nn.Module):
    """Embeds items by what they are, and sends past events to the candidates that are like them.

    With no words and no ``x`` it is empty, and has no weights.
    """

    def __init__(self, graph: HeteroData, dim: int, use: bool) -> None:
        super().__init__()
        self.kinds: Any = torch.nn.ModuleDict()
        if use and "words" in graph["item"]:
            self.kinds["similar title"] = Words(graph["item"].words, dim)
        if use and "x" in graph["item"]:
            self.kinds["similar"] = Vectors(graph["item"].x, dim)
        if self.kinds:
            self.gate = Linear(dim, len(self.kinds))
            events = graph[INTERACTS].edge_index[1].bincount(minlength=graph["item"].num_nodes)
            self.scale = Buffer(torch.where(events > 0, 1, NEW_ITEM_LIKENESS), persistent=False)

    def __len__(self) -> int:
        return len(self.kinds)

    def forward(self, items: Tensor) -> Tensor:
        return torch.stack([kind(items) for kind in self.kinds.values()]).sum(0)

    def match(
        self, past: Tensor, query: Tensor, state: Tensor, items: Tensor, size: int
    ) -> dict[str, Tensor]:
        """:meth:`Words.match` for each kind, with gates from the events' ``state`` ``[N, dim]``."""
        gates = (self.gate(state) * 3 + 1) * (query >= 0)[:, None]
        # In training, an item with no events is only ever a negative.
        scale = 1 if self.training else self.scale[items]
        return {
            name: kind.match(past, query.relu(), gate, items, size) * scale
            for (name, kind), gate in zip(self.kinds.items(), gates.unbind(1), strict=True)
        }


class UserFeatures(torch.nn.Module):
    """Embeds users by their attributes and ``x``. With neither it is empty, and has no weights."""

    def __init__(self, graph: HeteroData, dim: int, use: bool) -> None:
        super().__init__()
        types = sorted(t for t in graph.edge_types if use and t == attribute_type(t[2], "user"))
        self.values: Adjacency | None = None
        if types:
            sizes = torch.tensor([graph[edge_type[2]].num_nodes for edge_type in types])
            user, value, attribute = join([graph[edge_type].edge_index for edge_type in types])
            value = value + (sizes.cumsum(0) - sizes)[attribute]
            self.values = Adjacency(user, value, (graph["user"].num_nodes, int(sizes.sum())))
            self.table = embedding(tuple(sizes.tolist()), dim, std=0)
        self.vectors = Vectors(graph["user"].x, dim) if use and "x" in graph["user"] else None
        self.has_any = self.values is not None or self.vectors is not None

    def forward(self, taste: Tensor, user: Tensor) -> Tensor:
        """``taste`` ``[B, dim]``, moved by what is known of each ``user``, who may be -1."""
        known = (user >= 0)[:, None]
        if self.training and self.has_any:  # Strangers have none, and need good lists too.
            known = known & (torch.rand_like(taste[:, :1]) >= STRANGERS)
        if self.values is not None:
            own = self.values.pool(user.relu(), self.table, "sum", padded=True)
            taste = taste + 4 * own * known
        if self.vectors is not None:
            taste = taste + 4 * self.vectors(user.relu()) * known
        return taste

    def hide_some(self, queries: Queries) -> Queries:
        """In training, a few users go without their history, as new ones must."""
        if not self.training or not self.has_any:
            return queries
        shown = torch.rand(len(queries), 1, device=queries.mask.device) >= HIDDEN_HISTORIES
        return replace(queries, mask=queries.mask & shown)
