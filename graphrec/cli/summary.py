"""What ``fit`` and ``evaluate`` print."""

from typing import Any

from graphrec.cli.output import print_table

SHOWN = ("ndcg@5", "hr@5", "ndcg@10", "hr@10", "mrr")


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
