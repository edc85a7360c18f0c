"""GRU4Rec: Hidasi et al., "Session-based Recommendations with Recurrent Neural Networks",
ICLR 2016, with the shared item table of Hidasi and Karatzoglou, CIKM 2018."""

from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.models.blocks import in_two_lengths
from graphrec.nn import HistoryGRU
from graphrec.nn.dropout import dropout


class GRU4RecConfig(BaselineConfig):
    """The GRU's state has the size of the embeddings."""


class GRU4Rec(Baseline):
    r"""One GRU layer over the history, whose last state :math:`h` scores the items.

    .. math:: s(H, i) = h^\top q_i + b_i

    Each query starts from a zero state, where the paper carries one along a session.
    """

    Config = GRU4RecConfig
    capturable = True

    def __init__(self, config: GRU4RecConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = embedding(self.num_items, std=0)
        self.gru = HistoryGRU(config.dim, config.dim)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        state = in_two_lengths(self._encode, queries)
        return dot(state, lookup(self.item, candidates)) + lookup(self.item_bias, candidates)

    def _encode(self, queries: Queries) -> Tensor:
        # Vectors that are small enough to score with would hardly move the gates.
        events = lookup(self.item, queries.history) * self.config.dim**0.5
        events = dropout(events, self.config.dropout, self.training)
        return dropout(self.gru(events, queries.mask)[:, 0], self.config.dropout, self.training)
