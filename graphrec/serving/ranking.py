"""Each query's best items, from all that are allowed or from a shortlist of them."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphrec.data import Queries
from graphrec.evaluation.evaluator import checked_scores
from graphrec.loader.grid import ScoreGrid
from graphrec.models import Model


class Best(NamedTuple):
    """One entry for each recommendation."""

    row: Tensor
    place: Tensor
    item: Tensor
    score: Tensor


@torch.no_grad()
def best_items(
    model: Model,
    queries: Queries,
    items: Tensor,
    seen: tuple[Tensor, Tensor] | None,
    top: int,
    shortlist: int,
) -> Best:
    """The ``top`` of ``items`` ``[C]``, without the ``seen`` (query, item) pairs."""
    step = "a recommendation"
    if shortlist:
        scores = model.rough_score(queries, items)
    else:
        scores = checked_scores(model, queries, items, step)
    if seen is not None:
        cells = ScoreGrid(queries, items, model.num_items).find(*seen)[1]
        scores.view(-1).index_fill_(0, cells, -torch.inf)
    items = items.expand(scores.shape)
    if shortlist:
        rough = scores.topk(shortlist, sorted=False)
        items = items.gather(1, rough.indices)
        scores = checked_scores(model, queries, items, step)
        scores.masked_fill_(rough.values.isneginf(), -torch.inf)
    best = scores.topk(min(top, scores.size(1)))
    row, place = best.values.isfinite().nonzero(as_tuple=True)
    return Best(row, place, items[row, best.indices[row, place]], best.values[row, place])
