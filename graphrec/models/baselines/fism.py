"""FISM: Kabbur et al., "FISM: Factored Item Similarity Models for Top-N Recommender Systems",
KDD 2013."""

from typing import ClassVar

from pydantic import Field
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.nn.dropout import dropout
from graphrec.options import Space


class FISMConfig(BaselineConfig):
    space: ClassVar[Space] = BaselineConfig.space | {"alpha": [0.0, 0.25, 0.5, 0.75, 1.0]}

    alpha: float = Field(default=0.5, ge=0, le=1)
    """Power of the history's length that divides its sum: 0 keeps the sum, and 1 is the mean."""


class FISM(Baseline):
    r"""A low-rank similarity between the candidate and each item of the history :math:`H`.

    .. math:: s(H, i) = b_i + |H|^{-\alpha} \sum_{j \in H} p_j^\top q_i

    The paper takes :math:`i` out of the user's items. Here a history ends before its target, so
    an :math:`i` in it is an earlier event, and stays. A user bias would change no ranking.
    """

    Config = FISMConfig
    capturable = True

    def __init__(self, config: FISMConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.past = embedding(self.num_items, config.dim)
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = embedding(self.num_items, std=0)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        real = queries.mask.to(self.past.dtype)
        weight = real / real.sum(1, keepdim=True).clamp(min=1) ** self.config.alpha
        pooled = (weight[:, :, None] * lookup(self.past, queries.history)).sum(1)
        pooled = dropout(pooled, self.config.dropout, self.training)
        return dot(pooled, lookup(self.item, candidates)) + lookup(self.item_bias, candidates)
