"""Keeping DATA and RUN from the flags before them, which argparse lets take too much."""

import os
import re
from argparse import Action, ArgumentParser
from collections.abc import Sequence
from typing import Any

BOOLEANS = {"true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0"}  # Pydantic's.
DATASET = re.compile(r"demo|ml-(\d+[km]|latest.*)|amazon-\d{4}/.+", re.IGNORECASE)
#: What ``--models`` takes that may also be the name of a file or a folder.
CONFIG_FILES = (".yaml", ".yml", ".json")


def parse_around_flags(
    parser: ArgumentParser, argv: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    """The arguments and the unknown words, for a parser that has one positional argument.

    A boolean flag takes the next word only if that is a boolean. If the positional argument is
    missing, a flag that takes a list gives up its last word, where that names data or a folder.
    """
    flags = parser._option_string_actions
    words = [
        f"{word}=true" if _is_bare_boolean(flags.get(word), after) else word
        for word, after in zip(argv, [*argv[1:], ""], strict=False)
    ]
    positional = parser._get_positional_actions()[0]
    required, positional.required = positional.required, False
    namespace, unknown = parser.parse_known_args(words)
    arguments = vars(namespace)
    if positional.dest in arguments:
        return arguments, unknown
    for flag in reversed([flags[word] for word in words if word in flags]):
        values = arguments.get(flag.dest, []) if flag.nargs in ("+", "*") else []
        if len(values) > (flag.nargs == "+") and _names_data(str(values[-1]), flag):
            word = str(values.pop())
            arguments[positional.dest] = parser._get_value(positional, word)
            return arguments, unknown
    if required:
        parser.error(f"the following arguments are required: {positional.metavar}")
    return arguments, unknown


def _is_bare_boolean(flag: Action | None, after: str) -> bool:
    is_boolean = flag is not None and flag.nargs == "?" and flag.const is True
    return is_boolean and after.lower() not in BOOLEANS


def _names_data(word: str, flag: Action) -> bool:
    if flag.dest == "models":
        from graphrec.models import MODELS  # Imports torch.

        if word.lower() in MODELS or word.lower().endswith(CONFIG_FILES):
            return False
    return bool(DATASET.fullmatch(word)) or os.path.exists(os.path.expanduser(word))
