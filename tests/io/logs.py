"""One small clean log, for tests to write in other ways."""

import pandas as pd

from graphrec.io.own_tables import read_tables
from graphrec.options import DataOptions

START = 1_710_320_000  # 13 March 2024, so that no day can be taken for a month.
LOG = pd.DataFrame(
    [
        (str(1 + n // 5), str(101 + n * 7 % 12), START + n % 5 * 200_040 + n // 5 * 3_660 + 40)
        for n in range(40)
    ],
    columns=["user_id", "item_id", "timestamp"],
)
WHEN = pd.to_datetime(LOG["timestamp"], unit="s")
CLEAN = list(LOG.itertuples(index=False, name=None))
ITEMS = pd.DataFrame({"item_id": list(map(str, range(101, 113)))})


def read(events=LOG, items=None, relations=None, users=None, known=None, **options):
    options = DataOptions.parse(options)
    return read_tables(events, items, relations, users, options=options, known=known)


def rows(tables):
    return list(tables.events[["user", "item", "time"]].itertuples(index=False, name=None))


def roles(tables, table):
    return {c["name"]: c["role"] for c in tables.columns if c["table"] == table}


def saved(folder, content, name="events.csv"):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name
