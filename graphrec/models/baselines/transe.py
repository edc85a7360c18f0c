"""TransE: Bordes et al., "Translating Embeddings for Modeling Multi-relational Data", NeurIPS 2013.

As in HierTrans's paper, the graph is the transitions from each item to the next.
"""

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.nn.dropout import dropout


class TransERecConfig(BaselineConfig):
    weight_decay: NonNegativeFloat = 5e-5
    history: PositiveInt = 1
    """Only the latest event is read."""


class TransERec(Baseline):
    """The items nearest to the previous item plus one translation, by squared distance.

    Weight decay takes the place of the paper's unit norms, which would cap a softmax's logits.
    """

    Config = TransERecConfig
    capturable = True

    def __init__(self, config: TransERecConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.item = embedding(self.num_items, config.dim)
        self.shift = torch.nn.Parameter(torch.zeros(config.dim))

    @property
    def history_length(self) -> int:
        return 1

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        previous = lookup(self.item, queries.history[:, 0]) * queries.mask[:, :1]
        point = dropout(previous, self.config.dropout, self.training) + self.shift
        target = lookup(self.item, candidates)
        return 2 * dot(point, target) - point.square().sum(1, True) - target.square().sum(-1)
