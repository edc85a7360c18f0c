"""What the kind, the rating and the quantity of a history event add to it."""

import torch
from torch import Tensor
from torch.nn import Buffer, Parameter
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Queries
from graphrec.data.kinds import kinds_of, numbers_of, usual_kind
from graphrec.data.schema import ROLE, SEEN, TARGET
from graphrec.nn.embedding_table import lookup

KNOTS, OCTAVES = 10, 3  # Ages of 1 s, 8 s, 1 min, 9 min, 1 h, 9 h, 3 days, 24 days, 6 months, 4 y.
MAX_DEVIATIONS = 3.0


class Kinds:
    """Numbers history events by their kind.

    Each kind has two rows: the second is for its events that have a negative quantity or too low
    a rating. The first two rows are for events with no kind, and a new kind adds two at the end.
    """

    def __init__(self, graph: HeteroData) -> None:
        self.names, self.usual = kinds_of(graph), usual_kind(graph)

    @classmethod
    def of(cls, graph: HeteroData) -> "Kinds | None":
        """None where there is nothing to tell events apart by."""
        kinds = cls(graph)
        return kinds if len(kinds.names) > 1 or ROLE in graph[INTERACTS] else None

    def __len__(self) -> int:
        return 2 * (len(self.names) + 1)

    def __call__(self, queries: Queries) -> Tensor:
        """``[B, L]`` rows."""
        row = torch.zeros_like(queries.history)
        if self.names:
            row = 2 * (queries.column("event", self.usual, torch.long) + 1)
        return row + (queries.column(ROLE, TARGET) == SEEN) if ROLE in queries.columns else row


class KindCurves(torch.nn.Module):
    """A vector for each kind of event, as a piecewise linear function of the event's log age.

    It starts at zero, so a kind that training never met changes nothing.

    Shapes:
        - input: ``kind`` and ``gap`` in seconds, each ``[*]``
        - output: ``[*, channels]``
    """

    def __init__(self, num_kinds: int, channels: int) -> None:
        super().__init__()
        self.level = Parameter(torch.zeros(num_kinds, channels))
        self.knots = Parameter(torch.zeros(num_kinds * KNOTS, channels))

    def forward(self, kind: Tensor, gap: Tensor) -> Tensor:
        place = ((gap + 1).to(self.knots.dtype).log2() / OCTAVES).clamp(max=KNOTS - 1)
        left = place.long().clamp(max=KNOTS - 2)
        before, after = (lookup(self.knots, kind * KNOTS + left + step) for step in (0, 1))
        return lookup(self.level, kind) + before.lerp(after, (place - left)[..., None])


class Amount(torch.nn.Module):
    """A vector for each event's ``rating`` or ``quantity``: zero for the mean, or for none.

    Above and below the mean have their own slopes, since a bad rating is no mirror of a good one.
    """

    def __init__(self, graph: HeteroData, name: str, channels: int) -> None:
        super().__init__()
        self.name = name
        column = numbers_of(graph, name)
        assert column is not None
        values = self._scaled(column[column.isfinite()].double())
        spread = values.std() if len(values) > 1 else values.new_zeros(())
        self.standard = Buffer(
            torch.stack([values.mean().nan_to_num(), spread.clamp(min=1e-3)]).float()
        )
        self.slopes = Parameter(torch.zeros(2, channels))

    def forward(self, queries: Queries, query: Tensor, back: Tensor) -> Tensor:
        """``[N, channels]`` for the events at ``query`` and ``back`` ``[N]``."""
        values = queries.column(self.name, torch.nan, self.slopes.dtype)[query, back]
        z = ((self._scaled(values) - self.standard[0]) / self.standard[1]).nan_to_num()
        return torch.stack([z, -z], dim=1).clamp(0, MAX_DEVIATIONS) @ self.slopes

    def _scaled(self, values: Tensor) -> Tensor:
        return values.asinh() if self.name == "quantity" else values
