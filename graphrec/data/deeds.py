"""What a user did in an event, in words."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from graphrec.data.kinds import is_return, words_of
from graphrec.data.queries import Queries

#: Each phrase, and the whole names that mean it. A ``remove_from_cart`` keeps its own name.
NAMES = {
    "in the cart": "cart addtocart addcart addedtocart addtobasket addtobag productadded",
    "viewed": "view viewed pv pageview viewitem productview productviewed detail",
    "clicked": "click clicked",
    "bought": "buy bought purchase purchased order ordered transaction sale",
    "saved": "fav favorite favourite wishlist addtowishlist",
}
PHRASES = {name: phrase for phrase, names in NAMES.items() for name in names.split()}


class Deed(NamedTuple):
    kind: str | None
    phrase: str | None
    """What goes before an age, as in "in the cart 2 days ago"."""


def deeds(query: Queries, names: Sequence[str]) -> list[Deed]:
    """What happened in each event of one query's history, where the log says."""
    codes, quantities = (
        query.column(name, blank, dtype)[0].tolist()
        if name in query.columns and query.columns[name].dim() == 1
        else [blank] * query.mask.size(1)
        for name, blank, dtype in (("event", -1, torch.long), ("quantity", 0, torch.float))
    )
    kinds = [names[code] if code >= 0 else None for code in codes]
    return [Deed(kind, _phrase(kind, n)) for kind, n in zip(kinds, quantities, strict=True)]


def _phrase(kind: str | None, quantity: float) -> str | None:
    if kind is not None and is_return(kind):
        return "cancelled" if "cancel" in kind.lower() else "returned"
    if quantity < 0:
        return "returned"
    return None if kind is None else PHRASES.get("".join(words_of(kind)), f"event {kind}")
