"""TransRec: He, Kang and McAuley, "Translation-based Recommendation", RecSys 2017."""

from typing import Any, ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup, lookup_or_zero
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.nn.dropout import dropout
from graphrec.options import Space


class TransRecConfig(BaselineConfig):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": BaselineConfig.recipes["paper"] | {"max_norm": 1.0}
    }
    space: ClassVar[Space] = BaselineConfig.space | {"max_norm": [None, 1.0, 1.5, 2.0]}

    weight_decay: NonNegativeFloat = 1e-4
    history: PositiveInt = 1
    """Only the latest event is read."""
    max_norm: PositiveFloat | None = None
    """Radius of the ball that holds the items. It is 1 in the paper, and unbounded by default."""


class TransRec(Baseline):
    """An item's bias, less its squared distance from the previous item moved by the user."""

    Config = TransRecConfig
    capturable = True

    def __init__(self, config: TransRecConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.user = embedding(self.num_users, config.dim, std=0)
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = embedding(self.num_items, std=0)
        self.shift = torch.nn.Parameter(torch.zeros(config.dim))

    @property
    def history_length(self) -> int:
        return 1

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        previous = self._points(queries.history[:, 0]) * queries.mask[:, :1]
        point = previous + lookup_or_zero(self.user, queries.user)
        point = dropout(point, self.config.dropout, self.training) + self.shift
        target = self._points(candidates)
        own = lookup(self.item_bias, candidates) - target.square().sum(-1)
        return 2 * dot(point, target) - point.square().sum(1, True) + own

    def _points(self, items: Tensor) -> Tensor:
        points, radius = lookup(self.item, items), self.config.max_norm
        if radius is None:
            return points
        return points * (radius / points.norm(dim=-1, keepdim=True).clamp(min=radius))
