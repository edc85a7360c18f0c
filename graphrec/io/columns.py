"""Recognising a table's columns by their usual names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from graphrec.errors import GraphrecError


def plain(name: object) -> str:
    """A name without case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


@dataclass(frozen=True)
class Role:
    """A column that a table needs.

    Args:
        tiers: Groups of usual names, each separated by spaces. An earlier group wins.
        option: The flag that names the column, if there is one.
        chosen: The column that the user named.
    """

    name: str
    tiers: tuple[str, ...]
    option: str | None = None
    chosen: str | None = None

    def named(self, column: str | None) -> "Role":
        return replace(self, chosen=column)

    def matches(self, columns: Iterable[str]) -> list[str]:
        columns = list(columns)
        if self.chosen in columns:
            return [column for column in columns if column == self.chosen]
        tiers = self.tiers if self.chosen is None else (plain(self.chosen),)
        found = ([c for c in columns if plain(c) in tier.split()] for tier in tiers)
        return next(filter(None, found), [])

    def find(self, columns: Iterable[str], source: str) -> str:
        columns = list(columns)
        found = self.matches(columns)
        if len(found) == 1:
            return found[0]
        advice = f"Name one with {self.option}." if self.option else f"Call one {self.name}."
        if found:
            raise GraphrecError(
                f"{source} has several {self.name} columns ({', '.join(found)}). "
                + (advice if len(set(found)) > 1 else "Rename or remove one.")
            )
        wanted = f"{self.name} column" if self.chosen is None else f"column {self.chosen}"
        listed = ", ".join(column[:40] for column in columns[:30] if column) or "none"
        raise GraphrecError(f"{source} has no {wanted} (found: {listed}). {advice}")


USER = Role(
    "user",
    (
        "userid uid customerid custid clientid visitorid memberid accountid reviewerid buyerid "
        "shopperid customerno customernumber",
        "user customer client visitor member account buyer shopper username",
        "sessionid session",
    ),
    "--user-column",
)
ITEM = Role(
    "item",
    (
        "parentasin",
        "itemid iid productid movieid articleid bookid trackid songid videoid",
        "sku asin stockcode productcode itemcode itemno isbn",
        "item product movie article book track song video",
    ),
    "--item-column",
)
TIME = Role(
    "time",
    (
        "timestamp datetime ts unixtime unixreviewtime eventtime eventtimestamp",
        "time",
        "date eventdate orderdate invoicedate purchasedate transactiondate ordertime purchasetime "
        "createdat orderedat purchasedat",
    ),
    "--time-column",
)
TITLE = Role(
    "title",
    ("title itemtitle producttitle movietitle", "productname itemname name", "description"),
)
HEAD = Role("head", ("head headid headitem source sourceid sourceitem from src",))
TAIL = Role("tail", ("tail tailid tailitem target targetid targetitem to dst",))
RELATION = Role("relation", ("relation relationid relationtype relationship", "type rel link"))
