"""BPR: Rendle et al., "BPR: Bayesian Personalized Ranking from Implicit Feedback", UAI 2009."""

from pydantic import PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, every_event, lookup, lookup_or_zero
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.nn.dropout import dropout


class BPRConfig(BaselineConfig):
    negatives: PositiveInt = 16
    shared_negatives: bool = False
    """One set of candidates for the whole batch. It holds each user's later items, which a model
    with no sense of time then learns to rank low, so by default no."""
    history: PositiveInt = 1
    """It has no effect: the model reads the user, and no event."""


class BPR(Baseline):
    r"""Matrix factorisation, with an item bias that also ranks for unknown users.

    .. math:: s(u, i) = p_u^\top q_i + b_i

    The paper's criterion is ``loss="bpr"``.
    """

    Config = BPRConfig
    capturable = True
    targets = every_event

    def __init__(self, config: BPRConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.user = embedding(self.num_users, config.dim)
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = embedding(self.num_items, std=0)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        user = dropout(lookup_or_zero(self.user, queries.user), self.config.dropout, self.training)
        return dot(user, lookup(self.item, candidates)) + lookup(self.item_bias, candidates)
