"""The tables of KDA's and HierTrans's papers, and those of docs/results.md.

    python benchmarks/papers.py TABLE [DATA ...] [--models NAME ...] [--seeds N] [--device cuda]

Without DATA, a paper's table runs on that paper's own datasets, which are downloaded. XING's may
not be shared, so name its folder. Raw data is filtered as in the paper, and a folder in
ReChorus's layout is left as it is. Finished trainings are kept under --keep and are not repeated,
so a table can be trained a few --models at a time, and then printed whole.
"""

import argparse
from pathlib import Path

import graphrec
from graphrec.models import KDA, HierTrans
from graphrec.options import DataOptions, Protocol

KDA_DATA = {"ml-100k": {}, "amazon-2014/Electronics": {}}
HIERTRANS_DATA = {
    "amazon-2014/Electronics": {"min_user_events": 20},
    "amazon-2014/Cell_Phones_and_Accessories": {},
    "amazon-2014/Home_and_Kitchen": {},
}
KDA_BASELINES = ["bpr", "fism", "narm", "sasrec", "tisasrec", "transfm", "chorus", "rcf"]
HIERTRANS_BASELINES = ["bpr", "transe", "transfm", "gru4rec", "caser", "transrec", "sasrec"]
THREE_SEEDS = ["trail", "kda", "sasrec", "transrec"]
OTHERS = ["hiertrans", "hstu", "pctm", "lightgcn", "item-knn", "recent-pop"]
PAPERS_HIERTRANS = {"head": "mean", "level": "category"}


def models(*names, **options):
    return {name: {"model": name} | options for name in names}


def variants(model, rows, **base):
    rows = {model: {}} | rows
    return {label: {"model": model} | base | options for label, options in rows.items()}


def sweep(model, option, values):
    return {f"{model}, {option} {value}": {"model": model, option: value} for value in values}


#: Each table's paper, and its rows. The first row is the one that the others are tested against.
TABLES = {
    "all": (
        KDA,
        models(*THREE_SEEDS, *KDA_BASELINES, *HIERTRANS_BASELINES, *OTHERS)
        | models(*THREE_SEEDS, seeds=3)
        | {"transfm-subtracted": {"model": "transfm", "distances": "subtracted"}},
    ),
    "kda-tuned": (
        KDA,
        variants("kda", {"tuned": {"layers": 5, "pooling": "max", "gamma": 0.1}}, seeds=3),
    ),
    "kda-table-4": (
        KDA,
        sweep("kda", "pooling", ["average", "max", "attention"]) | models(*KDA_BASELINES),
    ),
    "kda-figure-6": (
        KDA,
        variants(
            "kda",
            {
                "no decay": {"decay": "none"},
                "Weibull decay": {"decay": "weibull"},
                "one global decay": {"decay": "global"},
                "random frequencies": {"frequencies": "random"},
            },
        ),
    ),
    "kda-figure-8": (
        KDA,
        variants(
            "kda",
            {
                "hard relations": {"intensity": "hard"},
                "no relation values": {"relation_values": False},
                "TransE": {"score_function": "transe"},
            },
        )
        | models("rcf"),
    ),
    "kda-figure-9": (KDA, sweep("kda", "gamma", [0, 0.01, 0.1, 1, 5, 10])),
    "kda-figure-10": (KDA, sweep("kda", "layers", range(6))),
    "kda-table-5": (KDA, sweep("kda", "dft_points", [64, 32, 128, 256])),
    "hiertrans-table-3": (
        HierTrans,
        models("hiertrans", **PAPERS_HIERTRANS) | models(*HIERTRANS_BASELINES),
    ),
    "hiertrans-table-4": (
        HierTrans,
        variants(
            "hiertrans",
            {
                "TransRecC": {"attention": False, "history": 1},
                "TransRecI": {"attention": False, "history": 1, "level": "item"},
                "Concat": {"combine": "concat"},
                "Connection": {"combine": "connection"},
                "No Pre-train": {"pretrain_epochs": 0},
                "No Attention": {"attention": False},
                "No Multi-Items": {"history": 1},
                "Item Attention": {"head": "attention"},
                "Item Convolution": {"head": "convolution"},
                "Our default": {"head": "convolution", "level": "item"},
            },
            **PAPERS_HIERTRANS,
        )
        | models("transrec"),
    ),
}
DATA = {KDA: KDA_DATA, HierTrans: HIERTRANS_DATA}


def preparation(paper, data):
    """The paper's filtering and protocol, for data that is still raw."""
    if Path(data, "train.csv").exists():
        return {}
    fields = DataOptions.model_fields | Protocol.model_fields
    recipe = {name: v for name, v in paper.Config.recipes["paper"].items() if name in fields}
    if not data.startswith("amazon-"):
        recipe.pop("category_level", None)
    return {"split": "last"} | recipe | DATA[paper].get(data, {})


def chosen(rows, names, seeds):
    """The rows that have one of ``names`` as their label, or all. ``seeds`` overrides their own."""
    if unknown := set(names or ()) - rows.keys():
        raise SystemExit(f"The table has no row {min(unknown)} (found: {', '.join(rows)}).")
    given = {} if seeds is None else {"seeds": seeds}
    return {label: {"seeds": 1} | rows[label] | given for label in names or rows}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("data", nargs="*")
    parser.add_argument("--models", nargs="+", help="Only these rows of the table.")
    parser.add_argument("--seeds", type=int, help="By default 1, or 3 for the main models.")
    parser.add_argument("--recipe", help="paper: train as the paper did, not with our defaults.")
    parser.add_argument("--epochs", type=int, help="Fewer epochs, for a quick look.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--format", default="markdown", help="Or table, latex, csv or json.")
    parser.add_argument("--keep", type=Path, default=Path("runs/papers"))
    arguments = parser.parse_args()
    paper, rows = TABLES[arguments.table]
    rows = chosen(rows, arguments.models, arguments.seeds)
    options = {name: getattr(arguments, name) for name in ("recipe", "epochs", "device")}
    options = {name: value for name, value in options.items() if value is not None}
    for data in arguments.data or DATA[paper]:
        out = arguments.keep / Path(data).name
        result = graphrec.compare(data, rows, out=out, **preparation(paper, data) | options)
        print(result.render(arguments.format), flush=True)


if __name__ == "__main__":
    main()
