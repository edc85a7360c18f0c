"""The strings that are kept beside a graph."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from torch_geometric.data import HeteroData

from graphrec.data.schema import INTERACTS
from graphrec.io.tables import Column

COLUMN = "column:"  # Before a text column's name, the key of its values in ``Labels.ids``.


@dataclass(frozen=True)
class Labels:
    """Raw ids, titles, and an account of what the graph leaves out."""

    ids: dict[str, list[str]]
    """For each node type, the raw id of each node."""
    titles: list[str | None]
    """The title of each item, where it is known."""
    dropped: dict[str, int] = field(default_factory=dict)
    """How much was left out, by reason."""
    filtered: dict[str, list[str]] = field(default_factory=dict)
    """The ids of users and items that filtering removed."""
    warnings: list[str] = field(default_factory=list)
    """What looked wrong in the files, as sentences."""
    columns: list[Column] = field(default_factory=list)
    """What became of each column of the user's tables."""

    @classmethod
    def numbering(cls, graph: HeteroData) -> "Labels":
        """Labels for a bare graph: each node's number."""
        ids = {name: list(map(str, range(graph[name].num_nodes))) for name in graph.node_types}
        return cls(ids, [None] * len(ids["item"]))

    @cached_property
    def index(self) -> dict[str, dict[str, int]]:
        """The node of each raw user and item id."""
        return {kind: {raw: n for n, raw in enumerate(self.ids[kind])} for kind in ("user", "item")}

    def name(self, item: int) -> str:
        """An item's title, or else its id."""
        return self.titles[item] or self.ids["item"][item]

    def follow(self, before: HeteroData, after: HeteroData) -> "Labels":
        """The labels of a transformed graph. A node type that lost nodes must carry ``n_id``."""
        ids, titles, filtered = dict(self.ids), self.titles, dict(self.filtered)
        for kind in after.node_types:
            if kind not in ids:
                ids[kind] = list(map(str, range(after[kind].num_nodes)))
            elif "n_id" in after[kind]:
                kept = after[kind].n_id.tolist()
                ids[kind] = [self.ids[kind][node] for node in kept]
                if kind == "item":
                    titles = [titles[node] for node in kept]
                if kind in ("user", "item"):
                    gone = sorted(set(self.ids[kind]) - set(ids[kind]))
                    filtered[kind] = filtered.get(kind, []) + gone
        dropped = dict(self.dropped)
        if lost := before[INTERACTS].num_edges - after[INTERACTS].num_edges:
            reason = "events of filtered users or items"
            dropped[reason] = dropped.get(reason, 0) + lost
        return replace(self, ids=ids, titles=titles, dropped=dropped, filtered=filtered)
