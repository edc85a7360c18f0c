"""Seeded shops of any size, shaped like the 5-core Amazon 2014 data.

    python benchmarks/generate.py SIZE FOLDER

Size 1 is Electronics: 192,000 users, 63,000 items, 1.7 million events, three kinds of link and
three attributes. The folder is written in ReChorus's layout, unsplit.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData

from graphrec.data.schema import INTERACTS, attribute_type, attribute_types, link_types

USERS, ITEMS, EVENTS = 192_000, 63_000, 1_700_000
LINKS = {"also_buy": 900_000, "also_view": 300_000, "bought_together": 50_000}
CATEGORIES, BRANDS, PRICES = 600, 3_000, 5
MIN_EVENTS, MAX_LINKS = 5, 100
FOLLOW_SHARE = 0.2  # Of events that try to follow a link. About two thirds can.
TIED_SHARE = 0.25  # Of events that fall on the day of the user's previous one.
LAST_DAY, DAY = 16_274, 86_400


def generate(size, seed=0):
    """A graph of ``size`` times Electronics' users, items, events and links."""
    rng, graph = np.random.default_rng(seed), HeteroData()
    users, items = round(USERS * size), round(ITEMS * size)
    graph["user"].num_nodes, graph["item"].num_nodes, graph.ties = users, items, "shuffle"
    popularity = MIN_EVENTS + heavy_tail(rng, items, EVENTS / ITEMS - MIN_EVENTS, sigma=1.55)
    activity = MIN_EVENTS + heavy_tail(rng, users, EVENTS / USERS - MIN_EVENTS, sigma=1.15)

    for name, values, known, sigma in (
        ("category", round(CATEGORIES * size**0.5), 1.0, 1.3),
        ("brand", round(BRANDS * size), 0.7, 1.7),
        ("price", PRICES, 0.9, 0.1),
    ):
        item = np.flatnonzero(rng.random(items) < known)
        value = draw(rng, heavy_tail(rng, values, 1, sigma), len(item))
        graph[name].num_nodes = values
        graph[attribute_type(name)].edge_index = edges(item, value)

    for name, count in LINKS.items():
        graph["item", name, "item"].edge_index = edges(*links(rng, popularity, count / ITEMS))

    user = np.arange(users, dtype=np.int32).repeat(activity.round().astype(int))
    item = choices(rng, user, popularity, graph["also_buy"].edge_index.numpy())
    graph[INTERACTS].time = torch.from_numpy(days(rng, user) * DAY)
    graph[INTERACTS].edge_index = edges(user, item)
    return graph


def heavy_tail(rng, count, mean, sigma):
    """A log-normal's quantiles in random order, so that the largest is the same for every seed."""
    normal = torch.special.ndtri(torch.from_numpy((rng.permutation(count) + 0.5) / count))
    values = np.exp(sigma * normal.numpy())
    return values * mean / values.mean()


def draw(rng, weights, count):
    counts = rng.multinomial(count, weights / weights.sum())
    return rng.permutation(np.arange(len(weights), dtype=np.int32).repeat(counts))


def edges(source, target):
    return torch.from_numpy(np.stack([source, target], dtype=np.int64))


def links(rng, popularity, mean_degree):
    """Distinct heads and tails, sorted. Popular items have more links, and far more to them."""
    items = len(popularity)
    degree = popularity**0.25 * rng.exponential(size=items)
    degree = rng.poisson(degree * mean_degree / degree.mean()).clip(max=MAX_LINKS)
    head = np.arange(items).repeat(degree)
    tail = draw(rng, popularity**0.8 * heavy_tail(rng, items, 1, sigma=0.9), len(head))
    pairs = np.sort((head * items + tail)[head != tail])
    return np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], items)


def choices(rng, user, popularity, links):
    """Each event's item: drawn by popularity, or linked from the user's previous item."""
    item, (head, tail) = draw(rng, popularity, len(user)), links
    pointer = np.searchsorted(head, np.arange(len(popularity) + 1))
    follows = (rng.random(len(user) - 1) < FOLLOW_SHARE) & (user[1:] == user[:-1])
    before = np.flatnonzero(follows & ~np.roll(follows, 1))
    begin, end = pointer[item[before]], pointer[item[before] + 1]
    linked = begin < end
    item[before[linked] + 1] = tail[rng.integers(begin[linked], end[linked])]
    for _ in range(3):
        pairs = user * np.int64(len(popularity)) + item
        order = pairs.argsort(kind="stable")
        pairs.sort()
        repeats = order[1:][pairs[1:] == pairs[:-1]]
        item[repeats] = draw(rng, popularity, len(repeats))
    return item


def days(rng, user):
    """Each user's days, in order. As in a growing shop, most are in the last three years."""
    age = rng.exponential(300, user[-1] + 1)[user] + rng.exponential(450, len(user))
    day = user * np.int64(LAST_DAY) + (LAST_DAY - 1 - age.clip(max=5_000).astype(np.int32))
    day.sort()
    day[1:][(rng.random(len(user) - 1) < TIED_SHARE) & (user[1:] == user[:-1])] = 0
    return np.maximum.accumulate(day) % LAST_DAY


def write(graph, folder):
    """Ids count from 1, because 0 is "unknown" in this layout."""
    folder.mkdir(parents=True, exist_ok=True)
    user, item = graph[INTERACTS].edge_index.numpy() + 1
    events = pd.DataFrame({"user_id": user, "item_id": item, "time": graph[INTERACTS].time.numpy()})
    events.to_csv(folder / "train.csv", sep="\t", index=False)

    table = pd.DataFrame(index=pd.RangeIndex(1, graph["item"].num_nodes + 1, name="item_id"))
    for edge_type in attribute_types(graph):
        item, value = graph[edge_type].edge_index.numpy() + 1
        table[f"i_{edge_type[2]}"] = pd.Series(value, item).reindex(table.index, fill_value=0)
    for edge_type in link_types(graph):
        head, tail = graph[edge_type].edge_index.numpy() + 1
        lists = np.split(tail, np.searchsorted(head, table.index[1:]))
        table[f"r_{edge_type[1]}"] = [tails.tolist() for tails in lists]
    table.to_csv(folder / "item_meta.csv", sep="\t")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=float)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    write(generate(arguments.size), arguments.folder)
