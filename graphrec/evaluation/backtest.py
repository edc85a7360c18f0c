"""One list for each user, made at one time and scored on what they did next."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data import Events, Split
from graphrec.data.statistics import usual_events
from graphrec.evaluation.evaluator import checked_scores, queries_per_call, sample
from graphrec.evaluation.simple_rules import DAY, SimpleRules
from graphrec.models import Model

TOP = 10
MAX_USERS = 20_000  # Of more users who came back, a seeded sample is scored...
MAX_PAIRS = 200_000_000  # ...and a smaller one on a large catalogue,
MIN_USERS = 30  # ...but never fewer than an interval needs.
MIN_EVENTS = 500
MODEL = "model"


def backtest_of(
    model: Model, split: Split, past: HeteroData, device: torch.device
) -> dict[str, Any]:
    """The backtest at a time split's test cut, for a model that knows no more than ``past``.

    It covers the model's horizon, or longer where that has too few events.
    """
    events, index = Events.of(past), split.test.index
    now = getattr(past, "now", int(events.time.max()))
    user, item, time = split.events.user[index], split.events.item[index], split.events.time[index]
    counted = (events.ptr.diff()[user] > 0) & usual_events(split.events)[index]
    enough = time[counted].sort().values[:MIN_EVENTS][-1:].tolist()
    counted &= time <= max([now + int(model.config.horizon * DAY), *enough])
    events, exclude_seen = events.to(device), bool(split.protocol.exclude_seen)
    model.observe(events)
    later = user[counted], item[counted], time[counted]
    return backtest(model.freeze(), events, now, *later, exclude_seen)


@torch.no_grad()
def backtest(
    model: Model,
    past: Events,
    now: int,
    later_user: Tensor,
    later_item: Tensor,
    later_time: Tensor,
    exclude_seen: bool,
) -> dict[str, Any]:
    """The share of the later events that a top ten showed, for the model and the simple rules.

    Args:
        model: It is frozen, and has observed ``past``, which is on its device.
        now: When the lists are made.
        later_user: ``[N]`` users with events in ``past``.
        later_item: ``[N]``; -1 for an item outside the catalogue, which no list can show.

    Returns:
        ``from`` and ``to`` in Unix seconds, ``days``, the numbers of ``users`` and ``events``,
        ``top``, a ``verdict``, and ``results``: for ``model`` and each rule, its ``hit_rate`` and
        the half-width of its 95% ``interval``.
    """
    users = later_user.unique()
    users = users[sample(len(users), max(min(MAX_USERS, MAX_PAIRS // past.num_items), MIN_USERS))]
    scored = torch.isin(later_user, users)
    row, item = torch.searchsorted(users, later_user[scored]), later_item[scored]
    events = row.bincount(minlength=len(users)).double()
    hits = {
        name: torch.zeros_like(events).index_add_(
            0, row, (top[row] == item[:, None]).any(1).double()
        )
        for name, top in _lists(model, past, now, users, exclude_seen).items()
    }
    last = int(later_time.max()) if len(later_time) else now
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


def _lists(
    model: Model, past: Events, now: int, users: Tensor, exclude_seen: bool
) -> dict[str, Tensor]:
    """The top items ``[len(users), TOP]`` of the model and each rule; -2 where none is left."""
    if not len(users):
        return {}
    rules, device = SimpleRules(past, now), past.user.device
    lists: dict[str, list[Tensor]] = {}
    for chunk in users.to(device).split(queries_per_call(past.num_items // 4 + 1, device)):
        end = past.ptr[chunk + 1]
        queries = past.queries_before(chunk, end, torch.full_like(chunk, now), model.history_length)
        if model.config.horizon:
            later = torch.ones_like(chunk, dtype=torch.bool)
            queries = replace(queries, later=later, counts_ties=True)
        seen = tuple(index.cpu() for index in past.seen(chunk, end))
        own = {MODEL: checked_scores(model, queries, None, "the backtest").cpu()}
        for name, scores in (own | rules(chunk)).items():
            if exclude_seen and name != "favourites":
                scores[seen] = -torch.inf
            best = scores.topk(min(TOP, past.num_items))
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
