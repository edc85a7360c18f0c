"""Statistics of a log that a few bad rows cannot move: stray times, duplicates and bots."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from graphrec.data.schema import ROLE, TARGET

if TYPE_CHECKING:
    from graphrec.data.events import Events

DAY = 86_400
STRAY_FACTOR = 10  # A stray time lies beyond a gap this many times the widest gap near it.
NEAR = 100  # Gaps between distinct times, at each end of a log, that count as near.
#: The gap must also pass the log's own span, within these bounds. Logs often start thinly.
LATE_GAP, EARLY_GAP = (7 * DAY, 30 * DAY), (365 * DAY, 5 * 365 * DAY)
RESUMED, LONGEST_PAUSE = 10, 365 * DAY  # More events than this, within a year, end a real pause.
BOT_FACTOR, BOT_EVENTS = 20, 300
MAX_OUTLIERS = 10  # Users whose repeats say nothing about a shop.


def usual_span(events: "Events") -> tuple[int, int]:
    """The first and the last time, both inclusive, but for a few that lie far from the rest."""
    if not len(events):
        return 0, 0
    times, counts = np.unique(events.time.cpu().numpy(), return_counts=True)
    spare = _few(len(events)) if events.timed else 0
    early, late = (int(np.searchsorted(c.cumsum(), spare, "right")) for c in (counts, counts[::-1]))
    span = times[-1 - late] - times[early]
    first = -_last_usual(-times[::-1], counts[::-1], early, np.clip(span, *EARLY_GAP))
    since = times >= first
    return first, _last_usual(times[since], counts[since], late, np.clip(span, *LATE_GAP))


def latest_time(events: "Events") -> int:
    """When the log ends. A few events that lie far beyond the rest do not count."""
    return usual_span(events)[1]


def usual_times(events: "Events") -> Tensor:
    """Whether each event lies within :func:`usual_span`."""
    first, last = usual_span(events)
    return (events.time >= first) & (events.time <= last)


def usual_events(events: "Events") -> Tensor:
    """False for stray times, duplicate rows, and a bot's events beyond a busy user's number."""
    usual = usual_times(events) & ~_seen_before(events, _sort_of(events))[0]
    user = events.user[usual]
    counts = user.bincount(minlength=len(events.ptr) - 1)
    active = counts[counts > 0]
    if len(active) < 3:
        return usual
    busy = int(active.kthvalue(len(active) - max(_few(len(active)), 1)).values)
    bot = counts > max(BOT_FACTOR * busy, BOT_EVENTS)
    if bot.any():
        rank = torch.arange(len(user), device=user.device) - (counts.cumsum(0) - counts)[user]
        usual[usual.clone()] = ~bot[user] | (rank * busy % counts[user] < busy)  # Evenly spaced.
    return usual


def repeat_share(events: "Events") -> float:
    """The share of events whose user had the item in an earlier basket.

    Duplicate rows are left out, and so are the few users who repeat most.
    """
    duplicate, repeat = _seen_before(events)
    if not repeat.any():
        return 0.0
    repeats, counts = (
        events.user[mask].bincount(minlength=len(events.ptr) - 1) for mask in (repeat, ~duplicate)
    )
    outliers = repeats.topk(min(MAX_OUTLIERS, int((counts > 0).sum()) // 10)).indices
    repeats[outliers], counts[outliers] = 0, 0
    return int(repeats.sum()) / int(counts.sum())


def gap_range(events: "Events") -> Tensor:
    """The first percentile of the gaps from an event to its history, and the longest gap."""
    usual = usual_times(events)
    first = events.ptr[:-1].clone()  # Each user's first event that is not stray.
    first += events.user[events.time < usual_span(events)[0]].bincount(minlength=len(first))
    first = first[events.user]
    later = usual & (events.start > first)
    if not later.any():
        return events.time.new_zeros(2)
    time = events.time[later]
    shortest = (time - events.time[events.start[later] - 1]).kthvalue(1 + len(time) // 100).values
    return torch.stack([shortest, (time - events.time[first[later]]).max()])


def _few(total: int) -> int:
    """One in a hundred, or a handful of a small number."""
    return max(total // 100, min(5, total // 10))


def _last_usual(times: np.ndarray, counts: np.ndarray, doubtful: int, least: int) -> int:
    """The last of the sorted ``times`` before a wide gap among the ``doubtful`` last ones."""
    times, counts = times[-(doubtful + NEAR + 1) :], counts[-(doubtful + NEAR + 1) :]
    gaps, beyond = np.diff(times), counts.sum() - counts.cumsum()[:-1]
    widest_before = np.maximum.accumulate(np.append(0, gaps))[:-1]
    wide = gaps > np.maximum(STRAY_FACTOR * widest_before, least)
    wide &= (beyond <= RESUMED) | (gaps > LONGEST_PAUSE)
    wide[: len(gaps) - doubtful] = False
    return int(times[wide.argmax()] if wide.any() else times[-1])


def _sort_of(events: "Events") -> Tensor | None:
    """What tells a view from a purchase, and a purchase from its return, where anything does."""
    kind, role = (events.columns.get(name) for name in ("event", ROLE))
    if kind is None:
        return role
    return (kind.long() + 1) * (TARGET + 1) + (0 if role is None else role)


def _seen_before(events: "Events", sort: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Whether each event's user had its item in the same basket or second, or else earlier.

    With ``sort``, only events that agree in it are compared.
    """
    pair = events.user * events.num_items + events.item
    if sort is not None and len(sort):
        pair = pair * (int(sort.max()) + 1) + sort
    pair, order = pair.sort(stable=True)
    again = (pair.diff() == 0).nonzero().squeeze(1)
    before, event = order[again], order[again + 1]
    same = (events.start[event] == events.start[before]) | (
        events.time[event] == events.time[before]
    )
    duplicate, repeat = events.user.new_zeros(2, len(events), dtype=torch.bool)
    duplicate[event], repeat[event] = same, ~same
    return duplicate, repeat
