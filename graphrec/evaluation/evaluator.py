"""Sampled and full ranking of held-out events, in bounded memory."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from graphrec.data import Queries, Split
from graphrec.data.labels import Labels
from graphrec.data.schema import TEST, TRAIN, VALID
from graphrec.data.split import HeldOut, check_held_out
from graphrec.errors import GraphrecError
from graphrec.evaluation.metrics import STANDARD, rank
from graphrec.evaluation.sampling import sample, within_budget, within_limit
from graphrec.evaluation.scorecard import Scorecard
from graphrec.evaluation.scorer import Score, as_model
from graphrec.evaluation.top import highest
from graphrec.models import Model
from graphrec.options.metric_names import check_metrics, is_of_lists

__all__ = ["Evaluator", "checked_scores", "queries_per_call", "reuse_freed_memory", "sample"]

#: The most queries, and the most (query, item) pairs, in one call of the model.
CALL_LIMITS = {"cpu": (256, 2**19), "cuda": (8192, 2**23)}
COVERAGE_AT = 10


def queries_per_call(num_candidates: int, device: torch.device) -> int:
    queries, pairs = CALL_LIMITS.get(device.type, CALL_LIMITS["cpu"])
    fewest = max(min(8, 4 * pairs // num_candidates), 1)
    return max(min(queries, pairs // num_candidates), fewest)


def checked_scores(model: Model, queries: Queries, candidates: Tensor | None, step: str) -> Tensor:
    """The model's scores, in a tensor that the caller may write to."""
    scores = model(queries, candidates).contiguous()
    if not torch.stack(scores.aminmax()).isfinite().all():
        raise GraphrecError(f"The model gave a non-finite score in {step}. Try a lower --lr.")
    return scores


