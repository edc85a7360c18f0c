"""The kinds, ratings and quantities of history events, as TRAIL reads them."""

import torch
from torch import Tensor
from torch.nn import ModuleDict, Parameter
from torch_geometric.data import HeteroData

from graphrec.data import Events, Queries
from graphrec.data.kinds import is_return, numbers_of
from graphrec.data.schema import ROLE, SEEN, TARGET
from graphrec.models.signals import Amount, KindCurves, Kinds
from graphrec.models.trail.config import TrailConfig
from graphrec.nn.embedding_table import lookup

GAIN = 3  # Few examples have to move these weights far, so each step counts several times.


class Signals(torch.nn.Module):
    """Adds to each event's features what its columns say of it.

    It has weights only for the columns that the graph has, and they all start at zero. So it
    draws no random number, and a column that arrives after training changes no score.
    """

    def __init__(self, config: TrailConfig, graph: HeteroData, channels: int) -> None:
        super().__init__()
        self.kinds = Kinds.of(graph) if config.kinds else None
        if self.kinds:
            self.curves = KindCurves(len(self.kinds), channels)
        wanted = {"rating": config.ratings, "quantity": config.quantities}
        self.amounts = ModuleDict(
            {
                name: Amount(graph, name, channels)
                for name, read in wanted.items()
                if read and numbers_of(graph, name) is not None
            }
        )

    def forward(self, x: Tensor, queries: Queries, query: Tensor, back: Tensor) -> Tensor:
        """``x`` ``[N, channels]`` are the features of the events at ``query`` and ``back``."""
        if self.kinds:
            effect = self.curves(self.kinds(queries)[query, back], queries.gap[query, back])
            x = x.add(effect, alpha=GAIN)
        for amount in self.amounts.values():
            x = x + amount(queries, query, back)
        return x

    def counted(self, events: Events, usual: Tensor | None) -> Tensor | None:
        """Of the ``usual`` events, those that the trend counts. A view shows interest too, but a
        return or a low rating does not."""
        if not self.kinds or ROLE not in events.columns:
            return usual
        counted = events.columns[ROLE] != SEEN
        if self.kinds.names:
            undoes = counted.new_tensor([*map(is_return, self.kinds.names), False])
            counted &= ~undoes[events.columns["event"].long()] | events.is_target
        return counted if usual is None else counted & usual


class RepeatSignals(Signals):
    """:class:`Signals` for a candidate's own earlier events, which also depend on each other.

    An item in the cart is wanted until it is bought, and a sum of positive weights cannot say so.
    Each event therefore also reads the kind of the item's latest event, and whether it is seen.
    """

    def __init__(self, config: TrailConfig, graph: HeteroData, channels: int) -> None:
        super().__init__(config, graph, channels)
        if self.kinds:
            self.outcome = Parameter(torch.zeros(2 * len(self.kinds), channels))

    def with_outcome(
        self, x: Tensor, queries: Queries, query: Tensor, back: Tensor, cell: Tensor, size: int
    ) -> Tensor:
        """``cell`` ``[N]``, below ``size``, is the same for a query's events with one item."""
        x = self(x, queries, query, back)
        if not self.kinds:
            return x

        def of_item(values: Tensor, reduce: str) -> Tensor:
            cells = values.new_empty(size)
            return cells.scatter_reduce_(0, cell, values, reduce, include_self=False)[cell]

        row = 2 * self.kinds(queries)[query, of_item(back, "amin")]
        if ROLE in queries.columns:
            row = row + of_item((queries.column(ROLE, TARGET)[query, back] >= SEEN).long(), "amax")
        else:
            row = row + 1
        return x.add(lookup(self.outcome, row), alpha=GAIN)
