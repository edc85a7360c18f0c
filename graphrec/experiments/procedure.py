"""What ``fit`` does between reading the data and saving the run."""

from dataclasses import replace

import pandas as pd

from graphrec.data import Split
from graphrec.datasets.resolve import Data
from graphrec.experiments.job import Job, build
from graphrec.experiments.progress import Progress
from graphrec.experiments.settings import Settings
from graphrec.models import RecentPop
from graphrec.options import ModelConfig
from graphrec.runs.checkpoint import Checkpoint
from graphrec.runs.run import Run
from graphrec.training import Trainer
from graphrec.training.processes import Processes


def prepare(data: Data, settings: Settings, recipe: str | None, refit: bool | None) -> Run:
    """A run with its data split and its model not yet trained."""
    job = Job.of(data, settings)
    config = job.config(settings)
    stamp = {"model": settings.name, "refit": bool(refit)} | job.stamp
    stamp |= config.model_dump(mode="json")
    options = {
        option: "DataFrame" if isinstance(value, pd.DataFrame) else value
        for option, value in settings.data.items()
        if option != "root"
    }
    source = {"name": job.name, "options": options, "recipe": recipe, "stamp": stamp}
    model = build(settings.model, config, job.split)
    return Run(settings.name, model, job.split, job.labels, source, {})


def carry_out(
    run: Run, processes: Processes, checkpoint: Checkpoint | None, shown: Progress
) -> Run:
    """The trained and tested run. After Ctrl-C, its metrics say ``interrupted``."""
    shown.describe(run.source["name"], run.split, run.labels, run.model.notes)
    _train_and_test(run, processes, checkpoint, shown)
    if run.source["stamp"]["refit"] and not run.metrics.get("interrupted"):
        return _refit(run, processes, shown)
    return run


def _train_and_test(
    run: Run, processes: Processes, checkpoint: Checkpoint | None, shown: Progress
) -> None:
    trainer = Trainer(run.model, run.split, processes.device, checkpoint, processes)
    epochs, evaluator = trainer.fit(shown.step), trainer.evaluator
    shown.status("Ranking the held-out events")
    baseline = RecentPop(ModelConfig(), run.split.train_graph)
    Trainer(baseline, run.split, processes.device, processes=processes).fit()
    run.metrics = evaluator.results(run.model) | {
        "baseline": {"model": "recent-pop", "test": evaluator.results(baseline)["test"]},
        "epochs": epochs,
        "best_epoch": trainer.best_epoch,
        "notes": run.model.notes,
    }
    if trainer.interrupted:
        run.metrics["interrupted"] = True


def _refit(run: Run, processes: Processes, shown: Progress) -> Run:
    split, config = Split.whole(run.split.graph, run.split.protocol), run.model.config
    model, epochs = build(type(run.model), config, split), run.metrics["best_epoch"]
    shown.restart("Training again on all events")
    try:
        Trainer(model, split, processes.device, processes=processes).repeat(epochs, shown.step)
    except KeyboardInterrupt:
        return replace(run, metrics=run.metrics | {"interrupted": True})
    shown.status("Finishing")
    # With no validation events left, the choices that were made on them carry over.
    model.load_state_dict(
        {name: run.model.get_buffer(name) for name in model.calibrated}, strict=False
    )
    metrics = run.metrics | {"measured_on": "the model before it was refitted on all events"}
    return replace(run, model=model, split=split, metrics=metrics)
