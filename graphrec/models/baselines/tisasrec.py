"""TiSASRec: Li et al., "Time Interval Aware Self-Attention for Sequential Recommendation",
WSDM 2020."""

from typing import ClassVar

import torch
from pydantic import PositiveInt
from torch import Tensor

from graphrec.data import Queries
from graphrec.models.base import embedding
from graphrec.models.baselines.sasrec import SASRec, SASRecConfig
from graphrec.nn import IntervalAttentionBlock
from graphrec.options import Space


class TiSASRecConfig(SASRecConfig):
    space: ClassVar[Space] = SASRecConfig.space | {"max_interval": [16, 64, 256, 1024]}

    max_interval: PositiveInt = 256
    """Where intervals are clipped, in units of the history's smallest one above zero."""


class TiSASRec(SASRec):
    """SASRec with the events' positions, and the intervals between them, in keys and values.

    The unit of intervals comes from the query's history. The paper takes it from the user's
    whole sequence. The time from the history to the query plays no part.
    """

    Config = TiSASRecConfig
    Block = IntervalAttentionBlock
    capturable = True

    def _add_context_tables(self) -> None:
        config = self.config
        self.position = embedding(2, config.history, config.dim)  # For keys, and for values.
        self.interval = embedding(2, config.max_interval + 1, config.dim)

    def _with_context(self, x: Tensor, queries: Queries) -> tuple[Tensor, tuple[Tensor, ...]]:
        buckets = interval_buckets(queries.gap, queries.mask, self.config.max_interval)
        return x, (self.position[:, : x.size(1)], self.interval, buckets)


def interval_buckets(gap: Tensor, mask: Tensor, limit: int) -> Tensor:
    """Intervals ``[B, L, L]`` between events, in whole units of each row's smallest above zero."""
    seconds = (gap[:, :, None] - gap[:, None]).abs() * (mask[:, :, None] & mask[:, None])
    unit = seconds.masked_fill(seconds == 0, torch.iinfo(torch.long).max).amin((1, 2), keepdim=True)
    return (seconds // unit).clamp(max=limit)
