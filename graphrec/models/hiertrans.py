"""HierTrans: Zhang et al., "Adaptive Hierarchical Translation-based Sequential Recommendation",
WWW 2020."""

from typing import Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor
from torch_geometric.data import HeteroData
from torch_geometric.utils import scatter, softmax

from graphrec.data import Queries
from graphrec.data.adjacency import Adjacency
from graphrec.data.schema import (
    CO_OCCURS,
    attribute_edges,
    attribute_types,
    category_of,
    link_types,
)
from graphrec.data.triplets import TripletSampler
from graphrec.errors import GraphrecError
from graphrec.models.base import Model, Part, dot, dropout, embedding, lookup, lookup_or_zero
from graphrec.nn import AdaptiveTranslation, TransE
from graphrec.options import ModelConfig
from graphrec.transforms import CategoryRelations, CoOccurrence, Transitions

RELATIONS = ("complement", "substitute", "unrelated")


class HierTransConfig(ModelConfig):
    recipes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "dim": 200,
            "attention_dim": 100,
            "history": 10,
            "margin": 1.0,
            "head": "mean",
            "loss": "bpr",
            "negatives": 1,
            "shared_negatives": False,
            "averaging": 0.0,
            "lr": 1e-3,
            "weight_decay": 1e-5,
            "dropout": 0.1,
            "pretrain_epochs": 30,
            "ties": "input",
            "eval_negatives": 100,
            "min_item_events": 3,
            "min_user_events": 5,
        }
    }

    history: PositiveInt = 10
    batch_size: PositiveInt = 1024
    pretrain_epochs: NonNegativeInt = 3
    patience: PositiveInt = 3
    lr: PositiveFloat = 3e-3
    weight_decay: NonNegativeFloat = 1e-4
    averaging: NonNegativeFloat = 1.0
    loss: Literal["bpr", "softmax"] = "softmax"
    negatives: PositiveInt = 256
    shared_negatives: bool = True

    dim: PositiveInt = 64
    """Size of the embeddings."""
    attention_dim: PositiveInt = 100
    """Hidden size of the attention over relations."""
    head: Literal["mean", "attention", "convolution"] = "mean"
    """How the recent items become the head of the translation."""
    dropout: float = Field(default=0.5, ge=0, lt=1)
    """Dropout on the recent items' vectors."""
    margin: PositiveFloat = 1.0
    """Margin of the category graph's TransE loss."""
    category: str | None = None
    """The attribute that serves as the category. By default category, or else the first."""
    complement: list[str] | None = None
    """Links that are complements. By default, all that are not substitutes."""
    substitute: list[str] | None = None
    """Links that are substitutes. By default also_view and substitute."""


