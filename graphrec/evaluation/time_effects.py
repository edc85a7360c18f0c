"""Probing any model for how a related event's effect changes with its age."""

import torch
from torch import Tensor

from graphrec.data import Queries, Relations, Split
from graphrec.data.split import PROTOCOL_SEED
from graphrec.loader.triplets import TripletSampler
from graphrec.models import Model

PAIRS = 256


@torch.no_grad()
def related_lift(model: Model, split: Split, seconds: Tensor) -> Tensor:
    """How much a history of one related item, in place of an unrelated one, lifts a score.

    Returns:
        ``[1 + relations, len(seconds)]``: for consecutive events, then for each relation.
    """
    events, relations = split.events, Relations.of(split.graph)
    generator = torch.Generator().manual_seed(PROTOCOL_SEED)
    consecutive = torch.stack([events.item[:-1], events.item[1:]])[:, events.user.diff() == 0]
    samplers = [
        TripletSampler(events.num_items, [e]) for e in (consecutive, *relations.links.values())
    ]
    samplers += [TripletSampler(events.num_items, [], [e]) for e in relations.attributes.values()]
    device = next(iter(model.state_dict().values()), seconds).device
    user, time = (torch.full((PAIRS,), n, device=device) for n in (-1, int(events.time.max())))
    mask = torch.ones(PAIRS, 1, dtype=torch.bool, device=device)
    lifts = torch.full((len(samplers), len(seconds)), torch.nan)
    for row, sampler in enumerate(samplers):
        if not len(sampler):
            continue
        head, tail = (ends[:, :1].to(device) for ends in sampler(PAIRS, generator)[:2])
        # The same tails with other heads are the control, so that popularity cancels.
        candidates = torch.cat([tail, tail.roll(1, 0)], dim=1)
        for column, gap in enumerate(seconds.tolist()):
            scores = model(Queries(user, time, head, torch.full_like(head, gap), mask), candidates)
            lifts[row, column] = (scores[:, 0] - scores[:, 1]).mean()
    return lifts
