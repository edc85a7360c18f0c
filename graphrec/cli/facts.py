"""What ``inspect`` prints."""

from typing import Any

import numpy as np

from graphrec.cli.output import print_table
from graphrec.errors import printable
from graphrec.serving.explanation import duration

BARS = " ▁▂▃▄▅▆▇█"
COLUMN_FIELDS = ("table", "name", "role", "note")


def print_facts(facts: dict[str, Any]) -> None:
    first, last = (np.datetime64(facts[key], "s") for key in ("first_time", "last_time"))
    rows = [[key, f"{facts[key]:,}"] for key in ("users", "items", "events")]
    rows += [[f"of kind {kind}", f"{count:,}"] for kind, count in facts["kinds"].items()]
    if facts["returns"]:
        rows.append(["returns and cancellations", f"{facts['returns']:,}"])
    if facts["targets"] < facts["events"]:
        rows.append(["events to predict", f"{facts['targets']:,}"])
    rows += [
        ["times", f"{first} to {last} UTC" if facts["timed"] else "none, only an order"],
        ["tied events", f"{facts['tied_share']:.1%} (--ties {facts['ties']})"],
        ["repeated events", f"{facts['repeated_share']:.1%}"],
        ["held out", "{valid:,} to validate, {test:,} to test".format(**facts["held_out"])],
    ]
    rows += [[edge_type, f"{count:,} edges"] for edge_type, count in facts["edges"].items()]
    rows += [["dropped", f"{count:,} {reason}"] for reason, count in facts["dropped"].items()]
    print_table(
        facts["name"] + " (synthetic)" * (facts["name"] in ("demo", "demo-signals")), ["", ""], rows
    )
    if facts["columns"]:
        rows = [
            [*(column[key] for key in COLUMN_FIELDS), ", ".join(column["examples"])]
            for column in facts["columns"]
        ]
        print_table("How each column was read", [*COLUMN_FIELDS, "examples"], rows)
    _print_relations(facts)
    for warning in facts["warnings"]:
        print(f"Warning: {printable(warning)}")


def _print_relations(facts: dict[str, Any]) -> None:
    rows = [["any", "", "", *_histogram(facts["gaps"])]]
    for name, relation in facts["relations"].items():
        shares = (f"{relation[key]:.0%}" for key in ("item_coverage", "event_coverage"))
        rows.append([name, *shares, *_histogram(relation["gaps"])])
    span = f"gaps, 1 minute to {duration(60 * 2 ** len(facts['gaps']))}"
    title = "Items with each relation, events that follow a related one, and how long after"
    print_table(title, ["relation", "items", "events", span, "peak"], rows)


def _histogram(counts: list[int]) -> tuple[str, str]:
    if not any(counts):
        return "", ""
    bars = "".join(BARS[-(-count * 8 // max(counts))] for count in counts)
    return bars, duration(90 * 2 ** counts.index(max(counts)))
