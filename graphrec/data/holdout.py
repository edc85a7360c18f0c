"""Which events are held out: each user's last baskets, or all after two cuts in time."""

import re
from datetime import UTC, datetime

import pandas as pd
import torch
from torch import Tensor

from graphrec.data.events import Events
from graphrec.data.schema import TEST, TRAIN, VALID
from graphrec.data.statistics import usual_events
from graphrec.errors import GraphrecError
from graphrec.io.times import as_seconds

TIME_CUTS = (0.8, 0.9)
MAX_VALID_SHARE = 0.2  # Of the events before --test-from.


def by_last(events: Events) -> Tensor:
    """Each user's last basket tests and the one before validates, if a third is left to train."""
    basket = (events.start == torch.arange(len(events))).cumsum(0)
    last = basket[events.ptr[events.user + 1] - 1]
    enough = last - basket[events.ptr[events.user]] >= 2
    return ((TEST - (last - basket)).clamp(min=TRAIN) * enough).to(torch.int8)


def by_time(events: Events, test_from: str | None = None) -> Tensor:
    """Events up to and including the first cut train; those after the second test.

    A basket goes whole to the part of its last line.
    """
    if not len(events):
        return torch.zeros(0, dtype=torch.int8)
    times = events.time[usual_events(events)].sort().values
    if test_from is None:
        cuts = times[[int(share * (len(times) - 1)) for share in TIME_CUTS]]
    else:
        cuts = _cuts_at(times, test_from, events.timed)
    size = events.start.unique_consecutive(return_counts=True)[1]
    closing = events.time[size.cumsum(0) - 1].repeat_interleave(size)
    return torch.bucketize(closing, cuts).to(torch.int8)


def fills(parts: Tensor) -> bool:
    """Whether every part has an event."""
    return all((parts == part).any() for part in (TRAIN, VALID, TEST))


def shown(time: int | Tensor) -> str:
    """A time for a message."""
    try:
        return f"{datetime.fromtimestamp(int(time), UTC):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    except (ValueError, OverflowError, OSError):
        return f"{int(time)} seconds"


def _cuts_at(times: Tensor, test_from: str, timed: bool) -> Tensor:
    """Validation is as long as the test, or shorter if that would leave too little to train on."""
    if not timed:
        raise GraphrecError("The events have an order but no dates. Leave --test-from out.")
    date = test_from + "-01" * (2 - test_from.count("-"))  # A year or a month, from its start.
    date = date if re.fullmatch(r"\d{4}(-\d\d?)?", test_from) else test_from
    start = int(as_seconds(pd.Series([date]), None, "--test-from")[0])
    earlier = times[times < start]
    if not len(earlier) or earlier[0] == earlier[-1] or start > times[-1]:
        raise GraphrecError(
            f"--test-from is {shown(start)}, but the events run from {shown(times[0])} to "
            f"{shown(times[-1])}. Give a date that has events from it on, and events at two "
            "times or more before it."
        )
    matching = start - 1 - (times[-1] + 1 - start)
    cut = matching.maximum(earlier[int((1 - MAX_VALID_SHARE) * (len(earlier) - 1))])
    return torch.stack([cut.minimum(earlier[-1] - 1), cut.new_tensor(start - 1)])
