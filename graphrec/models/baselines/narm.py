"""NARM: Li et al., "Neural Attentive Session-based Recommendation", CIKM 2017."""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import Linear
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.models.blocks import in_two_lengths
from graphrec.nn import HistoryGRU
from graphrec.nn.dropout import dropout
from graphrec.options import Space


class NARMConfig(BaselineConfig):
    space: ClassVar[Space] = BaselineConfig.space | {"hidden_dim": [64, 100, 200]}

    hidden_dim: PositiveInt = 100
    """Size of the GRU's state, and of the attention's hidden layer."""


class NARM(Baseline):
    r"""A GRU's last state :math:`h_t`, beside a weighted sum of all its states.

    .. math::
        \alpha_j = v^\top \sigma(A_1 h_t + A_2 h_j), \quad
        s(H, i) = q_i^\top B \, [h_t; \sum_j \alpha_j h_j]

    As in the paper, the weights :math:`\alpha` are not normalised. One GRU serves both parts.
    """

    Config = NARMConfig
    capturable = True

    def __init__(self, config: NARMConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        size = config.hidden_dim
        self.item = embedding(self.num_items, config.dim)
        self.gru = HistoryGRU(config.dim, size)
        self.query, self.key = Linear(size, size, bias=False), Linear(size, size, bias=False)
        self.attention = Linear(size, 1, bias=False)
        self.decoder = Linear(2 * size, config.dim, bias=False)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        state = in_two_lengths(self._encode, queries)
        return dot(state, lookup(self.item, candidates))

    def _encode(self, queries: Queries) -> Tensor:
        # Vectors that are small enough to score with would hardly move the gates.
        events = lookup(self.item, queries.history) * self.config.dim**0.5
        states = self.gru(dropout(events, self.config.dropout, self.training), queries.mask)
        weight = self.attention((self.query(states[:, :1]) + self.key(states)).sigmoid())
        both = torch.cat([states[:, 0], (weight * states).sum(1)], dim=1)  # Padding's states are 0.
        return self.decoder(dropout(both, self.config.dropout, self.training))
