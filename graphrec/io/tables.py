"""What every reader gives."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import pandas as pd


class Column(TypedDict):
    """What became of one column of a user's table."""

    table: str
    name: str
    role: str
    """Such as ``user``, ``title`` or ``attribute``; or ``left out``."""
    note: str
    """How it was read, or why it was left out."""
    examples: list[str]


@dataclass
class Tables:
    """Clean data with raw ids. Every id and value is a string, and none is missing."""

    events: pd.DataFrame
    """``user``, ``item`` and ``time`` (int64 seconds), in input order; optionally ``split``.
    Any other column, such as ``event``, ``rating``, ``quantity`` or ``basket``, goes into the
    graph under its name: numbers as they are, and text as codes. ``basket`` is an int32 code,
    equal for those of a user's events that share an order."""
    catalogue: Iterable[str] = ()
    """Items that belong in the graph even without events."""
    titles: pd.Series | None = None
    """Indexed by item."""
    attributes: dict[str, pd.Series] = field(default_factory=dict)
    """Each attribute's values, indexed by item. An item may have several."""
    links: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Each relation's ``head`` and ``tail`` items."""
    negatives: np.ndarray | None = None
    """``[held-out events, K]`` items, in the order of the events."""
    dropped: Counter[str] = field(default_factory=Counter)
    users: Iterable[str] = ()
    """Users who belong in the graph even without events."""
    user_attributes: dict[str, pd.Series] = field(default_factory=dict)
    """Each attribute's values, indexed by user."""
    category: str | None = None
    """The attribute that serves as the category."""
    descriptions: pd.Series | None = None
    """Indexed by item."""
    text_features: bool = False
    """Whether titles and descriptions become features of their items."""
    text_model: str | None = None
    """A sentence encoder for them, beside their words."""
    timed: bool = True
    """False where ``time`` only gives the order of each user's events."""
    warnings: list[str] = field(default_factory=list)
    """Sentences about what looks wrong in the files, but gives no wrong result."""
    columns: list[Column] = field(default_factory=list)


def counted(count: int | np.integer, noun: str) -> str:
    """A number with its noun, for a warning."""
    return f"{count:,} {noun}{'s' * int(count != 1)}"
