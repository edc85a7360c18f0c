"""Times the SASRec of RecTools or RecBole, whichever is installed, for `speed.py --peers`.

The two need older packages than graphrec does, so each gets an environment of its own:

    python3.11 -m venv rectools && rectools/bin/pip install "rectools[torch]==0.19.0"
    python3.11 -m venv recbole && recbole/bin/pip install recbole==1.2.1 "numpy<1.24" "scipy<1.12"
    python benchmarks/speed.py --peers rectools/bin/python recbole/bin/python

Both have d 64, two blocks of two heads, history 20, a full softmax and batches of 128. As graphrec
does, they train without the held-out events, then recommend unseen items from whole histories,
with raw ids in and a DataFrame out. Their epochs differ: an example is a user's last 20 events in
RecTools, and one event in RecBole. Prints a line of JSON for each library.
"""

import argparse
import json
import os
import sys
import warnings
from contextlib import redirect_stdout
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from measuring import (
    describe_machine,
    in_fresh_process,
    median_seconds,
    peak_memory,
    repeated_seconds,
    spread,
    timed,
)


def measure(library, events, device):
    os.chdir(events.parent)  # Both write logs to the current folder.
    del sys.argv[1:]  # RecBole would read them as its own.
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        module, importing = timed(import_module, f"peer_{library}")
        peer, loading = timed(module.SASRec, events, device)
        return {
            "SASRec": f"{library} {version(library)}",
            "import": importing,
            "loading": loading,
            "epoch": peer.time_epoch(),
            "top 10, one user": median_seconds(
                peer.recommend, [[u] for u in spread(peer.users, 20)]
            ),
            "top 10, every user": repeated_seconds(lambda: peer.recommend(peer.users)),
            "peak memory": peak_memory(),
            "on": describe_machine(device),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    libraries = [name for name in ("rectools", "recbole") if find_spec(name)]
    if not libraries:
        parser.error(f"{sys.executable} has neither RecTools nor RecBole.")
    for library in libraries:
        row = in_fresh_process(measure, library, arguments.events.resolve(), arguments.device)
        print(json.dumps(row))


if __name__ == "__main__":
    main()
