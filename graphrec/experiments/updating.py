"""``graphrec update``: bringing a saved run up to date."""

import os
from pathlib import Path
from typing import Any

import torch

from graphrec.errors import GraphrecError
from graphrec.io.own_tables import Table
from graphrec.models import Model
from graphrec.runs.destination import claim
from graphrec.runs.files import INDEX
from graphrec.serving.ids import Unknown
from graphrec.serving.recommender import Recommender, load


def update(
    run: str | os.PathLike,
    events: Table | None = None,
    items: Table | None = None,
    relations: Table | None = None,
    users: Table | None = None,
    *,
    remove_users: Any = None,
    remove_items: Any = None,
    unknown: Unknown = "error",
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    model: str | type[Model] | None = None,
    device: str | torch.device = "auto",
    **reading: Any,
) -> Recommender:
    """Updates the run in a folder, whole or not at all. No other writer can come between.

    The tables and ``reading`` are those of :meth:`Recommender.update`. With no table, nothing is
    trained.

    Args:
        remove_users, remove_items: They go before any training, with their events in ``events``.
        unknown: ``skip`` goes on past an id to remove that the run lacks.
        out: A folder for the updated run. By default, it replaces ``run``.
        overwrite: Replace another run in ``out``.
    """
    tables = (events, items, relations, users)
    adds = any(table is not None for table in tables)
    removes = remove_users is not None or remove_items is not None
    if not (adds or removes):
        raise GraphrecError(
            "There is nothing to update with. Give --events, --items, --relations, --users, "
            "--remove-users or --remove-items."
        )
    source = Path(run).expanduser()
    folder = source if out is None else Path(out).expanduser()
    in_place = folder.resolve() == source.resolve()
    if in_place and not (source / INDEX).is_file():
        load(source, model=model, device=device)  # Says why this is no run, before a lock is made.
    with claim(folder, overwrite or in_place, resume=False):
        old = new = load(source, model=model, device=device)
        if removes:
            new = (old.add(*tables, **reading) if adds else old).remove(
                remove_users, remove_items, unknown
            )
            new = new.update() if adds else new
        else:
            new = old.update(*tables, **reading)
        new.save(folder, overwrite or in_place)
    return new
