"""KDA: Wang et al., "Toward Dynamic User Intention", TOIS 39(2), 2021."""

from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor
from torch.nn.functional import softplus
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Events, Queries, Relations
from graphrec.data.adjacency import Adjacency, counts_to_ptr
from graphrec.data.gaps import gap_histogram, neighbour_gaps
from graphrec.data.schema import join
from graphrec.data.triplets import TripletSampler
from graphrec.models.base import Model, Part, embedding, lookup, lookup_or_zero
from graphrec.nn import CrossRelationAttention, DistMult, RelationalHistoryConv, TransE, log_gap
from graphrec.options import ModelConfig

FACTORED_FROM = 12  # Candidates a query from which the factored attention is the faster.
BLOCK_PAIRS = {"cpu": 4096}  # Pairs scored at once in evaluation, to stay in cache.
BLOCK_PAIRS_ELSEWHERE = 262_144


class KDAConfig(ModelConfig):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "dim": 64,
            "history": 20,
            "batch_size": 256,
            "lr": 1e-3,
            "weight_decay": 1e-6,
            "layers": 1,
            "dropout": 0.0,
            "loss": "bpr",
            "negatives": 1,
            "patience": 10,
            "averaging": 0.0,
            "ties": "input",
            "min_item_events": 5,
            "repeats": "last",
            "category_level": 0,
        }
    }

    dim: PositiveInt = 64
    """Size of the embeddings."""
    layers: PositiveInt = 1
    """Self-attention layers, which share their weights."""
    heads: PositiveInt = 4
    """Self-attention heads."""
    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Dropout in the self-attention layers."""
    pooling: Literal["average", "max", "attention"] = "average"
    """How the relations' vectors become one."""
    attention_dim: PositiveInt = 10
    """Hidden size of attention pooling."""
    score_function: Literal["distmult", "transe"] = "distmult"
    """Score of a relation triplet."""
    gamma: NonNegativeFloat | None = None
    """Weight of the relation loss. By default, stored triplets for each training event."""
    dft_points: int = Field(default=64, ge=32, multiple_of=2)
    """Points of the DFT behind the decay."""
    frequencies: Literal["dft", "random"] = "dft"
    """Start the decay from the training gaps, or at random."""
    execution: Literal["batched", "scatter"] = "batched"
    """Aggregate histories with batched products, or edge by edge. The results are equal."""

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide dim ({self.dim}).")
        return self


