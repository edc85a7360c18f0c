"""A trained run in use: raw ids in, DataFrames out."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Events, Queries
from graphrec.errors import GraphrecError
from graphrec.evaluation import Evaluator
from graphrec.evaluation.evaluator import queries_per_call, reuse_freed_memory
from graphrec.io.own_tables import Table
from graphrec.models import Model
from graphrec.runs.run import Run
from graphrec.serving.catalogue import in_categories, related_items
from graphrec.serving.explanation import Explanation, describe
from graphrec.serving.export import write_frames
from graphrec.serving.growth import grow
from graphrec.serving.histories import Histories, nodes
from graphrec.serving.ranking import Best, best_items
from graphrec.training.devices import find_device


class Recommender:
    """A trained model with its data. :func:`graphrec.fit` and :func:`graphrec.load` return one.

    It reads each user's whole history, held-out events included. An unknown id is an error.
    """

    def __init__(self, run: Run, device: torch.device) -> None:
        self.run, self.device, self.labels = run, device, run.labels
        self.model = run.model.to(device)
        self.events = run.split.events.to(device)
        self._histories = Histories(self.events, self.labels, self.model.history_length)
        self._ids = np.array(self.items, object)
        self._titles = np.array(self.labels.titles, object) if any(self.labels.titles) else None
        self._serve()
        reuse_freed_memory()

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
        if not len(self.run.split.test.index):
            raise GraphrecError(
                "This run was refitted or added to, so it holds no events out. Its metrics.json "
                "has the results of the model before that."
            )
        self.model.observe(Events.of(self.run.split.train_graph).to(self.device))
        try:
            return Evaluator(self.run.split, self.device).results(self.model)
        finally:
            self._serve()

    def recommend(self, user: Any = None, **options: Any) -> pd.DataFrame:
        """The best items, as ``user``, ``rank``, ``item``, ``score`` and, where known, ``title``.

        The options are those of :meth:`recommend_batches`.
        """
        return pd.concat(self.recommend_batches(user, **options), ignore_index=True)

    def export(
        self, path: str | os.PathLike, user: Any = None, overwrite: bool = False, **options: Any
    ) -> None:
        """Streams recommendations, by default everyone's, to a CSV, JSON or Parquet file."""
        user = self.users if user is None and options.get("history") is None else user
        write_frames(self.recommend_batches(user, **options), Path(path).expanduser(), overwrite)

    def recommend_batches(
        self,
        user: Any = None,
        *,
        history: Any = None,
        top: int = 10,
        at: Any = None,
        candidates: Any = None,
        allow: Any = None,
        block: Any = (),
        allow_categories: Any = None,
        block_categories: Any = (),
        reasons: bool = False,
        shortlist: int = 0,
    ) -> Iterator[pd.DataFrame]:
        """Recommendations for a few hundred users at a time.

        Args:
            user: One id, or several, such as ``recommender.users``.
            history: In place of ``user``: items from the oldest to the latest, or (item, time)
                pairs, or a dict of such histories by name. Items without times have just happened.
            top: Most items for each user.
            at: The time of the query. Later events are left out of the history. By default, the
                latest time in the data.
            candidates: Rank just these items, whether or not the user has had them.
            allow, allow_categories: Recommend only items that either names.
            block, block_categories: Never recommend these. A category may also be another
                attribute's value, as in ``brand=Acme``.
            reasons: Add a ``reason`` column with each score's largest cause.
            shortlist: For a costly model such as KDA: choose this many items cheaply, and rank
                only those. With 0, or a model that needs no shortlist, the ranking is exact.
        """
        if not isinstance(top, int | np.integer) or top < 1:
            raise GraphrecError(f"top is {top!r}. It must be a whole number of at least 1.")
        if not isinstance(shortlist, int | np.integer) or (shortlist and shortlist < top):
            raise GraphrecError(
                f"shortlist is {shortlist!r}. It must be 0, or at least top ({top})."
            )
        keep = ~self._mask(block, block_categories)
        if allow is not None or allow_categories is not None:
            keep &= self._mask(allow, allow_categories)
        if candidates is not None:
            keep &= self._mask(candidates)
        if not keep.any():
            raise GraphrecError("No item is left after the allowed and blocked items are applied.")
        items = keep.nonzero().squeeze(1).to(self.device)
        unseen = candidates is None and bool(self.run.split.protocol.exclude_seen)
        if shortlist >= len(items) or type(self.model).rough_score is Model.rough_score:
            shortlist = 0
        if shortlist:
            print(f"Ranking a shortlist of {shortlist:,} of {len(items):,} items.", file=sys.stderr)
        # Queries at one time need less memory a pair than held-out ones, each at its own.
        size = queries_per_call(len(items) // 4 + 1, self.device)
        for names, queries, seen in self._histories.batches(user, history, at, size):
            best = best_items(self.model, queries, items, seen if unseen else None, top, shortlist)
            yield self._frame(names, queries, best, reasons)

    def related(self, item: Any, relation: str | None = None, top: int = 10) -> pd.DataFrame:
        """The items that each relation joins to ``item``, ranked for someone who just had it."""
        related = related_items(self.run.split.graph, int(nodes(self.labels, "item", [item])))
        if not related or relation not in (None, *related):
            found = ", ".join(related) or "none"
            raise GraphrecError(
                f"There is no relation {relation or 'in this run'} (found: {found})."
            )
        ranked = self.recommend(history=[item], candidates=self.items, top=len(self.items))
        frames = []
        for name in [relation] if relation else related:
            best = ranked[ranked["item"].isin(self._ids[related[name].numpy()])].head(max(top, 0))
            frames.append(best.assign(user=name, rank=np.arange(1, len(best) + 1)))
        return pd.concat(frames, ignore_index=True).rename(columns={"user": "relation"})

    def explain(
        self, user: Any = None, item: Any = None, *, history: Any = None, at: Any = None
    ) -> Explanation:
        """The causes of ``item``'s score, for one ``user`` or one ``history``."""
        names, query, _ = next(self._histories.batches(user, history, at, size=2))
        if item is None or len(names) > 1:
            raise GraphrecError("Name one item to explain, and one user or history.")
        if type(self.model).explain is Model.explain:
            raise GraphrecError(f"The model {self.run.name} does not explain its scores.")
        node = nodes(self.labels, "item", [item]).to(self.device)
        with torch.no_grad():
            score, parts = self.model(query, node).item(), self.model.explain(query, node)
        parts.sort(key=lambda part: -part.value)
        described = [describe(part, query, self.labels) for part in parts]
        return Explanation(names[0], self.items[node], self.labels.titles[node], score, described)

    def add(
        self,
        events: Table | None = None,
        items: Table | None = None,
        relations: Table | None = None,
    ) -> "Recommender":
        """A new recommender in which these events, items and links count, without training.

        The tables are read as ``fit`` reads them. New users, items and values start with zero
        embeddings. A new relation or attribute needs training, and is refused.
        """
        return Recommender(grow(self.run, events, items, relations), self.device)

    def report(self, path: str | os.PathLike) -> None:
        """Writes the run's report, as one self-contained HTML page."""
        from graphrec.report import write_report  # matplotlib is slow to import.

        write_report(self, Path(path).expanduser())

    def _serve(self) -> None:
        self.model.observe(self.events)
        self.model.freeze()

    def _mask(self, items: Any, categories: Any = None) -> Tensor:
        mask = torch.zeros(len(self.items), dtype=torch.bool)
        if items is not None:
            mask[nodes(self.labels, "item", items)] = True
        if categories is not None:
            mask[in_categories(self.run.split.graph, self.labels, categories)] = True
        return mask

    @torch.no_grad()
    def _frame(
        self, names: np.ndarray, queries: Queries, best: Best, reasons: bool
    ) -> pd.DataFrame:
        row, place, item, score = best
        columns = {
            "user": names[row.cpu().numpy()],
            "rank": place.cpu().numpy() + 1,
            "item": self._ids[item.cpu().numpy()],
            "score": score.cpu().numpy(),
        }
        if self._titles is not None:
            columns["title"] = self._titles[item.cpu().numpy()]
        if reasons:
            pairs = zip(row.tolist(), item[:, None], strict=True)
            columns["reason"] = [self._reason(queries[r : r + 1], i) for r, i in pairs]
        return pd.DataFrame(columns)

    def _reason(self, query: Queries, item: Tensor) -> str | None:
        part = self.model.reason(query, item)
        return None if part is None else describe(part, query, self.labels)["text"]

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
