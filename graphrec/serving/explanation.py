"""A score's causes, in raw ids and words."""

from dataclasses import dataclass
from typing import Any

import networkx as nx

from graphrec.data import Queries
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


def describe(part: Part, query: Queries, labels: Labels) -> dict[str, Any]:
    """A model's part with ids, titles and ages in place of numbers, and its ``text``."""
    out: dict[str, Any] = {"kind": part.kind, "value": part.value}
    text = PHRASES.get(part.kind, part.kind)
    if part.relation is not None:
        text = out["relation"] = part.relation
    if part.shared is not None:
        out["shared"] = labels.ids[part.shared[0]][part.shared[1]]
        text = f"same {text} ({out['shared']})"
    if part.event is not None:
        item, gap = int(query.history[0, part.event]), int(query.gap[0, part.event])
        out |= {"item": labels.ids["item"][item], "seconds_ago": gap}
        if labels.titles[item]:
            out["title"] = labels.titles[item]
        when = f"{duration(gap)} ago" if gap else "just now"
        text = f"had it {when}" if part.kind == "repeat" else f"{text}: {labels.name(item)}, {when}"
    return out | {"text": text}


@dataclass(frozen=True)
class Explanation:
    """Why an item has its score. ``parts`` are sorted from the largest value down."""

    user: str | None
    item: str
    title: str | None
    score: float
    parts: list[dict[str, Any]]
    """Each has ``kind``, ``value`` and ``text``. Where they apply, it also has the past ``item``,
    its ``title``, ``seconds_ago``, the ``relation`` and the ``shared`` attribute value."""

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
