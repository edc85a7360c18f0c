"""Baselines that only count."""

from collections.abc import Callable

import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn import Buffer
from torch_geometric.data import HeteroData

from graphrec.data import Events, Queries
from graphrec.data.schema import ROLE, TARGET
from graphrec.loader.grid import ScoreGrid
from graphrec.models.base import Model, Part
from graphrec.models.trail.trend import TrendIndex, decay_rates
from graphrec.options import ModelConfig


class Pop(Model):
    """An item's number of training targets."""

    reads = frozenset()

    def __init__(self, config: ModelConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        self.count = Buffer(
            Events.of(graph).targets().item.bincount(minlength=self.num_items).float()
        )

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        return self.count[candidates].expand(len(queries), -1).clone()

    def explain(self, query: Queries, item: Tensor) -> list[Part]:
        return [Part("popularity", self(query, item).item())]


class OwnPopConfig(ModelConfig):
    history: PositiveInt = 10_000


class OwnPop(Pop):
    """How often the user had the item. Its number of training events breaks ties."""

    Config = OwnPopConfig

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        cells = ScoreGrid(queries, candidates, self.num_items)
        rows = torch.arange(len(queries), device=candidates.device)[:, None]
        counted = queries.mask
        if ROLE in queries.columns:
            counted = counted & (queries.column(ROLE, TARGET) == TARGET)
        cell = cells.find(rows, queries.history.masked_fill(~counted, -1))[1]
        own = cells.grid(cell.bincount(minlength=len(cells)))
        return own + super().score(queries, candidates) / (self.count.max() + 1)


class RecentPop(Model):
    """An item's decayed count of strictly earlier targets, with the half-life that validates best.

    The score is the count's logarithm, so that old events still break ties.
    """

    reads = frozenset()
    calibrated = ("choice", "rates")

    def __init__(self, config: ModelConfig, graph: HeteroData) -> None:
        super().__init__(config, graph)
        events = Events.of(graph)
        self.rates = Buffer(decay_rates(events))
        self.choice = Buffer(torch.tensor(0))
        self.observe(events)

    def observe(self, events: Events) -> None:
        self.trend = TrendIndex(events.targets(), self.rates)

    def calibrate(self, validate: Callable[[], float]) -> None:
        results = []
        for choice in range(len(self.rates)):
            self.choice.fill_(choice)
            results.append(validate())
        self.choice.fill_(results.index(max(results)))

    def score(self, queries: Queries, candidates: Tensor) -> Tensor:
        return self.trend(queries.cutoff, candidates)[int(self.choice)].clamp(min=-1e6)

    def explain(self, query: Queries, item: Tensor) -> list[Part]:
        return [Part("trend", self(query, item).item())]
