"""Which items a list may hold: for everyone, by category, and for each user."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from graphrec.data.adjacency import Adjacency
from graphrec.data.labels import Labels
from graphrec.data.schema import attribute_edges, attribute_types, category_of
from graphrec.errors import GraphrecError, suggest
from graphrec.io.cells import as_id, as_ids
from graphrec.io.columns import ITEM, USER, plain
from graphrec.io.files import TABLES, kind_of
from graphrec.io.sources import Source, Table
from graphrec.io.tables import Tables
from graphrec.loader.grid import ScoreGrid
from graphrec.options import DataOptions
from graphrec.runs.run import Run
from graphrec.serving.histories import Batch, Pairs
from graphrec.serving.ids import Ids, counted, listed, notice
from graphrec.serving.reading import reading_options

Only = Literal["new", "repeat"]


class Rules:
    """The rules of one call. The arguments are those of ``Recommender.recommend_batches``."""

    def __init__(
        self,
        run: Run,
        ids: Ids,
        device: torch.device,
        *,
        candidates: Any,
        allow: Any,
        block: Any,
        allow_categories: Any,
        block_categories: Any,
        only: Only | None,
    ) -> None:
        if only not in (None, "new", "repeat"):
            raise GraphrecError(f"only is {only!r}. Use new or repeat.")
        if only is None and candidates is None and run.split.protocol.exclude_seen:
            only = "new"
        self.only, self.num_items = only, len(run.labels.ids["item"])
        self.blocked = Selection(run, ids, block, block_categories)
        keep, self.allowed = ~self.blocked.shared, None
        if allow is not None or allow_categories is not None:
            self.allowed = Selection(run, ids, allow, allow_categories)
            keep &= self.allowed.for_anyone()
        if candidates is not None:
            keep &= ids.mask("item", candidates)
        if not keep.any():
            raise GraphrecError("No item is left after the allowed and blocked items are applied.")
        self.items = keep.nonzero().squeeze(1).to(device)
        """``[C]``: the items that some list may hold."""

    def apply(self, scores: Tensor, batch: Batch) -> None:
        """Sets the ``scores`` ``[B, C]`` of what a list may not hold to minus infinity."""
        grid, device = ScoreGrid(batch.queries, self.items, self.num_items), scores.device

        def cells(pairs: Pairs) -> Tensor:
            return grid.find(*(side.to(device) for side in pairs))[1]

        def keep_only(pairs: Pairs, spared: Tensor) -> None:
            kept = spared.to(device).repeat(len(scores)).index_fill_(0, cells(pairs), True)
            scores.masked_fill_(~kept.view_as(scores), -torch.inf)

        barred = [batch.basket, *[batch.seen] * (self.only == "new")]
        if self.blocked.own is not None:
            barred.append(self.blocked.pairs(batch.names))
        for pairs in barred:
            scores.view(-1).index_fill_(0, cells(pairs), -torch.inf)
        if self.only == "repeat":
            keep_only(batch.seen, torch.zeros(len(self.items), dtype=torch.bool))
        if self.allowed is not None and self.allowed.own is not None:
            keep_only(self.allowed.pairs(batch.names), self.allowed.shared[self.items.cpu()])


class Selection:
    """Items that are named for everyone, and those that (user, item) rows name for one user.

    Args:
        entries: Ids, (user, item) tuples, and tables of such rows; or a dict of ids by user.
    """

    def __init__(self, run: Run, ids: Ids, entries: Any, categories: Any) -> None:
        items, tables = _sorted_out(entries, run)
        self.shared = ids.mask("item", items)
        if categories is not None:
            self.shared[in_categories(run.split.graph, run.labels, categories)] = True
        self.own: Adjacency | None = None
        if tables:
            rows = pd.concat(
                pd.DataFrame({name: as_ids(cells).astype(object) for name, cells in table.items()})
                for table in tables
            ).dropna()
            user, self.users = pd.factorize(rows["user"])
            item = pd.Index(run.labels.ids["item"], dtype=object).get_indexer(rows["item"])
            if len(strange := rows["item"][item < 0]):
                notice(
                    f"Ignored {counted(len(strange), 'allow or block row')} with an unknown item, "
                    f"such as {strange.iloc[0]!r}."
                )
            # The last row is empty, and stands for every user without rows.
            size = len(self.users) + 1, len(self.shared)
            user, item = (torch.tensor(side[item >= 0]) for side in (user, item))
            self.own = Adjacency(user, item, size)

    def for_anyone(self) -> Tensor:
        """Which items are named for at least one user."""
        return self.shared if self.own is None else self.shared.index_fill(0, self.own.col, True)

    def pairs(self, names: np.ndarray) -> Pairs:
        """The items that rows name for each of ``names``."""
        assert self.own is not None
        row, entry = self.own.entries(
            torch.tensor(self.users.get_indexer(names)) % self.own.num_rows
        )
        return row, self.own.col[entry]


def in_categories(graph: HeteroData, labels: Labels, categories: Any) -> Tensor:
    """The items in any of the categories. ``brand=Acme`` names another attribute's value."""
    attributes, found = [edge_type[2] for edge_type in attribute_types(graph)], []
    for text in map(as_id, listed(categories)):
        kind, _, name = text.partition("=")
        if kind not in attributes or not name:
            kind, name = _category(graph), text
        if name not in labels.ids[kind]:
            raise GraphrecError(f"There is no {kind} {name!r}.{suggest(name, labels.ids[kind])}")
        item, value = attribute_edges(graph, kind)
        found.append(item[value == labels.ids[kind].index(name)])
    return torch.cat([torch.empty(0, dtype=torch.long), *found])


