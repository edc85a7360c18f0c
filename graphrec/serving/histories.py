"""Callers' ids, histories and times, as batches of queries."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Events, Queries
from graphrec.data.adjacency import counts_to_ptr
from graphrec.data.events import event_order
from graphrec.data.labels import Labels
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_id
from graphrec.io.times import as_seconds


class Batch(NamedTuple):
    names: np.ndarray
    """What the caller calls each query's user."""
    queries: Queries
    seen: tuple[Tensor, Tensor]
    """(query, item) for each query's whole history."""


def listed(ids: Any) -> list[Any]:
    return list(ids) if pd.api.types.is_list_like(ids) else [ids]


def nodes(labels: Labels, kind: str, ids: Any) -> Tensor:
    """The nodes of one raw user or item id, or of several. An unknown id is an error."""
    index, found = labels.index[kind], []
    for raw in map(as_id, listed(ids)):
        if raw not in index:
            filtered = raw in labels.filtered.get(kind, ())
            why = "was filtered out for having too few events" if filtered else "is not in this run"
            advice = " For a new user, give a history of items." if kind == "user" else ""
            raise GraphrecError(f"The {kind} {raw!r} {why}.{advice}")
        found.append(index[raw])
    return torch.tensor(found, dtype=torch.long)


class Histories:
    """Makes queries for a run's own users, and for histories that it never saw.

    Args:
        length: Most events in a query.
    """

    def __init__(self, events: Events, labels: Labels, length: int) -> None:
        self.events, self.labels, self.length = events, labels, length
        self.latest_time = int(events.time.max())

    def batches(self, user: Any, history: Any, at: Any, size: int) -> Iterator[Batch]:
        """The arguments are those of ``Recommender.recommend``; ``size`` is a batch's."""
        if (user is None) == (history is None):
            raise GraphrecError("Give either a user or a history, which may be empty.")
        now = None if at is None else int(_seconds([at], "The query")[0])
        device = self.events.user.device
        if history is None:
            events, users = self.events, nodes(self.labels, "user", user)
            names = [self.labels.ids["user"][node] for node in users.tolist()]
        else:
            named = history if isinstance(history, Mapping) else {None: history}
            events, now = self._events_of([listed(entries) for entries in named.values()], now)
            names, users = (
                [None if name is None else str(name) for name in named],
                torch.arange(len(named)),
            )
        if not names:
            raise GraphrecError("The list of users or histories is empty.")
        for begin in range(0, len(users), size):
            chunk = users[begin : begin + size].to(device)
            time = torch.full_like(chunk, self.latest_time if now is None else now)
            end = events.ptr[chunk + 1] if now is None else events.end_at(chunk, now)
            queries = events.queries_before(chunk, end, time, self.length)
            if history is not None:
                queries = dataclasses.replace(queries, user=torch.full_like(chunk, -1))
            yield Batch(
                np.array(names[begin : begin + size], object), queries, events.seen(chunk, end)
            )

    def _events_of(self, histories: list[list[Any]], now: int | None) -> tuple[Events, int]:
        entries = [entry for history in histories for entry in history]
        timed = [isinstance(entry, tuple | list) and len(entry) == 2 for entry in entries]
        if any(timed) and not all(timed):
            raise GraphrecError("Give a time with every item of the history, or with none.")
        if any(timed):
            entries, times = (list(side) for side in zip(*entries, strict=True))
            time = torch.from_numpy(_seconds(times, "The history"))
            now = max(self.latest_time, int(time.max())) if now is None else now
        else:
            now = self.latest_time if now is None else now
            time = torch.full((len(entries),), now)
        # A spare event of a spare user gives the padding of empty histories something to read.
        counts = torch.tensor([*map(len, histories), 1])
        user, zero = torch.repeat_interleave(counts), torch.zeros(1, dtype=torch.long)
        item, time = torch.cat([nodes(self.labels, "item", entries), zero]), torch.cat([time, zero])
        order, start = event_order(user, time), torch.arange(len(user))
        events = Events(
            user, item[order], time[order], counts_to_ptr(counts), start, self.events.num_items
        )
        return events.to(self.events.user.device), now


def _seconds(times: Iterable[Any], where: str) -> np.ndarray:
    texts = pd.Series(map(str, times))
    try:
        return as_seconds(texts, None, where)
    except GraphrecError:
        raise GraphrecError(
            f"{where} has a time that is unclear ({', '.join(texts[:3])}). Write times as "
            "2024-01-31, 2024-01-31T14:30 or Unix seconds."
        ) from None
