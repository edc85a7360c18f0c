"""The batch that a model scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from graphrec.errors import GraphrecError

ROWS = ("user", "time", "later", "basket")
CELLS = ("history", "gap", "mask", "position")


@dataclass(frozen=True)
class Queries:
    """A batch of questions: what does this user, with this history, want at this time?

    Histories run backwards: column 0 is the latest event, and padding comes last.
    """

    user: Tensor
    """``[B]``; -1 for a user that the model never saw."""
    time: Tensor
    """``[B]`` int64 seconds."""
    history: Tensor
    """``[B, L]`` items. Padding holds some valid item, which must not reach the score."""
    gap: Tensor
    """``[B, L]`` int64 seconds from each event to the query."""
    mask: Tensor
    """``[B, L]``, true for real events. ``L`` is at least 1."""
    later: Tensor | None = None
    """``[B]``, true where the answer is for an unknown later time, and not for ``time`` itself."""
    basket: Tensor | None = None
    """``[B]``: how many of the history's first columns are the basket that is being filled."""
    position: Tensor | None = None
    """``[B, L]`` each event's place in ``columns``, or -1 for an event that is not there."""
    columns: Mapping[str, Tensor] = field(default_factory=dict)
    """The event store's other columns, whole. :meth:`column` cuts one."""
    padded: bool = False
    """Whether the model must keep the padding, so that no shape depends on a tensor's values.
    That suits a CUDA graph and ``torch.compile``; on CPU it is cheaper to drop it."""
    counts_ties: bool = False
    """Whether events at the very time of the query are known to it, as when it is served."""

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Tensor | slice) -> "Queries":
        return self._cut(ROWS + CELLS, (rows,))

    def latest(self, length: int) -> "Queries":
        """The same queries with histories cut to ``length`` events."""
        return self._cut(CELLS, (slice(None), slice(max(length, 1))))

    def _cut(self, names: tuple[str, ...], index: tuple[Tensor | slice, ...]) -> "Queries":
        tensors = {name: getattr(self, name) for name in names}
        return replace(self, **{name: t[index] for name, t in tensors.items() if t is not None})

    @property
    def cutoff(self) -> Tensor:
        """``[B]``: running counts may hold only the events that are strictly before this."""
        return self.time + 1 if self.counts_ties else self.time

    def column(self, name: str, fill: float = 0, dtype: torch.dtype | None = None) -> Tensor:
        """``[B, L, *]``: a column of the history's events, such as ``rating``.

        Padding has ``fill``, and so has an event with no value, such as an item of a basket.
        """
        if name not in self.columns:
            found = ", ".join(self.columns) or "none"
            raise GraphrecError(f"The events have no column {name} (found: {found}).")
        position = torch.full_like(self.history, -1) if self.position is None else self.position
        values = self.columns[name][position.clamp(min=0)].to(dtype=dtype)
        known = (self.mask & (position >= 0)).view(*position.shape, *[1] * (values.dim() - 2))
        return values.masked_fill(~known | values.isnan(), fill)

    def events(self) -> tuple[Tensor, Tensor]:
        """The histories' events ``[N]``, as each one's query and its column.

        A padded batch gives every cell, and the query of padding is -1.
        """
        if not self.padded:
            query, back = self.mask.nonzero(as_tuple=True)
            return query, back
        cell, length = torch.arange(self.mask.numel(), device=self.mask.device), self.mask.size(1)
        return torch.where(self.mask.flatten(), cell // length, -1), cell % length

    def after(self, basket: Tensor, size: Tensor) -> "Queries":
        """The same queries, asked while a basket is being filled.

        Args:
            basket: ``[B, K]`` items, of which each row's first ``size`` ``[B]`` are real.
        """
        width = basket.size(1)
        back = torch.arange(width + self.history.size(1), device=basket.device)
        # Each column's source, in the basket laid before the history.
        source = torch.where(back < size[:, None], back, back - size[:, None] + width)
        inside = source < len(back)

        def joined(front: Tensor, rest: Tensor) -> Tensor:
            return torch.cat([front, rest], dim=1).gather(1, source * inside)

        mask = joined(torch.ones_like(basket, dtype=torch.bool), self.mask) & inside
        nowhere = torch.full_like(basket, -1)
        return replace(
            self,
            history=joined(basket, self.history),
            gap=joined(torch.zeros_like(basket), self.gap) * mask,
            mask=mask,
            basket=size,
            position=None if self.position is None else joined(nowhere, self.position),
        )
