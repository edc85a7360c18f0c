"""What a shop gets with no options, beside the rules that it could write itself.

    python benchmarks/shop.py DATA_FOLDER [--only fortnight baskets updates] [--logs NAME ...]

DATA_FOLDER is laid out as in docs/results.md. Each log goes to ``fit`` as a shop's own tables.
"""

import argparse
from pathlib import Path
from statistics import mean

import numpy as np
import pandas as pd
import torch
from measuring import describe_machine, print_table, timed
from scipy.sparse import csr_array

import graphrec
from graphrec.data import INTERACTS
from graphrec.data.schema import attribute_types, link_types
from graphrec.datasets.resolve import load_data

LOGS = ["beauty", "phones", "grocery", "office", "online-retail"]
CUTS = (0.75, 0.85, 0.92)
DAY = 86_400
GIVEN, TOP = 3, 10


def retail(folder):
    """Online Retail's order lines that have a customer and are no cancellations."""
    lines = pd.read_parquet(folder / "online-retail" / "online-retail.parquet")
    lines = lines[lines["CustomerID"].notna() & ~lines["InvoiceNo"].astype(str).str.startswith("C")]
    time = pd.to_datetime(lines["InvoiceDate"]).dt.as_unit("s").astype("int64")
    user = lines["CustomerID"].astype(float).astype(int).astype(str)
    columns = {"user": user, "item": lines["StockCode"], "time": time}
    others = {"order_id": "InvoiceNo", "title": "Description", "quantity": "Quantity"}
    return pd.DataFrame(columns | {name: lines[column] for name, column in others.items()})


def tables(folder, name):
    """A log's events, and the keywords of ``fit`` for its attributes and links."""
    if name == "online-retail":
        return retail(folder), {}
    _, graph, labels = load_data(folder / name, {})

    def named(edge_type):
        ends = zip(edge_type[::2], graph[edge_type].edge_index.numpy(), strict=True)
        return [np.array(labels.ids[kind])[nodes] for kind, nodes in ends]

    user, item = named(INTERACTS)
    events = pd.DataFrame({"user": user, "item": item, "time": graph[INTERACTS].time.numpy()})
    items = pd.DataFrame(index=pd.Index(labels.ids["item"], name="item"))
    for edge_type in attribute_types(graph):
        owner, value = named(edge_type)
        items[edge_type[2]] = pd.Series(value).groupby(owner).agg("|".join)
    links = [
        pd.DataFrame(dict(zip(("head", "tail"), named(t), strict=True))).assign(relation=t[1])
        for t in link_types(graph)
    ]
    return events, {"items": items.reset_index(), "relations": pd.concat(links)}


def time_at(events, share):
    return int(events["time"].quantile(share, interpolation="lower"))


def days_after(events, time, days):
    return events[(events["time"] > time) & (events["time"] <= time + days * DAY)]


def hit_rates(run, events, time):
    """The share of known users' events in the next 14 days that each kind of list showed."""
    results = run.evaluate(events=days_after(events, time, 14))["backtest"]["results"]
    return {name: result["hit_rate"] for name, result in results.items()}


def fortnight(folder, name, cuts):
    events, others = tables(folder, name)
    found, seconds = [], []
    for time in (time_at(events, cut) for cut in cuts):
        run, took = timed(graphrec.fit, events[events["time"] <= time], **others, progress=False)
        found.append(hit_rates(run, events, time))
        seconds.append(took)
    means = {method: mean(rates[method] for rates in found) for method in found[0]}
    best = max(rate for method, rate in means.items() if method != "model")
    return (
        {"log": name}
        | {method: f"{rate:.1%}" for method, rate in means.items()}
        | {"ratio": f"{means['model'] / best:.2f}"}
        | {"model by cut": ", ".join(f"{rates['model']:.1%}" for rates in found)}
        | {"a fit": mean(seconds)}
    )


def baskets(folder, day="2011-11-25"):
    """Fits on a third of the customers, and completes the others' later baskets."""
    lines = retail(folder).drop_duplicates(["order_id", "item"])
    ours, before = lines["user"].astype(int) % 3 == 0, lines["time"] < pd.Timestamp(day).timestamp()
    past = lines[ours & before]
    run = graphrec.fit(past, progress=False)
    items = pd.Index(run.items)
    later = lines[~ours & ~before & lines["item"].isin(items)].sample(frac=1, random_state=0)
    asked = {order: list(basket) for order, basket in later.groupby("order_id")["item"]}
    asked = {order: basket for order, basket in asked.items() if len(basket) > GIVEN}
    lists = run.recommend(basket={order: basket[:GIVEN] for order, basket in asked.items()})
    lists = lists.groupby("user")["item"].agg(set)

    order = pd.factorize(past["order_id"])[0]
    had = csr_array((np.ones(len(past)), (order, items.get_indexer(past["item"]))))
    had = had * had.sum(0) ** -0.5
    cosines = (had.T @ had).toarray()
    hits = {"model": [], "co-occurrence": []}
    for order, basket in asked.items():
        given, rest = items.get_indexer(basket[:GIVEN]), set(basket[GIVEN:])
        scores = cosines[given].sum(0)
        scores[given] = -1
        # Any of the others could be the fourth, so the mean over them has the least noise.
        hits["model"].append(len(rest & lists[order]) / len(rest))
        hits["co-occurrence"].append(len(rest & set(items[scores.argsort()[-TOP:]])) / len(rest))
    rates = {method: mean(found) for method, found in hits.items()}
    return (
        {"baskets": len(asked)}
        | {method: f"{rate:.1%}" for method, rate in rates.items()}
        | {"ratio": f"{rates['model'] / rates['co-occurrence']:.2f}"}
    )


def updates(folder, name, cut):
    """A fit two weeks before the cut and 14 daily updates, beside a fresh fit at the cut."""
    events, others = tables(folder, name)
    end = time_at(events, cut)
    run = graphrec.fit(events[events["time"] <= end - 14 * DAY], **others, progress=False)
    seconds = []
    for day in range(14, 0, -1):
        if len(new := days_after(events, end - day * DAY, 1)):
            run, took = timed(run.update, events=new)
            seconds.append(took)
    fresh, took = timed(graphrec.fit, events[events["time"] <= end], **others, progress=False)
    updated, refitted = (hit_rates(each, events, end)["model"] for each in (run, fresh))
    return {
        "log": name,
        "after 14 updates": f"{updated:.1%}",
        "fresh fit": f"{refitted:.1%}",
        "slowest update": max(seconds),
        "the fit": took,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", default=["fortnight", "baskets", "updates"])
    parser.add_argument("--logs", nargs="+", default=LOGS)
    parser.add_argument("--cuts", nargs="+", type=float, default=CUTS)
    arguments = parser.parse_args()
    folder, logs, cuts = arguments.data, arguments.logs, arguments.cuts
    print(describe_machine("cuda" if torch.cuda.is_available() else "cpu"))
    if "fortnight" in arguments.only:
        print_table(fortnight(folder, name, cuts) for name in logs)
    if "baskets" in arguments.only:
        print_table([baskets(folder)])
    if "updates" in arguments.only:
        print_table(updates(folder, name, cuts[len(cuts) // 2]) for name in logs)


if __name__ == "__main__":
    main()
