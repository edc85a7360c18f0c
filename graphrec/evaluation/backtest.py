"""One list for each user, made at one time and scored on what they did next."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphrec.data.statistics import DAY
from graphrec.evaluation.evaluator import checked_scores, queries_per_call
from graphrec.evaluation.metrics import gain
from graphrec.evaluation.periods import Period
from graphrec.evaluation.simple_rules import SimpleRules
from graphrec.evaluation.top import highest
from graphrec.models import Model
from graphrec.options.metric_names import cutoff

TOP = 10
MAX_USERS = 20_000  # Of more users who came back, a seeded sample is scored...
MAX_PAIRS = 200_000_000  # ...and a smaller one on a large catalogue,
MIN_USERS = 30  # ...but never fewer than an interval needs.
MODEL = "model"


@torch.no_grad()
def backtest(
    model: Model, period: Period, exclude_seen: bool, metrics: Sequence[str] | None = None
) -> dict[str, Any]:
    """The share of a period's events that a top ten showed, for the model and the simple rules.

    Args:
        model: It is frozen, and has observed the period's past, which is on its device.
        metrics: Those with a cut-off are given too, for lists as long as they need.

    Returns:
        ``from`` and ``to`` in Unix seconds, ``days``, the numbers of ``users`` and ``events``,
        ``top``, a ``verdict``, and ``results``: for ``model`` and each rule, its ``hit_rate`` and
        the half-width of its 95% ``interval``, and any ``metrics``.
    """
    affordable = max(MAX_PAIRS // model.num_items, MIN_USERS)
    (users, row, item), now = period.sample_users(min(MAX_USERS, affordable)), period.now
    events = row.bincount(minlength=len(users)).double()
    names = [name for name in metrics or () if "@" in name]
    lengths = {name: int(cutoff(name)) for name in names}
    places = _places(model, period, users, (row, item), exclude_seen, {TOP, *lengths.values()})
    hits = {
        method: row.bincount(found[TOP].isfinite().double()) for method, found in places.items()
    }
    results = {
        method: _share(hits[method], events)
        | {name: gain(name, found[lengths[name]], row, item)[0].mean().item() for name in names}
        for method, found in places.items()
    }
    last = int(period.time.max()) if len(period.time) else now
    return {
        "from": now,
        "to": last,
        "days": (last - now) / DAY,
        "top": TOP,
        "users": len(users),
        "events": len(row),
        "results": results,
        "verdict": _verdict(hits, events),
    }


def _places(
    model: Model,
    period: Period,
    users: Tensor,
    events: tuple[Tensor, Tensor],
    exclude_seen: bool,
    lengths: set[int],
) -> dict[str, dict[int, Tensor]]:
    """For the model and each rule, where its lists of each length show the ``events`` ``[N]``.

    Args:
        events: Each one's place in ``users``, and its item.
    """
    if not len(users):
        return {}
    rules, device = SimpleRules(period.past, period.now), period.past.user.device
    size, (row, item) = queries_per_call(model.num_items // 4 + 1, device), events
    places: dict[str, dict[int, Tensor]] = defaultdict(
        lambda: {length: torch.empty(len(row), dtype=torch.double) for length in lengths}
    )
    by_chunk = row.argsort(stable=True).split((row // size).bincount().tolist())
    for chunk, own in zip(users.split(size), by_chunk, strict=True):
        queries, seen = period.ask(model, chunk)
        ours = {MODEL: checked_scores(model, queries, None, "the backtest").cpu()}
        for method, scores in (ours | rules(chunk)).items():
            if exclude_seen and method != "favourites":
                scores[seen[0].cpu(), seen[1].cpu()] = -torch.inf
            for length, out in places[method].items():
                out[own] = _place(scores, length, row[own] % size, item[own])
    return places


def _place(scores: Tensor, length: int, row: Tensor, item: Tensor) -> Tensor:
    """Each ``item``'s place, from 1, in the list of its ``row``; infinite if it is not there."""
    width = scores.size(1)
    best, items = highest(scores, min(length, width))
    place = torch.arange(1, best.size(1) + 1).double().where(best.isfinite(), torch.inf)
    keys, order = (items + width * torch.arange(len(scores))[:, None]).flatten().sort()
    wanted = row * width + item
    at = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
    return place.flatten()[order[at]].where((keys[at] == wanted) & (item < width), torch.inf)


def _share(hits: Tensor, events: Tensor) -> dict[str, float]:
    """Of each user's hits and events. One user's events are not independent, so users vary."""
    rate, count = hits.sum() / events.sum(), len(events)
    variance = (hits - rate * events).square().sum() * count / max(count - 1, 1)
    return {"hit_rate": float(rate), "interval": float(1.96 * variance.sqrt() / events.sum())}


def _verdict(hits: dict[str, Tensor], events: Tensor) -> str:
    if not hits:
        return "No known user came back in this period, so the lists cannot be judged."
    own = hits[MODEL]
    rule = max((name for name in hits if name != MODEL), key=lambda name: float(hits[name].sum()))
    ours, theirs = (float(found.sum() / events.sum()) for found in (own, hits[rule]))
    lead = _share(own - hits[rule], events)
    doubt = ""
    if len(events) < MIN_USERS or abs(lead["hit_rate"]) <= lead["interval"]:
        doubt = ", but with this few events that may be chance"
    if ours > theirs:
        return (
            f"The model beat the best simple rule, {rule}: its lists showed {ours:.1%} of what "
            f"users had next, against {theirs:.1%}{doubt}."
        )
    if ours == theirs:
        return (
            f"The model tied with a simple rule, {rule}: each showed {ours:.1%} of what came next."
        )
    return (
        f"A simple rule, {rule}, beat the model: its lists showed {theirs:.1%} of what users had "
        f"next, against {ours:.1%}{doubt}."
    )