class KDA(Model):
    """Knowledge-aware dynamic attention.

    Relation 0 is the authors' virtual relation, which has no triplets. Links follow, then
    attributes.
    """

    Config = KDAConfig

    def __init__(self, config: KDAConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        relations = Relations.of(graph)
        links, attributes = list(relations.links.values()), list(relations.attributes.values())
        self.relation_names = ["any", *relations.names]
        self.triplets = TripletSampler(self.num_items, links, attributes)
        stored = sum(edges.size(1) for edges in links + attributes)
        self.gamma = stored / graph[INTERACTS].num_edges if config.gamma is None else config.gamma
        item, value, attribute = join(attributes)
        count, first = len(self.relation_names), 1 + len(links)
        # Row item * count + relation holds values; the last value, None, stands in for a link's.
        valueless = (torch.arange(self.num_items)[:, None] * count + torch.arange(first)).flatten()
        none = max(relations.num_values, 1)
        self.item_values = Adjacency(
            torch.cat([item * count + first + attribute, valueless]),
            torch.cat([value, torch.full_like(valueless, none)]),
            (self.num_items * count, none + 1),
        )

        self.user = embedding(self.num_users, config.dim)
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = embedding(self.num_items)
        self.value = embedding(none, config.dim)
        self.no_value = embedding(config.dim)
        score = DistMult() if config.score_function == "distmult" else TransE()
        self.conv = RelationalHistoryConv(config.dim, count, score, config.dft_points)
        self.attention = CrossRelationAttention(
            config.dim, config.heads, config.layers, config.dropout
        )
        if config.pooling == "attention":
            self.relation_attention = torch.nn.Sequential(
                torch.nn.Linear(config.dim, config.attention_dim),
                torch.nn.Tanh(),
                torch.nn.Linear(config.attention_dim, 1, bias=False),
            )

    def initialize(self, graph: HeteroData) -> None:
        if self.config.frequencies == "dft":
            gaps = neighbour_gaps(Events.of(graph), Relations.of(graph))
            counts = [gap_histogram(seconds, self.config.dft_points) for seconds in gaps]
            self.conv.decay.initialize(torch.stack(counts))

    def encode_items(self, items: Tensor) -> Tensor:
        return self._values(items).transpose(0, 1)

    def _values(self, items: Tensor) -> Tensor:
        """The mean value of items ``[*, C]`` for every relation, as ``[*, M, C, dim]``."""
        count = len(self.relation_names)
        rows = items.unsqueeze(-2) * count + torch.arange(count, device=items.device)[:, None]
        if self._catalogue is not None:
            return lookup(self._catalogue.flatten(0, 1), rows)
        table = torch.cat([self.value, self.no_value[None]])
        return self.item_values.pool(rows.flatten(), table).unflatten(0, rows.shape)

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return self._score(queries, candidates)
        pairs = BLOCK_PAIRS.get(candidates.device.type, BLOCK_PAIRS_ELSEWHERE)
        width = candidates.size(-1)
        lengths, order = queries.mask.sum(1).sort()  # Like lengths together need less padding.
        out = self.item.new_empty(len(queries), width)
        columns = min(width, pairs // min(len(queries), 16))
        for rows, length in zip(
            *(t.split(pairs // columns) for t in (order, lengths)), strict=True
        ):
            block = queries[rows].latest(int(length[-1]))
            items = candidates if candidates.dim() == 1 else candidates[rows]
            out[rows] = torch.cat([self._score(block, c) for c in items.split(columns, -1)], dim=1)
        return out

    def _score(self, queries: Queries, candidates: Tensor) -> Tensor:
        history, target, gap, value = self._inputs(queries, candidates)
        if self.config.execution == "scatter":
            context = self.attention(self._scatter(history, target, queries.mask, gap, value))
        elif candidates.size(-1) >= FACTORED_FROM:
            weight = self.conv.dense_weights(history, target, queries.mask, gap, value)
            context = self.attention.factored(weight, history)
        else:
            context = self.attention(self.conv.dense(history, target, queries.mask, gap, value))
        user = lookup_or_zero(self.user, queries.user)
        intent = user[:, None] + self._pool(context, user)
        return (intent * target).sum(-1) + lookup(self.item_bias, candidates)  # Eq. 2

    def _inputs(self, queries: Queries, candidates: Tensor) -> tuple[Tensor, ...]:
        history, target = lookup(self.item, queries.history), lookup(self.item, candidates)
        return history, target, log_gap(queries.gap, history.dtype), self._values(candidates)

    def _scatter(
        self, history: Tensor, target: Tensor, mask: Tensor, gap: Tensor, value: Tensor
    ) -> Tensor:
        """Message passing from each history event to each of its query's candidates."""
        (batch, length), width = mask.shape, target.size(-2)
        mask = mask[:, None].expand(-1, width, -1)
        row, column, back = mask.nonzero(as_tuple=True)
        edge_index = torch.stack([row * length + back, row * width + column])
        x = (history.flatten(0, 1), target.expand(batch, -1, -1).flatten(0, 1))
        value = value.transpose(-3, -2).expand(batch, -1, -1, -1).flatten(0, 1)
        ptr = counts_to_ptr(mask.sum(2).flatten())
        return self.conv(x, edge_index, gap[row, back], value, ptr).unflatten(0, (batch, width))

    def _pool(self, context: Tensor, user: Tensor) -> Tensor:
        """Eq. 11-14, from ``[B, C, M, dim]`` to ``[B, C, dim]``."""
        if self.config.pooling == "average":
            return context.sum(2) / context.size(2)
        if self.config.pooling == "max":
            return context.amax(2)
        weight = self.relation_attention(user[:, None] * self.conv.relation).softmax(dim=1)
        return (context * weight[:, None]).sum(2)

    def auxiliary_loss(self, batch_size: int, generator: torch.Generator) -> Tensor | None:
        """Eq. 25, weighted by gamma."""
        if not len(self.triplets) or not self.gamma:
            return None
        head, tail, relation, value = self.triplets(batch_size, generator)
        vector = lookup_or_zero(self.value, value) + (value < 0)[:, None] * self.no_value
        vector = vector + lookup(self.conv.relation, relation + 1)  # Eq. 23
        heads, tails = lookup(self.item, torch.stack([head, tail]))
        true, false = self.conv.score(heads, vector[:, None], tails).unbind(1)
        return self.gamma * softplus(false - true).mean()

    def explain(self, query: Queries, item: Tensor) -> list[Part]:
        """Intensity times decay, for each past item and relation."""
        history, target, gap, value = self._inputs(query, item)
        weight = self.conv.dense_weights(history, target, query.mask, gap, value)[0, :, :, 0]
        return [
            Part("attention", share, event, name)
            for event, shares in enumerate(weight[query.mask[0]].tolist())
            for name, share in zip(self.relation_names, shares, strict=True)
        ]
