"""Times each model on one dataset, through Python and the command line. Run it on an idle machine.

    python benchmarks/speed.py DATA [--models kda ...] [--device cuda]

Epochs and validations are medians of three; single calls are medians of twenty.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import graphrec


def seconds(call, repeats=1):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def command(*arguments):
    line = [sys.executable, "-m", "graphrec", *map(str, arguments)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True))


def measure(data, model, device, folder):
    recipe = "paper" if model == "kda" else None
    run = graphrec.fit(
        data,
        model,
        recipe=recipe,
        epochs=3,
        pretrain_epochs=0,
        device=device,
        out=folder,
        progress=False,
    )
    epochs, user, item = run.metrics["epochs"], run.users[0], run.items[0]
    return {
        "training epoch": statistics.median(epoch["train_seconds"] for epoch in epochs),
        "sampled validation": statistics.median(epoch["valid_seconds"] for epoch in epochs),
        "full ranking": run.metrics["seconds"]["test_full"],
        "top 10 for one user": seconds(lambda: run.recommend(user), 20),
        "top 10 for every user": seconds(lambda: run.recommend(run.users)),
        "one explanation": seconds(lambda: run.explain(user, item), 20),
        "`graphrec recommend --user`": command(
            "recommend", folder, "--user", user, "--device", device
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="+", default=["trail", "kda", "hiertrans"])
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        columns = [
            measure(arguments.data, model, arguments.device, Path(folder, model))
            for model in arguments.models
        ]
        print(
            "| seconds |", " | ".join(arguments.models), "|\n" + "|---" * (len(columns) + 1) + "|"
        )
        for name in columns[0]:
            print(f"| {name} |", " | ".join(f"{column[name]:.3g}" for column in columns), "|")
        whole = command(
            "fit", arguments.data, "--out", Path(folder, "whole"), "--device", arguments.device
        )
    print(f"\nA whole default `graphrec fit`: {whole:.1f} s")
    print(f"`graphrec --help`: {command('--help'):.2f} s")


if __name__ == "__main__":
    main()
