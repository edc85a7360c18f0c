"""The commands that open a run."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

import graphrec
from graphrec.cli import output
from graphrec.cli.summary import print_metrics
from graphrec.errors import GraphrecError
from graphrec.runs.run import REPORT
from graphrec.serving.export import write_csv, write_frames, write_json

MAX_REASONS = 2000  # Rows of a table that get a reason; each costs a pass through the model.


def evaluate(run: Path, format: str = "table", **opening: Any) -> None:
    recommender = graphrec.load(run, **opening)
    metrics = recommender.evaluate() | {"baseline": recommender.metrics["baseline"]}
    if format == "json":
        output.print_json(metrics)
    else:
        print_metrics(recommender.run.name, metrics)


def recommend(
    run: Path,
    model: str | None = None,
    device: str = "auto",
    format: str = "table",
    out: Path | None = None,
    overwrite: bool = False,
    **query: Any,
) -> None:
    recommender = graphrec.load(run, model=model, device=device)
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
    graphrec.load(run, **opening).report(run / REPORT)
    print(run / REPORT)


def explain(
    run: Path, model: str | None = None, device: str = "auto", format: str = "table", **query: Any
) -> None:
    explanation = graphrec.load(run, model=model, device=device).explain(**query)
    if format == "json":
        output.print_json(asdict(explanation))
    else:
        output.print_explanation(explanation)
