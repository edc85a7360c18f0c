"""Results on standard output. Users' text is never markup, a control code or a formula."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from graphrec.errors import printable
from graphrec.runs.explanation import Explanation, duration
from graphrec.training.loop import METRIC

SHOWN = ("ndcg@5", "hr@5", "ndcg@10", "hr@10", "mrr")
BARS = " ▁▂▃▄▅▆▇█"
MAX_PARTS = 15
MAX_DRAWN = 2000  # Rows past which a table is printed as plain columns, which is far faster.


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def print_metrics(name: str, metrics: dict[str, Any]) -> None:
    protocol, test = metrics["protocol"], metrics["test"]
    models = {name: test, metrics["baseline"]["model"]: metrics["baseline"]["test"]}
    groups = [("", models)]
    if 0 < test["untied"]["queries"] < test["queries"]:
        groups.append((", untied", {model: result["untied"] for model, result in models.items()}))
    rows = [
        [ranking + suffix, model, *(f"{result[ranking][metric]:.4f}" for metric in SHOWN)]
        for suffix, results in groups
        for ranking in ("full", "sampled")
        for model, result in results.items()
        if result[ranking]
    ]
    _print_table(
        f"Test: {test['queries']:,} events, split {protocol['split']}, ties {protocol['ties']}; "
        f"sampled ranking has {protocol['negatives']} negatives",
        ["ranking", "model", *(metric.upper() for metric in SHOWN)],
        rows,
    )
    if "measured_on" in metrics:
        print(f"These are the results of {metrics['measured_on']}.\n")
    if "full_interval" in test:
        print(
            f"Full ranking used a sample of {protocol['full_queries']:,} queries (see "
            f"--full-budget). NDCG@10 is within {test['full_interval']['ndcg@10']:.4f}, at 95%.\n"
        )


def print_recommendations(frame: pd.DataFrame) -> None:
    frame = frame.assign(score=frame["score"].map("{:.3f}".format)).dropna(axis=1, how="all")
    rows = frame.astype(object).fillna("").to_numpy().tolist()
    _print_table("Recommendations", list(frame.columns), rows)


def print_explanation(explanation: Explanation) -> None:
    parts = sorted(explanation.parts, key=lambda part: -abs(part["value"]))
    rows = [[f"{part['value']:+.3f}", part["kind"], part["text"]] for part in parts[:MAX_PARTS]]
    if rest := parts[MAX_PARTS:]:
        rows.append(
            [f"{sum(part['value'] for part in rest):+.3f}", "", f"{len(rest)} smaller parts"]
        )
    title = f"{explanation.title or explanation.item} scores {explanation.score:.3f}"
    _print_table(title, ["value", "kind", "cause"], rows)


def print_trials(trials: list[dict[str, Any]], best: int) -> None:
    def cell(name: str, value: Any) -> Any:
        form = {"seconds": ".1f", METRIC: ".4f"}.get(name, ".3g")
        return format(value, form) if isinstance(value, float) else "" if value is None else value

    header = [name for name in trials[0] if any(trial[name] is not None for trial in trials)]
    rows = [[cell(name, trial[name]) for name in header] for trial in trials]
    _print_table(f"Trial {best} validated best, by sampled NDCG@5", header, rows)


def print_facts(facts: dict[str, Any]) -> None:
    first, last = (np.datetime64(facts[key], "s") for key in ("first_time", "last_time"))
    rows = [[key, f"{facts[key]:,}"] for key in ("users", "items", "events")]
    rows += [
        ["times", f"{first} to {last} UTC"],
        ["tied events", f"{facts['tied_share']:.1%} (--ties {facts['ties']})"],
        ["repeated events", f"{facts['repeated_share']:.1%}"],
        ["held out", "{valid:,} to validate, {test:,} to test".format(**facts["held_out"])],
    ]
    rows += [[edge_type, f"{count:,} edges"] for edge_type, count in facts["edges"].items()]
    rows += [["dropped", f"{count:,} {reason}"] for reason, count in facts["dropped"].items()]
    _print_table(facts["name"] + " (synthetic)" * (facts["name"] == "demo"), ["", ""], rows)

    rows = [["any", "", "", *_histogram(facts["gaps"])]]
    for name, relation in facts["relations"].items():
        shares = (f"{relation[key]:.0%}" for key in ("item_coverage", "event_coverage"))
        rows.append([name, *shares, *_histogram(relation["gaps"])])
    span = f"gaps, 1 minute to {duration(60 * 2 ** len(facts['gaps']))}"
    title = "Items with each relation, events that follow a related one, and how long after"
    _print_table(title, ["relation", "items", "events", span, "peak"], rows)


def _histogram(counts: list[int]) -> tuple[str, str]:
    if not any(counts):
        return "", ""
    bars = "".join(BARS[-(-count * 8 // max(counts))] for count in counts)
    return bars, duration(90 * 2 ** counts.index(max(counts)))


def _print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    print(printable(title))
    if len(rows) > MAX_DRAWN:
        for row in (header, *rows):
            print(*map(printable, row), sep="\t")
        return
    table = Table(*header, box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, highlight=False, emoji=False, width=width).print(table, "")
