"""Recognising a table's columns by their usual names."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from graphrec.errors import GraphrecError


@lru_cache(maxsize=4096)
def plain(name: object) -> str:
    """A name without case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


def snake_case(name: object) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", str(name)).casefold()).strip("_")


def words(name: str) -> str:
    """A name in snake case, with ``camelCase`` split too."""
    return snake_case(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


@dataclass(frozen=True)
class Role:
    """A column that a table needs.

    Args:
        tiers: Groups of usual names, each separated by spaces. An earlier group wins.
        option: The flag that names the column, if there is one.
        chosen: The column that the user named.
        otherwise: What to do where the table has no such column.
    """

    name: str
    tiers: tuple[str, ...]
    option: str | None = None
    chosen: str | None = None
    otherwise: str = ""

    def named(self, column: str | None) -> "Role":
        return replace(self, chosen=column)

    def matches(self, columns: Iterable[str]) -> list[str]:
        columns = list(columns)
        if self.chosen in columns:
            return [column for column in columns if column == self.chosen]
        tiers = self.tiers if self.chosen is None else (plain(self.chosen),)
        found = ([c for c in columns if plain(c) in names] for names in map(str.split, tiers))
        return next(filter(None, found), [])

    def candidates(self, columns: Iterable[str]) -> list[str]:
        """The columns of every tier, the likeliest first."""
        columns = list(columns)
        if self.chosen is not None:
            return self.matches(columns)
        found = (c for tier in self.tiers for c in columns if plain(c) in tier.split())
        return list(dict.fromkeys(found))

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
        if len(columns) == 1:
            advice += " If its cells were not told apart, pass --separator."
        wanted = f"{self.name} column" if self.chosen is None else f"column {self.chosen}"
        listed = ", ".join(column[:40] for column in columns[:30] if column) or "none"
        raise GraphrecError(f"{source} has no {wanted} (found: {listed}). {advice}{self.otherwise}")


USER = Role(
    "user",
    (
        "customeruniqueid",
        "userid uid customerid custid clientid visitorid memberid accountid reviewerid buyerid "
        "shopperid customerno customernumber",
        "user customer client visitor member account buyer shopper username",
        "userpseudoid customeremail useremail billingemail emailbilling buyeremail email",
        "sessionid session usersession",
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
        "lineitemsku variantsku productsku itemsku skuid variantid venueid businessid placeid "
        "gameid appid animeid recipeid courseid contentid newsid listingid itemids productids",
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
    otherwise=" If it has no times and its rows are in order, pass --time-format order.",
)
TITLE = Role(
    "title",
    (
        "title itemtitle producttitle movietitle booktitle",
        "productname itemname prodname lineitemname articlename moviename bookname trackname "
        "songname songtitle tracktitle videotitle gamename venuename businessname",
        "name displayname",
        "description",
    ),
    "--title-column",
)
EVENT = Role(
    "event",
    (
        "event eventtype eventname behavior behaviour behaviortype behaviourtype action actiontype "
        "interactiontype feedbacktype",
    ),
    "--event-column",
)
BASKET = Role(
    "basket",
    (
        "basket basketid orderid invoice invoiceid invoiceno invoicenumber receiptid receiptno",
        "ordernumber orderno transactionid",
    ),
    "--basket-column",
)
RATING = Role("rating", ("rating bookrating userrating", "overall stars"))
QUANTITY = Role("quantity", ("quantity qty lineitemquantity orderquantity quantityordered",))
CATEGORY = Role("category", (), "--category-column")
HEAD = Role("head", ("head headid headitem source sourceid sourceitem from src",))
TAIL = Role("tail", ("tail tailid tailitem target targetid targetitem to dst",))
RELATION = Role("relation", ("relation relationid relationtype relationship", "type rel link"))
