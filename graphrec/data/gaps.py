"""How long before an event its relational neighbours came (KDA's section 4)."""

import torch
from torch import Tensor

from graphrec.data.adjacency import Adjacency, find
from graphrec.data.events import Events
from graphrec.data.schema import Relations

CHUNK = 16_384  # Events looked up at once, which bounds memory.


def neighbour_gaps(events: Events, relations: Relations) -> list[Tensor]:
    """Seconds from events back to their latest strictly earlier related event, where there is one.

    Returns:
        The gaps between consecutive events, then those of each of ``relations.names``.
    """
    gaps = [events.time.diff()[(events.user.diff() == 0) & ~events.tied()[1:]]]
    num_items = relations.num_items
    for head, tail in relations.links.values():
        heads = Adjacency(tail, head, (num_items, num_items))
        gaps.append(_gaps(events, torch.arange(len(events)), events.item, heads))
    for item, value in relations.attributes.values():
        values = Adjacency(item, value, (num_items, relations.num_values))
        event, entry = values.entries(events.item)
        gaps.append(_gaps(events, event, values.col[entry], values))
    return gaps


def _gaps(events: Events, event: Tensor, token: Tensor, wanted: Adjacency) -> Tensor:
    """Each ``event`` offers a ``token``; each event looks back for the tokens its item wants."""
    offers, offer = torch.unique(events.user[event] * wanted.num_cols + token, return_inverse=True)
    keys = (offer * len(events) + event).sort().values
    position = torch.arange(len(events))
    first_at_time = position.masked_fill(events.tied(), 0).cummax(0).values
    latest = torch.full_like(position, -1)
    for chunk in position.split(CHUNK):
        row, entry = wanted.entries(events.item[chunk])
        offer = find(offers, events.user[chunk][row] * wanted.num_cols + wanted.col[entry])
        asker, offer = chunk[row[offer >= 0]], offer[offer >= 0]
        before = torch.searchsorted(keys, offer * len(events) + first_at_time[asker]) - 1
        hit = (before >= 0) & (keys[before] // len(events) == offer)
        latest.scatter_reduce_(0, asker[hit], keys[before[hit]] % len(events), "amax")
    return (events.time - events.time[latest])[latest >= 0]


def own_gaps(events: Events) -> tuple[Tensor, Tensor]:
    """The events after which their user had the item as a target, and the seconds to the first."""
    pair, order = (events.user * events.num_items + events.item).sort(stable=True)
    place = torch.arange(1, len(order) + 1)
    targets = events.is_target[order].nonzero().squeeze(1)
    following = targets[torch.searchsorted(targets, place).clamp(max=len(targets) - 1)]
    target = order[following]
    found = (pair[following] == pair) & (events.start[target] > order)
    return order[found], (events.time[target] - events.time[order])[found]


def gap_histogram(seconds: Tensor, slots: int) -> Tensor:
    """Counts of gaps in KDA's slots (Eq. 20): slot ``x`` starts at ``2**x`` minutes."""
    starts = 60 * 2 ** torch.arange(1, min(slots, 48))
    return torch.bincount(torch.bucketize(seconds, starts, right=True), minlength=slots)
