"""Which events are lines of one order: by their time, their ``basket``, or gaps of seconds."""

import torch
from torch import Tensor

from graphrec.data.statistics import DAY

MAX_LINE_GAP = 10  # Seconds between the lines of one order.
MIN_ORDER_GAP = 600  # Seconds between orders. People who click leave many gaps below it.
MIN_SHARE, MIN_GAPS = 0.02, 10  # Of all gaps, both between lines and between orders.
MAX_UNCLEAR = 0.05  # Gaps between the two bounds, for each gap between lines.


def joins_previous(user: Tensor, time: Tensor, basket: Tensor | None, gap: int) -> Tensor:
    """Whether each of the sorted events is in the basket of its user's previous one."""
    joins = torch.zeros_like(user, dtype=torch.bool)
    same_user = user.diff() == 0
    joins[1:] = same_user & (time.diff() <= gap)
    if basket is None:
        return joins
    continues = torch.zeros_like(joins)
    continues[1:] = same_user & (basket.diff() == 0) & (basket[1:] != -1)

    # Another order's lines can interrupt a basket. Then all from its first to its last are one.
    runs = (~continues & (basket != -1)).nonzero().squeeze(1)
    runs = runs[basket[runs].argsort(stable=True)]
    first, again = runs[:-1], runs[1:]
    resumed = (basket[first] == basket[again]) & (user[first] == user[again])
    resumed &= time[again] - time[first] < DAY  # Later, the number is being used anew.
    reach = torch.zeros_like(user).index_copy_(0, first[resumed], again[resumed]).cummax(0).values
    joins[1:] |= reach[:-1] >= torch.arange(len(user), device=user.device)[1:]
    return joins | continues


def line_gap(user: Tensor, time: Tensor) -> int:
    """The most seconds between the lines of an order, or 0 if the sorted events show no orders.

    Orders show as gaps of a few seconds, gaps of many minutes or more, and next to none between.
    """
    gaps = time.diff()[user.diff() == 0]
    gaps = gaps[gaps > 0]
    lines, orders = gaps[gaps <= MAX_LINE_GAP], int((gaps >= MIN_ORDER_GAP).sum())
    if min(len(lines), orders) < max(MIN_SHARE * len(gaps), MIN_GAPS):
        return 0
    unclear = len(gaps) - len(lines) - orders
    return int(lines.max()) if unclear <= MAX_UNCLEAR * len(lines) else 0
