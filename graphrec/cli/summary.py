"""What ``fit`` and ``evaluate`` print."""

from typing import Any

import numpy as np

from graphrec.cli.output import print_table
from graphrec.serving.explanation import duration

SHOWN = ("ndcg@5", "hr@5", "ndcg@10", "hr@10", "mrr")


def print_backtest(name: str, backtest: dict[str, Any]) -> None:
    rows = [
        [name if method == "model" else method, f"{r['hit_rate']:.1%}", f"± {r['interval']:.1%}"]
        for method, r in backtest["results"].items()
    ]
    if rows:
        print_table(
            f"Backtest: one top {backtest['top']} for each user on "
            f"{np.datetime64(backtest['from'], 's').astype('datetime64[D]')}, scored on the "
            f"{backtest['events']:,} events of {backtest['users']:,} known users in the next "
            f"{duration(backtest['to'] - backtest['from'])}",
            ["lists", "events shown", "95% interval"],
            rows,
        )
    print(backtest["verdict"], end="\n\n")


def print_metrics(name: str, metrics: dict[str, Any]) -> None:
    if "backtest" in metrics:
        print_backtest(name, metrics["backtest"])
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
    print_table(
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
