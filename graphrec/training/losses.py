"""The ranking loss of a batch, for any model: its examples, their negatives, BPR or softmax."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from graphrec.data import Events
from graphrec.data.adjacency import Adjacency, ranges
from graphrec.data.cells import Cells
from graphrec.errors import GraphrecError
from graphrec.models import Model

MASKED = -1e9


def bpr_loss(positive: Tensor, negative: Tensor, usable: Tensor) -> Tensor:
    """Mean ``-log sigmoid(positive - negative)``, of ``[B]`` against the usable of ``[B, C]``."""
    pairs = softplus(negative - positive[:, None]) * usable
    return (pairs.sum(1) / usable.sum(1).clamp(min=1)).mean()


def softmax_loss(logits: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Mean cross-entropy of the targets at (``row``, ``column``). A row may have several."""
    return -logits.log_softmax(1).flatten().index_select(0, row * logits.size(1) + column).mean()


class RankingLoss:
    """Turns training events into a model's loss.

    An example is a query and its targets: one event, or all of a basket.

    Args:
        exclude_seen: Whether seen items are never ranked, and so make no negatives.
    """

    def __init__(self, model: Model, events: Events, exclude_seen: bool) -> None:
        self.model, self.events, self.exclude_seen = model, events, exclude_seen
        targets = events.depth >= (0 if model.learns_from_empty_histories else 1)
        if not targets.any():
            raise GraphrecError(
                "No user has training events at two different times, so there is no history to "
                "learn from. If the rows are in order, try --ties input."
            )
        self.begin, size = events.start[targets].unique_consecutive(return_counts=True)
        self.end = self.begin + size
        config, num_items = model.config, events.num_items
        if config.shared_negatives:
            # The chance that an item is among a batch's candidates, for the log-Q correction.
            share = events.item[targets].bincount(minlength=num_items).double() / len(self)
            missed = (1 - share.clamp(max=1)) ** min(config.batch_size, len(self))
            self.log_q = (1 - missed * (1 - 1 / num_items) ** config.negatives).log().float()
        elif exclude_seen:
            self.taken = Adjacency(events.user, events.item, (len(events.ptr) - 1, num_items))

    def __len__(self) -> int:
        return len(self.begin)

    def __call__(self, examples: Tensor, generator: torch.Generator) -> Tensor:
        row, event = ranges(self.begin[examples], self.end[examples])
        if self.model.config.shared_negatives:
            return self._shared(self.begin[examples], row, event, generator)
        return self._separate(event, generator)

    def _separate(self, event: Tensor, generator: torch.Generator) -> Tensor:
        """Each target against negatives of its own."""
        model, events = self.model, self.events
        target, shape = events.item[event, None], (len(event), model.config.negatives)
        if self.exclude_seen:
            negatives = self.taken.sample_absent(events.user[event, None].expand(shape), generator)
        else:
            negatives = self._uniform(shape, generator)
        candidates = torch.cat([target, negatives], dim=1)
        scores = model(events.queries(event, model.history_length), candidates)
        if model.config.loss == "bpr":
            return bpr_loss(scores[:, 0], scores[:, 1:], negatives != target)
        hit = candidates == target
        hit[:, 0] = False
        row = torch.arange(len(event), device=event.device)
        return softmax_loss(scores.masked_fill(hit, MASKED), row, torch.zeros_like(row))

    def _shared(
        self, begin: Tensor, row: Tensor, event: Tensor, generator: torch.Generator
    ) -> Tensor:
        """Each target against the batch's other targets and one set of uniform negatives."""
        model, events = self.model, self.events
        drawn = self._uniform((model.config.negatives,), generator)
        candidates, column = torch.cat([events.item[event], drawn]).unique(return_inverse=True)
        column, queries = column[: len(event)], events.queries(begin, model.history_length)
        scores = model(queries, candidates)
        seen = torch.zeros_like(scores, dtype=torch.bool)
        if self.exclude_seen:
            cells = Cells(candidates, len(begin), events.num_items)
            seen.view(-1)[cells.find(*events.seen(queries.user, begin))[1]] = True
            seen[row, column] = False
        if model.config.loss == "softmax":
            logits = (scores - self.log_q[candidates]).masked_fill(seen, MASKED)
            return softmax_loss(logits, row, column)
        seen[row, column] = True
        scores = scores.index_select(0, row)
        return bpr_loss(scores.gather(1, column[:, None])[:, 0], scores, ~seen[row])

    def _uniform(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        device = self.begin.device
        return torch.randint(self.events.num_items, shape, generator=generator, device=device)
