"""One list for each user, made at one time and scored on what they did next."""

from typing import Any

import torch
from torch import Tensor

from graphrec.data.statistics import DAY
from graphrec.evaluation.evaluator import checked_scores, queries_per_call
from graphrec.evaluation.periods import Period
from graphrec.evaluation.simple_rules import SimpleRules
from graphrec.models import Model

TOP = 10
MAX_USERS = 20_000  # Of more users who came back, a seeded sample is scored...
MAX_PAIRS = 200_000_000  # ...and a smaller one on a large catalogue,
MIN_USERS = 30  # ...but never fewer than an interval needs.
MODEL = "model"


@torch.no_grad()
def backtest(model: Model, period: Period, exclude_seen: bool) -> dict[str, Any]:
    """The share of a period's events that a top ten showed, for the model and the simple rules.

    Args:
        model: It is frozen, and has observed the period's past, which is on its device.

    Returns:
        ``from`` and ``to`` in Unix seconds, ``days``, the numbers of ``users`` and ``events``,
        ``top``, a ``verdict``, and ``results``: for ``model`` and each rule, its ``hit_rate`` and
        the half-width of its 95% ``interval``.
    """
    affordable = max(MAX_PAIRS // model.num_items, MIN_USERS)
    (users, row, item), now = period.sample_users(min(MAX_USERS, affordable)), period.now
    events = row.bincount(minlength=len(users)).double()
    hits = {
        name: torch.zeros_like(events).index_add_(
            0, row, (top[row] == item[:, None]).any(1).double()
        )
        for name, top in _lists(model, period, users, exclude_seen).items()
    }
    last = int(period.time.max()) if len(period.time) else now
    return {
        "from": now,
        "to": last,
        "days": (last - now) / DAY,
        "top": TOP,
        "users": len(users),
        "events": len(row),
        "results": {name: _share(found, events) for name, found in hits.items()},
        "verdict": _verdict(hits, events),
    }


def _lists(model: Model, period: Period, users: Tensor, exclude_seen: bool) -> dict[str, Tensor]:
    """The top items ``[len(users), TOP]`` of the model and each rule; -2 where none is left."""
    if not len(users):
        return {}
    rules, device = SimpleRules(period.past, period.now), period.past.user.device
    lists: dict[str, list[Tensor]] = {}
    for chunk in users.split(queries_per_call(model.num_items // 4 + 1, device)):
        queries, (row, item) = period.ask(model, chunk)
        own = {MODEL: checked_scores(model, queries, None, "the backtest").cpu()}
        for name, scores in (own | rules(chunk)).items():
            if exclude_seen and name != "favourites":
                scores[row.cpu(), item.cpu()] = -torch.inf
            best = scores.topk(min(TOP, model.num_items))
            lists.setdefault(name, []).append(best.indices.masked_fill(best.values.isinf(), -2))
    return {name: torch.cat(parts) for name, parts in lists.items()}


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
