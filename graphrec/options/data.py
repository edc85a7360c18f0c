"""How the data is read and filtered."""

from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, field_validator
from pydantic_core import PydanticCustomError

from graphrec.options.base import Options

#: The options that say how tables are read, whether for a fit or to add to a run.
READING = (
    *("columns", "separator", "encoding", "time_format", "item_key"),
    *("user_column", "item_column", "time_column", "event_column", "basket_column"),
    *("title_column", "category_column", "text_model"),
)
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class DataOptions(Options):
    """How the data is read and filtered."""

    items: Path | None = None
    """Item table, for an event table: an item column, a title, and attributes."""
    relations: Path | None = None
    """Table of item links, for an event table: head, relation, tail."""
    users: Path | None = None
    """User table, for an event table: a user column, and attributes."""
    columns: str | None = None
    """What each column of an event table with no header is, such as user,time,-,item. The roles
    are user, item, time, title, event, rating, quantity and basket, and - skips a column.
    A last role items takes the rest of each row."""
    separator: str | None = None
    """What separates the cells of text files: any characters, tab or space."""
    encoding: str | None = None
    """Encoding of text files, such as gbk or shift-jis. By default, UTF-8 or Windows-1252."""
    user_column: str | None = None
    """Column of user ids, where the usual names do not settle it."""
    item_column: str | None = None
    """Column of item ids."""
    time_column: str | None = None
    """Column of event times."""
    time_format: str | None = None
    """How times are written: day-first, month-first, seconds, milliseconds, unix (any
    unit, by size), excel, or a strftime pattern. With order there are no times: the rows are in
    order, or --time-column ranks them."""
    event_column: str | None = None
    """Column of the kind of each event, such as view or buy."""
    basket_column: str | None = None
    """Column of order ids. A user's events with the same one are a basket."""
    title_column: str | None = None
    """Column of item titles, in the item table or the event table."""
    category_column: str | None = None
    """Column of item categories. By default, the item table's that looks most like one."""
    item_key: str | None = None
    """Column of item ids in the item table, where it differs from the event table's."""
    text_model: str | None = None
    """A sentence encoder for titles and descriptions, from a model hub or a folder."""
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

    @field_validator("columns", mode="before")
    @classmethod
    def _join_columns(cls, roles: Any) -> Any:
        return ",".join(map(str, roles)) if isinstance(roles, list | tuple) else roles

    @field_validator("separator")
    @classmethod
    def _spell_separator(cls, separator: str | None) -> str | None:
        if separator is not None and (not separator or set(separator) & set('"\r\n')):
            raise PydanticCustomError("separator", "Use no quote or line break, and tab for a tab")
        return separator and SEPARATORS.get(separator.lower(), separator)

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            b"x".decode(encoding or "utf-8", errors="replace")
        except LookupError:
            raise PydanticCustomError("encoding", "Use a name such as utf-8 or gbk") from None
        return encoding
