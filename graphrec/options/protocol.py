"""How events are held out and ranked."""

from typing import Literal

from pydantic import (
    PositiveInt,
)

from graphrec.options.base import Options

Ties = Literal["together", "shuffle", "input"]


class Protocol(Options):
    """How events are held out and ranked."""

    split: Literal["last", "time"] = "last"
    """Hold out each user's last two events, or all events after two global cuts."""
    ties: Ties | None = None
    """Events at one time: a basket, a seeded order, or the file's order. By default, what
    suits the source."""
    eval_negatives: PositiveInt = 99
    """Items that the target is ranked against in sampled ranking."""
    exclude_seen: bool | None = None
    """Leave a user's earlier items out of rankings. By default, yes where under 1% of training
    events are repeats."""
    full_budget: PositiveInt = 200_000_000
    """Most (query, item) pairs that full ranking scores. Past it, queries are sampled."""
