"""Chorus: Wang et al., "Make It a Chorus: Knowledge- and Time-aware Item Modeling for Sequential
Recommendation", SIGIR 2020."""

import math
from dataclasses import replace
from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import pad
from torch_geometric.data import HeteroData

from graphrec.data import Queries, Relations
from graphrec.data.adjacency import Adjacency
from graphrec.data.related import Related
from graphrec.data.schema import attribute_edges, category_of
from graphrec.loader.triplets import TripletSampler
from graphrec.models.base import dot, embedding, every_event, lookup, lookup_or_zero
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.models.blocks import in_blocks, pairs_that_fit
from graphrec.nn import TransE, margin_loss
from graphrec.nn.dropout import dropout
from graphrec.options import Space

SUBSTITUTES = ("also_view", "substitute")
TRIPLETS_AN_EXAMPLE = 4  # A pre-training step has little else to do.
DAY = 86_400


class ChorusConfig(BaselineConfig):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": BaselineConfig.recipes["paper"] | {"weight_decay": 0.0}
    }
    space: ClassVar[Space] = BaselineConfig.space | {
        "lr": (1e-3, 1e-2),
        "weight_decay": (1e-9, 1e-6),
        "lr_scale": [0.03, 0.1, 0.3, 1.0],
        "margin": [0.5, 1.0, 2.0],
        "time_scale": [1.0, 10.0, 100.0, 300.0],
        "attribute_relations": [True, False],
        "pretrain_epochs": [5, 10, 30],
    }

    weight_decay: NonNegativeFloat = 0.0
    """Adam's weight decay. On items and relations it counts 1 / lr_scale^2 times."""
    negatives: PositiveInt = 16
    """Uniformly drawn negative items for each example."""
    shared_negatives: bool = False
    """Score one set of candidates for the whole batch. Each pair is costly, so by default no."""
    pretrain_epochs: NonNegativeInt = 10
    """Epochs of TransE on the relations, before the recommender is trained."""
    margin: PositiveFloat = 1.0
    """Margin of the TransE loss."""
    lr_scale: PositiveFloat = 0.1
    """Learning rate of the pre-trained items and relations, as a multiple of the others'."""
    time_scale: PositiveFloat = 100.0
    """Days in the kernels' unit of time."""
    attribute_relations: bool = True
    """Count a shared attribute value as a relation, beside the links."""


