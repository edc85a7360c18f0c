"""What speed.py times through Python. Each function is meant for a fresh process.

Imports that bring in torch are inside the functions, to keep it out of speed.py's own process.
"""

import statistics
from importlib import import_module

from measuring import median_seconds, peak_memory, repeated_seconds, short_fit, spread, timed

import graphrec

SHORTLISTS = (200, 1000)


def write_generated(size, folder):
    from generate import generate, write

    write(generate(size), folder)


def loading(label, data, root):
    from graphrec.data.schema import INTERACTS
    from graphrec.datasets.resolve import load_data

    (_, graph, _), seconds = timed(load_data, data, {"root": root})
    return {
        "loading": label,
        "users": f"{graph['user'].num_nodes:,}",
        "items": f"{graph['item'].num_nodes:,}",
        "events": f"{graph[INTERACTS].num_edges:,}",
        "time": seconds,
        "peak memory": peak_memory(),
    }


def training(model, data, root, run, device, epochs):
    options = short_fit(model) | {"epochs": epochs, "root": root, "out": run, "device": device}
    recommender, total = timed(graphrec.fit, data, model, progress=False, **options)
    metrics = recommender.metrics
    return {
        "training": model,
        "epoch": statistics.median(epoch["train_seconds"] for epoch in metrics["epochs"]),
        "sampled validation": statistics.median(e["valid_seconds"] for e in metrics["epochs"]),
        "full ranking": metrics["seconds"]["test_full"],
        "queries ranked": f"{metrics['protocol']['full_queries']:,}",
        f"`fit(epochs={epochs})`": total,
        "peak memory": peak_memory(),
    }


def serving(model, run, device):
    importing = timed(import_module, "graphrec.serving.recommender")[1]
    recommender, opening = timed(graphrec.load, run, device=device)
    users = spread(recommender.users, 20)
    pairs = recommender.recommend(users, top=1)[["user", "item"]].to_numpy()
    return {
        "serving": model,
        "import": importing,
        "`load`": opening,
        "top 10, one user": median_seconds(recommender.recommend, users),
        "top 10, every user": repeated_seconds(lambda: recommender.recommend(recommender.users)),
        "one explanation": median_seconds(lambda pair: recommender.explain(*pair), pairs),
        "peak memory": peak_memory(),
    }


def shortlists(run, device):
    """KDA's time with each shortlist, and the share of the exact top 10 that it finds."""
    recommender = graphrec.load(run, device=device)
    users, rows = spread(recommender.users, 500), []
    for size in (0, *SHORTLISTS):
        one = median_seconds(lambda u, n=size: recommender.recommend(u, shortlist=n), users[:20])
        found, seconds = timed(recommender.recommend, users, shortlist=size)
        if not size:
            exact = found
        rows.append(
            {
                "KDA's shortlist": size or "none (exact)",
                "top 10, one user": one,
                f"top 10, {len(users)} users": seconds,
                "recall": f"{len(exact.merge(found, on=['user', 'item'])) / len(exact):.3f}",
            }
        )
    return rows


def example(run):
    """A user, and an item to explain to them."""
    recommender = graphrec.load(run, device="cpu")
    return recommender.users[0], recommender.items[0]


def write_for_peers(data, root, path):
    """The events in the order of graphrec's split, in a file that both peers can read."""
    import pandas as pd

    from graphrec.data import Split
    from graphrec.data.schema import INTERACTS, TRAIN
    from graphrec.datasets.resolve import load_data

    events = Split.of(load_data(data, {"root": root})[1]).graph[INTERACTS]
    columns = {
        "user_id:token": events.edge_index[0],
        "item_id:token": events.edge_index[1],
        "timestamp:float": events.time,
        "trains:float": (events.split == TRAIN).long(),
    }
    path.parent.mkdir()
    pd.DataFrame({name: c.numpy() for name, c in columns.items()}).to_csv(
        path, sep="\t", index=False
    )