def categories_of(graph: HeteroData) -> Adjacency:
    """Each item's categories."""
    kind = _category(graph)
    item, value = attribute_edges(graph, kind)
    return Adjacency(item, value, (graph["item"].num_nodes, graph[kind].num_nodes))


def _category(graph: HeteroData) -> str:
    if (kind := category_of(graph)) is None:
        raise GraphrecError(
            "The items of this run have no categories or other attributes. Fit it with --items."
        )
    return kind


def id_or_file(word: str, labels: Labels) -> str | Path:
    """A word that is no item, and is named as tables are, is a file of (user, item) rows."""
    is_file = word not in labels.index["item"] and kind_of(Path(word)) in TABLES
    return Path(word) if is_file else word


def _sorted_out(entries: Any, run: Run) -> tuple[list[Any], list[pd.DataFrame]]:
    """The bare ids among ``entries``, and the rest as tables of ``user`` and ``item``."""
    if entries is None:
        entries = []
    elif isinstance(entries, str):
        entries = id_or_file(entries, run.labels)
    elif isinstance(entries, Mapping):
        rows = [(user, item) for user, items in entries.items() for item in listed(items)]
        entries = [pd.DataFrame(rows, columns=["user", "item"], dtype=object)]
    entries = [entries] if isinstance(entries, pd.DataFrame) else listed(entries)
    items, pairs, tables = [], [], []
    for entry in entries:
        if isinstance(entry, pd.DataFrame | os.PathLike):
            tables.append(_read_rows(Path(entry) if isinstance(entry, os.PathLike) else entry, run))
        elif pd.api.types.is_list_like(entry) and len(entry) == 2:
            pairs.append(tuple(entry))
        else:
            items.append(entry)
    if pairs:
        tables.append(pd.DataFrame(pairs, columns=["user", "item"], dtype=object))
    return items, tables


def _read_rows(table: Table, run: Run) -> pd.DataFrame:
    """A table's user and item columns, under the run's names for them or the usual ones."""
    options = reading_options(run, {})
    source = Source(table, "rows", DataOptions(encoding=options.encoding), Tables(pd.DataFrame()))
    roles = [
        replace(role, tiers=(plain(name or role.name), *role.tiers), option=None)
        for role, name in ((USER, options.user_column), (ITEM, options.item_column))
    ]
    frame = source.read(roles)
    return pd.DataFrame({role.name: frame[role.find(frame, str(source))] for role in roles})
