"""Callers' users, histories, baskets and times, as batches of queries."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Events, Queries
from graphrec.data.adjacency import counts_to_ptr
from graphrec.data.events import event_order
from graphrec.errors import GraphrecError
from graphrec.io.cells import as_id
from graphrec.io.times import REAL_FROM, as_seconds
from graphrec.models import Model
from graphrec.serving.ids import Ids, listed

type Pairs = tuple[Tensor, Tensor]
"""(query, item), each ``[N]``."""

YEAR_OR_MONTH = re.compile(r"(19|20)\d\d(-\d\d?)?")


class Batch(NamedTuple):
    names: np.ndarray
    """What the caller calls each query's user."""
    queries: Queries
    seen: Pairs
    """The seen items of each query's whole history."""
    basket: Pairs
    """Each query's basket."""


class Askers(NamedTuple):
    """Those who ask for lists ``[N]``."""

    names: np.ndarray
    events: Events
    owner: Tensor
    """Whose history in ``events`` each reads, or -1 for none."""
    time: int | None
    """The query time. With none it is the run's, and whole histories are read."""
    just_now: bool = False
    """Whether the histories have no times, and so count as having just happened."""


class Histories:
    """Makes queries for a run's own users, and for strangers.

    Args:
        now: The default query time.
    """

    def __init__(self, events: Events, now: int, model: Model) -> None:
        self.events, self.now = events, now
        self.length, self.has_horizon = model.history_length, model.config.horizon > 0

    def batches(
        self, ids: Ids, size: int, user: Any, history: Any, basket: Any, at: Any
    ) -> Iterator[Batch]:
        """``size`` queries at a time. The rest are as in ``Recommender.recommend_batches``."""
        if user is None and history is None and basket is not None:
            history = dict.fromkeys(basket, ()) if isinstance(basket, Mapping) else ()
        if (user is None) == (history is None):
            raise GraphrecError("Give either a user or a history, which may be empty, or a basket.")
        time = None if at is None else int(self._seconds([at], "The query")[0])
        if history is None:
            named = listed(user)
            askers = self._users(ids, named, time)
        else:
            histories = history if isinstance(history, Mapping) else {None: history}
            named, askers = list(histories), self._strangers(ids, histories, time)
        if not named:
            raise GraphrecError("The list of users, histories or baskets is empty.")
        if isinstance(basket, Mapping) and (spare := {*map(as_id, basket)} - {*map(as_id, named)}):
            raise GraphrecError(
                f"There is a basket for {min(spare)!r}, who is not among the users or histories."
            )
        contents, which = _baskets(ids, basket, askers.names)
        for begin in range(0, len(askers.names), size):
            rows = slice(begin, begin + size)
            yield self._batch(askers, rows, contents[which[rows]])

    def beside(self, items: Tensor) -> Queries:
        """For each of ``items``, the query of a stranger who has just taken it."""
        askers = Askers(np.empty(0), self.events, torch.full_like(items, -1), None)
        return self._batch(askers, slice(None), items[:, None]).queries

    def _batch(self, askers: Askers, rows: slice, basket: Tensor) -> Batch:
        """``basket`` ``[B, K]`` has each row's latest item first, and is padded with -1."""
        events = askers.events
        owner, basket = (tensor.to(events.user.device) for tensor in (askers.owner[rows], basket))
        user = owner.clamp(min=0)
        time = torch.full_like(user, self.now if askers.time is None else askers.time)
        end = events.ptr[user + 1] if askers.time is None else events.end_at(user, askers.time)
        end = torch.where(owner < 0, events.ptr[user], end)
        queries = replace(events.queries_before(user, end, time, self.length), user=owner)
        if events is not self.events:
            nobody = torch.full_like(user, -1)
            queries = replace(queries, user=nobody, position=None, columns=self.events.columns)

        filled = basket >= 0
        current = filled.sum(1)  # [B]: how many of a query's events are happening now.
        is_fresh = askers.just_now and self.has_horizon
        fresh = queries.mask.sum(1) if is_fresh else 0
        if filled.any():
            queries = queries.after(basket.clamp(min=0), current).latest(self.length)
        current = (current + fresh).clamp(max=self.length)
        if current.any():
            queries = replace(queries, basket=current)
        if self.has_horizon:
            later = (current == 0) & queries.mask[:, 0]  # With no history, it is a visit.
            queries = replace(queries, later=later, counts_ties=True)
        in_basket = filled.nonzero()[:, 0], basket[filled]
        return Batch(askers.names[rows], queries, events.seen(user, end), in_basket)

    def _users(self, ids: Ids, users: list[Any], time: int | None) -> Askers:
        owner = ids.find("user", users)
        known = ids.labels.ids["user"]
        pairs = zip(owner.tolist(), users, strict=True)
        names = np.array([known[node] if node >= 0 else as_id(raw) for node, raw in pairs], object)
        if ids.unknown == "skip":
            names, owner = names[(owner >= 0).numpy()], owner[owner >= 0]
        return Askers(names, self.events, owner, time)

    def _strangers(self, ids: Ids, named: Mapping[Any, Any], now: int | None) -> Askers:
        histories = [listed(history) for history in named.values()]
        entries = [entry for history in histories for entry in history]
        timed = [isinstance(entry, tuple | list) and len(entry) == 2 for entry in entries]
        if any(timed) and not all(timed):
            raise GraphrecError("Give a time with every item of the history, or with none.")
        if any(timed):
            entries, times = (list(side) for side in zip(*entries, strict=True))
            time = torch.from_numpy(self._seconds(times, "The history"))
            now = max(self.now, int(time.max())) if now is None else now
        else:
            now = self.now if now is None else now
            time = torch.full((len(entries),), now)
        # A spare event of a spare user gives the padding of empty histories something to read.
        user = torch.repeat_interleave(torch.tensor([*map(len, histories), 1]))
        zero = torch.zeros(1, dtype=torch.long)
        item, time = torch.cat([ids.find("item", entries), zero]), torch.cat([time, zero])
        order = event_order(user, time)
        order = order[item[order] >= 0]
        events = Events(
            user[order],
            item[order],
            time[order],
            counts_to_ptr(user[order].bincount()),
            torch.arange(len(order)),
            self.events.num_items,
            timed=self.events.timed,
        ).to(self.events.user.device)
        names = np.array([None if name is None else str(name) for name in named], object)
        return Askers(names, events, torch.arange(len(names)), now, just_now=not any(timed))

    def _seconds(self, times: Iterable[Any], where: str) -> np.ndarray:
        """Among real dates, 2024 is the start of that year, and no number is a time before 1973."""
        given = pd.Series(map(str, times)).str.strip()
        is_dated = self.now >= REAL_FROM
        partial = given.str.fullmatch(YEAR_OR_MONTH.pattern) & is_dated
        texts = given.mask(partial, (given + "-01-01").str.split("-").str[:3].str.join("-"))
        advice = "Write times as 2024-01-31, 2024-01-31T14:30 or Unix seconds."
        try:
            seconds = as_seconds(texts, None if is_dated else "seconds", where)
        except GraphrecError:
            raise GraphrecError(
                f"{where} has a time that is unclear ({', '.join(given[:3])}). {advice}"
            ) from None
        early = pd.to_numeric(texts, errors="coerce").notna() & (seconds < REAL_FROM)
        if is_dated and early.any():
            raise GraphrecError(
                f"{where} has the time {given[early].iloc[0]}, which is no date. {advice}"
            )
        return seconds


def _baskets(ids: Ids, basket: Any, names: np.ndarray) -> tuple[Tensor, Tensor]:
    """The baskets ``[M, K]``, latest item first and padded with -1, and each name's ``[N]``."""
    which = torch.zeros(len(names), dtype=torch.long)
    if basket is None:
        return which.new_empty(1, 0), which
    baskets = [basket]
    if isinstance(basket, Mapping):
        places = {as_id(name): place for place, name in enumerate(basket, 1)}
        baskets = [(), *basket.values()]
        which = which.new_tensor([places.get(as_id(name), 0) for name in names])
    baskets = [listed(items)[::-1] for items in baskets]
    rows = pd.DataFrame(
        {
            "basket": np.repeat(np.arange(len(baskets)), list(map(len, baskets))),
            "item": ids.find("item", [item for items in baskets for item in items]).numpy(),
        }
    )
    rows = rows[rows["item"] >= 0].drop_duplicates()
    place = rows.groupby("basket").cumcount().to_numpy()
    contents = np.full((len(baskets), place.max(initial=-1) + 1), -1, np.int64)
    contents[rows["basket"], place] = rows["item"]
    return torch.from_numpy(contents), which
