"""Probing any model for how a related event's effect changes with its age."""

from dataclasses import replace

import torch
from torch import Tensor

from graphrec.data import Events, Queries, Relations
from graphrec.data.gaps import gap_histogram
from graphrec.data.split import PROTOCOL_SEED
from graphrec.loader.triplets import TripletSampler
from graphrec.models import Model

PAIRS, SLOTS = 256, 40
MIN_GAPS, MIN_SHARE = 20, 0.005  # Of a relation's gaps, in a slot that says anything about it.


def supported_gaps(seconds: Tensor) -> dict[int, Tensor]:
    """For each of KDA's slots that holds enough of these gaps, ``[PAIRS]`` evenly spaced ones.

    A model is asked only about gaps that occurred: between those, as between the whole days of a
    log of dates, nothing trained it.
    """
    counts = gap_histogram(seconds, SLOTS)
    enough = max(MIN_GAPS, MIN_SHARE * len(seconds))
    return {
        slot: gaps[torch.arange(PAIRS) * len(gaps) // PAIRS]
        for slot, gaps in enumerate(seconds.sort().values.split(counts.tolist()))
        if len(gaps) >= enough
    }


@torch.no_grad()
def related_lift(
    model: Model, events: Events, relations: Relations, relation: int, gaps: Tensor, now: int
) -> Tensor:
    """How much a history of one related item, in place of an unrelated one, lifts a score.

    Args:
        events: On the model's device.
        relation: 0 for consecutive events, and then a place in ``relations.names`` from 1.
        gaps: ``[S, PAIRS]`` the item's age in seconds.

    Returns:
        ``[S]``: the mean over each row of ``gaps``.
    """
    consecutive = torch.stack([events.item[:-1], events.item[1:]])[:, events.user.diff() == 0]
    links = [consecutive.cpu(), *relations.links.values()]
    if relation < len(links):
        sampler = TripletSampler(events.num_items, [links[relation]])
    else:
        edges = list(relations.attributes.values())[relation - len(links)]
        sampler = TripletSampler(events.num_items, [], [edges])
    if not len(sampler):
        return torch.full((len(gaps),), torch.nan)
    generator, device = torch.Generator().manual_seed(PROTOCOL_SEED), events.user.device
    head, tail = (ends[:, :1].to(device) for ends in sampler(PAIRS, generator)[:2])
    user, time = (torch.full((PAIRS,), number, device=device) for number in (-1, now))
    mask = torch.ones_like(head, dtype=torch.bool)
    # The same tails with other heads are the control, so that popularity cancels.
    candidates, lifts = torch.cat([tail, tail.roll(1, 0)], dim=1), []
    for gap in gaps.to(device):
        queries = Queries(user, time, head, gap[:, None], mask, columns=events.columns)
        lifts.append(-model(queries, candidates).diff().mean())
    return torch.stack(lifts).cpu()


@torch.no_grad()
def own_lift(model: Model, events: Events, like: Tensor, gaps: Tensor, now: int) -> Tensor:
    """How much a history of one event, in place of one with another item, lifts its item's score.

    Args:
        like: The positions of the events to try, such as those of one kind.
        gaps: ``[S, PAIRS]`` their ages in seconds. The result ``[S]`` is the mean over each row.
    """
    position = like[torch.arange(PAIRS) * len(like) // PAIRS, None].to(events.user.device)
    item = events.item[position]
    user, time = (torch.full_like(item[:, 0], number) for number in (-1, now))
    asked = Queries(user, time, item, item, item >= 0, position=position, columns=events.columns)
    candidates = torch.cat([item, item.roll(PAIRS // 2, 0)], dim=1)
    lifts = [
        -model(replace(asked, gap=gap[:, None]), candidates).diff().mean() for gap in gaps.to(item)
    ]
    return torch.stack(lifts).cpu()
