"""TRAIL: temporal relational aggregation over item links. docs/trail.md has the equations."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Buffer, Linear
from torch.nn.functional import pad
from torch_geometric.data import HeteroData

from graphrec.data import Events, Queries, Relations
from graphrec.data.statistics import usual_events
from graphrec.loader.grid import ScoreGrid
from graphrec.models.base import Model, Part, dot, dropout, embedding, every_event, lookup
from graphrec.models.trail.config import TrailConfig, defaults_for
from graphrec.models.trail.features import ItemFeatures, UserFeatures
from graphrec.models.trail.links import Links
from graphrec.models.trail.mined_links import MinedLinks
from graphrec.models.trail.signals import RepeatSignals, Signals
from graphrec.models.trail.trend import TrendIndex, decay_rates
from graphrec.models.trail.values import Values
from graphrec.nn import HistoryPooling, LinkedHistoryConv, TrendScore, fourier_basis

TIME_FEATURES = 64
MAX_CAPTURED = 2**24  # (Event, candidate) pairs in a step, past which padding costs too much.


class History(NamedTuple):
    """A batch's real events ``[N]``, and what the model makes of them."""

    query: Tensor
    """In a padded batch the padding is among the events, and its query is -1."""
    back: Tensor
    item: Tensor
    state: Tensor
    """``[N, dim]``, from which the gates are read."""
    taste: Tensor
    """``[B, dim]``"""
    context: Tensor
    """``[B, dim + TIME_FEATURES]``: the taste without dropout, and the latest event's age."""


class Route(NamedTuple):
    """One way for events to reach candidates: a layer with its arguments."""

    kind: str
    conv: LinkedHistoryConv
    back: Tensor
    state: Tensor
    edge_index: Tensor
    edge_attr: Tensor | None

    def send(self, target: Tensor, size: int) -> Tensor:
        """The layer's output, with the edges' targets numbered afresh."""
        edge_index = torch.stack([self.edge_index[0], target])
        return self.conv((self.state, None), edge_index, self.edge_attr, (len(self.state), size))


