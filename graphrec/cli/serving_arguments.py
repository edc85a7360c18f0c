"""The arguments of the commands that open a run."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

SERVING = {
    "evaluate": "Rank a run's held-out events again.",
    "recommend": "Recommend items from a run.",
    "explain": "Show the causes of one item's score.",
    "report": "Write a run's report, as RUN/report.html.",
}
SELECTIONS = {
    "--candidates": "Rank just these items, seen or not.",
    "--allow": "Recommend only these items, and those of --allow-categories.",
    "--block": "Never recommend these items.",
    "--allow-categories": "Categories, or other values as in brand=Acme.",
    "--block-categories": "Never recommend the items of these.",
}


def add_serving(parser: ArgumentParser, command: str) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="A folder that fit wrote.")
    parser.add_argument("--model", help="module:Class, for a run of your own model.")
    if command in ("evaluate", "report"):
        return
    who = parser.add_mutually_exclusive_group(required=True)
    many: dict[str, Any] = {"nargs": "+", "action": "extend"} if command == "recommend" else {}
    who.add_argument("--user", metavar="ID", help="A user of the run.", **many)
    who.add_argument(
        "--history", metavar="ID", nargs="*", action="extend", help="Items, the oldest first."
    )
    if command == "recommend":
        who.add_argument("--all", dest="everyone", action="store_true", help="Every user.")
        who.add_argument("--related", metavar="ID", help="The items related to this item.")
        parser.add_argument("--relation", metavar="NAME", help="With --related, only this one.")
        for flag, summary in SELECTIONS.items():
            parser.add_argument(flag, metavar="X", help=summary, **many)
        for table in ("events", "items", "relations"):
            parser.add_argument(f"--add-{table}", metavar="FILE", help=f"New {table} to count.")
        parser.add_argument("--out", type=Path, help="Write a .csv, .json or .parquet file.")
        parser.add_argument("--overwrite", action="store_true", help="Replace the file in --out.")
        parser.add_argument("--top", type=int, metavar="N", help="Items a user. (default: 10)")
        parser.add_argument(
            "--shortlist", type=int, metavar="N", help="For KDA: rank only N cheaply chosen items."
        )
    else:
        parser.add_argument("--item", metavar="ID", required=True, help="The item to explain.")
    parser.add_argument("--at", metavar="TIME", help="Query time. (default: the data's latest)")
