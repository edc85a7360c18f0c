"""A trained run in use: raw ids in, DataFrames out."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Events, Queries
from graphrec.datasets.reading.cells import as_id
from graphrec.datasets.reading.times import as_seconds
from graphrec.errors import GraphrecError
from graphrec.evaluation import Evaluator
from graphrec.evaluation.evaluator import checked_scores, queries_per_call
from graphrec.models import Model
from graphrec.runs.explanation import Explanation, describe
from graphrec.runs.run import Run
from graphrec.runs.settings import find_device

Seen = tuple[Tensor, Tensor]


class Recommender:
    """A trained model with its data. :func:`graphrec.fit` and :func:`graphrec.load` return one.

    It reads each user's whole history, held-out events included. An unknown id is an error.
    """

    def __init__(self, run: Run, device: torch.device) -> None:
        self.run, self.device, self.labels = run, device, run.labels
        self.model = run.model.to(device)
        self.events = run.split.events.to(device)
        self.latest_time = int(self.events.time.max())
        self._ids = {kind: np.array(self.labels.ids[kind], object) for kind in ("user", "item")}
        self._titles = np.array(self.labels.titles, object) if any(self.labels.titles) else None
        self._serve()

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of ``metrics.json``."""
        return self.run.metrics

    @property
    def users(self) -> list[str]:
        return self.labels.ids["user"]

    @property
    def items(self) -> list[str]:
        return self.labels.ids["item"]

    def save(self, folder: str | os.PathLike, overwrite: bool = False) -> None:
        self.run.save(Path(folder).expanduser(), overwrite)

    def evaluate(self) -> dict[str, Any]:
        """Ranks the held-out events again, as ``fit`` did."""
        self.model.observe(Events.of(self.run.split.train_graph).to(self.device))
        try:
            return Evaluator(self.run.split, self.device).results(self.model)
        finally:
            self._serve()

    def recommend(
        self,
        user: Any = None,
        *,
        history: Iterable[Any] | None = None,
        top: int = 10,
        at: Any = None,
        reasons: bool = False,
    ) -> pd.DataFrame:
        """The best items, as ``user``, ``rank``, ``item``, ``score`` and, where known, ``title``.

        Args:
            user: One id, or several, such as ``recommender.users``.
            history: In place of ``user``: items from the oldest to the latest, or (item, time)
                pairs. Items without times count as having just happened.
            top: Most items for each user.
            at: The time of the query. Later events are left out of the history. By default, the
                latest time in the data.
            reasons: Add a ``reason`` column with each score's largest cause.
        """
        batches = self.recommend_batches(user, history=history, top=top, at=at, reasons=reasons)
        return pd.concat(batches, ignore_index=True)

    def recommend_batches(
        self,
        user: Any = None,
        *,
        history: Iterable[Any] | None = None,
        top: int = 10,
        at: Any = None,
        reasons: bool = False,
    ) -> Iterator[pd.DataFrame]:
        """:meth:`recommend`, a few hundred users at a time, for output too large to hold."""
        if not isinstance(top, int | np.integer) or top < 1:
            raise GraphrecError(f"top is {top!r}. It must be a whole number of at least 1.")
        for queries, seen in self._queries(user, history, at):
            with torch.no_grad():
                scores = checked_scores(self.model, queries, None, "a recommendation")
            if self.run.split.protocol.exclude_seen:
                scores[seen] = -torch.inf
            best = scores.topk(min(top, scores.size(1)))
            row, place = best.values.isfinite().nonzero(as_tuple=True)
            item = best.indices[row, place]
            columns = {
                "user": self._ids["user"][queries.user[row].cpu().numpy()]
                if history is None
                else None,
                "rank": place.cpu().numpy() + 1,
                "item": self._ids["item"][item.cpu().numpy()],
                "score": best.values[row, place].cpu().numpy(),
            }
            if self._titles is not None:
                columns["title"] = self._titles[item.cpu().numpy()]
            if reasons:
                pairs = zip(row.tolist(), item[:, None], strict=True)
                columns["reason"] = [self._reason(queries[r : r + 1], i) for r, i in pairs]
            yield pd.DataFrame(columns)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        history: Iterable[Any] | None = None,
        at: Any = None,
    ) -> Explanation:
        """The causes of ``item``'s score, for one ``user`` or a ``history`` as in :meth:`recommend`."""
        if item is None or pd.api.types.is_list_like(user):
            raise GraphrecError("Name one item to explain, and one user or history.")
        ((query, _),), node = self._queries(user, history, at), self._nodes("item", [item])
        with torch.no_grad():
            score, parts = self.model(query, node).item(), self.model.explain(query, node)
        if not parts and type(self.model).explain is Model.explain:
            raise GraphrecError(f"The model {self.run.name} does not explain its scores.")
        parts.sort(key=lambda part: -part.value)
        return Explanation(
            None if user is None else as_id(user),
            as_id(item),
            self.labels.titles[int(node)],
            score,
            [describe(part, query, self.labels) for part in parts],
        )

    def _serve(self) -> None:
        self.model.observe(self.events)
        self.model.freeze()

    @torch.no_grad()
    def _reason(self, query: Queries, item: Tensor) -> str | None:
        part = self.model.reason(query, item)
        return None if part is None else describe(part, query, self.labels)["text"]

    def _queries(
        self, user: Any, history: Iterable[Any] | None, at: Any
    ) -> Iterator[tuple[Queries, Seen]]:
        if (user is None) == (history is None):
            raise GraphrecError("Give either a user or a history, which may be empty.")
        now = None if at is None else int(_seconds([at], "The query time")[0])
        if history is not None:
            yield self._from_history([history] if isinstance(history, str) else list(history), now)
            return
        users = self._nodes("user", user if pd.api.types.is_list_like(user) else [user])
        if not len(users):
            raise GraphrecError("The list of users is empty.")
        events, length = self.events, self.model.history_length
        for chunk in users.split(queries_per_call(events.num_items)):
            time = torch.full_like(chunk, self.latest_time if now is None else now)
            end = events.ptr[chunk + 1] if now is None else events.end_at(chunk, now)
            yield events.queries_before(chunk, end, time, length), events.seen(chunk, end)

    def _from_history(self, entries: list[Any], now: int | None) -> tuple[Queries, Seen]:
        timed = [isinstance(entry, tuple | list) and len(entry) == 2 for entry in entries]
        if any(timed) and not all(timed):
            raise GraphrecError("Give a time with every item of the history, or with none.")
        item = self._nodes("item", [entry[0] for entry in entries] if any(timed) else entries)
        if any(timed):
            time = item.new_tensor(_seconds([entry[1] for entry in entries], "The history"))
            now = max(self.latest_time, int(time.max())) if now is None else now
        else:
            now = self.latest_time if now is None else now
            time = torch.full_like(item, now)
        time, order = time.sort(stable=True)
        item, gap = item[order][time <= now].flip(0), now - time[time <= now].flip(0)
        mask = torch.arange(max(len(item), 1), device=self.device) < len(item)
        padded = (torch.nn.functional.pad(t, (0, len(mask) - len(item)))[None] for t in (item, gap))
        query = Queries(item.new_tensor([-1]), item.new_tensor([now]), *padded, mask[None])
        return query.latest(self.model.history_length), (torch.zeros_like(item), item)

    def _nodes(self, kind: str, ids: Iterable[Any]) -> Tensor:
        index, nodes = self.labels.index[kind], []
        for raw in map(as_id, ids):
            if raw not in index:
                filtered = raw in self.labels.filtered.get(kind, ())
                why = (
                    "was filtered out for having too few events"
                    if filtered
                    else "is not in this run"
                )
                advice = " For a new user, give a history of items." if kind == "user" else ""
                raise GraphrecError(f"The {kind} {raw!r} {why}.{advice}")
            nodes.append(index[raw])
        return torch.tensor(nodes, dtype=torch.long, device=self.device)

    def __repr__(self) -> str:
        return f"Recommender({self.run.name!r} on {self.run.source['name']!r})"


def load(
    run: str | os.PathLike,
    *,
    model: str | type[Model] | None = None,
    device: str | torch.device = "auto",
) -> Recommender:
    """Opens a saved run. For a model of your own, pass its class: a run cannot import code."""
    return Recommender(Run.open(Path(run).expanduser(), model), find_device(device))


def _seconds(times: list[Any], where: str) -> np.ndarray:
    try:
        return as_seconds(pd.Series(map(str, times)), None, where)
    except GraphrecError:
        raise GraphrecError(
            f"{where} has a time that is unclear ({', '.join(map(str, times[:3]))}). Write times "
            "as 2024-01-31, 2024-01-31T14:30 or Unix seconds."
        ) from None