class Trail(Model):
    """score = taste + links + mined links + repeats + shared attributes + trend + bias."""

    Config = TrailConfig
    reads = frozenset({"event", "rating", "quantity", "x", "user attributes"})
    targets = every_event

    def __init__(self, config: TrailConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        relations, events, dim = Relations.of(graph), Events.of(graph), config.dim
        self.links, self.values = Links(relations), Values(relations)
        self.mined = MinedLinks(self.num_items, config.mined_links)
        self.rates = Buffer(decay_rates(events))
        self.gap_range = Buffer(events.gap_range())
        self.signals = Signals(config, graph, 2 * dim)
        self.repeat_signals = RepeatSignals(config, graph, dim)
        self.observe(events)

        self.item = embedding(self.num_items, dim, std=0.02)
        self.item_bias = embedding(self.num_items, std=0)
        self.value = embedding(relations.value_blocks, dim, std=0.02)
        self.position = embedding(config.history, 2 * dim, std=0.3)
        self.age = Linear(TIME_FEATURES, 2 * dim)
        self.norm = torch.nn.LayerNorm(dim)
        self.pool = HistoryPooling(dim)
        self.state = Linear(dim, dim)
        self.link_conv = LinkedHistoryConv(dim, self.links.num_features)
        self.mined_conv = LinkedHistoryConv(dim, self.mined.num_features)
        self.repeat_state = Linear(TIME_FEATURES + 2, dim)
        self.repeat_conv = LinkedHistoryConv(dim)
        self.value_gate = Linear(dim, 2 * max(len(relations.attributes), 1))
        self.trend = TrendScore(dim + TIME_FEATURES, len(self.rates), config.trend_units)
        self.item_features = ItemFeatures(graph, dim, config.features)
        self.user_features = UserFeatures(graph, dim, config.features)
        scales = (name for name, _ in self.named_buffers() if name.endswith(".standard"))
        self.calibrated = ("rates", "gap_range", *scales)
        if config.horizon:
            self.in_basket = torch.nn.Parameter(torch.zeros(2 * dim))
            self.later = torch.nn.Parameter(torch.zeros(3 * dim))

    @classmethod
    def adapt(cls, graph: HeteroData) -> dict[str, Any]:
        return defaults_for(Events.of(graph))

    @property
    def capturable(self) -> bool:  # type: ignore[override]
        config = self.config
        width = config.negatives + (config.batch_size if config.shared_negatives else 1)
        return config.batch_size * config.history * width <= MAX_CAPTURED

    @property
    def history_length(self) -> int:
        return max(self.config.history, self.config.repeat_history)

    def initialize(self, graph: HeteroData) -> None:
        if self.config.mined_links:
            self.mined.mine(Events.of(graph), self.config.mining_window)

    def observe(self, events: Events) -> None:
        counted = None if self.config.count_outliers else usual_events(events)
        counted = self.signals.counted(events, counted)
        self.counts = TrendIndex(events, self.rates, counted)

    def encode_padded(self, items: Tensor) -> Tensor:
        return self.encode_items(items, padded=True)

    def encode_items(self, items: Tensor, padded: bool = False) -> Tensor:
        own = lookup(self.item, items)
        if len(self.item_features):
            if self.training:  # Some items go without their ids, as new ones must.
                own = own * (torch.rand_like(own[:, :1]) >= self.config.id_dropout)
            own = own + self.item_features(items)
        out = own + self.values.of_item.pool(items, self.value, "sum", padded)
        return (
            out + self.links.hop(self.item, items) if self.config.hop and len(self.links) else out
        )

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        queries = self.user_features.hide_some(queries)
        history, target = self._read(queries, candidates)
        cells = ScoreGrid(queries, candidates, self.num_items)
        out = self._dense(queries, history, candidates, target)
        for route in self._routes(queries, history, cells):
            cells.add(out, route.edge_index[1], route.send)
        if self.config.shared_values and len(self.values):
            event, value, weight = self._value_weights(history, queries.padded)
            query = history.query[event]
            out += self.values.spread(weight * (query >= 0), query.relu(), value, cells)
        if len(self.item_features):
            events = history.item, history.query, history.state
            out += sum(self.item_features.match(*events, candidates, len(queries)).values())
        return out

    def _dense(self, queries: Queries, history: History, items: Tensor, target: Tensor) -> Tensor:
        """Taste, bias and trend. For queries at one time, they are a single matrix product."""
        time, bias = queries.cutoff, lookup(self.item_bias, items)
        if not self.config.trend:
            return dot(history.taste, target) + bias
        if self.training or queries.padded or items.dim() == 2 or bool((time != time[0]).any()):
            return dot(history.taste, target) + bias + self._trend(queries, history, items)
        gates, features = self.trend.factors(history.context, self.counts(time[:1], items)[:, 0])
        left = pad(torch.cat([history.taste, gates], dim=1), (0, 1), value=1)
        return dot(left, torch.cat([target, features, bias[:, None]], dim=1))

    def _read(self, queries: Queries, candidates: Tensor) -> tuple[History, Tensor]:
        """Encodes the histories. Also returns the candidates' vectors, which share the work."""
        queries, rate = queries.latest(self.config.history), self.config.dropout
        query, back = queries.events()
        item, shape = queries.history[query, back], queries.mask.shape
        vector, target = self.item_vectors(item, candidates, padded=queries.padded)
        marks, later = self._marks(queries, query, back)
        position = self.signals(marks, queries, query, back).chunk(2, dim=1)
        age = self.age(self._time_features(queries.gap[query, back])).chunk(2, dim=1)
        token = self.norm(position[0].add(vector, alpha=4).add_(age[0], alpha=0.5))
        token = dropout(token, rate, self.training)
        pooled = self.pool(token.view(*shape, -1) if queries.padded else token, queries.mask)
        pooled = self.user_features(pooled if later is None else pooled + later, queries.user)
        taste = dropout(pooled, rate, self.training)
        state = self.state(
            (position[1] + age[1]).add_(token + lookup(taste, query.relu()), alpha=0.3)
        )
        latest = self._time_features(queries.gap[:, 0]) * queries.mask[:, :1]
        return History(
            query, back, item, state.relu_(), taste, torch.cat([pooled, latest], 1)
        ), target

    def _marks(self, queries: Queries, query: Tensor, back: Tensor) -> tuple[Tensor, Tensor | None]:
        """Each event's position and how it is asked ``[N, 2 dim]``; the latter for each query."""
        marks, horizon = lookup(self.position, back), self.config.horizon
        if horizon and queries.basket is not None:
            marks = marks + (back < queries.basket[query])[:, None] * self.in_basket
        if not horizon or queries.later is None:
            return marks, None
        of_events, of_queries = (queries.later[:, None] * self.later).split(marks.size(1), dim=1)
        return marks + lookup(of_events, query.relu()), of_queries

    def _time_features(self, gap: Tensor) -> Tensor:
        """Finer than KDA's scale. An age outside training's range counts as the nearest in it."""
        gap = gap.clamp(self.gap_range[0], self.gap_range[1])
        return fourier_basis((gap + 1).to(self.item.dtype).log2(), TIME_FEATURES)

    def _routes(self, queries: Queries, history: History, cells: ScoreGrid) -> Iterator[Route]:
        query, back, item, state, taste, _ = history
        if self.config.links and len(self.links):
            yield Route("link", self.link_conv, back, state, *self.links(item, query, cells))
        if self.config.mined_links:
            edges = self.mined(item, query, cells, queries.user)
            yield Route("mined", self.mined_conv, back, state, *edges)
        if self.config.repeat_history:
            queries = queries.latest(self.config.repeat_history)
            query, back = queries.events()
            hit, cell = cells.find(query, queries.history[query, back])
            query, back = query[hit], back[hit]
            depth = torch.stack([back, queries.mask.sum(1)[query]], dim=1).to(taste.dtype).log1p()
            features = torch.cat([self._time_features(queries.gap[query, back]), depth], dim=1)
            state = self.repeat_state(features).add(lookup(taste, query.relu()), alpha=0.3)
            state = self.repeat_signals.with_outcome(state, queries, query, back, cell, len(cells))
            state = state.relu_()
            edge_index = torch.stack([torch.arange(len(cell), device=cell.device), cell])
            yield Route("repeat", self.repeat_conv, back, state, edge_index, None)

    def _value_weights(
        self, history: History, padded: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each value of each event's item, as (event, value, weight)."""
        event, value = self.values(history.item, padded)
        gates = self.value_gate(history.state).view(-1, 2)
        row = event * len(self.values.kinds) + self.values.attribute[value]
        level, slope = lookup(gates, row).unbind(1)
        return event, value, level + 0.3 * slope * self.values.rarity[value]

    def _trend(self, queries: Queries, history: History, candidates: Tensor) -> Tensor:
        return self.trend(history.context, self.counts(queries.cutoff, candidates))

    def explain(self, query: Queries, item: Tensor) -> list[Part]:
        """Parts that add up to the score."""
        history, target = self._read(query, item)
        parts = [
            Part("taste", dot(history.taste, target).item()),
            Part("popularity", self.item_bias[item].item()),
        ]
        if self.config.trend:
            parts.append(Part("trend", self._trend(query, history, item).item()))
        if len(self.item_features) and (count := len(history.item)):
            alone = history.item, torch.arange(count, device=item.device), history.state
            for way, values in self.item_features.match(*alone, item, count).items():
                shares = zip(values[:, 0].tolist(), history.back.tolist(), strict=True)
                parts += [Part("likeness", value, back, way) for value, back in shares if value]
        routes = self._routes(query, history, ScoreGrid(query, item, self.num_items))
        for kind, conv, back, state, edge_index, edge_attr in routes:
            total, (_, share) = conv((state, None), edge_index, edge_attr, (len(state), 1), True)
            for edge, event in enumerate(back[edge_index[0]].tolist()):
                name = {"mined": "others had both", "repeat": "same item"}.get(kind)
                name = name or self.links.name(edge_attr[edge])  # type: ignore[index]
                parts.append(Part(kind, (total * share[edge]).item(), event, name))
        if self.config.shared_values and len(self.values):
            event, value, weight = self._value_weights(history)
            for place in torch.isin(value, self.values(item)[1]).nonzero().flatten().tolist():
                node, back = self.values.node(int(value[place])), history.back[event[place]]
                parts.append(Part("attribute", weight[place].item(), int(back), node[0], node))
        return parts
