"""The commands that read a dataset."""

import itertools
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

import graphrec
from graphrec.cli import output
from graphrec.cli.facts import print_facts
from graphrec.cli.summary import print_metrics
from graphrec.experiments.formats import records
from graphrec.experiments.settings import Settings
from graphrec.options import DataOptions
from graphrec.runs.destination import is_unused
from graphrec.runs.files import identity


def fit(
    data: str | None = None,
    model: str = "trail",
    out: Path | None = None,
    print_config: bool = False,
    format: str = "table",
    **options: Any,
) -> None:
    if print_config:
        return _print_config(data, model, options)
    data = data or "demo"
    if out is None and not options.get("resume"):
        label = f"{_stem(data)}-{model.rpartition(':')[2].lower()}"
        out = _unused(Path("runs", label))
    distributed = "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1
    earlier = out and identity(Path(out).expanduser())
    recommender = graphrec.fit(data, model, out=out, distributed=distributed, **options)
    if distributed and int(os.environ["RANK"]):
        return None
    if format == "json":
        output.print_json(recommender.metrics)
    else:
        print_metrics(recommender.run.name, recommender.metrics)
        user = recommender.users[recommender.events.latest_users(1)[0]]
        output.print_recommendations(recommender.recommend(user, top=5, reasons=True))
    if out and identity(Path(out).expanduser()) != earlier:
        print(f"Saved the run in {out}", file=sys.stderr)
    elif not recommender.metrics.get("interrupted"):
        print(f"The run in {out} was already finished, and is unchanged.", file=sys.stderr)
    if recommender.metrics.get("interrupted"):
        print(f"This is the best model so far. Add --out {out} --resume to go on.", file=sys.stderr)
        raise KeyboardInterrupt


def inspect(data: str = "demo", format: str = "table", **options: Any) -> None:
    facts = graphrec.inspect(data, **options)
    (output.print_json if format == "json" else print_facts)(facts)


def compare(
    models: list[str],
    data: str = "demo",
    out: Path | None = None,
    format: str = "table",
    metrics: Sequence[str] | None = None,
    **options: Any,
) -> None:
    # Imports scipy, which the other commands do not need.
    from graphrec.experiments.results import SHOWN, check_metrics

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


def _print_config(data: str | None, model: str, options: dict[str, Any]) -> None:
    """Prints a file for ``--config``. Defaults that are not set are comments."""
    recipe = options.pop("recipe", None)
    head = {"data": data, "refit": options.pop("refit", None)}
    for name in ("device", "overwrite", "resume"):
        options.pop(name, None)
    settings = Settings.of(model, recipe, options)
    for name, value in ({"model": settings.name, "recipe": recipe} | head).items():
        print("# " * (value is None) + _line(name, value))
    groups = (DataOptions.parse(settings.data), settings.protocol)
    for group in (*groups, settings.model.Config.parse(settings.config)):
        for name, value in group.model_dump(mode="json").items():
            print("# " * (name not in group.model_fields_set) + _line(name, value))


def _line(name: str, value: Any) -> str:
    """One option as one line of YAML, so that it can be a comment."""
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text = yaml.safe_dump([value], default_flow_style=True, default_style=style, width=math.inf)
    return f"{name}: {text.strip()[1:-1]}"


def _unused(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if is_unused(path))
