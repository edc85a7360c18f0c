"""Each item's decayed count of earlier events, at any time, in memory linear in the events."""

import math

import torch
from torch import Tensor
from torch.nn import Buffer

from graphrec.data.events import Events
from graphrec.data.statistics import usual_times

NEVER = -1e30  # The log count of an item with no earlier events.
FORGOTTEN = 50.0  # A count decayed by exp(-50) is lost beside a single fresh event.


def span(events: Events) -> int:
    """The seconds that a log covers, without stray times and its thin ends."""
    times = events.time[usual_times(events)].sort().values
    thin = len(times) // 1000
    return max(int(times[-1 - thin] - times[thin]), 1)


def decay_rates(events: Events) -> Tensor:
    """Six decay rates a second: half-lives from 1/4096 to 1/16 of the log's span, and no decay."""
    return math.log(2) / span(events) * torch.tensor([4096.0, 1024.0, 256.0, 64.0, 16.0, 0.0])


class TrendIndex(torch.nn.Module):
    """Running decayed counts at each of an item's event times.

    Args:
        events: The events to count.
        rates: ``[H]`` decay rates a second.
        counted: A mask of the events that count. By default, all.
    """

    def __init__(self, events: Events, rates: Tensor, counted: Tensor | None = None) -> None:
        super().__init__()
        item, time = (c if counted is None else c[counted] for c in (events.item, events.time))
        times, rank = time.unique(return_inverse=True)
        self.stride = len(times) + 1
        # Each item starts with an empty entry, so that a search never lands on another item.
        empty = torch.arange(events.num_items, device=rank.device) * self.stride
        keys, count = torch.cat([empty, item * self.stride + rank + 1]).unique(return_counts=True)
        is_empty = keys % self.stride == 0
        time = times[(keys % self.stride - 1).clamp(min=0)]
        elapsed = time.diff(prepend=time[:1]).double()
        log_count = count.double().log().masked_fill(is_empty, NEVER)
        columns = []
        for rate in rates.tolist():
            step = (elapsed * rate).clamp(0, FORGOTTEN).masked_fill(is_empty, FORGOTTEN)
            clock = step.cumsum(0)
            running = (log_count + clock).logcumsumexp(0) - clock
            columns.append(running.masked_fill(is_empty, NEVER).to(rates.dtype))

        self.rates = Buffer(rates.clone(), persistent=False)
        self.times = Buffer(times, persistent=False)
        self.keys = Buffer(keys, persistent=False)
        self.time = Buffer(time, persistent=False)
        self.log_count = Buffer(torch.stack(columns), persistent=False)

    def forward(self, time: Tensor, items: Tensor) -> Tensor:
        """Log decayed counts of the events strictly before each query time.

        Shapes:
            - input: ``time`` ``[B]``; ``items`` ``[C]`` or ``[B, C]``
            - output: ``[H, B, C]``
        """
        rank = torch.searchsorted(self.times, time.contiguous())
        if items.dim() == 1:  # Searches in order take the same branches, and half the time.
            rank, order = rank.sort()
            entry = torch.searchsorted(self.keys, items[:, None] * self.stride + rank, right=True)
            entry = entry.t().index_select(0, order.argsort())
        else:
            entry = torch.searchsorted(self.keys, items * self.stride + rank[:, None], right=True)
        flat = entry.flatten() - 1
        age = time[:, None] - self.time.index_select(0, flat).view(entry.shape)
        out = self.log_count.index_select(1, flat).unflatten(1, entry.shape)
        return out.addcmul_(self.rates[:, None, None], age.to(out.dtype), value=-1)
