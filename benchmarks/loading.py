"""Time and peak memory of turning generated files into a graph, each in a fresh process.

    python benchmarks/loading.py [--events 10000000] [--recbole PYTHON]

PYTHON is the interpreter of an environment with RecBole, which then reads the same log. The
times leave out imports; the memory includes them.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

MEASURE = """
import time
{setup}
began = time.perf_counter()
events = {work}
seconds = time.perf_counter() - began
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(f"{{events:,}} | {{seconds:.1f}} s | {{int(peak.split()[1]) * 1024 / 1e9:.2f}} GB")
"""
RECBOLE = """
from recbole.config import Config
from recbole.data import create_dataset
columns = {"inter": ["user_id", "item_id", "timestamp"]}
config = Config("BPR", "log", config_dict={"data_path": ".", "load_col": columns, "use_gpu": False})
"""


def write_log(folder, count):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(
        {
            "user_id": rng.integers(count // 20, size=count),
            "item_id": (rng.random(count) ** 3 * (count // 100)).astype(int),
            "timestamp": rng.integers(1_500_000_000, 1_700_000_000, size=count),
        }
    )
    log.to_csv(folder / "log.csv", index=False)
    log.to_parquet(folder / "log.parquet")
    (folder / "log").mkdir()
    header = ["user_id:token", "item_id:token", "timestamp:float"]
    log.to_csv(folder / "log" / "log.inter", sep="\t", index=False, header=header)


def write_amazon(folder, count, words):
    """The 2014 layout, with ``words`` of text that graphrec has no use for in every line."""
    folder.mkdir()
    rng, text, items = np.random.default_rng(0), "word " * words, count // 20
    with gzip.open(folder / "reviews_X_5.json.gz", "wt", compresslevel=1) as file:
        for time, (user, item) in enumerate(rng.integers((count // 8, items), size=(count, 2))):
            review = {"reviewerID": f"A{user}", "asin": f"B{item}", "unixReviewTime": time}
            print(json.dumps(review | {"reviewText": text}), file=file)
    with gzip.open(folder / "meta_X.json.gz", "wt", compresslevel=1) as file:
        for item in range(5 * items):
            related = {"also_bought": [f"B{other}" for other in rng.integers(5 * items, size=30)]}
            product = {"asin": f"B{item}", "categories": [["X", f"C{item % 99}"]], "price": 9.5}
            print(product | {"description": text, "related": related}, file=file)
    return (count + 5 * items) * len(text) / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--recbole", metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def measure(label, python, setup, work):
            command = [python, "-c", MEASURE.format(setup=setup, work=work)]
            done = subprocess.run(
                command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True
            )
            print(f"| {label} | {done.stdout.splitlines()[-1]} |", flush=True)

        def ours(label, call):
            work = f"{call}, root='cache')[0]['interacts'].time.numel()"
            measure(label, sys.executable, "from graphrec.datasets import *", work)

        print("| reader | events | time | peak memory |\n|---|---|---|---|")
        write_log(folder, arguments.events)
        ours("graphrec, CSV", "EventTable('log.csv'")
        ours("graphrec, CSV again, from its cache", "EventTable('log.csv'")
        ours("graphrec, Parquet", "EventTable('log.parquet'")
        ours("graphrec, RecBole's file", "RecBole('log'")
        if arguments.recbole:
            measure("RecBole", arguments.recbole, RECBOLE, "create_dataset(config).inter_num")
        for words in (20, 1000):
            size = write_amazon(folder / f"amazon{words}", arguments.events // 25, words)
            ours(
                f"graphrec, Amazon 2014 with {size:.2f} GB of text",
                f"Amazon(folder='amazon{words}'",
            )


if __name__ == "__main__":
    main()
