"""The ranking loss of a batch, for any model: its examples, their negatives, BPR or softmax."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

from graphrec.data import Events
from graphrec.data.adjacency import Adjacency, ranges
from graphrec.data.shapes import distinct, shapes_are_fixed
from graphrec.errors import GraphrecError
from graphrec.loader.grid import ScoreGrid
from graphrec.models import Model

MASKED = -1e9


def bpr_loss(positive: Tensor, negative: Tensor, usable: Tensor) -> Tensor:
    """Each row's mean ``-log sigmoid(positive - negative)``, over the usable of ``[B, C]``."""
    pairs = softplus(negative - positive[:, None]) * usable
    return pairs.sum(1) / usable.sum(1).clamp(min=1)


def softmax_loss(logits: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """The cross-entropy of each target at (``row``, ``column``). A row may have several."""
    return -logits.log_softmax(1).flatten().index_select(0, row * logits.size(1) + column)


class Targets(NamedTuple):
    row: Tensor
    """``[N]`` each target's place among the batch's examples."""
    event: Tensor
    real: Tensor | None = None
    """False for the copies of the last target that fill a fixed shape."""


class RankingLoss:
    """Turns training events into a model's loss.

    An example is a query and its targets: one event, or all of a basket.

    Args:
        exclude_seen: Whether seen items are never ranked, and so make no negatives.
        parts: How many processes a batch is divided among.
    """

    def __init__(self, model: Model, events: Events, exclude_seen: bool, parts: int = 1) -> None:
        self.model, self.events, self.exclude_seen = model, events, exclude_seen
        targets = events.depth >= (0 if model.learns_from_empty_histories else 1)
        if not targets.any():
            raise GraphrecError(
                "No user has training events at two different times, so there is no history to "
                "learn from. If the rows are in order, try --ties input."
            )
        self.begin, size = events.start[targets].unique_consecutive(return_counts=True)
        self.end, self.baskets = self.begin + size, bool(size.max() > 1)
        config, num_items = model.config, events.num_items
        if config.shared_negatives:
            # The chance that an item is among a batch's candidates, for the log-Q correction.
            share = events.item[targets].bincount(minlength=num_items).double() / len(self)
            missed = (1 - share.clamp(max=1)) ** (min(config.batch_size, len(self)) / parts)
            self.log_q = (1 - missed * (1 - 1 / num_items) ** config.negatives).log().float()

    def __len__(self) -> int:
        return len(self.begin)

    def room(self, order: Tensor) -> int:
        """The most targets in any batch of the examples in ``order``."""
        size = self.model.config.batch_size
        counts = pad((self.end - self.begin)[order], (0, -len(order) % size))
        return int(counts.view(-1, size).sum(1).max())

    def __call__(
        self, examples: Tensor, generator: torch.Generator, room: int | None = None
    ) -> Tensor:
        """The mean loss of the examples' targets. Baskets are padded to ``room`` targets."""
        begin = self.begin.index_select(0, examples)
        targets = self._targets(begin, examples, room)
        if self.model.config.shared_negatives:
            losses = self._shared(begin, targets, generator)
        else:
            losses = self._separate(targets.event, generator)
        real = targets.real
        return losses.mean() if real is None else (losses * real).sum() / real.sum()

    def _targets(self, begin: Tensor, examples: Tensor, room: int | None) -> Targets:
        if not self.baskets:
            return Targets(torch.arange(len(begin), device=begin.device), begin)
        end = self.end[examples]
        if room is None:
            return Targets(*ranges(begin, end))
        filled, slot = (end - begin).cumsum(0), torch.arange(room, device=begin.device)
        place = slot.minimum(filled[-1] - 1)
        row = torch.searchsorted(filled, place, right=True)
        return Targets(row, (end - filled)[row] + place, slot == place)

    def _separate(self, event: Tensor, generator: torch.Generator) -> Tensor:
        """Each target against negatives of its own."""
        model, events = self.model, self.events
        queries = events.queries(event, model.history_length)
        target, shape = events.item[event, None], (len(event), model.config.negatives)
        if self.exclude_seen:
            negatives = self._taken.sample_absent(queries.user[:, None].expand(shape), generator)
        else:
            negatives = self._uniform(shape, generator)
        scores = model(queries, torch.cat([target, negatives], dim=1))
        if model.config.loss == "bpr":
            return bpr_loss(scores[:, 0], scores[:, 1:], negatives != target)
        return -scores.masked_fill(pad(negatives == target, (1, 0)), MASKED).log_softmax(1)[:, 0]

    def _shared(self, begin: Tensor, targets: Targets, generator: torch.Generator) -> Tensor:
        """Each target against the batch's other targets and one set of uniform negatives."""
        model, events, (row, event, _) = self.model, self.events, targets
        drawn = self._uniform((model.config.negatives,), generator)
        candidates, column = distinct(torch.cat([events.item[event], drawn]))
        column, queries = column[: len(event)], events.queries(begin, model.history_length)
        scores = model(queries, candidates)
        barred, own = self._barred(queries.user, begin, candidates), row * len(candidates) + column
        barred.view(-1).index_fill_(0, own, model.config.loss == "bpr")
        if model.config.loss == "softmax":
            logits = scores - self.log_q[candidates]
            logits.detach().masked_fill_(barred, MASKED)  # Their gradient is zero in any case.
            return softmax_loss(logits, row, column)
        scores = scores.index_select(0, row)
        return bpr_loss(scores.gather(1, column[:, None])[:, 0], scores, ~barred[row])

    def _barred(self, user: Tensor, begin: Tensor, candidates: Tensor) -> Tensor:
        """``[B, C]``: the candidates that are no negatives, being seen or listed twice."""
        barred = candidates.new_zeros(len(user), len(candidates), dtype=torch.bool)
        if shapes_are_fixed():
            barred[:, 1:] |= candidates.diff() == 0
            if self.exclude_seen:
                barred |= self._first[self._taken.find(user[:, None], candidates)] < begin[:, None]
        elif self.exclude_seen:
            cells = ScoreGrid(candidates, len(user), self.events.num_items)
            barred.view(-1).index_fill_(0, cells.find(*self.events.seen(user, begin))[1], True)
        return barred

    @cached_property
    def _taken(self) -> Adjacency:
        events = self.events
        return Adjacency(events.user, events.item, (len(events.ptr) - 1, events.num_items))

    @cached_property
    def _first(self) -> Tensor:
        """The first event of each entry of ``_taken``, and then one that never comes."""
        events = self.events
        entry = self._taken.find(events.user, events.item)
        first = entry.new_full((len(self._taken.col) + 1,), len(events))
        return first.scatter_reduce_(0, entry, torch.arange(len(events)).to(entry), "amin")

    def _uniform(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        device = self.begin.device
        return torch.randint(self.events.num_items, shape, generator=generator, device=device)