def reuse_freed_memory() -> None:
    """Spares each batch the page faults of fresh temporaries, which can double its time.

    glibc hands freed memory back to the system until it has seen a larger block freed.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


class Evaluator:
    """Ranks a split's held-out events for any model.

    That is a :class:`~graphrec.models.Model`, or any function or module that takes queries and
    candidates, as :meth:`Model.score <graphrec.models.Model.score>` does.

    Args:
        history: Most events in a query. A ``Model`` has its own number.
    """

    def __init__(self, split: Split, device: str | torch.device = "cpu", history: int = 20) -> None:
        self.split, self.device, self.history = split, torch.device(device), history
        self.events = split.events.to(self.device)
        self.test_ranks: dict[str, Tensor] = {}
        """After :meth:`results`, the ranks of the scorecard's targets."""
        self._under_test: tuple[Model, int] | None = None
        reuse_freed_memory()

    @cached_property
    def scorecard(self) -> Scorecard:
        check_held_out(self.split)
        return Scorecard(self.split)

    @cached_property
    def fingerprint(self) -> str:
        """Results with equal fingerprints met the same queries and candidates."""
        return self.split.fingerprint()

    def share(self, work: Sequence[Any]) -> Sequence[Any]:
        """The part of the work that this process does: all of it."""
        return work

    def total(self, tensor: Tensor) -> Tensor:
        """The sum of what each process found."""
        return tensor

    def validate(self, model: Score, metrics: Iterable[str] | None = None) -> dict[str, float]:
        """The standard metrics, and any other ``metrics``, of the validation events' sampled
        ranking. No test event is ranked."""
        scorecard, names = self.scorecard, _with_standard(self._asked(metrics))
        with self._testing_any(model, VALID) as tested:
            ranks = self.sampled_ranks(tested, self._limited(self.split.valid))
        return scorecard.means({"valid": ranks}, "valid", names)

    def results(
        self, model: Score, metrics: Iterable[str] | None = None, baskets: bool = False
    ) -> dict[str, Any]:
        """The ``protocol``, ``valid``, ``test`` and ``seconds`` of a run's ``metrics.json``.

        Args:
            metrics: Any to give beside the standard ones, such as ``recall@50``. By default,
                the protocol's.
            baskets: Rank whole baskets for :attr:`test_ranks`, even if no metric needs them.
        """
        split, protocol, scorecard = self.split, self.split.protocol, self.scorecard
        asked = self._asked(metrics)
        names, ranks = _with_standard(asked), {}
        with self._testing_any(model, VALID) as tested:
            ranks["valid"] = self.sampled_ranks(tested, self._limited(split.valid))
            if not split.is_sampled:  # There, the counts hold the whole log already.
                self._roll(tested, TEST)
            ranks["sampled"] = self.sampled_ranks(tested.freeze(), self._limited(split.test))
            began, index = time.perf_counter(), scorecard.targets["full"].index
            ranks["full"], coverage = self.full_ranks(tested, index)
            seconds, whole = time.perf_counter() - began, scorecard.targets["baskets"].index
            if torch.equal(whole, index):
                ranks["baskets"] = ranks["full"]
            elif baskets or any(map(is_of_lists, names)):
                ranks["baskets"] = self.full_ranks(tested, whole)[0]
        valid, test = scorecard.valid(ranks, names), scorecard.test(ranks, names)
        test["full"][f"coverage@{COVERAGE_AT}"] = coverage
        self.test_ranks = {name: found for name, found in ranks.items() if name != "valid"}
        stated = {
            "split": protocol.split,
            "ties": protocol.ties,
            "negatives": protocol.eval_negatives,
            "exclude_seen": protocol.exclude_seen,
            "counts_roll_forward": protocol.split == "time",
            "full_queries": len(index),
            "fingerprint": self.fingerprint,
        } | protocol.model_dump(include={"target_events", "min_rating"}, exclude_none=True)
        if asked:
            stated["metrics"] = asked
        if test["queries"] < scorecard.test_events:
            stated["test_events"] = scorecard.test_events
        return {"protocol": stated, "valid": valid, "test": test, "seconds": {"test_full": seconds}}

    def ranks(self, model: Score, labels: Labels | None = None) -> pd.DataFrame:
        """A row for each test query, with its ``sampled`` and ``full`` ranks.

        Args:
            labels: With them, users and items have their raw ids, and not their node numbers.
        """
        index = self.scorecard.targets["full"].index
        with self._testing_any(model, TEST) as tested:
            sampled = self.sampled_ranks(tested, self._limited(self.split.test))
            full = self.full_ranks(tested, index)[0]
        return self.scorecard.frame({"sampled": sampled, "full": full}, labels)

    def within_budget(self, index: Tensor) -> Tensor:
        """The queries that full ranking scores: all, or a seeded sample."""
        return within_budget(self.split, index)

    def sampled_ranks(self, model: Model, held_out: HeldOut) -> Tensor:
        """The rank of each target among its own negatives."""
        events, width = self.events, 1 + held_out.table.size(1)
        targets, places, drawn = (
            t.to(self.device) for t in (held_out.index, held_out.rows, held_out.table)
        )
        # Where a basket's members rank much of the catalogue between them, it is scored once.
        baskets = len(events.start[targets].unique_consecutive())
        whole = baskets < len(targets) and 2 * len(targets) * width >= baskets * events.num_items
        size = queries_per_call(events.num_items if whole else width, self.device)
        ranks = targets.new_zeros(len(targets), dtype=torch.double)
        depth = events.start[targets] - events.ptr[events.user[targets]]
        for rows in self.share(depth.argsort(stable=True).split(size)):
            index, negatives = targets[rows], drawn.index_select(0, places[rows])
            candidates = torch.cat([events.item[index, None], negatives], dim=1)
            if whole:
                start, row = events.start[index].unique_consecutive(return_inverse=True)
                queries = events.queries(start, model.history_length)
                scores = checked_scores(model, queries, None, "sampled ranking")
                scores = scores[row[:, None], candidates]
            else:
                queries = events.queries(index, model.history_length)
                scores = checked_scores(model, queries, candidates.clamp(min=0), "sampled ranking")
            scores.masked_fill_(candidates < 0, -torch.inf)
            ranks[rows] = rank(scores, torch.zeros_like(index))
        return self.total(ranks).cpu()

    def full_ranks(self, model: Model, index: Tensor) -> tuple[Tensor, float]:
        """The rank of each target in the catalogue, and the share of items in any top ten."""
        events, index = self.events, index.to(self.device)
        ranks = index.new_zeros(len(index), dtype=torch.double)
        shown = index.new_zeros(events.num_items)
        size = queries_per_call(events.num_items, self.device)
        # Queries at one time can share a model's counts, and a basket's members ask one query.
        for rows in self.share(events.time[events.start[index]].argsort(stable=True).split(size)):
            chunk = index[rows]
            start, row = events.start[chunk].unique_consecutive(return_inverse=True)
            queries = events.queries(start, model.history_length)
            scores = checked_scores(model, queries, None, "full ranking")
            if self.split.protocol.exclude_seen:
                scores[events.seen(queries.user, start)] = -torch.inf
            best, items = highest(scores, min(COVERAGE_AT, events.num_items))
            shown.index_add_(0, items.flatten(), best.isfinite().flatten().long())
            ranks[rows] = rank(
                scores if len(start) == len(row) else scores[row], events.item[chunk]
            )
        return self.total(ranks).cpu(), (self.total(shown) > 0).double().mean().item()

    @contextmanager
    def testing(self, model: Model, part: int) -> Iterator[None]:
        """Freezes the model. Under the time split, its counts roll forward through ``part``."""
        outer, self._under_test = self._under_test, (model, part)
        if is_new := outer != self._under_test:  # A block within the same one rolls nothing.
            self._roll(model, part)
        try:
            with torch.no_grad():
                model.freeze()
                yield
        finally:
            self._under_test = outer
            if is_new:
                self._roll(model, TRAIN)

    @contextmanager
    def _testing_any(self, model: Score, part: int) -> Iterator[Model]:
        with as_model(model, self.split.train_graph, self.history) as own, self.testing(own, part):
            yield own

    def _roll(self, model: Model, part: int) -> None:
        """Under the time split, shows a model that keeps counts the events through ``part``."""
        split = self.split
        if split.protocol.split != "time" or type(model).observe is Model.observe:
            return
        if split.is_sampled:  # Frees a large log's old counts before the new ones are made.
            model.observe(next(self.events.blocks()))
        known = split.known(part)
        model.observe(self.events if known is split.events else known.to(self.device))

    def _asked(self, metrics: Iterable[str] | None) -> list[str]:
        return (self.split.protocol.metrics or []) if metrics is None else check_metrics(metrics)

    def _limited(self, held_out: HeldOut) -> HeldOut:
        return self._cut(held_out, within_limit(held_out.index))

    @staticmethod
    def _cut(held_out: HeldOut, keep: Tensor) -> HeldOut:
        return HeldOut(held_out.index[keep], held_out.table, held_out.rows[keep])


def _with_standard(metrics: list[str]) -> list[str]:
    return list(dict.fromkeys([*STANDARD, *metrics]))
