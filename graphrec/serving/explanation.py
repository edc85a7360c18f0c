"""A score's causes, in raw ids and words."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx

from graphrec.data import Queries
from graphrec.data.deeds import Deed, deeds
from graphrec.data.labels import Labels
from graphrec.models import Part

UNITS = (
    ("year", 31_557_600),
    ("month", 2_629_800),
    ("day", 86_400),
    ("hour", 3600),
    ("minute", 60),
)
PHRASES = {"taste": "fits this history", "trend": "trending", "popularity": "popular"}


def duration(seconds: float) -> str:
    """A rough length of time, such as ``3 days``."""
    unit, length = next(((u, n) for u, n in UNITS if seconds >= 2 * n), ("second", 1))
    count = round(seconds / length)
    return f"{count} {unit}" + "s" * (count != 1)


@dataclass(frozen=True)
class Wording:
    """Puts the parts of one query's scores into ids, titles and ages.

    Args:
        timed: Whether the run's events have times, and not only an order.
        basket: How many of the query's first events are the caller's basket.
        kinds: The names of the run's kinds of event.
    """

    query: Queries
    labels: Labels
    timed: bool
    basket: int
    kinds: Sequence[str] = ()

    def describe(self, part: Part) -> dict[str, Any]:
        """The part's fields, and its ``text``."""
        out: dict[str, Any] = {"kind": part.kind, "value": part.value}
        text, labels = PHRASES.get(part.kind, part.kind), self.labels
        if part.relation is not None:
            text = out["relation"] = part.relation
        if part.shared is not None:
            out["shared"] = labels.ids[part.shared[0]][part.shared[1]]
            text = f"same {text} ({out['shared']})"
        if part.event is not None:
            item, gap = int(self.query.history[0, part.event]), int(self.query.gap[0, part.event])
            out["item"] = labels.ids["item"][item]
            if self.timed:
                out["seconds_ago"] = gap
            if labels.titles[item]:
                out["title"] = labels.titles[item]
            when = "earlier" if not self.timed else f"{duration(gap)} ago" if gap else "just now"
            when = "in the basket" if part.event < self.basket else when
            kind, did = self._kinds[part.event]
            if kind is not None:
                out["event"] = kind
            if part.kind == "repeat":
                text = f"{did or 'had it'} {when}"
            else:
                text = f"{text}: {labels.name(item)}, {f'{did} {when}' if did else when}"
        return out | {"text": text}

    def reason(self, parts: list[Part]) -> str | None:
        """The text of the largest cause, if there are any parts."""
        cause = largest_cause(parts, self.query.history[0].tolist(), self._kinds)
        return None if cause is None else self.describe(cause)["text"]

    @cached_property
    def _kinds(self) -> list[Deed]:
        return deeds(self.query, self.kinds)


def largest_cause(
    parts: list[Part], history: list[int], kinds: Sequence[Hashable] | None = None
) -> Part | None:
    """The cause that adds most to a score, with its whole value.

    All parts of one past item are one cause. It is named by the way in which that item adds most,
    and by the item's latest event, which is the one that the user remembers. Where events have
    ``kinds``, it is the latest of the kind that adds most.
    """

    def cause(part: Part) -> Hashable:
        return way(part) if part.event is None else history[part.event]

    def way(part: Part) -> Hashable:
        return part.kind, part.relation, part.shared

    if not parts:
        return None
    own = _largest_group(parts, cause)
    part = _largest_group(own, way)[0]
    if part.event is None:
        return replace(part, value=_total(own))
    events = list(zip(history, kinds or [None] * len(history), strict=True))
    telling = _largest_group(own, lambda part: events[part.event or 0])[0]
    return replace(part, value=_total(own), event=events.index(events[telling.event or 0]))


def _largest_group(parts: list[Part], key: Callable[[Part], Hashable]) -> list[Part]:
    groups = defaultdict(list)
    for part in parts:
        groups[key(part)].append(part)
    return max(groups.values(), key=_total)


def _total(parts: list[Part]) -> float:
    return sum(part.value for part in parts)


@dataclass(frozen=True)
class Explanation:
    """Why an item has its score. ``parts`` are sorted from the largest value down."""

    user: str | None
    item: str
    title: str | None
    score: float
    parts: list[dict[str, Any]]
    """Each has ``kind``, ``value`` and ``text``. Where they apply, it also has the past ``item``,
    its ``title``, ``seconds_ago``, the kind of ``event``, the ``relation`` and the ``shared``
    attribute value."""

    def to_networkx(self) -> nx.MultiDiGraph:
        """One edge for each part, from its cause to the item, with the part's fields.

        Nodes are ``("item", id)`` and ``("cause", name)``, each with a ``label``.
        """
        graph, target = nx.MultiDiGraph(score=self.score), ("item", self.item)
        graph.add_node(target, label=self.title or self.item)
        for part in self.parts:
            cause = ("item", part["item"]) if "item" in part else ("cause", part["text"])
            graph.add_node(cause, label=part.get("title", cause[1]))
            graph.add_edge(cause, target, weight=part["value"], **part)
        return graph
