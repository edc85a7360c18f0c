"""One function for each command."""

import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from graphrec import runs
from graphrec.cli import output
from graphrec.options import DataOptions
from graphrec.runs.run import check_free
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
    if out is None:
        check_free(_unused(Path("runs", "run")), overwrite=False)
    recommender = runs.fit(data, model, out=out, **options)
    if out is None:
        label = (
            f"{recommender.run.source['name']}-{recommender.run.name.rpartition(':')[2].lower()}"
        )
        out = _unused(Path("runs", label))
        recommender.save(out)
    if format == "json":
        output.print_json(recommender.metrics)
    else:
        output.print_metrics(recommender.run.name, recommender.metrics)
        output.print_recommendations(
            recommender.recommend(recommender.users[0], top=5, reasons=True)
        )
    print(f"Saved the run in {out}", file=sys.stderr)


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
    everyone: bool = False,
    top: int = 10,
    format: str = "table",
    **query: Any,
) -> None:
    recommender = runs.load(run, model=model, device=device)
    if everyone:
        query["user"] = recommender.users
    if format == "table":
        rows = len(query.get("user", [None])) * min(top, len(recommender.items))
        output.print_recommendations(
            recommender.recommend(top=top, reasons=rows <= MAX_REASONS, **query)
        )
    else:
        batches = recommender.recommend_batches(top=top, **query)
        (output.stream_json if format == "json" else output.stream_csv)(batches)


def explain(
    run: Path, model: str | None = None, device: str = "auto", format: str = "table", **query: Any
) -> None:
    explanation = runs.load(run, model=model, device=device).explain(**query)
    if format == "json":
        output.print_json(asdict(explanation))
    else:
        output.print_explanation(explanation)


def _print_config(model: str, options: dict[str, Any]) -> None:
    """Prints a file for ``--config``. Defaults that are not set are comments."""
    recipe = options.pop("recipe", None)
    for name in ("device", "overwrite"):
        options.pop(name, None)
    settings = Settings.of(model, recipe, options)
    print(yaml.safe_dump({"model": settings.name, "recipe": recipe}, sort_keys=False), end="")
    groups = (DataOptions.parse(settings.data), settings.protocol)
    for group in (*groups, settings.model.Config.parse(settings.config)):
        for name, value in group.model_dump(mode="json").items():
            print("# " * (name not in group.model_fields_set) + f"{name}: {json.dumps(value)}")


def _unused(folder: Path) -> Path:
    numbered = (folder.with_name(f"{folder.name}-{number}") for number in itertools.count(2))
    return next(path for path in itertools.chain([folder], numbered) if not path.exists())
