"""How training grows with the graph. Run it on an idle machine.

    python benchmarks/scale.py [--sizes 0.1 1 10] [--models kda ...] [--device cuda] [--steps N]

Sizes are multiples of Amazon Electronics, made by generate.py. Each row is a fresh process that
fits for one epoch and evaluates. With --steps it times only that many steps, after a warm-up.
Times leave out imports and generating the graph; memory includes them.
"""

import argparse
from contextlib import suppress

import torch
from generate import generate
from measuring import (
    MODELS,
    describe_machine,
    in_fresh_process,
    now,
    peak_memory,
    print_table,
    short_fit,
    timed,
)

import graphrec
from graphrec.data import Split
from graphrec.data.schema import INTERACTS
from graphrec.experiments.job import build
from graphrec.experiments.settings import Settings
from graphrec.training import Trainer

WARM_UP_STEPS = 20


class Enough(Exception):
    """Stops training from its callback."""


def one_epoch(graph, model, device):
    options = short_fit(model) | {"epochs": 1, "device": device, "progress": False}
    recommender, total = timed(graphrec.fit, graph, model, **options)
    metrics, (epoch,) = recommender.metrics, recommender.metrics["epochs"]
    return {
        "training, per event": per_event(epoch["train_seconds"], recommender.run.split),
        "epoch": epoch["train_seconds"],
        "validation": epoch["valid_seconds"],
        "whole fit": total,
        "sampled NDCG@5": f"{metrics['test']['sampled']['ndcg@5']:.3f}",
    }


def some_steps(graph, model, device, steps):
    options = short_fit(model) | {"epochs": 1}
    settings = Settings.of(model, options.pop("recipe", None), options)
    split = Split.of(graph, settings.protocol)
    config = settings.model.Config.parse(settings.model.adapt(split.train_graph) | settings.config)
    marks = []

    def on_step(epochs, step, steps_in_epoch):
        last = step >= min(WARM_UP_STEPS + steps, steps_in_epoch)
        if last or (not marks and step >= min(WARM_UP_STEPS, steps_in_epoch // 2)):
            marks.append((now(), step, steps_in_epoch))
        if last:
            raise Enough

    with suppress(Enough):
        Trainer(build(settings.model, config, split), split, torch.device(device)).fit(on_step)
    (began, first, _), (ended, last, steps_in_epoch) = marks
    step = (ended - began) / (last - first)
    return {
        "steps timed": f"{last - first:,} of {steps_in_epoch:,}",
        "step": step,
        "steady training, per event": per_event(step * steps_in_epoch, split),
        "epoch, extrapolated": step * steps_in_epoch,
    }


def per_event(epoch_seconds, split):
    return f"{epoch_seconds / split.train_graph[INTERACTS].num_edges * 1e6:.1f} µs"


def measure(size, model, device, steps):
    graph = generate(size)
    row = {"size": f"{size:g}", "events": f"{graph[INTERACTS].num_edges:,}", "model": model}
    row |= some_steps(graph, model, device, steps) if steps else one_epoch(graph, model, device)
    return row | {"peak memory": peak_memory()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=float, default=[0.1, 1, 10])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    print(in_fresh_process(describe_machine, arguments.device))
    print_table(
        in_fresh_process(measure, size, model, arguments.device, arguments.steps)
        for size in arguments.sizes
        for model in arguments.models
    )


if __name__ == "__main__":
    main()
