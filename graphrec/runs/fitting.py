"""``graphrec.fit``: from data to a trained and tested run."""

import os
import time
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from graphrec.data import Split
from graphrec.datasets.resolve import Data, load_data
from graphrec.errors import GraphrecError
from graphrec.evaluation import Evaluator
from graphrec.models import Model, RecentPop
from graphrec.options import ModelConfig
from graphrec.runs.progress import Progress
from graphrec.runs.recommender import Recommender
from graphrec.runs.run import Run, check_free
from graphrec.runs.settings import Settings, find_device
from graphrec.training import Trainer, seeded


def fit(
    data: Data = "demo",
    model: str | type[Model] = "trail",
    *,
    recipe: str | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    device: str | torch.device = "auto",
    progress: bool = True,
    **options: Any,
) -> Recommender:
    """Trains a model, and tests it on held-out events.

    Args:
        data: A dataset's name, a folder, an event table, a DataFrame, a dataset or a graph.
        model: A model's name, ``module:Class``, or a subclass of :class:`graphrec.models.Model`.
        recipe: ``paper`` for the settings and filtering of the model's paper.
        out: A folder to save the run in. Without it, nothing is saved.
        overwrite: Replace a run that is already in ``out``.
        progress: Show progress and notices on standard error.
        **options: The flags of ``graphrec fit``, with underscores: ``min_item_events=5``.
    """
    began = time.perf_counter()
    settings, device = Settings.of(model, recipe, options), find_device(device)
    if out is not None:
        check_free(Path(out).expanduser(), overwrite)
    name, graph, labels = load_data(data, settings.data, settings.recipe_filters)
    split = Split.of(graph, settings.protocol)
    del graph
    _check_held_out(split)
    config = settings.model.Config.parse(settings.model.adapt(split.train_graph) | settings.config)
    with seeded(config.seed):
        trained = settings.model(config, split.train_graph)
        trained.initialize(split.train_graph)

    with Progress(progress) as shown:
        shown.describe(name, split, labels.dropped, trained.notes)
        epochs = Trainer(trained, split, device).fit(shown.step)
        shown.status("Ranking the held-out events")
        evaluator = Evaluator(split, device)
        metrics = evaluator.results(trained)
        baseline = RecentPop(ModelConfig(), split.train_graph)
        Trainer(baseline, split, device).fit()
        metrics["baseline"] = {"model": "recent-pop", "test": evaluator.results(baseline)["test"]}
    metrics |= {"epochs": epochs, "notes": trained.notes}
    metrics["seconds"]["total"] = time.perf_counter() - began

    given = {k: "DataFrame" if isinstance(v, pd.DataFrame) else v for k, v in settings.data.items()}
    given.pop("root", None)
    source = {"name": name, "options": given, "recipe": recipe}
    recommender = Recommender(Run(settings.name, trained, split, labels, source, metrics), device)
    if out is not None:
        recommender.save(out, overwrite)
    return recommender


def _check_held_out(split: Split) -> None:
    if len(split.valid.index) and len(split.test.index):
        return
    if split.protocol.split == "time":
        raise GraphrecError(
            "The events have too few distinct times to hold out the last fifth. Use --split last."
        )
    apart = " at different times" if split.protocol.ties == "together" else ""
    advice = " Try --split time" + (", or --ties input." if apart else ".")
    raise GraphrecError(f"No user has three events{apart}, so none can be held out.{advice}")
