"""``graphrec.fit``: from data to a trained and tested run."""

import hashlib
import os
import time
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from graphrec.data import Split
from graphrec.data.labels import Labels
from graphrec.datasets.resolve import Data, load_data
from graphrec.errors import GraphrecError
from graphrec.models import Model, RecentPop
from graphrec.options import ModelConfig
from graphrec.runs.destination import claim
from graphrec.runs.progress import Progress
from graphrec.runs.recommender import Recommender
from graphrec.runs.run import INDEX, Run
from graphrec.runs.settings import Settings, find_device
from graphrec.team import Team, join
from graphrec.training import Checkpoint, Trainer, seeded


def fit(
    data: Data = "demo",
    model: str | type[Model] = "trail",
    *,
    recipe: str | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    refit: bool = False,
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
        refit: After testing, train again on all events, for as many epochs as validated best.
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
    team = join(device) if distributed else Team(device)
    writes = folder if team.leads else None
    with claim(writes, overwrite, resume) if writes else nullcontext(Path()) as path:
        run = _prepare(data, settings, recipe, refit)
        _check_same_job(run, team)
        checkpoint = Checkpoint(path, run.source["stamp"], team) if folder else None
        if resume and checkpoint and (done := _finished(writes, run, checkpoint)):
            return Recommender(done, team.device)
        with Progress(progress and team.leads) as shown:
            shown.describe(run.source["name"], run.split, run.labels.dropped, run.model.notes)
            _train_and_test(run, team, checkpoint, shown)
            if refit and not run.metrics.get("interrupted"):
                run = _refit(run, team, shown)
        run.metrics["seconds"]["total"] = time.perf_counter() - began
        if writes:
            run.save(writes, overwrite or resume)
            if not run.metrics.get("interrupted"):
                path.unlink(missing_ok=True)
    return Recommender(run, team.device)


def _prepare(data: Data, settings: Settings, recipe: str | None, refit: bool) -> Run:
    """A run with its data split and its model not yet trained."""
    name, graph, labels = load_data(data, settings.data, settings.recipe_filters)
    split = Split.of(graph, settings.protocol)
    check_held_out(split)
    config = settings.model.Config.parse(settings.model.adapt(split.train_graph) | settings.config)
    stamp = {"model": settings.name, "refit": refit} | split.protocol.model_dump(mode="json")
    stamp |= {"data": digest_of(split, labels)} | config.model_dump(mode="json")
    options = {
        option: "DataFrame" if isinstance(value, pd.DataFrame) else value
        for option, value in settings.data.items()
        if option != "root"
    }
    source = {"name": name, "options": options, "recipe": recipe, "stamp": stamp}
    return Run(settings.name, build(settings.model, config, split), split, labels, source, {})


def _check_same_job(run: Run, team: Team) -> None:
    own = run.source["stamp"]
    leaders = team.facts_from_leader(own)
    differing = [name for name, value in own.items() if leaders.get(name) != value]
    if team.total(torch.tensor(len(differing), device=team.device)):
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
    if state := checkpoint.team.tensors_from_leader(saved.model.state_dict() if saved else {}):
        run.model.load_state_dict(state)
        return saved or run
    return None


def build(kind: type[Model], config: ModelConfig, split: Split) -> Model:
    """A model that is initialised from the training graph, and not yet trained."""
    with seeded(config.seed):
        model = kind(config, split.train_graph)
        model.initialize(split.train_graph)
    return model


def _train_and_test(run: Run, team: Team, checkpoint: Checkpoint | None, shown: Progress) -> None:
    trainer = Trainer(run.model, run.split, team.device, checkpoint, team)
    epochs, evaluator = trainer.fit(shown.step), trainer.evaluator
    shown.status("Ranking the held-out events")
    baseline = RecentPop(ModelConfig(), run.split.train_graph)
    Trainer(baseline, run.split, team.device, team=team).fit()
    run.metrics = evaluator.results(run.model) | {
        "baseline": {"model": "recent-pop", "test": evaluator.results(baseline)["test"]},
        "epochs": epochs,
        "best_epoch": trainer.best_epoch,
        "notes": run.model.notes,
    }
    if trainer.interrupted:
        run.metrics["interrupted"] = True


def _refit(run: Run, team: Team, shown: Progress) -> Run:
    split, config = Split.whole(run.split.graph, run.split.protocol), run.model.config
    model, epochs = build(type(run.model), config, split), run.metrics["best_epoch"]
    shown.restart("Training again on all events")
    try:
        Trainer(model, split, team.device, team=team).repeat(epochs, shown.step)
    except KeyboardInterrupt:
        return replace(run, metrics=run.metrics | {"interrupted": True})
    shown.status("Finishing")
    # With no validation events left, the choices that were made on them carry over.
    model.load_state_dict(
        {name: run.model.get_buffer(name) for name in model.calibrated}, strict=False
    )
    metrics = run.metrics | {"measured_on": "the model before it was refitted on all events"}
    return replace(run, model=model, split=split, metrics=metrics)


def digest_of(split: Split, labels: Labels) -> str:
    """Changes with any event, candidate, edge or id."""
    digest = hashlib.sha256(f"{split.fingerprint()} {sorted(labels.ids.items())}".encode())
    for edge_type in sorted(split.graph.edge_types):
        digest.update(repr(edge_type).encode())
        digest.update(split.graph[edge_type].edge_index.contiguous().numpy().data)
    return digest.hexdigest()[:16]


def check_held_out(split: Split) -> None:
    if len(split.valid.index) and len(split.test.index):
        return
    if split.protocol.split == "time":
        raise GraphrecError(
            "The events have too few distinct times to hold out the last fifth. Use --split last."
        )
    apart = " at different times" if split.protocol.ties == "together" else ""
    advice = " Try --split time" + (", or --ties input." if apart else ".")
    raise GraphrecError(f"No user has three events{apart}, so none can be held out.{advice}")
