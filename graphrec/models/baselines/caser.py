"""Caser: Tang and Wang, "Personalized Top-N Sequential Recommendation via Convolutional Sequence
Embedding", WSDM 2018."""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import Linear
from torch.nn.functional import pad
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup, lookup_or_zero
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.nn.dropout import dropout
from graphrec.options import Space


class CaserConfig(BaselineConfig):
    space: ClassVar[Space] = BaselineConfig.space | {
        "horizontal_filters": [4, 8, 16, 32],
        "vertical_filters": [1, 2, 4, 8],
    }

    history: PositiveInt = 5
    """Most recent events that the model reads: the rows of the matrix that it convolves."""
    horizontal_filters: PositiveInt = 16
    """Filters of each height, which span consecutive events."""
    vertical_filters: PositiveInt = 4
    """Filters that are weighted sums over the whole history."""
    max_height: PositiveInt = 5
    """Most events that a horizontal filter spans. The paper's tallest spans the whole history."""


class Caser(Baseline):
    r"""Convolutions over the matrix of recent items, beside a user's vector :math:`p_u`.

    .. math:: z = \mathrm{ReLU}(W [o; \tilde o] + b), \quad s(u, H, i) = q_i^\top [z; p_u] + b_i

    :math:`o` holds each horizontal filter's maximum, and :math:`\tilde o` the vertical filters'
    sums. Rows of zeros fill a short history. A query has one target, so the paper's T is 1.
    """

    Config = CaserConfig
    capturable = True

    def __init__(self, config: CaserConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        dim, heights = config.dim, range(1, min(config.max_height, config.history) + 1)
        self.user = embedding(self.num_users, dim)
        self.past = embedding(self.num_items, dim)
        self.item = embedding(self.num_items, 2 * dim)
        self.item_bias = embedding(self.num_items, std=0)
        self.horizontal = torch.nn.ModuleList(
            Linear(dim * height, config.horizontal_filters) for height in heights
        )
        self.vertical = Linear(config.history, config.vertical_filters, bias=False)
        features = len(heights) * config.horizontal_filters + dim * config.vertical_filters
        self.hidden = Linear(features, dim)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        # At the table's own scale, the layers' biases would drown the items.
        events = lookup(self.past, queries.history) * self.config.dim**0.5
        missing = self.config.history - events.size(1)
        events = pad(events * queries.mask[:, :, None], (0, 0, 0, missing))
        maxima = [
            filters(events.unfold(1, height, 1).mT.flatten(2)).amax(1).relu()
            for height, filters in enumerate(self.horizontal, start=1)
        ]
        features = torch.cat([*maxima, self.vertical(events.mT).flatten(1)], dim=1)
        recent = self.hidden(dropout(features, self.config.dropout, self.training)).relu()
        both = torch.cat([recent, lookup_or_zero(self.user, queries.user)], dim=1)
        return dot(both, lookup(self.item, candidates)) + lookup(self.item_bias, candidates)
