"""A run that was added to, trained on, or had users or items removed. The old run stays."""

from dataclasses import replace
from typing import Any

import torch
from torch_geometric.data import HeteroData

from graphrec.data import INTERACTS, Split
from graphrec.data.kinds import named
from graphrec.data.labels import Labels
from graphrec.io.cells import as_id
from graphrec.io.own_tables import Table
from graphrec.models.growing import grown
from graphrec.runs.run import Run
from graphrec.serving.ids import REMOVED, Ids, Unknown, counted, listed, notice
from graphrec.serving.merging import merge
from graphrec.serving.reading import read_additions
from graphrec.serving.removing import forget, without
from graphrec.training import seeded
from graphrec.training.catching_up import catch_up
from graphrec.training.processes import Processes

type Given = dict[str, Table | None]
"""``events``, ``items``, ``relations`` and ``users``."""


def added(run: Run, given: Given, reading: dict[str, Any]) -> Run:
    """The same weights on a larger graph."""
    run = _merged(run, given, reading, "events, items or links were added")
    with seeded(0):
        return replace(run, model=grown(run.model, run.split.train_graph))


def updated(run: Run, given: Given, reading: dict[str, Any], device: torch.device) -> Run:
    """Trains on with the new events, and with all others that the model was never trained on."""
    merged = _merged(run, given, reading, "it was updated")
    graph, exclude_seen = merged.split.train_graph, bool(run.split.protocol.exclude_seen)
    model = catch_up(run.model, graph, untrained(merged), exclude_seen, Processes(device))
    return replace(merged, model=model, source=merged.source | {"untrained": 0})


def removed(run: Run, users: Any, items: Any, unknown: Unknown) -> Run:
    """The run without these users and items. What its model counted is counted afresh."""
    for kind, given in (("user", users), ("item", items)):
        names = list(map(as_id, listed(() if given is None else given)))
        filtered = run.labels.filtered
        absent = {*filtered.get(kind, ()), *(filtered.get(REMOVED, ()) if kind == "item" else ())}
        present = [name for name in names if name not in absent]
        kept = ~Ids(run.labels, unknown).mask(kind, present)
        run = replace(run, labels=forget(run.labels, kind, names))
        if not kept.all():
            graph, labels = without(run.split.graph, run.labels, kind, kept)
            run = _changed(run, graph, labels, 0, "users or items were removed")
            with seeded(0):
                model = grown(run.model, run.split.train_graph, to_train=True, kept={kind: kept})
            run = replace(run, model=model)
    return run


def untrained(run: Run) -> int:
    """How many of the run's events its model has never been trained on."""
    total = len(run.split.events)
    held_out = total - run.split.train_graph[INTERACTS].num_edges if run.tested is None else 0
    return min(run.source.get("untrained", 0) + held_out, total)


def _merged(run: Run, given: Given, reading: dict[str, Any], change: str) -> Run:
    additions = read_additions(run, given, reading)
    if held := int(additions.held.sum()):
        notice(f"Left out {counted(held, 'event')} that the run already holds.")
    graph, labels = merge(run.split.graph, run.labels, additions)
    run = _changed(run, graph, labels, len(additions.held) - held, change)
    for note in run.split.notes:
        notice(note)
    return run


def _changed(run: Run, graph: HeteroData, labels: Labels, new_events: int, change: str) -> Run:
    """A run of other data that holds nothing out. Its model is still the old one."""
    measured_on = run.metrics.get("measured_on", f"the model before {change}")
    if run.tested is not None:
        measured_on += f", and before {change}"
    return replace(
        run,
        split=Split.whole(named(graph, labels), run.split.protocol),
        labels=labels,
        source=run.source | {"untrained": untrained(run) + new_events},
        metrics=run.metrics | {"measured_on": measured_on},
        tested=None,
    )
