"""One function for each command."""

import itertools
import json
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import graphrec
from graphrec import runs
from graphrec.cli import output
from graphrec.errors import GraphrecError
from graphrec.experiments.formats import records
from graphrec.options import DataOptions
from graphrec.runs.destination import is_unused
from graphrec.runs.export import write_csv, write_frames, write_json
from graphrec.runs.run import REPORT
from graphrec.runs.settings import Settings

MAX_REASONS = 2000  # Rows of a table that get a reason; each costs a pass through the model.


def fit(
    data: str = "demo",
    model: str = "trail",
    out: Path | None = None,
    print_config: bool = False,
    format: str = "table",
    **options: Any,
) -> None:
    if print_config:
        return _print_config(model, options)
    if out is None and not options.get("resume"):
        label = f"{_stem(data)}-{model.rpartition(':')[2].lower()}"
        out = _unused(Path("runs", label))
    distributed = "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    recommender = runs.fit(data, model, out=out, distributed=distributed, **options)
    if distributed and int(os.environ["RANK"]):
        return None
    if format == "json":
        output.print_json(recommender.metrics)
    else:
        output.print_metrics(recommender.run.name, recommender.metrics)
        user = recommender.users[recommender.events.latest_users(1)[0]]
        output.print_recommendations(recommender.recommend(user, top=5, reasons=True))
    print(f"Saved the run in {out}", file=sys.stderr)
    if recommender.metrics.get("interrupted"):
        print(f"It is the best model so far. Add --out {out} --resume to go on.", file=sys.stderr)
        raise KeyboardInterrupt


def inspect(data: str = "demo", format: str = "table", **options: Any) -> None:
    facts = runs.inspect(data, **options)
    (output.print_json if format == "json" else output.print_facts)(facts)


def evaluate(run: Path, format: str = "table", **opening: Any) -> None:
    recommender = runs.load(run, **opening)
    metrics = recommender.evaluate() | {"baseline": recommender.metrics["baseline"]}
    if format == "json":
        output.print_json(metrics)
    else:
        output.print_metrics(recommender.run.name, metrics)


def recommend(
    run: Path,
    model: str | None = None,
    device: str = "auto",
    format: str = "table",
    out: Path | None = None,
    overwrite: bool = False,
    **query: Any,
) -> None:
    recommender = runs.load(run, model=model, device=device)
    added = {name.removeprefix("add_"): query.pop(name) for name in list(query) if "add_" in name}
    if added:
        recommender = recommender.add(**added)
    if query.pop("everyone", False):
        query["user"] = recommender.users
    frames: Iterable[pd.DataFrame]
    if "related" in query:
        if query.keys() - {"related", "relation", "top"}:
            raise GraphrecError("--related takes only --relation and --top.")
        frames = [recommender.related(query.pop("related"), **query)]
    elif "relation" in query:
        raise GraphrecError("--relation needs --related.")
    else:
        rows = len(query.get("user", [None])) * min(query.get("top", 10), len(recommender.items))
        reasons = out is None and format == "table" and rows <= MAX_REASONS
        frames = recommender.recommend_batches(reasons=reasons, **query)
    if out is not None:
        write_frames(frames, out, overwrite)
        print(f"Wrote {out}", file=sys.stderr)
    elif format == "table":
        output.print_recommendations(pd.concat(frames))
    else:
        (write_json if format == "json" else write_csv)(frames, sys.stdout)


def report(run: Path, **opening: Any) -> None:
    runs.load(run, **opening).report(run / REPORT)
    print(run / REPORT)


def explain(
    run: Path, model: str | None = None, device: str = "auto", format: str = "table", **query: Any
) -> None:
    explanation = runs.load(run, model=model, device=device).explain(**query)
    if format == "json":
        output.print_json(asdict(explanation))
    else:
        output.print_explanation(explanation)


def compare(
    models: list[str],
    data: str = "demo",
    out: Path | None = None,
    format: str = "table",
    metrics: Sequence[str] | None = None,
    **options: Any,
) -> None:
    # Imports scipy, which the other commands do not need.
    from graphrec.experiments.comparison import SHOWN, check_metrics

    metrics, out = check_metrics(metrics or SHOWN), out or Path("runs", f"{_stem(data)}-compare")
    print(graphrec.compare(data, models, out=out, **options).render(format, metrics), end="")
    print(f"The results are kept in {out}", file=sys.stderr)


def tune(
    data: str = "demo", out: Path | None = None, format: str = "table", **options: Any
) -> None:
    tuning = graphrec.tune(data, out=out or Path("runs", f"{_stem(data)}-tune"), **options)
    trials = records(tuning.trials)
    if format == "json":
        best = {"best_trial": tuning.best_trial, "score": tuning.score, "options": tuning.options}
        output.print_json({"config": str(tuning.path), **best, "trials": trials})
    else:
        output.print_trials(trials, tuning.best_trial)
        print(tuning.path)


def _stem(data: str) -> str:
    return Path(str(data)).resolve().name.split(".")[0]


def _print_config(model: str, options: dict[str, Any]) -> None:
    """Prints a file for ``--config``. Defaults that are not set are comments."""
    recipe = options.pop("recipe", None)
    for name in ("device", "overwrite", "resume", "refit"):
        options.pop(name, None)
    settings = Settings.of(model, recipe, options)
    print(yaml.safe_dump({"model": settings.name, "recipe": recipe}, sort_keys=False), end="")
    groups = (DataOptions.parse(settings.data), settings.protocol)
    for group in (*groups, settings.model.Config.parse(settings.config)):
        for name, value in group.model_dump(mode="json").items():
            print("# " * (name not in group.model_fields_set) + f"{name}: {json.dumps(value)}")


def _unused(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if is_unused(path))
