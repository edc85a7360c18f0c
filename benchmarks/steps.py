"""What chose the fast paths: each way of taking a training step, beside the others.

    python benchmarks/steps.py DATA [--device cuda]

Each time is the third epoch's, divided by its steps.
"""

import argparse

import torch
from measuring import describe_machine, print_table

from graphrec.data import Split
from graphrec.datasets.resolve import load_data
from graphrec.experiments.job import build
from graphrec.experiments.settings import Settings
from graphrec.training import Trainer

ROWS = {
    "trail": ("trail", None, {}),
    "hiertrans": ("hiertrans", None, {"pretrain_epochs": 0}),
    "sasrec": ("sasrec", None, {}),
    "kda, batched products": ("kda", "paper", {}),
    "kda, scatter": ("kda", "paper", {"execution": "scatter"}),
}


def step_seconds(kind, options, split, device):
    config = kind.Config.parse(kind.adapt(split.train_graph) | options | {"epochs": 3})
    steps = {}
    epochs = Trainer(build(kind, config, split), split, device).fit(
        lambda _, step, count: steps.update(count=count)
    )
    return epochs[-1]["train_seconds"] / steps["count"]


def measure(label, split, device):
    settings = Settings.of(*ROWS[label])
    kind, options = settings.model, settings.config
    uncaptured = type(kind.__name__, (kind,), {})  # A subclass is not captured unless it says so.
    row = {"step": label, "kernel by kernel": step_seconds(uncaptured, options, split, device)}
    if device.type == "cuda":
        fixed = options.get("execution") != "scatter"
        row["CUDA graph"] = step_seconds(kind, options, split, device) if fixed else "none"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    print(describe_machine(arguments.device))
    split = Split.of(load_data(arguments.data, {})[1])
    print_table(measure(label, split, torch.device(arguments.device)) for label in ROWS)


if __name__ == "__main__":
    main()
