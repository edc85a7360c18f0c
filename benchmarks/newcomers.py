"""Lists for items and users that a run was not trained on.

python benchmarks/newcomers.py items DATA_FOLDER/beauty [OPTION=VALUE ...]
python benchmarks/newcomers.py users DATA_FOLDER/ml-1m [OPTION=VALUE ...]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import describe_machine, print_table, timed
from scipy.sparse import csr_array

import graphrec

TOP = 10


def table(folder, name):
    frame = pd.read_parquet(folder / f"{name}.parquet").rename(columns=lambda c: c.split("_id")[0])
    return frame.astype({column: str for column in ("user", "item") if column in frame})


def tenth(ids, seed):
    return pd.Series(ids.unique()).sample(frac=0.1, random_state=seed)


def hit_rate(lists, events):
    return len(events.merge(lists[["user", "item"]])) / len(events)


def tf_idf(titles):
    words = titles.fillna("").str.lower().str.findall(r"\w+").explode().dropna()
    column = pd.factorize(words)[0]
    counts = csr_array(
        (np.ones(len(words)), (words.index, column)), (len(titles), column.max() + 1)
    )
    weights = counts * (np.log((1 + len(titles)) / (1 + counts.sign().sum(0))) + 1)
    return (weights * (weights.power(2).sum(1)[:, None] + 1e-12) ** -0.5).tocsr()


def new_items(folder, seed, options):
    """A tenth of the items is added with no events or links. The targets are the last events
    that are of those items, and each is ranked among them."""
    events, items, links = (table(folder, name) for name in ("events", "items", "relations"))
    new, events = tenth(items["item"], seed), events.sort_values("time", kind="stable")
    known, is_new = events[~events["item"].isin(new)], items["item"].isin(new)
    targets = events.groupby("user").tail(1)
    targets = targets[targets["item"].isin(new) & targets["user"].isin(known["user"])]
    run, took = timed(graphrec.fit, known, items=items[~is_new], relations=links, **options)
    users, grown = list(targets["user"]), run.add(items=items[is_new])
    row = {"model": f"{hit_rate(grown.recommend(users, candidates=new), targets):.1%}"}

    vectors, place = tf_idf(items["title"]), pd.Index(items["item"]).get_indexer
    for count in (1, 5, 20):
        recent = known[known["user"].isin(users)].groupby("user").tail(count)
        cells = pd.Index(users).get_indexer(recent["user"]), place(recent["item"])
        had = csr_array((np.ones(len(recent)), cells), (len(users), len(items)))
        best = (had @ vectors @ vectors[place(new)].T).toarray().argsort()[:, -TOP:]
        lists = pd.DataFrame({"user": np.repeat(users, TOP), "item": new.to_numpy()[best.ravel()]})
        row[f"TF-IDF, last {count}"] = f"{hit_rate(lists, targets):.1%}"
    return row | {
        "in the whole catalogue": f"{hit_rate(grown.recommend(users), targets):.1%}",
        "known items, NDCG@10": f"{run.metrics['test']['full']['ndcg@10']:.4f}",
        "backtest": f"{run.metrics['backtest']['results']['model']['hit_rate']:.1%}",
        "the fit": took,
    }


def new_users(folder, seed, options):
    """A tenth of the users is added with no events. The targets are each one's first ten."""
    events, users = (
        table(folder, "events").sort_values("time", kind="stable"),
        table(folder, "users"),
    )
    new = tenth(users["user"], seed)
    is_new = events["user"].isin(new)
    first = events[is_new].groupby("user").head(TOP)
    run = graphrec.fit(
        events[~is_new],
        items=table(folder, "items"),
        users=users[~users["user"].isin(new)],
        **options,
    )
    grown = run.add(users=users[users["user"].isin(new)])
    hits = {"with attributes": [], "with none": []}
    for user, own in first.groupby("user"):
        at = int(own["time"].min()) - 1
        for name, who in zip(hits, ({"user": user}, {"history": []}), strict=True):
            hits[name].append(grown.recommend(**who, at=at)["item"].isin(own["item"]).mean())
    gain = np.subtract(*hits.values())
    interval = 1.96 * gain.std() / len(gain) ** 0.5
    return {name: f"{np.mean(found):.1%}" for name, found in hits.items()} | {
        "gain": f"{gain.mean():+.1%} ± {interval:.1%}"
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["items", "users"])
    parser.add_argument("data", type=Path)
    parser.add_argument("options", nargs="*", help="Options of fit, as in features=false.")
    parser.add_argument("--tenth", type=int, default=0, help="The seed of what is kept out.")
    arguments = parser.parse_args()
    options = dict(option.split("=") for option in arguments.options) | {"progress": False}
    measure = new_items if arguments.kind == "items" else new_users
    print(describe_machine("cpu"))
    print_table([measure(arguments.data, arguments.tenth, options | {"device": "cpu"})])


if __name__ == "__main__":
    main()
