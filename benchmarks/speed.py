"""Times each model through Python and the command line, and its peers. Run it on an idle machine.

    python benchmarks/speed.py [DATA ...] [--models kda ...] [--device cuda] [--peers PYTHON ...]

DATA is a dataset's folder or a generated size: small, medium and large (the default three) are 1%,
2% and 5% of electronics. PYTHON is an interpreter with RecTools or RecBole: see peers.py.

Each row and each command is a fresh process. Epochs and validations are medians over --epochs, and
single calls over twenty users. Times in Python leave out imports; commands and memory include them.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import stages
from measuring import MODELS, command, describe_machine, in_fresh_process, print_table, short_fit

SIZES = {"small": 0.01, "medium": 0.02, "large": 0.05, "electronics": 1}


def in_python(data, work, arguments):
    root, device, models = work / "cache", arguments.device, arguments.models
    print_table(
        in_fresh_process(stages.loading, label, data, root)
        for label in ("from the files", "from the cache")
    )
    print_table(
        in_fresh_process(stages.training, model, data, root, work / model, device, arguments.epochs)
        for model in models
    )
    print_table(in_fresh_process(stages.serving, model, work / model, device) for model in models)
    if "kda" in models:
        print_table(in_fresh_process(stages.shortlists, work / "kda", device))


def commands(model, data, work, device):
    run, on = work / model, f"--device={device}"
    user, item = in_fresh_process(stages.example, run)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in short_fit(model).items()]
    return {
        "command line": model,
        "`fit --epochs 1`": fit(data, work, on, f"--model={model}", "--epochs=1", *flags),
        "`recommend --user`": command("recommend", run, on, f"--user={user}"),
        "`recommend --all`": command("recommend", run, on, "--all", "--format=csv"),
        "`explain`": command("explain", run, on, f"--user={user}", f"--item={item}"),
    }


def fit(data, work, *flags):
    return command(
        "fit", data, "--root", work / "cache", "--out", work / "fit", "--overwrite", *flags
    )


def peers(pythons, data, work, device):
    events, script = work / "events" / "events.inter", Path(__file__).with_name("peers.py")
    in_fresh_process(stages.write_for_peers, data, work / "cache", events)
    for python in pythons:
        rows = subprocess.check_output([python, script, events, "--device", device], text=True)
        yield from map(json.loads, rows.splitlines())


def benchmark(data, work, arguments):
    print(f"\n## {data}", flush=True)
    device = arguments.device
    if data in SIZES:
        in_fresh_process(stages.write_generated, SIZES[data], work / data)
        data = work / data
    in_python(data, work, arguments)
    if arguments.peers:
        print_table(peers(arguments.peers, data, work, device))
    if not arguments.no_cli:
        print_table(commands(model, data, work, device) for model in arguments.models)
    if not arguments.no_whole_fit:
        cost = fit(data, work, f"--device={device}")
        epochs = len(json.loads((work / "fit" / "metrics.json").read_text())["epochs"])
        print(f"\nA whole default `graphrec fit`, of {epochs} epochs: {cost}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["small", "medium", "large"])
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--peers", nargs="+", metavar="PYTHON")
    parser.add_argument("--no-cli", action="store_true", help="Skip the table of commands.")
    parser.add_argument("--no-whole-fit", action="store_true", help="Skip the default fit.")
    arguments = parser.parse_args()
    print(in_fresh_process(describe_machine, arguments.device))
    if not arguments.no_cli:
        print(f"\n`graphrec --help`: {command('--help')}")
    for data in arguments.data:
        with tempfile.TemporaryDirectory() as work:
            benchmark(data, Path(work), arguments)


if __name__ == "__main__":
    main()
