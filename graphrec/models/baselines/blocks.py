"""Scoring in blocks, for models that compare each candidate with each past item."""

from collections.abc import Callable

import torch
from torch import Tensor

from graphrec.data import Queries

CELLS = {"cpu": 2**22}  # Numbers in a block's largest tensor.
CELLS_ELSEWHERE = 2**26
MIN_ROWS = 32  # Queries that share a block's work on its candidates.


def in_blocks(
    score: Callable[[Queries, Tensor], Tensor], queries: Queries, candidates: Tensor, width: int
) -> Tensor:
    """``score(queries, candidates)``, in bounded memory where no gradient is needed.

    Args:
        width: Numbers that ``score`` holds for each past item of each (query, candidate) pair.
    """
    cells = CELLS.get(candidates.device.type, CELLS_ELSEWHERE)
    pairs = max(cells // (queries.history.size(1) * width), 1)
    if torch.is_grad_enabled() or len(queries) * candidates.size(-1) <= pairs:
        return score(queries, candidates)
    columns = min(candidates.size(-1), max(pairs // min(len(queries), MIN_ROWS), 1))
    scores = []
    for begin in range(0, len(queries), pairs // columns):
        rows = slice(begin, begin + pairs // columns)
        items = candidates if candidates.dim() == 1 else candidates[rows]
        scores.append(torch.cat([score(queries[rows], c) for c in items.split(columns, -1)], 1))
    return torch.cat(scores)
