"""Adding events, items and links to a trained run."""

import sys
from collections import Counter
from dataclasses import replace

import pandas as pd
import torch
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Relations, Split
from graphrec.data.labels import Labels
from graphrec.data.schema import EdgeType, attribute_types
from graphrec.data.tables import build_graph
from graphrec.errors import GraphrecError, printable
from graphrec.io.own_tables import Table, add_items, add_relations, read_events
from graphrec.io.tables import Tables
from graphrec.models.growing import grown
from graphrec.runs.run import Run
from graphrec.training import seeded

COLUMNS = ("user_column", "item_column", "time_column", "time_format")


def grow(run: Run, events: Table | None, items: Table | None, relations: Table | None) -> Run:
    """A run with the same weights on a larger graph. Old nodes keep their numbers."""
    old, columns = run.split.graph, [run.source["options"].get(name) for name in COLUMNS]
    no_events = pd.DataFrame({"user": [], "item": [], "time": []})
    tables = Tables(no_events) if events is None else read_events(events, *columns)
    if items is not None:
        known = {edge_type[2]: run.labels.ids[edge_type[2]] for edge_type in attribute_types(old)}
        add_items(tables, items, columns[1], known)
    if relations is not None:
        add_relations(tables, relations)
    new, labels = build_graph(tables, old.ties, keep_repeats=True, first=run.labels.ids)
    for reason, count in labels.dropped.items():
        print(f"Dropped {count:,} {printable(reason)}.", file=sys.stderr)

    split = Split.whole(_union(old, new), run.split.protocol)
    titles = list(labels.titles)
    for item, title in enumerate(run.labels.titles):
        titles[item] = titles[item] or title
    dropped = dict(Counter(run.labels.dropped) + Counter(labels.dropped))
    labels = Labels(labels.ids, titles, dropped, run.labels.filtered)
    metrics = {"measured_on": "the model before events, items or links were added"} | run.metrics
    with seeded(0):
        model = grown(run.model, split.train_graph)
    return replace(run, model=model, split=split, labels=labels, metrics=metrics)


def _union(old: HeteroData, new: HeteroData) -> HeteroData:
    def role(edge_type: EdgeType) -> str:
        return edge_type[1] if edge_type[2] == "item" else edge_type[2]

    added = {role(edge_type): new[edge_type] for edge_type in new.edge_types}
    if unknown := sorted(added.keys() - map(role, old.edge_types)):
        raise GraphrecError(
            f"The run was trained without {unknown[0]} (it has: "
            f"{', '.join(Relations.of(old).names) or 'none'}). Leave that out, or fit again."
        )
    out = HeteroData()
    for kind in old.node_types:
        out[kind].num_nodes = new[kind].num_nodes
    for edge_type in old.edge_types:
        edges = old[edge_type].edge_index
        if role(edge_type) in added:
            edges = torch.cat([edges, added[role(edge_type)].edge_index], dim=1)
            edges = edges if edge_type == INTERACTS else edges.unique(dim=1)
        out[edge_type].edge_index = edges
    out[INTERACTS].time = torch.cat([old[INTERACTS].time, new[INTERACTS].time])
    return out