class HierTrans(Model):
    """Translation from recent items to the next, on item and category graphs.

    The loop's examples are the ``followed_by`` edges, each with the items before it. In
    pre-training the two graphs are apart: TransRec learns the items, and TransE the categories.
    """

    Config = HierTransConfig

    def __init__(self, config: HierTransConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        transform = _category_relations(config, graph)
        membership, count, stores = torch.empty(2, 0, dtype=torch.long), 1, []
        if transform is None:
            self.notes.append("The items have no attribute, so HierTrans has no category graph.")
        else:
            graph, name = self.extend_graph(config, graph), transform.category
            membership, count = attribute_edges(graph, name), graph[name].num_nodes
            stores = [graph[name, relation, name] for relation in RELATIONS[:2]]
            if CO_OCCURS[1] in transform.complement:
                self.notes.append("Complements come from co-occurrence in the training events.")
        self.categories = Adjacency(membership[0], membership[1], (self.num_items, count))
        weight = torch.cat([store.edge_weight for store in stores]) if stores else None
        self.triplets = TripletSampler(count, [store.edge_index for store in stores], (), weight)

        self.user = torch.nn.Parameter(torch.zeros(self.num_users, config.dim))
        self.item = embedding(self.num_items, config.dim)
        self.item_bias = torch.nn.Parameter(torch.zeros(self.num_items))
        self.category = embedding(max(count, 1), config.dim)
        self.translation = AdaptiveTranslation(config.dim, len(RELATIONS), config.attention_dim)
        self.transe = TransE(squared=True)
        if config.head == "attention":
            self.position = embedding(config.history, config.dim)
            self.query_key = torch.nn.Linear(config.dim, 2 * config.attention_dim)
        elif config.head == "convolution":
            self.kernel = torch.nn.Parameter(torch.ones(config.history, config.dim))

    @classmethod
    def extend_graph(cls, config: Any, graph: HeteroData) -> HeteroData:
        """The paper's three-part graph: category relations, transitions, and membership."""
        transform = _category_relations(config, graph)
        if transform is not None:
            graph = transform(
                CoOccurrence()(graph) if CO_OCCURS[1] in transform.complement else graph
            )
        return Transitions()(graph)

    def encode_items(self, items: Tensor) -> Tensor:
        own = lookup(self.item, items)
        return (
            own if self.pretraining else own + self.categories.pool(items, self.category)
        )  # Eq. 3

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        queries = queries.latest(1) if self.pretraining else queries
        history, target = self.item_vectors(queries.history[queries.mask], candidates)
        head, user = self._head(history, queries.mask), lookup_or_zero(self.user, queries.user)
        if self.pretraining:
            point = head + self.translation.shift + user
        else:
            point = head + self.translation(head, user)
        distance = point.square().sum(1, keepdim=True) - 2 * dot(point, target)
        return lookup(self.item_bias, candidates) - target.norm(dim=-1).square() - distance  # Eq. 6

    def _head(self, events: Tensor, mask: Tensor) -> Tensor:
        """One vector ``[B, dim]`` from the vectors ``[N, dim]`` of the events in ``mask``."""
        row, back = mask.nonzero(as_tuple=True)
        events = dropout(events, self.config.dropout, self.training)
        weight = (1 / mask.sum(1, dtype=events.dtype))[row, None]
        if self.config.head == "convolution" and not self.pretraining:
            weight = weight * lookup(self.kernel, back)
        elif self.config.head == "attention" and not self.pretraining:
            query, key = self.query_key(events + lookup(self.position, back)).chunk(2, dim=1)
            latest = torch.arange(len(row), device=row.device) - back
            logits = (lookup(query, latest) * key).sum(1, keepdim=True) / key.size(1) ** 0.5
            weight = softmax(logits, row, num_nodes=len(mask))
        return scatter(events * weight, row, dim_size=len(mask))

    def auxiliary_loss(self, batch_size: int, generator: torch.Generator) -> Tensor | None:
        """The margin loss of the category graph, whose edges are drawn by weight."""
        if not len(self.triplets):
            return None
        head, tail, relation, _ = self.triplets(batch_size, generator)
        vector = lookup(self.translation.relation, relation)[:, None]
        heads, tails = lookup(self.category, torch.stack([head, tail]))
        true, false = self.transe(heads, vector, tails).unbind(1)
        return (self.config.margin - true + false).relu().mean()

    def explain(self, query: Queries, item: Tensor) -> list[Part]:
        """The attention over relations. It depends on the query alone."""
        head = self._head(self.item_vectors(query.history[query.mask])[0], query.mask)
        user = lookup_or_zero(self.user, query.user)
        shares = self.translation(head, user, return_attention_weights=True)[1][0].tolist()
        return [
            Part("attention", share, relation=name)
            for name, share in zip(RELATIONS, shares, strict=True)
        ]


def _category_relations(config: HierTransConfig, graph: HeteroData) -> CategoryRelations | None:
    """How this graph's links and attributes map to the paper's; none without an attribute."""
    attributes = [edge_type[2] for edge_type in attribute_types(graph)]
    links = [edge_type[1] for edge_type in link_types(graph)]
    wanted = [
        (name, links, "link") for name in (config.complement or []) + (config.substitute or [])
    ]
    if config.category is not None:
        wanted.append((config.category, attributes, "attribute"))
    for name, found, kind in wanted:
        if name not in found:
            raise GraphrecError(f"There is no {kind} {name} (found: {', '.join(found) or 'none'}).")
    if (category := config.category or category_of(graph)) is None:
        return None
    substitute = config.substitute or [
        name for name in links if name in ("also_view", "substitute")
    ]
    complement = config.complement or [name for name in links if name not in substitute]
    return CategoryRelations(complement or [CO_OCCURS[1]], substitute, category)