class Chorus(Baseline):
    r"""Matrix factorisation whose items move with the time since a related event.

    .. math:: y = \mathbf{u}^\top \big(\mathbf{i} + \sum_r f_r(\Delta t_r)
        (\mathbf{i} + \mathbf{r})\big) + b_i

    The kernel :math:`f_r` depends on the candidate's category. A complement's fades, and a
    substitute's is negative at first and peaks later. Shared values, and the item itself as the
    last relation, decay exponentially.
    """

    Config = ChorusConfig
    capturable = True
    targets = every_event

    def __init__(self, config: ChorusConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        relations = Relations.of(graph)
        if not config.attribute_relations:
            relations = replace(relations, attributes={}, offsets=[0])
        self.related = Related(relations)
        self.triplets = TripletSampler.of(relations)
        self.kernels = [_substitute if n in SUBSTITUTES else _complement for n in relations.links]
        self.kernels += [_exponential] * (len(relations.attributes) + 1)
        membership, count = torch.empty(2, 0, dtype=torch.long), 1
        if (name := category_of(graph)) is not None:
            membership, count = attribute_edges(graph, name), max(graph[name].num_nodes, 1)
        self.categories = Adjacency(membership[0], membership[1], (self.num_items, count))

        self.user = embedding(self.num_users, config.dim)
        # Relations reach a score only through the user. With a part that all users have in
        # common, they need not be learned anew for each, and they count for unknown users too.
        self.user_bias = torch.nn.Parameter(torch.zeros(config.dim))
        # Pre-training alone sets `item` and `relation`. Adam's steps have one size whatever the
        # gradient's, so a change that counts lr_scale times has that share of the learning rate.
        self.item = embedding(self.num_items, config.dim)
        self.item_change = embedding(self.num_items, config.dim, std=0)
        self.item_bias = embedding(self.num_items, std=0)
        self.relation = embedding(len(self.kernels), config.dim)
        self.relation_change = embedding(len(self.kernels), config.dim, std=0)
        # Logarithms of each relation's three kernel parameters: for all items, and by category.
        self.kernel_bias = torch.nn.Parameter(torch.zeros(3 * len(self.kernels)))
        self.kernel = torch.nn.Parameter(torch.zeros(count, 3 * len(self.kernels)))
        self.transe = TransE(squared=True)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        if self.pretraining:  # The ranking loss must leave the items to TransE.
            return lookup(self.item_bias, candidates).expand(len(queries), -1)
        pairs = pairs_that_fit(queries, len(self.kernels))
        return in_blocks(self._score, queries, candidates, pairs)

    def _score(self, queries: Queries, candidates: Tensor) -> Tensor:
        user = dropout(lookup_or_zero(self.user, queries.user), self.config.dropout, self.training)
        user = user + self.user_bias
        with torch.no_grad():
            pretrained = lookup(self.item, candidates)
        base = dot(user, pretrained + self.config.lr_scale * lookup(self.item_change, candidates))
        logs = self.categories.pool(candidates.flatten(), self.kernel, padded=queries.padded)
        # [M, 3, *, C]: each relation's beta, mu and sigma for each candidate.
        shapes = (logs + self.kernel_bias).t().clamp(-5, 5).exp().reshape(-1, 3, *candidates.shape)
        gaps, found = self._latest_related(queries, candidates, base.dtype)
        out = base + lookup(self.item_bias, candidates)
        relation = self.relation.detach() + self.config.lr_scale * self.relation_change
        for r, moved in enumerate((user @ relation.t()).split(1, dim=1)):
            weight = self.kernels[r](gaps[:, r], *shapes[r]).clamp(-1, 1) * found[:, r]
            out = out + weight * (base + moved)
        return out

    def _latest_related(
        self, queries: Queries, candidates: Tensor, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        """The time since each relation's latest event, and whether there is one: ``[B, M, C]``."""
        history, length = queries.history, queries.history.size(1)
        narrow = torch.uint8 if length < 256 else torch.int32
        # [B, L]: L for the latest event, down to 1, and 0 for padding.
        recency = torch.arange(length, 0, -1, device=history.device).to(narrow) * queries.mask
        same = history[:, :, None, None] == candidates[..., None, None, :]  # [B, L, 1, C]
        latest = torch.cat(  # [B, M, C]: the greatest recency of a related event.
            [
                (related.view(torch.uint8) * recency[..., None, None]).amax(1)
                for related in (self.related(history, candidates), same)
            ],
            dim=1,
        )
        # [B, 1 + L]: the gap that goes with each recency.
        gaps = pad(queries.gap.flip(1), (1, 0)).to(dtype) / (self.config.time_scale * DAY)
        return gaps.gather(1, latest.flatten(1).long()).view_as(latest), latest > 0

    def auxiliary_loss(self, batch_size: int, generator: torch.Generator) -> Tensor | None:
        """TransE's margin loss, in pre-training. A relation leads from a candidate to the past."""
        if not self.pretraining or not len(self.triplets):
            return None
        triplets = self.triplets(TRIPLETS_AN_EXAMPLE * batch_size, generator)
        past, candidate = triplets.ends(self.item)
        vector = lookup(self.relation, triplets.relation)[:, None]
        return margin_loss(self.transe(candidate, vector, past), self.config.margin)


def _normal(x: Tensor, deviation: Tensor) -> Tensor:
    # The floor avoids subnormal numbers, which are slow on CPU.
    exponent = (x.square() * (-0.5 / deviation.square())).clamp(min=-30)
    return exponent.exp() / (deviation * math.sqrt(2 * math.pi))


def _complement(gap: Tensor, beta: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return _normal(gap, beta)


def _substitute(gap: Tensor, beta: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return _normal(gap - mu, sigma) - _normal(gap, beta)


def _exponential(gap: Tensor, beta: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return beta * (gap * -beta).clamp(min=-30).exp()
