"""The one exception that graphrec raises on purpose, and help for wording messages."""

import difflib
import re
from collections.abc import Iterable

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class GraphrecError(ValueError):
    """A problem that the user can fix. The message says what was found, where, and what to do."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the choice nearest to ``word``, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def printable(text: object) -> str:
    """Users' text, without the characters that a terminal would obey."""
    return CONTROL.sub(" ", str(text))
