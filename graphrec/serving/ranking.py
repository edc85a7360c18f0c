"""Each query's best items, from all that are allowed or from a shortlist of them."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from graphrec.data.adjacency import Adjacency
from graphrec.evaluation.evaluator import checked_scores
from graphrec.evaluation.top import highest
from graphrec.models import Model
from graphrec.serving.histories import Batch
from graphrec.serving.rules import Rules

STEP = "a recommendation"
WIDENING = 8  # A cap looks through this many times the list's length, and further if need be.


class Best(NamedTuple):
    """One entry for each recommendation."""

    row: Tensor
    place: Tensor
    item: Tensor
    score: Tensor

    @classmethod
    def of(cls, scores: Tensor, items: Tensor) -> "Best":
        """The finite ones of sorted ``scores`` ``[B, top]``, with their ``items``."""
        row, place = scores.isfinite().nonzero(as_tuple=True)
        return cls(row, place, items[row, place], scores[row, place])


class Cap(NamedTuple):
    """A list holds at ``most`` so many items of a category. An item counts in each of its own."""

    categories: Adjacency
    most: int


@torch.no_grad()
def allowed_scores(
    model: Model, batch: Batch, rules: Rules, shortlist: int
) -> tuple[Tensor, Tensor]:
    """Scores ``[B, C]``, with minus infinity where the rules forbid, and their items."""
    queries, items = batch.queries, rules.items
    if not shortlist:
        scores = checked_scores(model, queries, items, STEP)
        rules.apply(scores, batch)
        return scores, items.expand(scores.shape)
    scores = model.rough_score(queries, items)
    rules.apply(scores, batch)
    rough = scores.topk(shortlist, sorted=False)
    items = items[rough.indices]
    scores = checked_scores(model, queries, items, STEP)
    return scores.masked_fill_(rough.values.isneginf(), -torch.inf), items


def best_items(scores: Tensor, items: Tensor, top: int, cap: Cap | None = None) -> Best:
    """The ``top`` of each row of ``scores`` and ``items`` ``[B, C]``."""
    top = width = min(top, scores.size(1))
    while True:
        width = width if cap is None else min(width * WIDENING, scores.size(1))
        leading, column = highest(scores, width)
        leaders = items.gather(1, column)
        if cap is None:
            return Best.of(leading, leaders)
        chosen, place = _capped(leading, leaders, top, cap)
        may_gain = chosen[:, -1].isneginf() & leading[:, -1].isfinite()
        if width == scores.size(1) or not may_gain.any():
            return Best.of(chosen, leaders.gather(1, place))


def _capped(scores: Tensor, items: Tensor, top: int, cap: Cap) -> tuple[Tensor, Tensor]:
    """Takes the best item that still has room, ``top`` times: the scores, and their columns."""
    category = cap.categories.padded(items) + 1  # [B, W, K]; 0 is padding, which is never full.
    taken = category.new_zeros(len(scores), cap.categories.num_cols + 1)
    scores, rows, picks = scores.clone(), torch.arange(len(scores), device=scores.device), []
    for _ in range(top):
        picks.append(pick := scores.max(1))
        scores[rows, pick.indices] = -torch.inf
        own = category[rows, pick.indices]
        taken.scatter_add_(1, own, (own > 0).long())
        full = taken.gather(1, category.flatten(1)).view_as(category) >= cap.most
        if scores.masked_fill_(full.any(2), -torch.inf).isneginf().all():
            break
    chosen, column = (torch.stack(side, dim=1) for side in zip(*picks, strict=True))
    short = (0, top - len(picks))
    return pad(chosen, short, value=-torch.inf), pad(column, short)
