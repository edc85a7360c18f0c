"""Cutting a batch into blocks of like histories, to bound memory and to spare padding.

A padded batch stays whole, since its shapes may not depend on its histories.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from graphrec.data import Queries

NUMBERS_ON_CPU, NUMBERS_ON_GPU = 2**22, 2**26  # In a block's largest tensor.
MIN_ROWS = 16  # Queries that share a block's work on its candidates.
MIN_QUERIES = 256  # Below this, a second pass costs more than the padding.
PASS_COST = 0.1  # Of one more pass, as a share of the whole batch's.


def in_blocks(
    score: Callable[[Queries, Tensor], Tensor], queries: Queries, candidates: Tensor, pairs: int
) -> Tensor:
    """``score(queries, candidates)``, in bounded memory where no gradient is needed.

    Args:
        pairs: Most (query, candidate) pairs in a block.
    """
    if torch.is_grad_enabled() or queries.padded or len(queries) * candidates.size(-1) <= pairs:
        return score(queries, candidates)
    width = min(candidates.size(-1), max(pairs // min(len(queries), MIN_ROWS), 1))
    height = pairs // width
    lengths, order = queries.mask.sum(1).sort()
    out = []
    for rows, length in zip(order.split(height), lengths.split(height), strict=True):
        block = queries[rows].latest(int(length[-1]))
        items = candidates if candidates.dim() == 1 else candidates[rows]
        out.append(torch.cat([score(block, part) for part in items.split(width, -1)], dim=1))
    return torch.cat(out).index_select(0, order.argsort())


def pairs_that_fit(queries: Queries, numbers: int) -> int:
    """A block's pairs, for a model that holds ``numbers`` for each past item of each pair."""
    budget = NUMBERS_ON_CPU if queries.mask.is_cpu else NUMBERS_ON_GPU
    return max(budget // (queries.mask.size(1) * numbers), 1)


def in_two_lengths(encode: Callable[[Queries], Tensor], queries: Queries) -> Tensor:
    """``encode(queries)``. On CPU, short histories go apart where that spares enough padding."""
    count, length = queries.mask.shape
    if count < MIN_QUERIES or queries.padded or not queries.mask.is_cpu:
        return encode(queries)
    lengths, order = queries.mask.sum(1).sort(stable=True)
    # [B - 1]: the cells that are spared if the 1, 2, ... shortest histories go apart.
    spared = (length - lengths[:-1]) * torch.arange(1, count)
    if spared.max() < PASS_COST * count * length:
        return encode(queries)
    cut = int(spared.argmax()) + 1
    short, long = queries[order[:cut]].latest(int(lengths[cut - 1])), queries[order[cut:]]
    return torch.cat([encode(short), encode(long)]).index_select(0, order.argsort())
