"""How the data is read and filtered."""

from pathlib import Path
from typing import Literal

from pydantic import (
    NonNegativeInt,
)

from graphrec.options.base import Options


class DataOptions(Options):
    """How the data is read and filtered."""

    items: Path | None = None
    """Item table, for an event table: an item column, a title, and attributes."""
    relations: Path | None = None
    """Table of item links, for an event table: head, relation, tail."""
    user_column: str | None = None
    """Column of user ids, where the usual names do not settle it."""
    item_column: str | None = None
    """Column of item ids."""
    time_column: str | None = None
    """Column of event times."""
    time_format: str | None = None
    """How times are written: day-first, month-first, seconds, milliseconds, unix (any
    unit, by size), excel, or a strftime pattern."""
    min_item_events: NonNegativeInt = 0
    """Drop items with fewer events."""
    min_user_events: NonNegativeInt = 0
    """Drop users with fewer events."""
    repeats: Literal["keep", "last"] | None = None
    """Keep repeated (user, item) events, or only the last. Public datasets keep the last."""
    amazon_subset: Literal["5-core", "all"] = "5-core"
    """Which of an Amazon category's event files to read."""
    category_level: int = -1
    """Which level of Amazon's category path is the category: 0 is the top, -1 the leaf."""
    root: Path | None = None
    """Folder for downloads and caches. By default, the user's cache folder."""
