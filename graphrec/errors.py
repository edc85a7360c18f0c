"""The one exception that graphrec raises on purpose."""

import difflib
from collections.abc import Iterable


class GraphrecError(ValueError):
    """A problem that the user can fix. The message says what was found, where, and what to do."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choice nearest to ``word``, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
