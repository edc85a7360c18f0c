"""The counting baselines beside their published NDCG@10, under those papers' protocols.

    python benchmarks/published.py DATA_FOLDER

DATA_FOLDER is laid out as in docs/results.md. docs/baselines.md names the sources.
"""

import argparse
from pathlib import Path

from measuring import print_table

import graphrec
from graphrec.data.schema import VALID
from graphrec.data.split import up_to
from graphrec.evaluation import Evaluator

#: Each is a model, its data, the ranking and the figure.
PUBLISHED = [
    ("pctm", "beauty", "full", "0.0635"),
    ("pctm", "ml-1m", "full", "0.1815"),
    ("item-knn", "ml-1m", "sampled", "0.3900"),
]


def measure(model, folder, ranking):
    """The papers hold out only the test events, so the validation events are counted too."""
    protocol = {"split": "last", "ties": "input", "full_budget": 10**9}
    fitted = graphrec.fit(folder, model, device="cpu", progress=False, **protocol)
    graph = up_to(fitted.run.split.graph, VALID)
    counted = type(fitted.model)(fitted.model.config, graph)
    counted.initialize(graph)
    return Evaluator(fitted.run.split).results(counted)["test"][ranking]["ndcg@10"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data
    print_table(
        {"model": model, "data": name, "ranking": ranking}
        | {"here": f"{measure(model, folder / name, ranking):.4f}", "published": figure}
        for model, name, ranking, figure in PUBLISHED
    )


if __name__ == "__main__":
    main()
