"""Users' events in CSR form, and the batches of queries that are cut from them."""

from dataclasses import dataclass, fields
from functools import cached_property

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.adjacency import counts_to_ptr, ranges
from graphrec.data.schema import INTERACTS, edges_of
from graphrec.data.shapes import shapes_are_fixed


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

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, rows: Tensor | slice) -> "Queries":
        return Queries(*(getattr(self, field.name)[rows] for field in fields(self)))

    def latest(self, length: int) -> "Queries":
        """The same queries with histories cut to ``length`` events."""
        keep = slice(max(length, 1))
        return Queries(
            self.user, self.time, self.history[:, keep], self.gap[:, keep], self.mask[:, keep]
        )


@dataclass(frozen=True)
class Events:
    """Events sorted by user and time. User ``u`` owns the positions ``[ptr[u], ptr[u + 1])``."""

    user: Tensor
    item: Tensor
    time: Tensor
    ptr: Tensor
    start: Tensor
    """Where each event's basket starts. Its history is its user's positions before that."""
    num_items: int

    @classmethod
    def of(cls, graph: HeteroData, baskets: bool | None = None) -> "Events":
        """Reads a graph's events, and sorts them if they are out of order.

        Args:
            baskets: Whether a user's events at one time are a basket, whose members stay out
                of each other's histories. By default, if the graph's ``ties`` is ``together``.
        """
        (user, item), time = edges_of(graph, INTERACTS), graph[INTERACTS].time
        step = user.diff()
        if ((step < 0) | ((step == 0) & (time.diff() < 0))).any():
            order = event_order(user, time)
            user, item, time = user[order], item[order], time[order]
        if baskets is None:
            baskets = getattr(graph, "ties", None) == "together"
        start = torch.arange(len(user), device=user.device)
        if baskets:
            start = start.masked_fill(tied_with_previous(user, time), 0).cummax(0).values
        ptr = counts_to_ptr(torch.bincount(user, minlength=graph["user"].num_nodes))
        return cls(user, item, time, ptr, start, graph["item"].num_nodes)

    def __len__(self) -> int:
        return len(self.user)

    def to(self, device: torch.device) -> "Events":
        user, item, time, ptr, start = (
            tensor.to(device) for tensor in (self.user, self.item, self.time, self.ptr, self.start)
        )
        return Events(user, item, time, ptr, start, self.num_items)

    @property
    def depth(self) -> Tensor:
        """The length of each event's whole history."""
        return self.start - self.ptr[self.user]

    @cached_property
    def longest(self) -> int:
        """The most events that a user has."""
        return int(self.ptr.diff().max())

    def queries(self, index: Tensor, length: int) -> Queries:
        """The queries that the events at ``index`` answer."""
        return self.queries_before(self.user[index], self.start[index], self.time[index], length)

    def queries_before(self, user: Tensor, end: Tensor, time: Tensor, length: int) -> Queries:
        """Queries at ``time`` that read up to ``length`` of each user's positions below ``end``."""
        depth = end - self.ptr[user]
        longest = self.longest if shapes_are_fixed() else int(depth.max())
        back = torch.arange(max(min(length, longest), 1), device=user.device)
        mask = back < depth[:, None]
        position = ((end - 1)[:, None] - back).mul_(mask)
        gap = (time[:, None] - self.time.take(position)).mul_(mask)
        return Queries(user, time, self.item.take(position).mul_(mask), gap, mask)

    def end_at(self, user: Tensor, time: int) -> Tensor:
        """The position after each user's last event at or before ``time``."""
        row, position = ranges(self.ptr[user], self.ptr[user + 1])
        return self.ptr[user] + row[self.time[position] <= time].bincount(minlength=len(user))

    def seen(self, user: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
        """All items at each user's positions below ``end``, as (place in ``user``, item)."""
        row, position = ranges(self.ptr[user], end)
        return row, self.item.index_select(0, position)

    def tied(self) -> Tensor:
        """Whether each event shares its time with the user's previous event."""
        return tied_with_previous(self.user, self.time)

    def untied(self, index: Tensor) -> Tensor:
        """Whether each event at ``index`` is later than all of its history."""
        return ~self.tied()[self.start[index]]

    def gap_range(self) -> Tensor:
        """The first percentile of the gaps from an event to its history, and the longest gap."""
        later = self.depth > 0
        if not later.any():
            return self.time.new_zeros(2)
        time = self.time[later]
        shortest = (time - self.time[self.start[later] - 1]).kthvalue(1 + len(time) // 100).values
        return torch.stack([shortest, (time - self.time[self.ptr[self.user[later]]]).max()])

    def latest_users(self, count: int) -> list[int]:
        """The users who were active last."""
        users = self.ptr.diff().nonzero().squeeze(1)
        order = self.time[self.ptr[users + 1] - 1].argsort(descending=True, stable=True)
        return users[order[:count]].tolist()

    def repeat_share(self) -> float:
        """The share of events whose user had the item before."""
        distinct = len(torch.unique(self.user * self.num_items + self.item))
        return 1 - distinct / len(self) if len(self) else 0.0


def tied_with_previous(user: Tensor, time: Tensor) -> Tensor:
    tied = torch.zeros_like(user, dtype=torch.bool)
    tied[1:] = (user[1:] == user[:-1]) & (time[1:] == time[:-1])
    return tied


def event_order(user: Tensor, time: Tensor, tiebreak: Tensor | None = None) -> Tensor:
    """The permutation that sorts events by user, time, then ``tiebreak`` or input order."""
    if tiebreak is not None:
        order = tiebreak.argsort(stable=True)
        return order[event_order(user[order], time[order])]
    if not len(user):
        return torch.zeros_like(user)
    offset = time - time.min()
    if (int(user.max()) + 1) * (int(offset.max()) + 1) >= 2**63:
        offset = time.unique(return_inverse=True)[1]
    return offset.add_(user, alpha=int(offset.max()) + 1).argsort(stable=True)
