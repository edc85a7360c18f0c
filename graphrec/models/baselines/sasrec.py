"""SASRec: Kang and McAuley, "Self-Attentive Sequential Recommendation", ICDM 2018."""

from typing import ClassVar, Self

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Queries
from graphrec.models.base import dot, embedding, lookup
from graphrec.models.baselines.base import Baseline, BaselineConfig
from graphrec.models.blocks import in_two_lengths
from graphrec.nn import AttentionBlock
from graphrec.nn.dropout import dropout
from graphrec.options import Space


class SASRecConfig(BaselineConfig):
    space: ClassVar[Space] = BaselineConfig.space | {"layers": [1, 2, 3], "heads": [1, 2, 4]}

    layers: PositiveInt = 2
    """Self-attention blocks."""
    heads: PositiveInt = 1
    """Attention heads. They must divide dim."""

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim}).")
        return self


class SASRec(Baseline):
    """Causal self-attention over items and their positions, counted back from the query.

    The latest event's output, normalised, scores the items with the table that embeds them.
    """

    Config = SASRecConfig
    Block: ClassVar[type[AttentionBlock]] = AttentionBlock
    capturable = True

    def __init__(self, config: SASRecConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.item = embedding(self.num_items, config.dim)
        self._add_context_tables()
        self.blocks = torch.nn.ModuleList(
            self.Block(config.dim, config.heads, config.dropout, layer == config.layers - 1)
            for layer in range(config.layers)
        )
        self.norm = torch.nn.LayerNorm(config.dim)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        state = in_two_lengths(self._encode, queries)
        return dot(state, lookup(self.item, candidates))

    def _encode(self, queries: Queries) -> Tensor:
        # Without the factor, the blocks' outputs would drown the items in the residual sum.
        x = lookup(self.item, queries.history) * self.config.dim**0.5
        x, context = self._with_context(x, queries)
        x = dropout(x * queries.mask[:, :, None], self.config.dropout, self.training)
        for block in self.blocks:
            x = block(x, queries.mask, *context)
        return self.norm(x[:, 0])

    def _add_context_tables(self) -> None:
        self.position = embedding(self.config.history, self.config.dim)

    def _with_context(self, x: Tensor, queries: Queries) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The blocks' input, and what else each block takes."""
        return x + self.position[: x.size(1)], ()
