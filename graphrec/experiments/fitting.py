"""``graphrec.fit``: from data to a trained and tested run."""

import os
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from graphrec.datasets.resolve import Data
from graphrec.errors import GraphrecError
from graphrec.experiments.procedure import carry_out, prepare
from graphrec.experiments.progress import Progress
from graphrec.experiments.settings import Settings
from graphrec.models import Model
from graphrec.runs.checkpoint import Checkpoint
from graphrec.runs.destination import claim
from graphrec.runs.run import INDEX, Run
from graphrec.serving.recommender import Recommender
from graphrec.training.devices import find_device
from graphrec.training.processes import Processes, join


def fit(
    data: Data = "demo",
    model: str | type[Model] = "trail",
    *,
    recipe: str | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    refit: bool | None = None,
    device: str | torch.device = "auto",
    distributed: bool = False,
    progress: bool = True,
    **options: Any,
) -> Recommender:
    """Trains a model, and tests it on held-out events. Ctrl-C keeps the best model so far.

    Args:
        data: A dataset's name, a folder, an event table, a DataFrame, a dataset or a graph.
        model: A model's name, ``module:Class``, or a subclass of :class:`graphrec.models.Model`.
        recipe: ``paper`` for the settings and filtering of the model's paper.
        out: A folder for the run, with a checkpoint beside it. Without it, nothing is saved.
        overwrite: Replace a run that is already in ``out``.
        resume: Continue from the checkpoint of ``out``, with the same data and options.
        refit: Whether the saved model catches up with all events after it is tested. By default,
            it does under the time split.
        distributed: Train together with the other processes that ``torchrun`` started. Only the
            first prints and writes.
        progress: Show progress and notices on standard error.
        **options: The flags of ``graphrec fit``, with underscores: ``min_item_events=5``.
    """
    began = time.perf_counter()
    settings, device = Settings.of(model, recipe, options), find_device(device)
    folder = None if out is None else Path(out).expanduser()
    if resume and folder is None:
        raise GraphrecError("--resume needs the --out folder of the training to continue.")
    processes = join(device) if distributed else Processes(device)
    writes = folder if processes.leads else None
    with claim(writes, overwrite, resume) if writes else nullcontext(Path()) as path:
        run = prepare(data, settings, recipe, refit)
        _check_same_job(run, processes)
        checkpoint = Checkpoint(path, run.source["stamp"], processes) if folder else None
        if resume and checkpoint and (done := _finished(writes, run, checkpoint)):
            return Recommender(done, processes.device)
        with Progress(progress and processes.leads) as shown:
            run = carry_out(run, processes, checkpoint, shown)
        run.metrics["seconds"]["total"] = time.perf_counter() - began
        if writes:
            run.save(writes, overwrite or resume)
            if not run.metrics.get("interrupted"):
                path.unlink(missing_ok=True)
    return Recommender(run, processes.device)


def _check_same_job(run: Run, processes: Processes) -> None:
    own = run.source["stamp"]
    leaders = processes.facts_from_leader(own)
    differing = [name for name, value in own.items() if leaders.get(name) != value]
    if processes.total(torch.tensor(len(differing), device=processes.device)):
        found = f"its {differing[0]}" if differing else "another process"
        raise GraphrecError(
            f"Every process needs the same data and options, but {found} differs from the first's."
        )


def _finished(folder: Path | None, run: Run, checkpoint: Checkpoint) -> Run | None:
    """The saved run, if the training to resume has already ended. Only a leader has a folder."""
    saved = None
    if folder and not checkpoint.path.exists() and (folder / INDEX).exists():
        saved = Run.open(folder, type(run.model))
        checkpoint.check(saved.source["stamp"])
        saved = None if saved.metrics.get("interrupted") else saved
    if state := checkpoint.processes.tensors_from_leader(saved.model.state_dict() if saved else {}):
        run.model.load_state_dict(state)
        return saved or run
    return None
